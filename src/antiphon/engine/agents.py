"""Named agents: a model, instructions and tools that the operator has bundled."""

from msgspec.structs import replace

from antiphon.config import Agent
from antiphon.wire.request import MultiAgent, Request
from antiphon.wire.tools import McpTool


def as_agent(request: Request, agent: Agent) -> Request:
    """The request's own instructions and tools add to the agent's, and its `multi_agent` wins."""
    tools = request.tools or []
    named = {tool.server_label for tool in tools if isinstance(tool, McpTool)}
    return replace(
        request,
        instructions="\n\n".join(filter(None, (agent.instructions, request.instructions))) or None,
        tools=[
            *tools,
            *(McpTool(label, require_approval="never") for label in agent.mcp if label not in named),
        ],
        multi_agent=request.multi_agent or MultiAgent(agent.multi_agent),
    )

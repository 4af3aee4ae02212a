"""A session's tools. The front model sees each as a plain function, so that a guess never runs one."""

import asyncio
import re

from antiphon.config import Agent, Config
from antiphon.engine.toolbox import Offer, Toolbox
from antiphon.tools import Server, ToolError
from antiphon.voice import texts
from antiphon.voice.conversation import Entry
from antiphon.voice.items import Item, new_id
from antiphon.voice.line import Line
from antiphon.voice.settings import AgentTool, Options, VoiceMcpTool
from antiphon.wire.errors import ApiError
from antiphon.wire.request import Request
from antiphon.wire.tools import Choice, FunctionTool, McpTool, Tool, ToolChoice


def find_agent(config: Config, name: str, project: str | None, version: str | None, param: str) -> Agent:
    """An agent with no project belongs to every one. Raises `ApiError`."""
    agent = config.agents.get(name)
    if agent is None:
        message = f"There is no agent {name[:100]!r}. Agents: {', '.join(config.agents) or 'none'}."
    elif agent.project and project and project != agent.project:
        message = f"The agent '{name}' is not in the project {project[:100]!r}."
    elif version and version not in (agent.version, "latest"):
        message = f"The agent '{name}' has no version {version[:100]!r}. Its version is '{agent.version}'."
    else:
        return agent
    raise ApiError(message, param=param, code="agent_not_found", status=404)


class Toolkit:
    """Nothing is dialled before `discover`. Raises `ApiError`."""

    def __init__(self, line: Line, options: Options, param: str) -> None:
        self.agents: dict[str, AgentTool] = {}
        self.servers: dict[str, Server] = {}
        self.listing: asyncio.Task[None] | None = None
        self._line = line
        self._mcp: list[McpTool] = []
        tools: list[Tool] = []
        for index, tool in enumerate(options.tools):
            if isinstance(tool, AgentTool):
                tools.append(self._add_agent(tool, f"{param}.tools[{index}]"))
            elif isinstance(tool, VoiceMcpTool):
                self._mcp.append(tool.plain())
                self.servers[tool.server_label] = line.engine.servers.find(
                    tool, line.tenant, f"{param}.tools[{index}]"
                )
                tools.append(tool)
            else:
                tools.append(tool)
        self._toolbox = Toolbox(Request(tools=tools))

    def _add_agent(self, tool: AgentTool, param: str) -> FunctionTool:
        agent = find_agent(
            self._line.engine.config, tool.agent_name, tool.project_name, tool.agent_version, param
        )
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.agent_name)[:64]
        self.agents[name] = tool
        question = {"input": {"type": "string", "description": texts.AGENT_INPUT}}
        description = tool.description or agent.description or texts.ASK_AGENT.format(name=tool.agent_name)
        return FunctionTool(
            name, description, {"type": "object", "properties": question, "required": ["input"]}
        )

    @property
    def functions(self) -> list[FunctionTool]:
        return self._toolbox.offered

    def offer(self, name: str) -> Offer:
        return self._toolbox.offers[name]

    def choice(self, options: Options) -> ToolChoice:
        given = options.tool_choice
        if isinstance(given, dict):
            label, name = given.get("server_label"), given.get("name")
            offers = self._toolbox.offers.items()
            names = [key for key, offer in offers if offer.group == label and name in (None, offer.name)]
            return Choice(
                "allowed_tools", mode="required", tools=[Choice("function", each) for each in names]
            )
        match given:
            case "auto" | "none" | "required":
                return given if self.functions else "auto"
        return Choice("function", given)

    def discover(self) -> None:
        async def list_all() -> None:
            await asyncio.gather(*map(self._list, self._mcp))

        if self._mcp:
            self.listing = self._line.spawn(list_all())

    async def _list(self, tool: McpTool) -> None:
        line, server = self._line, self.servers[tool.server_label]
        entry = Entry(
            Item(type="mcp_list_tools", id=new_id("item"), server_label=tool.server_label, tools=[])
        )
        line.conversation.add(entry)
        line.show("conversation.item.created", entry)
        line.emit("mcp_list_tools.in_progress", item_id=entry.item.id)
        try:
            listed = await server.tools()
        except ToolError as error:
            line.emit("mcp_list_tools.failed", item_id=entry.item.id)
            message = f"Cannot list the tools of the MCP server '{tool.server_label}': {error}."
            line.report(ApiError(message, param="session.tools", code="mcp_list_tools_failed"))
            return
        entry.item.tools = [
            each for each in listed if server.allows(each.name) and self._toolbox.add_listed(tool, each)
        ]
        line.emit("mcp_list_tools.completed", item_id=entry.item.id)
        line.show("conversation.item.done", entry)

    def release(self) -> None:
        for server in self.servers.values():
            self._line.engine.servers.release(server)

"""The tools that the server runs for one response."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from antiphon.config import Config
from antiphon.engine import calls
from antiphon.engine.output import Output
from antiphon.engine.toolbox import Offer, Toolbox
from antiphon.team import texts
from antiphon.team.records import ROOT, Call, Result
from antiphon.tools import Server, Servers, ToolError, protocol_error
from antiphon.wire.errors import ApiError
from antiphon.wire.items import Item, ListedTool, McpCallError, McpListTools
from antiphon.wire.request import Request
from antiphon.wire.tools import McpTool, WebSearchTool

CUT_OFF = protocol_error(texts.OUTCOME_UNKNOWN).error


class Hosted:
    """Nothing is dialled before `discover`. Raises `ApiError` for a tool that has no server."""

    def __init__(
        self, request: Request, tenant: str, config: Config, servers: Servers, output: Output
    ) -> None:
        self.running: dict[asyncio.Task[str | McpCallError], int] = {}
        """The calls in flight, and their items."""
        self.called = False
        self.calls_left = request.max_tool_calls
        self.before_call: Callable[[], Awaitable[bool]] | None = None
        """Commits a call's item before the call is made, so that recovery never repeats one."""
        self._output = output
        self._pool = servers
        self._search = config.web_search
        self._tools: list[McpTool] = []
        self._servers: dict[str | None, Server] = {}
        for index, tool in enumerate(request.tools or ()):
            if isinstance(tool, McpTool):
                self._tools.append(tool)
                self._servers[tool.server_label] = servers.find(tool, tenant, f"tools[{index}]")
            elif isinstance(tool, WebSearchTool):
                if self._search is None:
                    message = "This server has no web search. Its operator can add one under [web_search]."
                    raise ApiError(message, param=f"tools[{index}].type", code="unsupported_value")
                self._servers[None] = servers.shared(self._search.server, tenant)

    @property
    def has_servers(self) -> bool:
        return bool(self._tools)

    async def discover(self, toolbox: Toolbox, log: list[Item]) -> None:
        """Offer each server's tools. A listing in the log stands, which keeps the prompt cached.

        Raises `ApiError`.
        """
        known = {
            item.server_label: item.tools for item in log if isinstance(item, McpListTools) and not item.error
        }
        missing = [tool for tool in self._tools if tool.server_label not in known]
        listings = await asyncio.gather(*map(self._list, missing), return_exceptions=True)
        for tool, listing in zip(missing, listings, strict=True):
            if isinstance(listing, BaseException):
                raise listing
            known[tool.server_label] = listing
        for tool in self._tools:
            for listed in known[tool.server_label]:
                if self._servers[tool.server_label].allows(listed.name):
                    toolbox.add_listed(tool, listed)

    async def _list(self, tool: McpTool) -> list[ListedTool]:
        label, server = tool.server_label, self._servers[tool.server_label]
        item = McpListTools(label, [])
        index = self._output.open(item, ROOT)
        self._output.progress(index, "response.mcp_list_tools.in_progress")
        item.error = texts.LISTING_CUT_OFF
        try:
            item.tools = [listed for listed in await server.tools() if server.allows(listed.name)]
            item.error = None
            return item.tools
        except ToolError as error:
            item.error = str(error)
            message = f"Cannot list the tools of the MCP server '{label}': {item.error.rstrip('.')}."
            raise ApiError(message, param="tools", code="mcp_list_tools_failed", status=424) from None
        finally:
            self._output.progress(index, f"response.mcp_list_tools.{'failed' if item.error else 'completed'}")
            self._output.close(index)

    def start(
        self, call: Call, offer: Offer, then: Callable[[Result], None], *, approved: bool = False
    ) -> None:
        def finish(task: asyncio.Task[str | McpCallError]) -> None:
            if task in self.running:
                outcome = CUT_OFF if task.cancelled() or task.exception() else task.result()
                span.end, span.failed = self._output.tracer.now(), not isinstance(outcome, str)
                then(Result(call.id, [calls.close_hosted(self._output, self.running.pop(task), outcome)]))

        self.called = True
        span = self._output.tracer.begin(call.agent, "hosted", call.name)
        task = asyncio.create_task(self._call(call, offer))
        self.running[task] = calls.open_hosted(self._output, call, offer, approved=approved)
        task.add_done_callback(finish)

    async def _call(self, call: Call, offer: Offer) -> str | McpCallError:
        name, arguments = offer.name, msgspec.json.decode(call.arguments)
        if self._search and isinstance(offer.source, WebSearchTool):
            name, arguments = self._search.tool, {self._search.argument: arguments["query"]}
        try:
            if self.calls_left is not None:
                if not self.calls_left:
                    raise protocol_error(texts.NO_CALLS_LEFT)
                self.calls_left -= 1
            if self.before_call and not await self.before_call():
                return CUT_OFF
            return await self._servers[offer.group].call(name, arguments)
        except ToolError as error:
            return error.error

    def stop(self) -> None:
        for task, index in self.running.items():
            task.cancel()
            calls.close_hosted(self._output, index, CUT_OFF)
        self.running.clear()

    def release(self) -> None:
        for server in self._servers.values():
            self._pool.release(server)

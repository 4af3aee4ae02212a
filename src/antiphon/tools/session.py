"""One connection to an MCP server, through the official SDK."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import mcp
import msgspec
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from antiphon.tools.server import CUT_OFF, Target, ToolError, protocol_error
from antiphon.tools.transport import Transport
from antiphon.wire.items import ListedTool, McpCallError
from antiphon.wire.tools import MOST_TOOLS

_GOODBYE_SECONDS = 5

# These log URLs and messages, which may hold credentials. Every failure reaches the client instead.
for _name in ("mcp.client", "client", "httpx2", "httpcore2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class Session:
    """The SDK's client must be entered and left by one task, so a task of its own holds it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._transport: Transport | None = None
        self._client: mcp.Client | None = None
        self._failure: ToolError = protocol_error("the connection closed")
        self._opened = asyncio.Event()
        self._dropped = asyncio.Event()
        self._holder = asyncio.create_task(self._hold())

    @property
    def lost(self) -> bool:
        return self._dropped.is_set()

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client = await stack.enter_async_context(mcp.Client(await self._way(stack), cache=None))
                self._opened.set()
                await self._dropped.wait()
        except Exception as error:
            self._failure = self._explain(error)
        finally:
            self._client = None
            self._opened.set()
            self._dropped.set()

    async def _way(self, stack: AsyncExitStack) -> Any:
        target = self._target
        if target.url is None:
            return mcp.StdioServerParameters(
                command=target.command[0], args=target.command[1:], env=target.env
            )
        # Loading the certificate authorities takes tens of milliseconds.
        self._transport = await asyncio.to_thread(Transport, public_only=target.public_only)
        timeout = httpx2.Timeout(None, connect=10)
        http = httpx2.AsyncClient(headers=target.headers, timeout=timeout, transport=self._transport)
        if urlsplit(target.url).path.rstrip("/").endswith("/sse"):  # The protocol's older transport.
            return sse_client(target.url, httpx_client_factory=lambda *_, **__: http)
        return streamable_http_client(target.url, http_client=await stack.enter_async_context(http))

    async def ready(self) -> None:
        await self._opened.wait()

    async def tools(self) -> list[ListedTool]:
        """Raises `ToolError`."""
        tools: list[ListedTool] = []
        cursor = None
        with self._asking() as client:
            while len(tools) <= MOST_TOOLS:
                page = await client.list_tools(cursor=cursor)
                for tool in page.tools:
                    hints = {"read_only": bool(tool.annotations and tool.annotations.read_only_hint)}
                    tools.append(ListedTool(tool.name, tool.input_schema, tool.description, hints))
                if not (cursor := page.next_cursor):
                    return tools
        raise protocol_error(f"it has more than {MOST_TOOLS} tools")

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Raises `ToolError`."""
        with self._asking() as client:
            result = await client.call_tool(tool, arguments)
        text = "\n".join(map(_text, result.content))
        if not text and result.structured_content is not None:
            text = msgspec.json.encode(result.structured_content).decode()
        if result.is_error:
            content = [{"type": "text", "text": self._target.scrub(text)}]
            raise ToolError(McpCallError("mcp_tool_execution_error", content=content))
        return text

    @contextmanager
    def _asking(self) -> Iterator[mcp.Client]:
        if self._client is None:
            raise self._failure
        try:
            yield self._client
        except Exception as error:
            failure = self._explain(error)
            if failure.error.code in (CUT_OFF, 404):  # The process died, or the server forgot the session.
                self.drop()
            raise failure from None

    def _explain(self, error: BaseException) -> ToolError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        message = self._target.scrub(str(error))[:1000] or type(error).__name__
        if self._transport and (status := self._transport.refusal):
            return ToolError(McpCallError("http_error", status, f"HTTP {status}: {message}"))
        return protocol_error(message, error.code if isinstance(error, mcp.MCPError) else CUT_OFF)

    def drop(self) -> None:
        self._dropped.set()
        delay = _GOODBYE_SECONDS if self._client else 0
        asyncio.get_running_loop().call_later(delay, self._holder.cancel)

    async def close(self) -> None:
        self.drop()
        await asyncio.wait([self._holder])


def _text(block: Any) -> str:
    """An `mcp_call` holds only text, so other content is named and left out."""
    inner = getattr(block, "resource", block)
    if (text := getattr(inner, "text", None)) is not None:
        return str(text)
    return f"[{block.type}: {getattr(inner, 'uri', None) or getattr(inner, 'mime_type', '')}]"

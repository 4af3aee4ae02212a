"""One MCP server, as the engine sees it."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import Struct

from antiphon.wire.items import ListedTool, McpCallError

if TYPE_CHECKING:
    from antiphon.tools.session import Session

_CONNECT_SECONDS = 60
TIMED_OUT = -32001
CUT_OFF = -32000
"""JSON-RPC error codes."""


class ToolError(Exception):
    def __init__(self, error: McpCallError) -> None:
        super().__init__(error.message)
        self.error = error


def protocol_error(message: str, code: int = CUT_OFF) -> ToolError:
    return ToolError(McpCallError("mcp_protocol_error", code, message))


class Target(Struct, kw_only=True):
    url: str | None = None
    headers: dict[str, str] = {}
    public_only: bool = False
    command: list[str] = []
    env: dict[str, str] = {}
    allowed_tools: list[str] | None = None
    timeout: float

    def scrub(self, text: str) -> str:
        """Servers and libraries repeat credentials in their error messages."""
        url = urlsplit(self.url or "")
        words = (
            word for value in (*self.headers.values(), *self.env.values()) for word in value.split()[-1:]
        )
        for secret in (url.password, url.query, url.path, *words):
            text = text.replace(secret, "...") if secret and len(secret) > 4 else text
        return text


class Server:
    """It connects on first use, and again after the connection is lost. Calls run side by side."""

    def __init__(self, target: Target, *, shared: bool = False) -> None:
        self.shared = shared
        self._target = target
        self._session: Session | None = None

    def allows(self, tool: str) -> bool:
        return self._target.allowed_tools is None or tool in self._target.allowed_tools

    async def tools(self) -> list[ListedTool]:
        """Raises `ToolError`."""
        async with self._connected(_CONNECT_SECONDS) as session:
            return await session.tools()

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Raises `ToolError`."""
        async with self._connected(self._target.timeout) as session:
            return await session.call(tool, arguments)

    @asynccontextmanager
    async def _connected(self, seconds: float) -> AsyncIterator["Session"]:
        if self._session is None:  # The SDK takes a second to import, which must not stall other clients.
            await asyncio.to_thread(importlib.import_module, "antiphon.tools.session")
        from antiphon.tools.session import Session

        if self._session is None or self._session.lost:
            self._session = Session(self._target)
        session = self._session
        try:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await session.ready()
            except TimeoutError:
                session.drop()
                raise
            async with asyncio.timeout(seconds):
                yield session
        except TimeoutError:
            raise protocol_error("the server did not answer in time", TIMED_OUT) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

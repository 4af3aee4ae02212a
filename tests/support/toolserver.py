"""A real MCP server. As a program it speaks on stdio; `serving` puts it on loopback."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


class Tools:
    def __init__(self):
        self.calls = []
        self.headers = []
        self.status = None
        """If set, every request is answered with it."""
        self.server = server = MCPServer("test", log_level="CRITICAL")
        meeting = asyncio.Barrier(2)

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def search(q: str) -> str:
            """Find a thing."""
            self.calls.append(q)
            return f"hits for {q}"

        @server.tool(name="room.meet")
        async def meet(name: str) -> str:
            await meeting.wait()
            return f"met {name}"

        @server.tool()
        async def sleep(seconds: float) -> str:
            self.calls.append("sleep")
            await asyncio.sleep(seconds)
            return "slept"

        @server.tool()
        def fail() -> str:
            raise ToolError("out of order")

        @server.tool()
        def crash() -> str:
            os._exit(1)

    @asynccontextmanager
    async def serving(self, path="/mcp"):
        inner = self.server.sse_app() if path == "/sse" else self.server.streamable_http_app()

        async def app(scope, receive, send):
            if scope["type"] == "http":
                self.headers.append(dict(scope["headers"]))
                if self.status:
                    await send({"type": "http.response.start", "status": self.status})
                    return await send({"type": "http.response.body"})
            return await inner(scope, receive, send)

        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            config = uvicorn.Config(
                app, log_config=None, log_level="critical", timeout_graceful_shutdown=0.05
            )
            server = uvicorn.Server(config)
            task = asyncio.create_task(server.serve([listener]))
            try:
                yield self
            finally:
                while not server.started:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                server.should_exit = True
                await task


if __name__ == "__main__":
    Tools().server.run()

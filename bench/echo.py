"""An MCP server on stdio, with one tool that returns as many bytes as the command line says."""

import sys

from mcp.server import MCPServer

server = MCPServer("echo", log_level="CRITICAL")


@server.tool(structured_output=False)
async def echo(q: str) -> str:
    return f"{q} " * (int(sys.argv[1]) // (len(q) + 1))


server.run()

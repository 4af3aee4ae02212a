"""Tools that the server runs itself, on MCP servers."""

from antiphon.tools.server import Server, ToolError, protocol_error
from antiphon.tools.servers import Servers

__all__ = ["Server", "Servers", "ToolError", "protocol_error"]

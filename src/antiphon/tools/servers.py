"""Which server a tool definition stands for."""

import asyncio
import re

from msgspec.structs import replace

from antiphon.config import Config, McpServer, is_url, secret
from antiphon.tools.server import Server, Target
from antiphon.wire.errors import ApiError, unsupported
from antiphon.wire.tools import McpTool

_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+\n[\t -~]*")


class Servers:
    """The operator's servers stay connected, once for each tenant. Others last for one response.

    Raises `ConfigError` for a missing credential.
    """

    def __init__(self, config: Config) -> None:
        self._limits = config.limits
        self._targets = {label: self._configured(label, server) for label, server in config.mcp.items()}
        self._labels = {server.url: label for label, server in config.mcp.items() if server.url}
        self._shared: dict[tuple[str, str], Server] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def _configured(self, label: str, server: McpServer) -> Target:
        key = server.api_key_env and secret(server.api_key_env, f"'mcp.{label}.api_key_env'")
        return Target(
            url=server.url,
            headers={"authorization": f"Bearer {key}"} if key else {},
            command=server.command,
            env={name: secret(name, f"'mcp.{label}.env'") for name in server.env},
            allowed_tools=server.allowed_tools,
            timeout=server.timeout or self._limits.tool_timeout,
        )

    def shared(self, label: str, tenant: str) -> Server:
        if (label, tenant) not in self._shared:
            self._shared[label, tenant] = Server(self._targets[label], shared=True)
        return self._shared[label, tenant]

    def find(self, tool: McpTool, tenant: str, param: str) -> Server:
        """Nothing is dialled yet. Raises `ApiError`."""
        for name in ("connector_id", "tunnel_id"):
            if getattr(tool, name):
                raise unsupported(f"{param}.{name}", "Give a 'server_url'.")
        headers = {name.lower(): value.strip() for name, value in (tool.headers or {}).items()}
        if tool.authorization:
            headers["authorization"] = f"Bearer {tool.authorization.strip().removeprefix('Bearer ')}"
        if "host" in headers or not all(
            _HEADER.fullmatch(f"{name}\n{value}") for name, value in headers.items()
        ):
            raise ApiError("A header or the authorization cannot be sent.", param=f"{param}.headers")
        label = self._labels.get(tool.server_url) if tool.server_url else tool.server_label
        if label in self._targets:
            target = self._targets[label]
            if headers and target.url:
                return Server(replace(target, headers=target.headers | headers))
            return self.shared(label, tenant)
        if not is_url(tool.server_url or ""):
            message = "An MCP tool needs an http or https 'server_url', or the label of a configured server."
            raise ApiError(message, param=f"{param}.server_url")
        public_only, timeout = not self._limits.private_mcp, self._limits.tool_timeout
        return Server(Target(url=tool.server_url, headers=headers, public_only=public_only, timeout=timeout))

    def release(self, server: Server) -> None:
        """A response has ended, and need not wait for the goodbye."""
        if not server.shared:
            task = asyncio.create_task(server.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(server.close() for server in self._shared.values()))

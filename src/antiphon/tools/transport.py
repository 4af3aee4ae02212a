"""HTTP to an MCP server."""

import asyncio
import socket

import httpx2

from antiphon.tools.addresses import is_public


class Transport(httpx2.AsyncHTTPTransport):
    """Every request passes here, redirected ones too.

    With `public_only` it resolves the name itself and dials the very address that it checked.
    """

    def __init__(self, *, public_only: bool) -> None:
        super().__init__(limits=httpx2.Limits(max_connections=None))
        self._public_only = public_only
        self.refusal: int | None = None
        """The status of the latest POST if it was an error, which the SDK does not pass on."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        send = self._send_to_public if self._public_only else super().handle_async_request
        response = await send(request)
        if request.method == "POST":
            self.refusal = response.status_code if response.status_code >= 400 else None
        return response

    async def _send_to_public(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.raw_host.decode()
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            raise httpx2.ConnectError(f"cannot resolve {host}") from None
        *others, last = addresses = [str(entry[4][0]) for entry in found]
        if not all(map(is_public, addresses)):
            raise httpx2.ConnectError(f"{host} is not a public address, and is not in the server's config")
        for address in others:
            try:
                return await super().handle_async_request(_pinned(request, host, address))
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await super().handle_async_request(_pinned(request, host, last))


def _pinned(request: httpx2.Request, host: str, address: str) -> httpx2.Request:
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": host},
    )

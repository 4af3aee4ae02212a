"""HTTP to one backend: pooled connections, timeouts, retries and the concurrency limit."""

import asyncio
import random
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from antiphon.backends.base import BackendError, BrokenStreamError, Finish
from antiphon.backends.gate import Gate
from antiphon.backends.sse import Reader, StreamError, reported
from antiphon.config import Backend

_TRANSIENT = frozenset({408, 409, 429, 500, 502, 503, 504, 529})
_LONGEST_RETRY_AFTER = 60
_LONGEST_BODY = 16 * 2**20


class Listed(msgspec.Struct):
    """An entry of a backend's model listing."""

    id: str


class _Listing(msgspec.Struct):
    data: list[Listed] | None = None


class _AttemptError(Exception):
    def __init__(self, detail: str, status: int = 502, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after = retry_after


class Endpoint:
    def __init__(self, settings: Backend, key: str | None) -> None:
        self.gate = Gate(settings.max_concurrent)
        self._settings = settings
        self._base = URL(settings.url)
        self._key = key
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=aiohttp.ClientTimeout(
                sock_connect=settings.connect_timeout, sock_read=settings.idle_timeout
            ),
        )

    def url(self, path: str) -> URL:
        return (self._base / path).with_query(self._base.query)

    async def close(self) -> None:
        await self._session.close()

    async def models(self) -> list[Listed]:
        """Raises `BackendError`."""
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                async with self._session.get(self.url("models"), allow_redirects=False) as response:
                    await _check(response)
                    return msgspec.json.decode(await _read(response), type=_Listing).data or []
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise self._error(_AttemptError(_describe(error))) from None
        except _AttemptError as error:
            raise self._error(error) from None

    async def stream(self, url: URL, body: bytes, new_reader: Callable[[], Reader], tenant: str) -> Finish:
        """Post `body` and read the events. A failure is retried only while nobody has seen any output.

        Raises `BackendError`.
        """
        retries = 0
        while True:
            reader = new_reader()
            try:
                return await self._attempt(url, body, reader, tenant)
            except _AttemptError as error:
                if reader.emitted:
                    raise self._error(error, BrokenStreamError) from None
                hopeless = error.status not in _TRANSIENT or error.retry_after > _LONGEST_RETRY_AFTER
                if hopeless or retries == self._settings.retries:
                    raise self._error(error) from None
                pause = error.retry_after + random.uniform(0.5, 1) * min(0.25 * 2**retries, 8)
            retries += 1
            await asyncio.sleep(pause)

    async def _attempt(self, url: URL, body: bytes, reader: Reader, tenant: str) -> Finish:
        await self.gate.enter(tenant)
        try:
            async with self._session.post(url, data=body, allow_redirects=False) as response:
                if response.status == 429:
                    self.gate.narrow()
                await _check(response)
                if response.content_type == "application/json":
                    raise StreamError(f"it sent JSON in place of a stream: {reported(await _read(response))}")
                while data := await response.content.readany():
                    reader.feed(data)
            reader.feed(b"\n")
            finish = reader.finish()
            self.gate.widen()
            return finish
        except StreamError as error:
            raise _AttemptError(str(error), error.status) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _AttemptError(_describe(error)) from None
        finally:
            self.gate.leave()

    def _error(self, error: _AttemptError, kind: type[BackendError] = BackendError) -> BackendError:
        detail = str(error).rstrip(".")
        for hidden in (self._key, self._base.password, self._base.query_string):
            detail = detail.replace(hidden, "...") if hidden else detail
        message = f"The backend at {self._base.with_user(None).with_query(None)} failed: {detail}."
        status, code = _FOR_CLIENT.get(error.status, (502, "backend_error"))
        return kind(message, status=status, code=code)


_FOR_CLIENT = {
    400: (400, "backend_rejected_request"),
    404: (404, "model_not_found"),
    413: (400, "backend_rejected_request"),
    422: (400, "backend_rejected_request"),
    429: (429, "rate_limit_exceeded"),
}
"""Other refusals, such as of the backend's key, are not the client's fault."""


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        detail = f"HTTP {response.status}: {reported(await _read(response))}".removesuffix(": ")
        raise _AttemptError(detail, response.status, _retry_after(response.headers))


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while len(body) < _LONGEST_BODY and (data := await response.content.readany()):
        body += data
    return bytes(body)


def _retry_after(headers: Any) -> float:
    value = headers.get("Retry-After", "")
    try:
        return max(0, float(value))
    except ValueError:
        date = parsedate_tz(value)
        return max(0, mktime_tz(date) - time.time()) if date else 0


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect ({error.os_error.strerror or error.os_error}). Is it running?"
    if isinstance(error, TimeoutError):
        return "it timed out"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection closed in the middle of the response"
    return str(error) or type(error).__name__

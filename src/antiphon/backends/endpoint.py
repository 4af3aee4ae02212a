"""HTTP to one backend: pooled connections, timeouts, retries and the concurrency limit."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import aiohttp
import msgspec
from yarl import URL

from antiphon.backends.base import BackendError, BrokenStreamError, Finish, OverflowedContextError
from antiphon.backends.gate import Gate
from antiphon.backends.listing import Listed, Listing
from antiphon.backends.sse import UNREADABLE, Reader, StreamError, reported
from antiphon.config import Backend

_TRANSIENT = frozenset({408, 409, 429, 500, 502, 503, 504, 529})
_LONGEST_RETRY_AFTER = 60
_LONGEST_BODY = 16 * 2**20
_LISTING_SECONDS = 300
_JSON = "application/json"

T = TypeVar("T")


class Endpoint:
    def __init__(self, settings: Backend, key: str | None) -> None:
        self.gate = Gate(settings.max_concurrent)
        self._settings = settings
        self._base = URL(settings.url)
        self._key = key
        self._listed: dict[str, Listed] | None = None
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = 0.0
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_headers(settings, key),
            timeout=aiohttp.ClientTimeout(sock_connect=settings.connect_timeout),
        )

    def url(self, path: str) -> URL:
        return (self._base / path).with_query(self._base.query)

    async def close(self) -> None:
        if self._listing:
            self._listing.cancel()
        await self._session.close()

    async def exchange(
        self, path: str, body: dict[str, Any] | aiohttp.Payload | None = None, **query: str
    ) -> bytes:
        """One request, whose answer is not a stream. Raises `BackendError`."""
        data = (
            aiohttp.BytesPayload(msgspec.json.encode(body), content_type=_JSON)
            if isinstance(body, dict)
            else body
        )
        settings = self._settings
        method, patience = (
            ("GET", settings.connect_timeout) if body is None else ("POST", settings.idle_timeout)
        )
        try:
            async with (
                asyncio.timeout(patience),
                self._session.request(
                    method, self.url(path), params=query, data=data, allow_redirects=False
                ) as response,
            ):
                await _check(response)
                return await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._error(StreamError(_describe(error))) from None
        except StreamError as error:
            raise self._error(error) from None

    async def ask(self, path: str, kind: type[T], body: dict[str, Any] | None = None) -> T:
        """Raises `BackendError`."""
        try:
            return msgspec.json.decode(await self.exchange(path, body), type=kind)
        except UNREADABLE as error:
            raise self._error(StreamError(str(error))) from None

    async def models(self) -> list[Listed]:
        """Raises `BackendError`."""
        return (await self.ask("models", Listing)).data or []

    async def describe(self, name: str) -> Listed:
        """What the listing says of a model. Only the first caller waits: later ones renew it for the next."""
        if self._listing is None or time.monotonic() - self._listed_at > _LISTING_SECONDS:
            self._listing, self._listed_at = asyncio.create_task(self._list()), time.monotonic()
        if self._listed is None:
            await asyncio.shield(self._listing)
        listed = self._listed or {}
        # A server with one model often answers to any name.
        return listed.get(name) or (next(iter(listed.values())) if len(listed) == 1 else Listed(name))

    async def _list(self) -> None:
        try:
            self._listed = {listed.id: listed for listed in await self.models()}
        except BackendError:
            self._listed = self._listed or {}

    async def stream(self, url: URL, body: bytes, new_reader: Callable[[], Reader], tenant: str) -> Finish:
        """Post `body` and read the events. A failure is retried only while nobody has seen any output.

        Raises `BackendError`.
        """
        retries = 0
        while True:
            reader = new_reader()
            try:
                return await self._attempt(url, body, reader, tenant)
            except StreamError as error:
                if reader.emitted:
                    raise self._error(error, BrokenStreamError) from None
                hopeless = error.status not in _TRANSIENT or error.retry_after > _LONGEST_RETRY_AFTER
                if hopeless or error.overflow or retries == self._settings.retries:
                    raise self._error(error) from None
                pause = error.retry_after + random.uniform(0.5, 1) * min(0.25 * 2**retries, 8)
            retries += 1
            await asyncio.sleep(pause)

    async def _attempt(self, url: URL, body: bytes, reader: Reader, tenant: str) -> Finish:
        await self.gate.enter(tenant)
        try:
            async with (
                asyncio.timeout(self._settings.idle_timeout) as silence,
                self._session.post(
                    url, data=aiohttp.BytesPayload(body, content_type=_JSON), allow_redirects=False
                ) as response,
            ):
                if response.status == 429:
                    self.gate.narrow()
                await _check(response)
                if response.content_type == _JSON:
                    raise StreamError(f"it sent JSON in place of a stream: {reported(await _read(response))}")
                # In a task of its own, a token resumes one coroutine and not all of its callers too.
                await asyncio.create_task(self._relay(response.content, reader, silence))
            reader.feed(b"\n")
            finish = reader.finish()
            self.gate.widen()
            return finish
        except (aiohttp.ClientError, TimeoutError) as error:
            raise StreamError(_describe(error)) from None
        finally:
            self.gate.leave()

    async def _relay(self, content: aiohttp.StreamReader, reader: Reader, silence: asyncio.Timeout) -> None:
        """Moves the deadline in steps of a hundredth, since a new timer costs as much as reading a token."""
        idle, clock, renew_at = self._settings.idle_timeout, asyncio.get_running_loop().time, 0.0
        while data := await content.readany():
            reader.feed(data)
            if clock() > renew_at:
                renew_at = clock() + idle / 100
                silence.reschedule(renew_at + idle)

    def _error(self, error: StreamError, kind: type[BackendError] = BackendError) -> BackendError:
        detail = str(error).rstrip(".")
        for hidden in (self._key, self._base.password, self._base.query_string):
            detail = detail.replace(hidden, "...") if hidden else detail
        message = f"The backend at {self._base.with_user(None).with_query(None)} failed: {detail}."
        if error.overflow:
            return OverflowedContextError(message, param="input", code="context_length_exceeded")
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


def _headers(settings: Backend, key: str | None) -> dict[str, str]:
    if settings.api == "anthropic":
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return {"Authorization": f"Bearer {key}"} if key else {}


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        said = reported(await _read(response))
        raise StreamError(
            f"HTTP {response.status}: {said}".removesuffix(": "),
            response.status,
            overflow=said.overflow and response.status != 429,
            retry_after=_retry_after(response.headers),
        )


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while len(body) < _LONGEST_BODY and (data := await response.content.readany()):
        body += data
    return bytes(body)


def _retry_after(headers: Any) -> float:
    value = headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(value)
        return max(0, mktime_tz(date) - time.time() if date else float(value))
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect ({error.os_error.strerror or error.os_error}). Is it running?"
    if isinstance(error, TimeoutError):
        return "it timed out"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection closed in the middle of the response"
    return str(error) or type(error).__name__

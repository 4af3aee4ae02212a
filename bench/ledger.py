"""What a server has told its clients, and whether it stands by that later."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import msgspec

_TERMINAL = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_LONGEST_RUN_SECONDS = 120

LOST = "Acknowledged responses lost"
CHANGED = "Responses that differ from what the client got"
UNENDED = "Background runs without exactly one terminal event, at the end"
GAPS = "Background runs with a gap or repeat in their numbers"
REWRITTEN = "Background runs whose replay differs from the events sent"
BREACHES = (LOST, CHANGED, UNENDED, GAPS, REWRITTEN)


async def events_of(reply: aiohttp.ClientResponse) -> AsyncIterator[dict[str, Any]]:
    async for line in reply.content:
        if line.startswith(b"data: ") and line.endswith(b"\n"):
            yield msgspec.json.decode(line[6:])


def _digest(value: object) -> int:
    return hash(msgspec.json.encode(value, order="sorted"))


@dataclass
class Receipt:
    """What one client has been told."""

    background: bool
    id: str | None = None
    """Set once the server has promised to keep the response."""
    ending: int | None = None
    events: list[int] = field(default_factory=list)

    def note_response(self, response: dict[str, Any]) -> None:
        if response["status"] not in ("queued", "in_progress"):
            self.ending = _digest(response)
        if self.background or self.ending is not None:
            self.id = response["id"]

    def note_event(self, event: dict[str, Any]) -> None:
        self.events.append(_digest(event))
        if "response" in event:
            self.note_response(event["response"])

    async def audit(self, http: aiohttp.ClientSession, base_url: str) -> Counter[str]:
        """The breaches, and the status that the response has ended in."""
        url = f"{base_url}/v1/responses/{self.id}"
        found = await self._audit_events(http, url) if self.background else Counter()
        async with http.get(url) as reply:
            if reply.status != 200:
                return Counter([LOST])
            response = await reply.json()
        found[CHANGED] += self.ending not in (None, _digest(response))
        found[response["status"]] += 1
        return found

    async def _audit_events(self, http: aiohttp.ClientSession, url: str) -> Counter[str]:
        try:
            async with asyncio.timeout(_LONGEST_RUN_SECONDS), http.get(f"{url}?stream=true") as reply:
                events = [event async for event in events_of(reply)]
        except TimeoutError:
            return Counter([UNENDED])
        found: Counter[str] = Counter()
        found[UNENDED] += [at for at, each in enumerate(events, 1) if each["type"] in _TERMINAL] != [
            len(events)
        ]
        found[GAPS] += [each["sequence_number"] for each in events] != list(range(len(events)))
        found[REWRITTEN] += list(map(_digest, events[: len(self.events)])) != self.events
        return found

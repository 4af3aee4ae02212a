"""What a client sends on the Responses WebSocket."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from antiphon.wire.request import Request


class Head(Struct):
    type: str
    stream_id: Any = None


class Create(Request, kw_only=True):
    type: str
    stream_id: str | None = None
    generate: bool | None = None


class Inject(Struct):
    response_id: str
    input: Annotated[list[Raw], Meta(min_length=1)]


class Steer(Struct):
    previous_response_id: str
    input: Raw


head = msgspec.json.Decoder(Head)
create = msgspec.json.Decoder(Create)
inject = msgspec.json.Decoder(Inject)
steer = msgspec.json.Decoder(Steer)

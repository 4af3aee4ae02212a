"""The one line of JSON that goes each way between the server and the model's process."""

from msgspec import Struct

from antiphon.config import Embedded


class Launch(Struct):
    source: str
    key: str
    folder: str
    settings: Embedded


class Started(Struct):
    url: str | None = None
    error: str | None = None

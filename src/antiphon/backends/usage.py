"""Token counts, which OpenAI's two APIs report in one shape under different names."""

from msgspec import Struct

from antiphon.wire.response import Tokens


class Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


def tokens_of(
    read: int | None, of_read: Details | None, written: int | None, of_written: Details | None
) -> Tokens:
    of_read, of_written = of_read or Details(), of_written or Details()
    return Tokens(
        input_tokens=read or 0,
        cached_tokens=of_read.cached_tokens or 0,
        cache_write_tokens=of_read.cache_write_tokens or 0,
        output_tokens=written or 0,
        reasoning_tokens=of_written.reasoning_tokens or 0,
    )

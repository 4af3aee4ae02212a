"""Token counts, which the APIs report in much the same shape under different names."""

from msgspec import Struct

from antiphon.wire.response import Tokens

_MOST_TOKENS = 2**32


class Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


def tokens_of(
    read: int | None, of_read: Details | None, written: int | None, of_written: Details | None
) -> Tokens:
    of_read, of_written = of_read or Details(), of_written or Details()
    return Tokens(
        input_tokens=_bounded(read),
        cached_tokens=_bounded(of_read.cached_tokens),
        cache_write_tokens=_bounded(of_read.cache_write_tokens),
        output_tokens=_bounded(written),
        reasoning_tokens=_bounded(of_written.reasoning_tokens),
    )


def _bounded(count: int | None) -> int:
    """A nonsensical count is no reason to lose a reply, but it must not overflow what is computed from it."""
    return min(max(count or 0, 0), _MOST_TOKENS)

"""A backend's list of models."""

from typing import Any

from msgspec import Struct


class Listed(Struct):
    """Every server has its own name for the size of the context window."""

    id: str
    max_model_len: Any = None
    context_length: Any = None
    context_window: Any = None
    max_context_length: Any = None
    max_input_tokens: Any = None
    meta: Any = None
    max_tokens: Any = None

    @property
    def window(self) -> int | None:
        sizes = (
            self.max_model_len,
            self.context_length,
            self.context_window,
            self.max_context_length,
            self.max_input_tokens,
            self.meta.get("n_ctx") if isinstance(self.meta, dict) else None,
        )
        return next((size for size in sizes if isinstance(size, int) and size > 0), None)


class Listing(Struct):
    data: list[Listed] | None = None

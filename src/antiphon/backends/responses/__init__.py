"""Another server's Responses API, used without its storage."""

from antiphon.backends.responses.model import ResponsesModel

__all__ = ["ResponsesModel"]

"""A model that runs on this machine, in llama.cpp. It needs the extra `local`."""

from antiphon.backends.embedded.model import DEFAULT_MODEL, EmbeddedModel

__all__ = ["DEFAULT_MODEL", "EmbeddedModel"]

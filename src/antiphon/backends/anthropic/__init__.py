"""Anthropic's Messages API."""

from antiphon.backends.anthropic.model import AnthropicModel

__all__ = ["AnthropicModel"]

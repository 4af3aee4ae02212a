"""Hearing and speaking. All but this package's front door needs the extra `voice`."""

from antiphon.speech.base import RATE, Format, Heard
from antiphon.speech.engines import Speech

__all__ = ["RATE", "Format", "Heard", "Speech"]

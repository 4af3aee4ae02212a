"""Spoken conversations: one core, and a thin dialect for each wire protocol."""

from antiphon.voice.dialect import Dialect
from antiphon.voice.line import Line
from antiphon.voice.realtime import Realtime
from antiphon.voice.session import Session

__all__ = ["Dialect", "Line", "Realtime", "Session"]

"""Runs a team, or a single agent as a team of one. Every transport goes through `Engine`."""

from antiphon.engine.engine import Engine, stored_form
from antiphon.engine.run import Run

__all__ = ["Engine", "Run", "stored_form"]

"""The HTTP edge: routes, error mapping and event transport."""

from antiphon.server.app import serving

__all__ = ["serving"]

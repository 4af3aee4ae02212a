"""Background responses: they outlive their request, and their server's process too."""

from antiphon.jobs.jobs import Jobs

__all__ = ["Jobs"]

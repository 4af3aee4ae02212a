"""Tool use for models that were not trained for it, through output that follows a JSON schema."""

from antiphon.backends.constrained.model import ConstrainedModel

__all__ = ["ConstrainedModel"]

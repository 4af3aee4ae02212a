"""The operator's settings."""

from antiphon.config.load import ConfigError, home, load, secret
from antiphon.config.schema import EMBEDDED, Backend, Config, Embedded, Limits, Profile

__all__ = [
    "EMBEDDED",
    "Backend",
    "Config",
    "ConfigError",
    "Embedded",
    "Limits",
    "Profile",
    "home",
    "load",
    "secret",
]

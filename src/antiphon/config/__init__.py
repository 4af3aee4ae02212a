"""The operator's settings."""

from antiphon.config.load import ConfigError, home, is_url, load, read_table, secret
from antiphon.config.schema import (
    EMBEDDED,
    LOCAL,
    Agent,
    Alias,
    Backend,
    Config,
    Embedded,
    Limits,
    McpServer,
    Profile,
    Table,
    Voice,
)

__all__ = [
    "EMBEDDED",
    "LOCAL",
    "Agent",
    "Alias",
    "Backend",
    "Config",
    "ConfigError",
    "Embedded",
    "Limits",
    "McpServer",
    "Profile",
    "Table",
    "Voice",
    "home",
    "is_url",
    "load",
    "read_table",
    "secret",
]

"""Reading the config file, and saying exactly what is wrong with it."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlsplit

import msgspec
import platformdirs

from antiphon.config.schema import EMBEDDED, PRESETS, Backend, Config, Table
from antiphon.wire.errors import locate

T = TypeVar("T", bound=Table)


class ConfigError(Exception):
    """A setting that the operator must change. The message names it and the fix."""


def home() -> Path:
    """The folder for the database and the sealing key, which is created if it is missing."""
    path = Path(os.environ.get("ANTIPHON_HOME") or platformdirs.user_data_path("antiphon")).expanduser()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot create {path}: {error.strerror}. Set ANTIPHON_HOME.") from None
    return path


def secret(variable: str, key: str) -> str:
    """The value of the environment variable that the setting `key` names. Raises `ConfigError`."""
    value = os.environ.get(variable, "").strip()
    if not value or not value.isprintable():
        raise ConfigError(f"{key} names an environment variable that is unset or unusable. Export it.")
    return value


def read_table(path: Path, kind: type[T]) -> T:
    """Read a TOML file. Raises `ConfigError`."""
    try:
        table: T = _convert(_read(path), kind, "")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return table


def load(path: Path | None = None, *, backend: str | None = None, model: str | None = None) -> Config:
    """Read the file, if any, and add the command line's options. Raises `ConfigError`."""
    config = read_table(path, Config) if path else Config()
    try:
        if backend:
            _check_url(backend, "--backend")
            key = "ANTIPHON_BACKEND_KEY" if os.environ.get("ANTIPHON_BACKEND_KEY") else None
            config.backend = "--backend"
            config.backends["--backend"] = Backend(url=backend, api_key_env=key)
        config.model = model or config.model
        _check(config)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}" if path else str(error)) from None
    return config


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8 text. Save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"is not valid TOML: {error}.{_culprit(text, str(error))}") from None


def _culprit(text: str, complaint: str) -> str:
    """Name the character at fault, which may be invisible or a look-alike. Its line may hold a secret."""
    if not (place := re.search(r"at line (\d+), column (\d+)", complaint)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if not found.strip(" "):
        return ""
    return f" The character there is {found!r} ({unicodedata.name(found, 'unprintable').lower()})."


def _convert(value: Any, kind: Any, key: str) -> Any:
    """Convert key by key, since msgspec's own messages leave out the names of tables."""
    if get_origin(kind) is UnionType and get_args(kind)[1:] == (NoneType,):  # TOML has no null.
        kind = get_args(kind)[0]
    if isinstance(value, dict) and get_origin(kind) is dict:
        return {name: _convert(entry, get_args(kind)[1], f"{key}.{name}") for name, entry in value.items()}
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Table):
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        prefix = f"{key}." if key else ""
        for name in value:
            if name not in fields:
                raise ConfigError(f"unknown key '{prefix}{name}'. {_suggest(name, fields)}")
        for name, field in fields.items():
            if field.required and name not in value:
                raise ConfigError(f"'{prefix}{name}' is missing. Add it under [{key}].")
        return kind(**{name: _convert(value[name], fields[name].type, prefix + name) for name in value})
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        if get_origin(kind) is Literal:
            raise ConfigError(
                f"'{key}' cannot be {value!r}. {_suggest(str(value), get_args(kind))}"
            ) from None
        path, _, detail = locate(error, key)
        detail = detail.replace(" | null", "").replace("object", "table")
        raise ConfigError(f"'{path}' has a wrong value. {detail}.") from None


def _suggest(given: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    if close := difflib.get_close_matches(given.lower(), choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Use one of: {', '.join(choices)}." if choices else "None is defined."


def _check(config: Config) -> None:
    if EMBEDDED in config.backends:
        raise ConfigError(f"'backends.{EMBEDDED}' takes the embedded model's name. Rename it.")
    backends, profiles = [*config.backends, EMBEDDED], [*PRESETS, *config.profiles]
    _refer("backend", config.backend, backends)
    for name, backend in config.backends.items():
        _check_url(backend.url, f"'backends.{name}.url'")
        _refer(f"backends.{name}.profile", backend.profile, profiles)
    for name, model in config.models.items():
        _refer(f"models.{name}.backend", model.backend, backends)
        _refer(f"models.{name}.profile", model.profile, profiles)
        if not (model.backend or config.default_backend):
            raise ConfigError(f"'models.{name}.backend' is missing. {_suggest('', backends)}")
    if config.model and config.model not in config.models and not config.default_backend:
        raise ConfigError(f"the model '{config.model}' has no backend. Add [models.NAME] or set 'backend'.")
    _check_tools(config)
    _check_agents(config)
    for key in ("stt_url", "tts_url"):
        if url := getattr(config.voice, key, None):
            _check_url(url, f"'voice.{key}'")


def _check_tools(config: Config) -> None:
    for name, server in config.mcp.items():
        if bool(server.url) == bool(server.command):
            raise ConfigError(f"[mcp.{name}] needs either 'url' or 'command'.")
        if server.url:
            _check_url(server.url, f"'mcp.{name}.url'")
    if config.web_search:
        _refer("web_search.server", config.web_search.server, list(config.mcp))


def _check_agents(config: Config) -> None:
    for name, agent in config.agents.items():
        if name in config.models:
            raise ConfigError(f"'agents.{name}' has the name of a model. Rename one of them.")
        for label in agent.mcp:
            _refer(f"agents.{name}.mcp", label, list(config.mcp))
        if agent.url:
            _check_url(agent.url, f"'agents.{name}.url'")
        elif not config.default_backend and not config.model:
            _refer(f"agents.{name}.model", agent.model or "", list(config.models))


def _refer(key: str, name: str | None, defined: list[str]) -> None:
    if name is not None and name not in defined:
        raise ConfigError(f"'{key}' names {name!r}, which is not defined. {_suggest(name, defined)}")


def is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and url.split() == [url]
        )
    except ValueError:
        return False


def _check_url(url: str, key: str) -> None:
    if not is_url(url):
        raise ConfigError(f"{key} must be an http or https URL, such as http://127.0.0.1:11434/v1.")

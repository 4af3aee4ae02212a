"""Logging, as one JSON object a line."""

import logging
import os
import traceback
from contextvars import ContextVar

import msgspec
from aiohttp.http_exceptions import HttpProcessingError

from antiphon.config import ConfigError

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if request_id := REQUEST_ID.get():
            line["request_id"] = request_id
        if record.exc_info and (fault := record.exc_info[1]):
            # Not its message, which may quote the data that caused it.
            line["exception"] = "".join(traceback.format_tb(fault.__traceback__)) + type(fault).__name__
        return msgspec.json.encode(line | getattr(record, "fields", {})).decode()


def _is_not_a_malformed_request(record: logging.LogRecord) -> bool:
    """aiohttp would log the request's own bytes, key and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def configure() -> None:
    """Raises `ConfigError`."""
    level = os.environ.get("ANTIPHON_LOG", "info").upper()
    if level not in ("INFO", "WARNING", "ERROR"):
        raise ConfigError("ANTIPHON_LOG must be info, warning or error.")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_is_not_a_malformed_request)
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelName(level)))
    logging.getLogger("antiphon").setLevel(level)

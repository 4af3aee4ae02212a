"""Reading the task and its attachments."""

import base64
import mimetypes
import sys
from pathlib import Path

from antiphon.config import ConfigError
from antiphon.wire.items import Content, InputImage, InputText

_LARGEST_FILE = 32 * 2**20
_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


def gather(task: str | None, names: list[str]) -> list[Content]:
    """The content of the user's message. Raises `ConfigError`."""
    if task in (None, "-"):
        task = "" if sys.stdin.isatty() else read_text("-")
    if not (task and task.strip()):
        raise ConfigError('There is no task. Try: antiphon run "Compare tea and coffee."')
    try:
        task.encode()
    except UnicodeEncodeError:
        raise ConfigError("The task is not UTF-8 text.") from None
    return [InputText(task.strip()), *map(_attachment, names)]


def _attachment(name: str) -> Content:
    kind = mimetypes.guess_type(name)[0]
    if kind in _IMAGES:
        return InputImage(f"data:{kind};base64,{base64.b64encode(_read(name)).decode()}")
    return InputText(f'<file name="{_label(name)}">\n{read_text(name).rstrip()}\n</file>')


def _label(name: str) -> str:
    return "stdin" if name == "-" else name.encode(errors="replace").decode()


def read_text(name: str) -> str:
    """Raises `ConfigError`."""
    try:
        text = _read(name).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{_label(name)} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{_label(name)} holds NUL bytes, so it is not plain text. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(name: str) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {name}: {error.strerror}.") from None
    except ValueError:
        raise ConfigError("stdin can be read only once. Give the task as an argument.") from None
    if len(data) > _LARGEST_FILE:
        raise ConfigError(f"{name} is larger than {_LARGEST_FILE // 2**20} MiB.")
    return data

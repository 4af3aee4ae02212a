"""What every command does around its work: settings, the event loop, and exit codes."""

import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import uvloop

from antiphon.cli.terminal import printable
from antiphon.config import Config, ConfigError, load
from antiphon.wire.errors import ApiError


def launch(
    work: Callable[[Config], Coroutine[Any, Any, None]],
    path: Path | None,
    backend: str | None,
    model: str | None,
) -> None:
    """Exits with 2 for what the user must change, 1 for a failed run and 130 after Ctrl-C."""
    try:
        uvloop.run(work(load(path, backend=backend, model=model)))
    except (ConfigError, ApiError) as error:
        print(f"antiphon: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)

"""The process that fetches an embedded model and serves it on loopback, until its stdin closes."""

import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

import msgspec
import xllamacpp

from antiphon.backends.embedded.fetch import fetch
from antiphon.backends.embedded.handshake import Launch, Started
from antiphon.hub import ModelError


def main() -> None:
    reply = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the libraries print must not pass for the reply.
    launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=Launch)
    watcher = threading.Thread(target=_exit_with_parent, args=(launch.folder,), daemon=True)
    watcher.start()
    try:
        server = _serve(fetch(launch.source), launch)
        started = Started(url=server.listening_address)
    except (ModelError, OSError, RuntimeError) as error:
        started = Started(error=str(error).rstrip("."))
    with reply:
        reply.write(msgspec.json.encode(started) + b"\n")
    if started.error:
        os._exit(1)
    watcher.join()


def _exit_with_parent(folder: str) -> None:
    sys.stdin.buffer.read()
    shutil.rmtree(folder, ignore_errors=True)  # A parent that was killed could not.
    os._exit(0)


def _serve(path: Path, launch: Launch) -> Any:
    settings = launch.settings
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [launch.key]
    params.n_parallel = settings.slots
    params.slot_save_path = launch.folder + os.sep
    params.n_ctx = settings.context_window * settings.slots
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings.threads or _cores()
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.ui = params.warmup = False
    params.verbosity = 1  # Errors only.
    return xllamacpp.Server(params)


def _cores() -> int:
    """More than eight threads seldom help, since writing is bound by memory."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, 8)


if __name__ == "__main__":
    main()

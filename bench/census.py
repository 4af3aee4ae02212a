"""The `antiphon` command, which on SIGUSR1 also prints how many asyncio tasks it has."""

import asyncio
import signal

from antiphon.cli import app

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: print(f"tasks: {len(asyncio.all_tasks())}", flush=True))
    app()

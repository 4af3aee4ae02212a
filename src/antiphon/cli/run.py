"""`antiphon run`."""

import asyncio
import sys

import msgspec

from antiphon.cli.files import gather
from antiphon.cli.progress import Progress
from antiphon.cli.terminal import printable
from antiphon.config import Config
from antiphon.engine import Engine
from antiphon.wire.errors import ApiError
from antiphon.wire.items import Message
from antiphon.wire.request import MultiAgent, Request


async def run_task(
    config: Config, database_url: str | None, task: str | None, files: list[str], *, as_json: bool
) -> None:
    message = msgspec.Raw(msgspec.json.encode(Message("user", gather(task, files))))
    request = Request(model=config.model, input=[message], multi_agent=MultiAgent(True, reveal_messages=True))
    async with Engine.open(config, database_url) as engine:
        run = await engine.prepare(request)
        await engine.catalog.warm_up()
        progress = Progress(run)
        async with asyncio.TaskGroup() as group:
            drawing = group.create_task(progress.show())
            await engine.respond(run, progress.note)
            drawing.cancel()
    response = run.response
    if not (as_json or run.error):
        print(f"For the whole run: antiphon show {response.id}", file=sys.stderr)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(response)) + b"\n")
    elif not run.error:
        sys.stdout.buffer.write(f"{printable(response.answer)}\n".encode())  # UTF-8, as its input is.
    if run.error:
        raise run.error
    if response.incomplete_details:
        raise ApiError(f"The answer was cut off ({response.incomplete_details.reason}).")

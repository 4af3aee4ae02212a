"""The `antiphon` command, in a process of its own."""

import asyncio
import sys
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import NamedTuple

from tests.support.client import Client


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@asynccontextmanager
async def launched(*arguments, **streams):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "antiphon", *map(str, arguments)),
        **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def antiphon(*arguments, stdin=b""):
    async with launched(*arguments) as process:
        out, err = await process.communicate(stdin)
        return Outcome(process.returncode, out.decode(), err.decode())


@asynccontextmanager
async def served(*arguments):
    """Run `antiphon serve`, and give a client whose `process` is the server and `log` is its stderr."""
    async with launched("serve", "--port", 0, *arguments) as process:
        said = b""
        while b"serving at" not in (line := await process.stderr.readline()):
            assert line, said.decode()
            said += line
        client = Client(line.decode().split()[-1].removesuffix("/v1"))
        client.process, client.log = process, bytearray(said)
        reader = asyncio.create_task(_copy(process.stderr, client.log))
        try:
            yield client
        finally:
            await client.sdk.close()
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.gather(reader, process.wait())


async def _copy(stream, log):
    """A process blocks once a pipe that nobody reads is full."""
    while data := await stream.read(2**16):
        log += data

"""Supervising the child process that serves an embedded model."""

import asyncio
import os
import secrets
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from antiphon.backends.base import BackendError, BrokenStreamError, Finish, Prompt, Sampling, Sink, Transcript
from antiphon.backends.chat import ChatModel
from antiphon.backends.embedded.handshake import Launch, Started
from antiphon.backends.endpoint import Endpoint
from antiphon.config import Backend, Embedded, Profile

DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct:q4_0"

_PROFILE = Profile(
    tool_mode="constrained",
    flat_teams=True,
    images=False,
    extra_body={"temperature": 0.1, "max_tokens": 2048},
)


class EmbeddedModel:
    """The child starts on first use, and again after it has died. It exits when this process does."""

    def __init__(self, source: str, settings: Embedded) -> None:
        self.name = Path(source).stem if source.endswith(".gguf") else source
        self.profile = _PROFILE
        self._source = source
        self._settings = settings
        self._process: asyncio.subprocess.Process | None = None
        self._endpoint: Endpoint | None = None
        self._folder = TemporaryDirectory(prefix="antiphon-")
        self._starting: asyncio.Task[ChatModel] | None = None

    async def window(self) -> int:
        return self._settings.context_window

    async def count(self, prompt: Prompt) -> int:
        return await (await self.start()).count(prompt)

    async def generate(self, prompt: Prompt, sink: Sink) -> Finish:
        model = await self.start()
        process = self._process
        assert process is not None
        try:
            if prompt.fans_out and self._endpoint and not self._endpoint.gate.active:
                await self._share(prompt, self._endpoint)
            return await model.generate(prompt, sink)
        except BackendError as error:
            with suppress(TimeoutError):  # A process's sockets close a moment before its exit is seen.
                await asyncio.wait_for(process.wait(), 0.2)
            if process.returncode is None:
                raise
            message = f"The embedded model's process died with status {process.returncode}."
            raise BrokenStreamError(message, status=502, code="backend_error") from error

    async def _share(self, prompt: Prompt, endpoint: Endpoint) -> None:
        """Put the prompt in every slot, so that no subagent has to read its inherited context again.

        llama.cpp keeps a copy between slots only if it goes through a file.
        """
        first = ChatModel(
            endpoint, self.name, replace(self.profile, extra_body={"id_slot": 0, "max_tokens": 1})
        )
        await first.generate(replace(prompt, format=None, sampling=Sampling()), Transcript())
        if endpoint.gate.active:  # A copy would wait for the busy slot.
            return
        file = Path(self._folder.name, secrets.token_hex(8))
        try:
            with suppress(BackendError):  # On a full disk, the subagents are only slower.
                for slot in range(self._settings.slots):
                    action = "restore" if slot else "save"
                    await endpoint.exchange(f"../slots/{slot}", {"filename": file.name}, action=action)
        finally:
            await asyncio.to_thread(file.unlink, missing_ok=True)

    async def start(self) -> ChatModel:
        """Raises `BackendError`. Cancelling it leaves the start to go on for other callers."""
        alive = self._process is not None and self._process.returncode is None
        if self._starting is None or (self._starting.done() and not alive):
            self._starting = asyncio.create_task(self._launch())
        return await asyncio.shield(self._starting)

    async def _launch(self) -> ChatModel:
        if find_spec("xllamacpp") is None:
            raise _cannot_start("it is not installed. Install the extra 'local', or pass --backend URL")
        await self._stop()
        launch = Launch(self._source, secrets.token_hex(16), self._folder.name, self._settings)
        process = self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "antiphon.backends.embedded.child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            # Spinning threads make llama.cpp thirty times slower when another process wants a core.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops the child.
        )
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(msgspec.json.encode(launch) + b"\n")
        line = await process.stdout.readline()
        started = msgspec.json.decode(line, type=Started) if line else Started()
        if not started.url:
            status = await process.wait()
            raise _cannot_start(started.error or f"its process exited with status {status}")
        backend = Backend(url=f"{started.url}/v1", retries=1, max_concurrent=self._settings.slots)
        self._endpoint = Endpoint(backend, launch.key)
        return ChatModel(self._endpoint, self.name, self.profile)

    async def _stop(self) -> None:
        if self._endpoint:
            await self._endpoint.close()
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        await self._stop()
        self._folder.cleanup()


def _cannot_start(reason: str) -> BackendError:
    return BackendError(f"The embedded model cannot start: {reason}.", status=503, code="backend_error")

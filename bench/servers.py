"""Starting the scripted model, Antiphon and its peers, and measuring what they use."""

import asyncio
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import psutil

PEERS = {
    "agentic-api": ["agentic-api==0.9.0"],
    "litellm": ["litellm[proxy]==1.108.36"],
    "openai-agents": ["openai-agents==0.30.0"],
    "pipecat": ["pipecat-ai[whisper,piper,silero,openai]==1.15.0"],
}
ROOT = Path(__file__).parent.parent

resource.setrlimit(
    resource.RLIMIT_NOFILE, (min(2**16, most := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), most)
)


def peer(name: str) -> Path:
    """The `bin` folder of a peer's own environment, which is installed on first use."""
    folder = platformdirs.user_cache_path("antiphon-bench") / name
    if not (folder / "installed").exists():
        print(f"Installing {name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *PEERS[name]], check=True)
        (folder / "installed").touch()
    return folder / "bin"


class Server(NamedTuple):
    url: str
    process: psutil.Process
    folder: Path
    ready_seconds: float

    def cpu(self, *, children: bool = True) -> float:
        """Seconds so far, over all threads."""
        processes = [self.process, *(self.process.children(recursive=True) if children else ())]
        return sum(sum(each.cpu_times()[:4]) for each in processes)

    def memory(self) -> int:
        return int(self.process.memory_info().rss)


@asynccontextmanager
async def launch(*command: object, files: dict[str, str] | None = None, **env: str) -> AsyncIterator[Server]:
    """`{port}` and `{folder}` stand for a free port and a scratch folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Not the temporary folder, which may be in memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(
        dir=platformdirs.user_cache_path("antiphon-bench", ensure_exists=True)
    ) as name:
        folder = Path(name)
        for file, text in (files or {}).items():
            (folder / file).write_text(text)
        began = time.monotonic()
        with (folder / "log").open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *(str(word).format(port=port, folder=folder) for word in command),
                env=os.environ | {key: value.format(folder=folder) for key, value in env.items()},
                cwd=ROOT,
                stdout=log,
                stderr=log,
            )
        try:
            while not _listens(port):
                if process.returncode is not None:
                    raise RuntimeError((folder / "log").read_text())
                await asyncio.sleep(0.005)
            yield Server(
                f"http://127.0.0.1:{port}", psutil.Process(process.pid), folder, time.monotonic() - began
            )
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


Launch = AbstractAsyncContextManager[Server]


def model() -> Launch:
    return launch(sys.executable, "-m", "bench.model", "{port}")


def antiphon(backend: Server, config: str = "", backend_settings: str = "") -> Launch:
    text = f'{config}\n[backends.model]\nurl = "{backend.url}/v1"\n{backend_settings}'
    command = "-m", "antiphon", "serve", "--port", "{port}", "--config", "{folder}/config"
    return launch(sys.executable, *command, files={"config": text}, ANTIPHON_HOME="{folder}")


def agentic_api(backend: Server) -> Launch:
    return launch(
        peer("agentic-api") / "agentic-server",
        *("--llm-api-base", backend.url, "--gateway-host", "127.0.0.1", "--gateway-port", "{port}"),
        *("--db-url", "sqlite://{folder}/peer.db"),
        HOME="{folder}",
        RUST_LOG="error",
    )


def litellm(backend: Server) -> Launch:
    parameters = f"{{model: hosted_vllm/scripted, api_base: '{backend.url}/v1', api_key: none}}"
    return launch(
        peer("litellm") / "litellm",
        *("--host", "127.0.0.1", "--port", "{port}", "--config", "{folder}/config.yaml"),
        files={"config.yaml": f"model_list: [{{model_name: scripted, litellm_params: {parameters}}}]"},
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_MASTER_KEY="sk-benchmark",
    )

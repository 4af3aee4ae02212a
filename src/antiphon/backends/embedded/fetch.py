"""From what the user named to a GGUF file on this machine."""

import re
from pathlib import Path

from antiphon import hub
from antiphon.backends.embedded.convert import check, convert

_PREFERRED = ("q4_k_m", "q8_0", "q4_0", "")


def fetch(source: str) -> Path:
    """`source` is a GGUF path, or `owner/name[:quantization]` on the hub. Raises `ModelError`."""
    if (path := Path(source).expanduser()).is_file():
        return path
    if source.endswith(".gguf") or not re.fullmatch(r"[\w.-]+/[\w.-]+(:\w+)?", source):
        raise hub.ModelError(
            f"'{source}' is neither a GGUF file nor a hub repository such as owner/name. "
            "For a model on a server, pass --backend URL too"
        )
    return hub.cached(f"{source}.gguf", lambda target: _make(source, target)).resolve()


def _make(source: str, target: Path) -> None:
    repository, _, quantization = source.partition(":")
    files = hub.files_of(repository)
    if ready := [file for file in files if file.endswith(".gguf") and "mmproj" not in file]:
        file = _choose(ready, quantization.lower())
        target.symlink_to(hub.download(repository, [file]) / file)
    else:
        check(hub.download(repository, ["config.json", "tokenizer.json"]), quantization)
        convert(hub.download(repository, ["model*.safetensors", "*.json", "*.jinja"]), target, quantization)


def _choose(files: list[str], quantization: str) -> str:
    whole = sorted(file for file in files if not re.search(r"-\d+-of-\d+\.gguf$", file))
    for wanted in [quantization] if quantization else _PREFERRED:
        for file in whole:
            if wanted in file.lower():
                return file
    raise hub.ModelError(
        f"no single GGUF file matches among {', '.join(files)}. Download one and name its path"
    )

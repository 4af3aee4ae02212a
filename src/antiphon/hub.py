"""Getting models from the Hugging Face hub, and keeping what is made from them."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import filelock
import huggingface_hub
import numpy as np
import platformdirs
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray


class ModelError(Exception):
    """A model cannot be fetched or used. The message says why."""


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The file or folder `name` in the cache, which `make` writes if it is missing.

    It appears whole or not at all, so an interrupted attempt is simply made again.
    """
    folder = platformdirs.user_cache_path("antiphon", ensure_exists=True)
    path = folder / quote(name, safe="")
    draft = path.with_name(f"{path.name}.draft")
    with filelock.FileLock(path.with_name(f"{path.name}.lock")):
        if not path.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            make(draft / "model")
            (draft / "model").rename(path)
            shutil.rmtree(draft)
    return path


@contextmanager
def _asking(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot fetch '{repository}' from the Hugging Face hub ({reason})") from error


def files_of(repository: str) -> list[str]:
    """Raises `ModelError`."""
    with _asking(repository):
        return [file.rfilename for file in huggingface_hub.model_info(repository).siblings or ()]


def download(repository: str, patterns: list[str]) -> Path:
    """Fetch files into the hub's own cache, with progress on stderr. Raises `ModelError`."""
    with _asking(repository):
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns))


def tensors_in(folder: Path) -> dict[str, LocalTensor]:
    """The tensors of a checkpoint, not yet read."""
    tensors: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob("model*.safetensors")):
        tensors |= SafetensorsLocal(file).tensors
    return tensors


def as_float32(tensor: LocalTensor) -> NDArray[np.float32]:
    """Raises `ModelError`."""
    data = tensor.mmap_bytes()
    if tensor.dtype == "BF16":  # The upper half of a float32, which numpy has no type for.
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    if tensor.dtype not in ("F16", "F32"):
        raise ModelError(f"its weights are of type {tensor.dtype}, which cannot be converted")
    return (
        data.view(np.float16 if tensor.dtype == "F16" else np.float32)
        .astype(np.float32)
        .reshape(tensor.shape)
    )

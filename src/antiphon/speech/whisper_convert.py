"""Turning a Whisper checkpoint into a CTranslate2 model, without torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from tokenizers import Tokenizer

from antiphon import hub
from antiphon.speech.base import Samples


def fetch(source: str) -> Path:
    """`source` is a CTranslate2 model's folder, or a hub repository of either kind. Raises `ModelError`."""
    if (path := Path(source).expanduser()).is_dir():
        return path
    return hub.cached(f"{source}.ct2", lambda target: _make(source, target)).resolve()


def _make(repository: str, target: Path) -> None:
    if "model.bin" in hub.files_of(repository):
        target.symlink_to(hub.download(repository, ["model.bin", "*.json", "vocabulary.*"]))
        return
    folder = hub.download(repository, ["model*.safetensors", "*config.json", "tokenizer.json"])
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") != "whisper":
        raise hub.ModelError(f"'{repository}' is not a Whisper model")
    spec = WhisperSpec(
        *(
            config[f"{part}_{size}"]
            for part in ("encoder", "decoder")
            for size in ("layers", "attention_heads")
        )
    )
    _Weights(folder).fill(spec)
    generation = json.loads((folder / "generation_config.json").read_bytes())
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    names = map(tokenizer.id_to_token, range(config["vocab_size"]))
    # One token is the empty string, by which CTranslate2 tells a multilingual model.
    spec.register_vocabulary([f"<|unused{at}|>" if name is None else name for at, name in enumerate(names)])
    spec.validate()
    spec.optimize("int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(folder / "tokenizer.json", target / "tokenizer.json")


class _Weights:
    def __init__(self, folder: Path) -> None:
        self._tensors = hub.tensors_in(folder)

    def fill(self, spec: Any) -> None:
        for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
            stack.position_encodings.encodings = self._read(f"{name}.embed_positions.weight")
            self._norm(stack.layer_norm, f"{name}.layer_norm")
            for number, layer in enumerate(stack.layer):
                self._layer(layer, f"{name}.layers.{number}", crosses=name == "decoder")
        self._linear(spec.encoder.conv1, "encoder.conv1")
        self._linear(spec.encoder.conv2, "encoder.conv2")
        spec.decoder.embeddings.weight = spec.decoder.projection.weight = self._read(
            "decoder.embed_tokens.weight"
        )

    def _layer(self, layer: Any, name: str, *, crosses: bool) -> None:
        self._attention(layer.self_attention, f"{name}.self_attn", "q k v", "out")
        if crosses:
            self._attention(layer.attention, f"{name}.encoder_attn", "q", "k v", "out")
        self._norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
        self._linear(layer.ffn.linear_0, f"{name}.fc1")
        self._linear(layer.ffn.linear_1, f"{name}.fc2")

    def _attention(self, attention: Any, name: str, *groups: str) -> None:
        """Each group of projections becomes one matrix."""
        self._norm(attention.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(attention.linear, groups, strict=True):
            self._linear(linear, *(f"{name}.{part}_proj" for part in group.split()))

    def _linear(self, linear: Any, *names: str) -> None:
        weights = [self._read(f"{name}.weight") for name in names]
        biases = [
            self._read(f"{name}.bias")
            if f"model.{name}.bias" in self._tensors
            else np.zeros(len(weight), np.float32)
            for name, weight in zip(names, weights, strict=True)
        ]
        linear.weight, linear.bias = np.concatenate(weights), np.concatenate(biases)

    def _norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self._read(f"{name}.weight"), self._read(f"{name}.bias")

    def _read(self, name: str) -> Samples:
        return hub.as_float32(self._tensors[f"model.{name}"])

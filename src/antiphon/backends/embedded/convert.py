"""Turning a Llama-like checkpoint into a GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantization
from rich.console import Console
from rich.progress import track

from antiphon import hub

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    ("Split", "ByteLevel"): "smaug-bpe",
}
"""llama.cpp's names for the ways in which these families split text before merging it into tokens."""
_QUANTIZATIONS = {"": Quantization.Q8_0, "q8_0": Quantization.Q8_0, "q4_0": Quantization.Q4_0}


def check(folder: Path, quantization: str) -> None:
    """Raises `ModelError` for a model that cannot be converted, before its weights are fetched."""
    config, tokenizer = _json(folder, "config"), _json(folder, "tokenizer")
    plain = not any(config.get(key) for key in ("rope_scaling", "attention_bias", "quantization_config"))
    if not (config.get("model_type") in _ARCHITECTURES and plain and _splitter(tokenizer)):
        raise hub.ModelError("it has no GGUF file, and cannot be converted here. Name a GGUF repository")
    if quantization.lower() not in _QUANTIZATIONS:
        raise hub.ModelError(f"conversion gives q8_0 or q4_0, not {quantization}")


def convert(folder: Path, target: Path, quantization: str) -> None:
    """Raises `ModelError`."""
    config = _json(folder, "config")
    architecture = _ARCHITECTURES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)
    _describe(writer, config)
    _add_vocabulary(writer, folder, config["vocab_size"])
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for source, tensor in track(hub.tensors_in(folder).items(), "Converting", console=Console(stderr=True)):
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            raise hub.ModelError(f"its tensor {source} is unknown")
        weights = hub.as_float32(tensor)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = Quantization.Q8_0 if "blk." not in name else _QUANTIZATIONS[quantization.lower()]
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(weights), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _json(folder, "tokenizer")
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer) or "")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any]) -> str | None:
    splitter = tokenizer.get("pre_tokenizer") or {}
    return _SPLITTERS.get(tuple(stage.get("type") for stage in splitter.get("pretokenizers", [splitter])))


def _json(folder: Path, name: str) -> dict[str, Any]:
    path = folder / f"{name}.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}

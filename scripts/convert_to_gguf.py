#!/usr/bin/env python3
"""Convert a SmolLM2, SmolLM3 or SmolVLM folder from safetensors to GGUF, without PyTorch."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Settings = dict[str, Any]
F32 = gguf.GGMLQuantizationType.F32
# Q8_0 is nearly lossless, and the fastest type on a llama.cpp built without AVX2.
Q8_0 = gguf.GGMLQuantizationType.Q8_0
Q8_0_BLOCK = gguf.GGML_QUANT_SIZES[Q8_0][0]
STORAGE = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
VISION_PREFIXES = ("model.vision_model.", "model.connector.")
ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
# llama.cpp's name for the steps of each family's tokenizer. SmolVLM lists only the last.
PRE_TOKENIZERS = {
    ("llama", "Digits", "ByteLevel"): "smollm",
    ("llama", "ByteLevel"): "smollm",
    ("smollm3", "Split", "ByteLevel"): "llama-bpe",
}


class Unsupported(Exception):
    """The folder holds a model that this converter would get wrong."""


@dataclass(frozen=True)
class Tensor:
    """A tensor that stays on disk until it is written, so memory use is small."""

    name: str
    stored: NDArray[Any]
    rotary_heads: int = 0

    def values(self) -> NDArray[np.float32]:
        if self.stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32
            values = (self.stored.astype(np.uint32) << 16).view(np.float32)
        else:
            values = self.stored.astype(np.float32)
        if not self.rotary_heads:
            return values
        # Transformers rotates a head's two halves against each other; llama.cpp, adjacent rows.
        halves = values.reshape(self.rotary_heads, 2, -1, values.shape[-1])
        return halves.swapaxes(1, 2).reshape(values.shape)


def read_settings(path: Path) -> Settings:
    settings: Settings = json.loads(path.read_text(encoding="utf-8"))
    return settings


def read_tensors(path: Path) -> Iterator[Tensor]:
    data = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if start > len(data):
        raise ValueError(f"{path.name} is not a safetensors file")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] not in STORAGE:
            raise Unsupported(f"{name} is stored as {entry['dtype']}")
        begin, end = entry["data_offsets"]
        stored = data[start + begin : start + end].view(STORAGE[entry["dtype"]])
        yield Tensor(name, stored.reshape(entry["shape"]))


def gguf_name(names: gguf.TensorNameMap, name: str) -> str:
    mapped = names.get_name(name, try_suffixes=(".weight", ".bias"))
    if mapped is None:
        raise Unsupported(f"the tensor {name} has no GGUF name")
    return mapped


def write(writer: gguf.GGUFWriter, tensors: list[Tensor], path: Path, *, quantise: bool) -> None:
    kinds = []
    for tensor in tensors:
        shape = tensor.stored.shape
        kind = Q8_0 if quantise and len(shape) == 2 and shape[1] % Q8_0_BLOCK == 0 else F32
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.float32), size, raw_dtype=kind)
        kinds.append(kind)
    partial = path.with_suffix(".part")
    writer.write_header_to_file(partial)
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor, kind in zip(tensors, kinds):
        writer.write_tensor_data(gguf.quantize(tensor.values(), kind))
    writer.close()
    partial.replace(path)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Settings) -> None:
    tokenizer = read_settings(folder / "tokenizer.json")
    settings = read_settings(folder / "tokenizer_config.json")
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = [step.get("type") for step in splitter.get("pretokenizers", [splitter])]
    pre_tokenizer = PRE_TOKENIZERS.get((config["model_type"], *steps))
    if pre_tokenizer is None:
        raise Unsupported("its tokenizer is not SmolLM's")

    vocabulary_size = config["vocab_size"]
    ids = dict(tokenizer["model"]["vocab"])
    ids.update((added["content"], added["id"]) for added in tokenizer["added_tokens"])
    tokens = [f"[PAD{index}]" for index in range(vocabulary_size)]
    kinds = [gguf.TokenType.UNUSED] * vocabulary_size
    for text, index in ids.items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        special = added["special"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    merges = tokenizer["model"]["merges"]
    template = settings.get("chat_template") or (folder / "chat_template.jinja").read_text("utf-8")

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    first = settings["bos_token"]
    writer.add_bos_token_id(ids[first] if first else config["bos_token_id"])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)  # the chat template writes it
    writer.add_chat_template(template)


def convert_language(folder: Path, config: Settings, tensors: list[Tensor], path: Path) -> None:
    architecture = ARCHITECTURES.get(config.get("model_type", ""))
    if architecture is None or config.get("rope_scaling"):
        raise Unsupported("it is not a plain Llama or SmolLM3 model")
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(None, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    rotary_heads = {"q_proj": heads, "k_proj": kv_heads}
    renamed = [
        replace(
            tensor,
            name=gguf_name(names, tensor.name.replace("text_model.", "")),
            rotary_heads=rotary_heads.get(tensor.name.split(".")[-2], 0),
        )
        for tensor in tensors
    ]
    write(writer, renamed, path, quantise=True)


def convert_vision(folder: Path, config: Settings, tensors: list[Tensor], path: Path) -> None:
    vision = config["vision_config"]
    preprocessor = read_settings(folder / "preprocessor_config.json")
    # The config may leave these two out; the weights cannot.
    expansions = [tensor for tensor in tensors if tensor.name.endswith("mlp.fc1.bias")]
    layers, feed_forward_length = len(expansions), len(expansions[0].stored)

    writer = gguf.GGUFWriter(None, "clip")
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_block_count(layers)
    writer.add_vision_feed_forward_length(feed_forward_length)
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_attention_layernorm_eps(vision.get("layer_norm_eps", 1e-6))
    writer.add_vision_use_gelu(True)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_mean(preprocessor["image_mean"])
    writer.add_vision_image_std(preprocessor["image_std"])
    # Scale pictures to one tile: the model's own setting cuts a screenshot into thirteen.
    writer.add_vision_preproc_image_size(vision["image_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layers)
    renamed = [replace(tensor, name=gguf_name(names, tensor.name)) for tensor in tensors]
    # Without F16C instructions, F32 encodes a picture four times as fast as F16.
    write(writer, renamed, path, quantise=False)


def convert(folder: Path, output: Path, name: str) -> None:
    config = read_settings(folder / "config.json")
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise ValueError("it holds no .safetensors file")
    tensors = [tensor for file in files for tensor in read_tensors(file)]
    output.mkdir(parents=True, exist_ok=True)
    if config.get("model_type") == "idefics3":
        vision = [tensor for tensor in tensors if tensor.name.startswith(VISION_PREFIXES)]
        convert_vision(folder, config, vision, output / f"mmproj-{name}-F32.gguf")
        config = config["text_config"]
        tensors = [tensor for tensor in tensors if not tensor.name.startswith(VISION_PREFIXES)]
    convert_language(folder, config, tensors, output / f"{name}-Q8_0.gguf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model's safetensors and JSON files")
    parser.add_argument("output", type=Path, help="the folder for the GGUF files")
    parser.add_argument("--name", help="the model's name; default: the first folder's")
    args = parser.parse_args()
    failed = f"error: cannot convert {args.folder}"
    try:
        convert(args.folder, args.output, args.name or args.folder.resolve().name)
    except Unsupported as reason:
        sys.exit(f"{failed}: {reason}. Use a GGUF release of it, or llama.cpp's own converter.")
    except KeyError as key:
        sys.exit(f"{failed}: its settings lack {key}. Use a GGUF release of it.")
    except (OSError, ValueError, IndexError) as reason:
        sys.exit(f"{failed}: {reason}. Check that the download is whole and the disk has room.")


if __name__ == "__main__":
    main()

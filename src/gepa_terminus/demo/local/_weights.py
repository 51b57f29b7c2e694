"""A model from the hub as a GGUF file, the format that llama.cpp reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from gguf.utility import LocalTensor, SafetensorsLocal
from huggingface_hub import cached_assets_path, snapshot_download
from huggingface_hub.utils import tqdm

from gepa_terminus.errors import HarnessError

# By the `model_type` in config.json: llama.cpp's names for the architecture and the pre-tokenizer.
_FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}
_Type = gguf.GGMLQuantizationType


def fetch(repository: str) -> Path:
    """The GGUF file of one of the SmolLM models. It is downloaded and converted once, with progress bars."""
    target = cached_assets_path("gepa-terminus", repository) / "q4_0.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            draft = target.with_suffix(".draft")
            _convert(_download(repository), draft)
            draft.replace(target)
    return target


def _download(repository: str) -> Path:
    try:
        patterns = ["model*.safetensors", "config.json", "tokenizer*.json", "chat_template.jinja"]
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # The hub's client raises its own errors, httpx's and the system's.
        raise HarnessError(
            f"Cannot download {repository} from huggingface.co ({error}). Check the network and that the "
            "disk has 8 GB free, then run again."
        ) from error


def _convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    architecture, pre_tokenizer = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_pre(pre_tokenizer)
    _add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, values in _tensors(folder, config):
        # The embeddings also choose each token, where four bits lose the most.
        kind = _Type.F32 if values.ndim == 1 else _Type.Q8_0 if "embed" in name else _Type.Q4_0
        renamed = names.get_name(name, try_suffixes=[".weight"])
        assert renamed
        writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _tensors(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    stored: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob("*.safetensors")):
        stored |= SafetensorsLocal(file).tensors
    for name, tensor in tqdm(stored.items(), desc="Converting the weights", unit="tensor", mininterval=2):
        values = gguf.dequantize(tensor.mmap_bytes(), _Type.BF16).reshape(tensor.shape)
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and not halves.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        yield name, values

"""Writing weights as GGUF, for the architectures that are laid out as Llama is."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from cooptune._core.errors import CooptuneError, needs_extra
from cooptune.models.adapters import ADAPTER_WEIGHTS, is_plain_lora, peft_settings, weight_names
from cooptune.models.gguf.vocabulary import Vocabulary
from cooptune.models.local.chat import ChatFormat

with needs_extra("gguf"):
    import gguf

ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
"""llama.cpp's name for each of transformers'."""
_STORED_AS = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}
_NOT_IN_GGUF = ("use_dora", "lora_bias", "rank_pattern", "alpha_pattern", "layer_replication")


def require_convertible(architecture: Any, chat: ChatFormat) -> None:
    """Refuse, before any weights are loaded, a model that llama.cpp would run wrongly."""
    kind = architecture.model_type
    if kind in ARCHITECTURES:
        rope = architecture.rope_parameters["rope_type"]
        if rope == "default" or (kind, rope) == ("llama", "llama3"):
            Vocabulary(chat, architecture.vocab_size)
            return
        kind += f" with {rope} positions"
    raise CooptuneError(
        f"cooptune writes GGUF for {', '.join(ARCHITECTURES)}, and this model is {kind}. Export "
        "it with no --format, and give that folder to llama.cpp's convert_hf_to_gguf.py."
    )


def require_convertible_adapter(adapter: Path) -> None:
    """Refuse one that is more than a LoRA of one rank on the blocks' projections."""
    settings = peft_settings(adapter)
    is_in_blocks = all(".layers." in name for name in weight_names(adapter))
    if not is_plain_lora(adapter) or not is_in_blocks or any(map(settings.get, _NOT_IN_GGUF)):
        raise CooptuneError(
            f"{adapter} is more than a plain LoRA on the model's blocks, so llama.cpp cannot keep "
            "it apart from its base. Merge the two with `cooptune export`."
        )


def write_model(model: Any, chat: ChatFormat, path: Path, dtype: str) -> None:
    """A whole model with its tokenizer, its matrices in this precision."""
    shape = model.config
    writer = gguf.GGUFWriter(path, ARCHITECTURES[shape.model_type], use_temp_file=True)
    head_size = getattr(shape, "head_dim", None) or shape.hidden_size // shape.num_attention_heads
    writer.add_file_type(
        gguf.LlamaFileType["ALL_F32" if dtype == "float32" else f"MOSTLY_{_STORED_AS[dtype]}"]
    )
    writer.add_block_count(shape.num_hidden_layers)
    writer.add_context_length(shape.max_position_embeddings)
    writer.add_embedding_length(shape.hidden_size)
    writer.add_feed_forward_length(shape.intermediate_size)
    writer.add_head_count(shape.num_attention_heads)
    writer.add_head_count_kv(shape.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(shape.rms_norm_eps)
    writer.add_rope_freq_base(theta := shape.rope_parameters["rope_theta"])
    Vocabulary(chat, shape.vocab_size).write(writer)
    if shape.rope_parameters["rope_type"] == "llama3":
        unscaled = theta ** -(torch.arange(0, head_size, 2) / head_size)
        slowing = unscaled / ROPE_INIT_FUNCTIONS["llama3"](shape)[0]
        writer.add_tensor("rope_freqs.weight", slowing.numpy())
    # A head that is tied to the embedding is not listed, and llama.cpp then ties it too.
    weights = ((*name.rsplit(".", 1), each) for name, each in model.named_parameters())
    _write(writer, shape, weights, dtype)


def write_adapter(adapter: Path, architecture: Any, path: Path) -> None:
    """A LoRA by itself, in float32, for a base with this transformers config."""
    settings = peft_settings(adapter)
    writer = gguf.GGUFWriter(path, ARCHITECTURES[architecture.model_type])
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = settings["lora_alpha"] * (math.sqrt(settings["r"]) if settings.get("use_rslora") else 1)
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    weights = []
    for name, tensor in load_file(adapter / ADAPTER_WEIGHTS).items():
        module, half, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        weights.append((module, f"weight.{half.lower()}", tensor))
    _write(writer, architecture, weights, "float32")


def _write(
    writer: Any, shape: Any, weights: Iterable[tuple[str, str, torch.Tensor]], dtype: str
) -> None:
    """Each weight comes with its module's name, and its own within that."""
    family = ARCHITECTURES[shape.model_type]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], shape.num_hidden_layers)
    heads = {"q_proj": shape.num_attention_heads, "k_proj": shape.num_key_value_heads}
    for module, own, tensor in weights:
        if not (name := names.get_name(module)):
            raise CooptuneError(f"This {shape.model_type} model has no layer {module}.")
        count = heads.get(module.rpartition(".")[2])
        if count and family == "llama" and own != "weight.lora_a":
            # Here llama.cpp rotates neighbouring rows of a head, and transformers its two halves.
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        stored = gguf.GGMLQuantizationType["F32" if tensor.ndim == 1 else _STORED_AS[dtype]]
        values = gguf.quantize(tensor.detach().float().contiguous().numpy(), stored)
        writer.add_tensor(f"{name}.{own}", values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

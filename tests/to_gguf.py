"""SmolLM2 and its adapters in llama.cpp's format. conda-forge's build comes with no converter."""

import json

import gguf
from safetensors.torch import load_file

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA


def _write(writer, tensors, config, kind="F16"):
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for (module, suffix), tensor in tensors.items():
        count = heads.get(module.rpartition(".")[2])
        if count and suffix != "weight.lora_a":
            # llama.cpp rotates neighbouring rows of a head, and transformers its two halves.
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        stored = gguf.GGMLQuantizationType["F32" if tensor.ndim == 1 else kind]
        values = gguf.quantize(tensor.float().contiguous().numpy(), stored)
        writer.add_tensor(f"{names.get_name(module)}.{suffix}", values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _json(path):
    return json.loads(path.read_text("utf-8"))


def convert_model(folder, path, kind="F16"):
    config, writer = _json(folder / "config.json"), gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = _json(folder / "tokenizer.json")
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    weights = load_file(folder / "model.safetensors")
    _write(
        writer, {tuple(name.rsplit(".", 1)): each for name, each in weights.items()}, config, kind
    )


def convert_adapter(adapter, base, path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = _json(adapter / "adapter_config.json")["lora_alpha"]
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    tensors = {}
    for name, tensor in load_file(adapter / "adapter_model.safetensors").items():
        module, half, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        tensors[module, f"weight.{half.lower()}"] = tensor
    _write(writer, tensors, _json(base / "config.json"))

"""Tiny random models of each family, with the real chat templates that trl ships."""

from dataclasses import dataclass, field
from importlib.resources import files

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, PreTrainedTokenizerFast

from cooptune.models.local.machine import model_class

TEXT = {
    **{"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 16},
    **{"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2},
}
VISION = {
    **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2},
    **{"num_attention_heads": 2, "image_size": 16, "patch_size": 8},
}
ATTENTION, MLP = {"q_proj", "k_proj", "v_proj", "o_proj"}, {"gate_proj", "up_proj", "down_proj"}


@dataclass
class Family:
    kind: str
    template: str
    special: str
    """Its special tokens. The first is the tokenizer's EOS, which need not end a turn."""
    turn: str
    """What it should be trained to write after its prompt, for "Plan ahead.\\n[A0]"."""
    layers: set[str] = field(default_factory=lambda: ATTENTION | MLP)
    shape: dict = field(default_factory=dict)
    vision: dict | None = None
    values: dict = field(default_factory=dict)


QWEN, MISTRAL = "<|im_end|> <|im_start|>", "</s> [INST] [/INST] [THINK] [/THINK]"
GEMMA_4 = "<eos> <|turn> <turn|> <|channel> <channel|> <|think|>"
SAID, THOUGHT = "Plan ahead.\n[A0]", "Plan ahead.\n</think>\n\n[A0]<|im_end|>"
EXPERTS = {"num_experts_per_tok": 2, "num_local_experts": 4}
GEMMA_4_TEXT = {"vocab_size_per_layer_input": 300, "hidden_size_per_layer_input": 4}
GEMMA_4_LAYERS = ATTENTION | MLP | {"per_layer_input_gate", "per_layer_projection"}
FAMILIES = {
    "mistral": Family("mistral", "mistral", MISTRAL, f" {SAID}</s>"),
    "mixtral": Family(
        "mixtral", "mistral", MISTRAL, f" {SAID}</s>", ATTENTION | {"experts"}, EXPERTS
    ),
    "mistral-3": Family("mistral3", "mistral_medium_3_5", MISTRAL, f"{SAID}</s>", vision=VISION),
    "llama-3": Family(
        *("llama", "llama3_1", "<|end_of_text|> <|eot_id|> <|start_header_id|> <|end_header_id|>"),
        f"{SAID}<|eot_id|>",
        shape={"tie_word_embeddings": True},
    ),
    "qwen3": Family("qwen3", "qwen3", QWEN, f"<think>\n{THOUGHT}"),
    "qwen3-off": Family(
        "qwen3", "qwen3", QWEN, f"{SAID}<|im_end|>", values={"enable_thinking": False}
    ),
    "qwen3-thinking": Family("qwen3", "qwen3_thinking_2507", QWEN, THOUGHT),
    "qwen3-moe": Family(
        *("qwen3_moe", "qwen3_instruct_2507", QWEN, f"{SAID}<|im_end|>", ATTENTION | {"experts"}),
        {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    ),
    "qwen3.5": Family(
        *("qwen3_5_text", "qwen3_5_think", QWEN, THOUGHT),
        ATTENTION | MLP | {"in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"},
        {"layer_types": ["linear_attention", "full_attention"]}
        | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
    ),
    "r1-distil": Family(
        *("qwen2", "deepseek_r1_distill", "<end>"), "Plan ahead.\n</think>\n[A0]<end>"
    ),
    "gemma-3": Family(
        *("gemma3", "gemma3", "<eos> <start_of_turn> <end_of_turn>", f"{SAID}<end_of_turn>"),
        vision=VISION,
    ),
    "gemma-4": Family(
        *("gemma4", "gemma4_v10", GEMMA_4, f"{SAID}<turn|>", GEMMA_4_LAYERS, GEMMA_4_TEXT),
        vision=VISION | {"num_key_value_heads": 2, "head_dim": 8},
    ),
    "gemma-4-on": Family(
        *("gemma4_text", "gemma4_v10", GEMMA_4),
        "<|channel>thought\nPlan ahead.\n<channel|>[A0]<turn|>",
        *(GEMMA_4_LAYERS, GEMMA_4_TEXT),
        values={"enable_thinking": True},
    ),
    "phi": Family(
        *("phi3", "phi3", "<|endoftext|> <|end|> <|user|> <|assistant|>", f"{SAID}<|end|>"),
        {"qkv_proj", "o_proj", "gate_up_proj", "down_proj"},
    ),
    "gpt-oss": Family(
        *("gpt_oss", "gptoss", "<|return|> <|start|> <|end|> <|channel|> <|message|>"),
        "<|channel|>analysis<|message|>Plan ahead.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>[A0]<|return|>",
        *(ATTENTION | {"experts"}, EXPERTS),
    ),
}


def byte_tokenizer(family):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: number for number, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    end, *others = family.special.split()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token=end, extra_special_tokens=others
    )
    tokenizer.add_tokens(["<think>", "</think>"])
    template = files("trl") / "chat_templates" / f"{family.template}.jinja"
    if not template.is_file():
        pytest.skip("this release of trl lacks the family's template")
    tokenizer.chat_template = template.read_text("utf-8")
    return tokenizer


def save_family(folder, family):
    tokenizer = byte_tokenizer(family)
    ids = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": tokenizer.bos_token_id}
    shape = TEXT | ids | {"vocab_size": 300, "pad_token_id": 0} | family.shape
    if family.vision:
        shape = {"text_config": shape, "vision_config": dict(family.vision)}
    config = AutoConfig.for_model(family.kind, **shape)
    torch.manual_seed(0)
    model_class(config).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder

"""Sentence vectors from a small encoder, on the CPU."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from cooptune._core.hub import explain_download


@cache
def _load(name: str) -> tuple[Any, Any]:
    try:
        return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    except OSError as error:
        raise explain_download("model", name, error) from None


@torch.inference_mode()
def layer_means(name: str, texts: list[str], max_tokens: int) -> list[torch.Tensor]:
    """For each layer, the mean over each text's tokens."""
    tokenizer, encoder = _load(name)
    inputs = tokenizer(
        texts, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt"
    )
    mask = inputs["attention_mask"][..., None]
    layers = encoder(**inputs, output_hidden_states=True).hidden_states
    return [(layer * mask).sum(1) / mask.sum(1) for layer in layers]


@lru_cache(4096)
def sentence_vector(name: str, text: str) -> np.ndarray:
    """A text's embedding, of length 1."""
    return torch.nn.functional.normalize(layer_means(name, [text], 256)[-1])[0].numpy()

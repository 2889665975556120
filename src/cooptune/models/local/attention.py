"""Attention over sequences laid end to end, through transformers' attention registry.

A forward pass is given a `layout`, which knows where each sequence's keys and values are. The
rest of the model sees only real tokens: no padding, and a shared prefix once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import CausalBias, causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface

from cooptune.models.local.chat import shared_length

PACKED, UNGROUPED = "cooptune_packed", "cooptune_ungrouped"
# Architectures with plain causal attention, each tested against transformers' own.
PACKABLE = ("llama", "mistral", "qwen2", "qwen3")
# cuDNN would build a new plan for every length that it meets.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_BLOCK = 192  # Below this many queries, the CPU kernel takes smaller and slower tiles.
_LONGEST_KEPT = 1024  # Products keep their scores for the backward pass, which grow as its square.
_FUTURE = torch.full((_BLOCK, _BLOCK), -torch.inf, dtype=torch.bfloat16, device="cpu").triu(1)


def can_pack(architecture: Any) -> bool:
    """Whether the fast paths serve a model with this transformers config."""
    return architecture.model_type in PACKABLE


def products_are_faster(tensor: torch.Tensor) -> bool:
    """Whether two plain matrix products beat torch's attention kernel. In bfloat16 on a CPU they
    take about half its time, since that kernel does not use the bfloat16 instructions."""
    return tensor.is_cpu and tensor.dtype == torch.bfloat16


@dataclass(frozen=True)
class Layer:
    """The attention layer that is being computed."""

    number: int
    scale: float
    window: int | None = None
    """A token attends to only this many, itself included."""

    def hidden(self, end: int) -> int:
        """How many of a sequence's first tokens have left the window of its token `end - 1`."""
        return max(0, end - self.window) if self.window else 0


class Layout(Protocol):
    """Knows where each sequence lies in a packed pass, and computes attention accordingly."""

    def attend(
        self, layer: Layer, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        """Take tensors of (batch, heads, tokens, size). Return (batch, tokens, heads, size)."""


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    layer = Layer(module.layer_idx, scaling, sliding_window)
    with sdpa_kernel(_KERNELS):
        return layout.attend(layer, query.to(value.dtype), key, value), None


def _ungrouped_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> Any:
    """transformers' own, for a card without flash attention. With no mask it would pass grouped
    keys, which there only the kernel that holds every score in memory takes."""
    if attention_mask is None:
        key, value = _ungrouped(query, key, value)
    return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)


def _ungrouped(query: torch.Tensor, *grouped: torch.Tensor) -> list[torch.Tensor]:
    return [each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in grouped]


AttentionInterface.register(PACKED, _packed_attention)
AttentionInterface.register(UNGROUPED, _ungrouped_attention)
AttentionMaskInterface.register(UNGROUPED, AttentionMaskInterface()["sdpa"])


class Span:
    """Tokens `start` to `end` of one sequence. They attend to all of it up to themselves."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end

    def __len__(self) -> int:
        return self.end - self.start

    @cached_property
    def _mask(self) -> torch.Tensor:
        return torch.ones(len(self), self.end, dtype=torch.bool).tril(self.start)

    @cached_property
    def _blocks(self) -> list["Span"]:
        """Under a mask, a CPU also works out the hidden half. Blocks leave most of that out."""
        count = len(self) // _BLOCK
        edges = [self.start + len(self) * part // max(count, 1) for part in range(count + 1)]
        return [Span(*pair) for pair in pairwise(edges)] if self.start and count > 1 else []

    def attend(
        self, layer: Layer, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        scale = layer.scale
        if layer.window and layer.hidden(self.end):
            visible = self._mask.triu(self.start - layer.window + 1)
            return _attend_under(visible.to(key.device), query, key, value, scale)
        if products_are_faster(query):
            return self._attend_by_products(query[0] * scale, key[0], value[0])[None]
        if self._blocks and query.is_cpu:
            queries = query.split([len(block) for block in self._blocks], 2)
            outputs = [
                block.attend(layer, own, key[:, :, : block.end], value[:, :, : block.end])
                for block, own in zip(self._blocks, queries, strict=True)
            ]
            return torch.cat(outputs, 1)
        mask: Any = None
        if self.start and has_flash(query.device, query.dtype):
            mask = causal_lower_right(len(self), self.end)  # Flash knows it, so it is never built.
        elif self.start:
            mask = self._mask.to(key.device)
        return _attend_under(mask, query, key, value, scale)

    def _attend_by_products(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        """A block of queries at a time, so that little of the hidden half is worked out."""
        outputs, end = [], self.start
        for block in query.split(_BLOCK, 1):
            end += block.shape[1]
            parts = (block, key[:, :end], value[:, :end])
            if end > _LONGEST_KEPT and any(part.requires_grad for part in parts):
                outputs.append(checkpoint(_attend_last, *parts, use_reentrant=False))
            else:
                outputs.append(_attend_last(*parts))
        return torch.cat(outputs)


def _attend_last(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Causal attention for a sequence's last few tokens, whose queries are already scaled."""
    heads, count, size = query.shape
    # Query heads that share a key head act as its positions, so keys are never repeated.
    scores = query.reshape(len(key), -1, size) @ key.contiguous().mT
    with torch.no_grad():  # Adding a constant leaves the gradient as it is.
        scores.view(heads, count, -1)[..., -count:] += _FUTURE[:count, :count]
    return (scores.softmax(-1) @ value.contiguous()).view(heads, count, size).transpose(0, 1)


def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether torch's flash attention runs on this device, in this precision."""
    half = device.type == "cuda" and dtype != torch.float32
    return half and torch.cuda.get_device_capability(device) >= (8, 0)


def _attend_under(
    mask: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
) -> torch.Tensor:
    """Causally, if `mask` is None."""
    is_built = mask is not None and not isinstance(mask, CausalBias)
    # On CUDA only flash attention takes grouped keys, and it takes no built mask. The kernel left
    # for both would hold every score in memory.
    grouped = not query.is_cuda or (has_flash(query.device, query.dtype) and not is_built)
    if not grouped:
        key, value = _ungrouped(query, key, value)
    return scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=grouped
    ).transpose(1, 2)


def shared_prefixes(prompts: Sequence[list[int]]) -> list[tuple[int, int]]:
    """The prompts' indices in sorted order, each with the tokens it shares with the one before.

    In that order, no earlier prompt shares more. A prompt's last token is never shared, because
    its logits are needed.
    """
    plan, previous = [], list[int]()
    for index in sorted(range(len(prompts)), key=prompts.__getitem__):
        plan.append((index, shared_length(previous, prompts[index][:-1])))
        previous = prompts[index]
    return plan

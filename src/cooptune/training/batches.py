"""A pass as model inputs, and the paper's loss on it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from cooptune.models.local.attention import Layer, Span, shared_prefixes
from cooptune.training.schedule import Pass


class _PackedRow:
    """Examples end to end. Each takes the keys and values before its span from the one before."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans

    def attend(
        self, layer: Layer, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        sizes = [len(span) for span in self._spans]
        parts = (tensor.split(sizes, 2) for tensor in (query, key.to(value.dtype), value))
        outputs = []
        for span, own_query, own_key, own_value in zip(self._spans, *parts, strict=True):
            if span.start:
                key = torch.cat([key[:, :, : span.start], own_key], 2)
                value = torch.cat([value[:, :, : span.start], own_value], 2)
            else:
                key, value = own_key, own_value
            outputs.append(span.attend(layer, own_query, key, value))
        return torch.cat(outputs, 1)


@dataclass
class Batch:
    """The inputs of one forward pass, and what is needed for its weighted loss."""

    inputs: dict[str, Any]
    targets: torch.Tensor
    shares: torch.Tensor
    """Each target token's share of the loss: scale × weight / the example's own token count."""
    owners: torch.Tensor
    """Each target token's example."""
    scored: torch.Tensor | None = None
    """Which logits have a target, if not all."""

    def token_losses(self, model: Any) -> torch.Tensor:
        logits = model(**self.inputs, use_cache=False).logits
        logits = logits[0] if self.scored is None else logits[self.scored]
        return cross_entropy(logits.float(), self.targets, reduction="none")

    def loss(self, model: Any) -> torch.Tensor:
        return (self.token_losses(model) * self.shares).sum()

    def log_probabilities(self, model: Any) -> torch.Tensor:
        """Of each example's completion, in the order of the pass."""
        losses = self.token_losses(model)
        return losses.new_zeros(int(self.owners.max()) + 1).index_add_(0, self.owners, -losses)


def _targets(work: Pass, order: list[int], device: torch.device) -> dict[str, Any]:
    examples = [work.examples[index] for index in order]
    targets = [token for example in examples for token in example.completion]
    shares = [
        work.scale * example.weight / len(example.completion)
        for example in examples
        for _ in example.completion
    ]
    owners = [index for index in order for _ in work.examples[index].completion]
    return {
        "owners": torch.tensor(owners, device=device),
        "targets": torch.tensor(targets, device=device),
        "shares": torch.tensor(shares, device=device),
    }


def packed_batch(work: Pass, device: torch.device) -> Batch:
    """The fast path's batch: one row with no padding, and logits for response tokens only."""
    plan = shared_prefixes([example.prompt for example in work.examples])
    ids: list[int] = []
    positions: list[int] = []
    scored: list[int] = []
    spans = []
    for index, shared in plan:
        example = work.examples[index]
        span = Span(shared, len(example) - 1)
        ids += (example.prompt + example.completion)[span.start : span.end]
        positions += range(span.start, span.end)
        scored += range(len(ids) - len(example.completion), len(ids))
        spans.append(span)
    inputs = {
        "input_ids": torch.tensor([ids], device=device),
        "position_ids": torch.tensor([positions], device=device),
        "logits_to_keep": torch.tensor(scored, device=device),
        "layout": _PackedRow(spans),
    }
    return Batch(inputs, **_targets(work, [index for index, _ in plan], device))


def padded_batch(work: Pass, device: torch.device) -> Batch:
    """The plain path: a right-padded batch, which any causal model can serve."""
    shape = (len(work.examples), max(map(len, work.examples)) - 1)
    ids, mask = torch.zeros(shape, dtype=torch.long), torch.zeros(shape, dtype=torch.long)
    scored = torch.zeros(shape, dtype=torch.bool)
    for row, example in enumerate(work.examples):
        end = len(example) - 1
        ids[row, :end] = torch.tensor((example.prompt + example.completion)[:end])
        mask[row, :end] = 1
        scored[row, len(example.prompt) - 1 : end] = True
    inputs = {"input_ids": ids.to(device), "attention_mask": mask.to(device)}
    return Batch(inputs, **_targets(work, list(range(shape[0])), device), scored=scored.to(device))

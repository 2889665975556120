"""peft's LoRA layer with fewer passes over the activations. The mathematics is the same.

peft's own layer casts its input to the adapter's float32 and back, and scales and adds in passes
of their own. On a CPU, drawing its dropout masks alone takes a fifth of a training step.
"""

import math
from typing import Any

import torch
from peft.tuners.lora import Linear
from torch.nn.functional import linear


def zero_at_random(values: torch.Tensor, chance: float) -> torch.Tensor:
    """Dropout without its rescaling. It draws the gaps between zeros, not a number a value."""
    count = values.numel()
    expected = count * chance
    draws = torch.rand(int(expected + 8 * math.sqrt(expected)) + 16, device=values.device)
    gaps = draws.neg_().log1p_().div_(math.log1p(-chance))  # `geometric_` is not vectorised.
    places = (gaps.clamp_(max=count).long() + 1).cumsum(0) - 1
    places = places[: torch.searchsorted(places, count)]
    return values.flatten().index_fill(0, places, 0).view_as(values)


class LeanLinear(Linear):
    """A faster LoRA layer, for training one adapter. What is saved is an ordinary LoRA."""

    def forward(self, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        (name,) = self.active_adapters
        rows = x.flatten(0, -2)
        output = self.base_layer(rows)
        scale, dropout = self.scaling[name], self.lora_dropout[name]
        if self.training and x.device.type == "cpu" and (chance := getattr(dropout, "p", 0)):
            rows, scale = zero_at_random(rows, chance), scale / (1 - chance)
        else:
            rows = dropout(rows)
        down, up = (half[name].weight.to(output.dtype) for half in (self.lora_A, self.lora_B))
        output = output.addmm_(linear(rows, down), up.T, alpha=scale)
        return output.unflatten(0, x.shape[:-1])

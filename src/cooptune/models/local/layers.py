"""Faster stand-ins for some of a model's layers. Their weights and mathematics are the same."""

from functools import cached_property
from typing import Any

import torch
from torch.nn.functional import linear

from cooptune.models.local._compat import cpu_has_bfloat16, pack_weight, packed_linear
from cooptune.models.local.attention import can_pack
from cooptune.models.local.machine import free_memory

# MKL repacks the right-hand matrix from about 16 rows on. For so few rows that costs more than the
# product, so the weights go on the left. Measured: 1.5 to 2 times as fast inside this range.
FEW_ROWS = range(13, 57)


class FewRowsLinear(torch.nn.Linear):
    """A float32 linear layer that is faster on a CPU for the few rows of a decoding step."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(0, -2)
        if len(rows) not in FEW_ROWS or self.bias is not None:
            return super().forward(x)
        return linear(self.weight, rows).T.contiguous().unflatten(0, x.shape[:-1])


class PrepackedLinear(torch.nn.Linear):
    """A bfloat16 linear layer whose weights are laid out for oneDNN once, and not in each call.

    Measured: decoding is 12% faster.
    """

    @cached_property
    def _packed(self) -> torch.Tensor:
        return pack_weight(self.weight.detach(), FEW_ROWS.stop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return super().forward(x)
        return packed_linear(x, self._packed, self.bias)


class LeanNorm(torch.nn.Module):
    """RMS norm with no float32 copy of its input. The sum of squares is in float32 all the same."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self._epsilon = norm.weight, norm.variance_epsilon

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float()
        scale = (length.square() / x.shape[-1] + self._epsilon).rsqrt()
        return x * scale.to(x.dtype) * self.weight


def speed_up_cpu_norms(model: Any) -> None:
    """Put `LeanNorm` in the place of each norm, in the architectures whose norms are all alike."""
    if can_pack(model.config) and model.device.type == "cpu" and model.dtype != torch.float16:
        for name, layer in list(model.named_modules()):
            if type(layer).__name__.endswith("RMSNorm") and name.endswith("norm"):
                model.set_submodule(name, LeanNorm(layer))


def speed_up_cpu_products(model: Any) -> None:
    """Give a CPU model's linear layers a faster class. It is for inference alone."""
    kinds: dict[torch.dtype, type[torch.nn.Linear]] = {}
    if torch.backends.mkl.is_available():
        kinds[torch.float32] = FewRowsLinear
    # Packing keeps a second copy of the weights.
    has_room = 3 * sum(each.nbytes for each in model.parameters()) < free_memory(
        torch.device("cpu")
    )
    if has_room and torch.backends.mkldnn.is_available() and cpu_has_bfloat16():
        kinds[torch.bfloat16] = PrepackedLinear
    for name, layer in model.named_modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and ".lora_" not in name:
            layer.__class__ = kinds.get(layer.weight.dtype, torch.nn.Linear)

"""Faster stand-ins for some of a model's layers. Their weights and mathematics are the same."""

import logging
import math
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import torch

from cooptune.models.local._compat import pack_weight, packed_linear
from cooptune.models.local.attention import can_pack
from cooptune.models.local.machine import cpu_has_bfloat16, free_memory

log = logging.getLogger(__name__)

USUAL_ROWS = 32
MANY_ROWS = math.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" else 160
"""Beyond these, the plain product is the faster in float32. With AVX-512 it never is: on AMD's
CPUs it leaves those instructions unused, and takes twice as long."""


class PrepackedLinear(torch.nn.Linear):
    """A linear layer whose weights are laid out for oneDNN once, and not in each call.

    For the few rows of a decoding step, that costs more than the product. Measured: 1.5 to 1.9
    times as fast in float32 for 10 to 40 rows, and decoding is 12% faster in bfloat16.
    """

    @cached_property
    def _packed(self) -> torch.Tensor:
        return pack_weight(self.weight.detach(), USUAL_ROWS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.numel() // self.in_features
        if not rows or (rows > MANY_ROWS and x.dtype == torch.float32):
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


@cache
def prepacking_is_sound(dtype: torch.dtype) -> bool:
    """It rests on private names of torch, so it is tried against the plain product first."""
    draws = torch.Generator().manual_seed(0)
    weight, bias, x = (
        torch.randn(shape, generator=draws).to(dtype) for shape in ((48, 64), (48,), (3, 1, 64))
    )
    plain = torch.nn.functional.linear(x, weight, bias)
    tolerance = 1e-4 if dtype == torch.float32 else 0.25
    with suppress(AttributeError, RuntimeError, TypeError):
        packed = packed_linear(x, pack_weight(weight, USUAL_ROWS), bias)
        if packed.shape == plain.shape and torch.allclose(packed, plain, atol=tolerance):
            return True
    log.warning("Packed weights fail in torch %s, so play is somewhat slower.", torch.__version__)
    return False


def speed_up_cpu_products(model: Any) -> None:
    """Give a CPU model's linear layers a faster class. It is for inference alone."""
    # Packing keeps a second copy of the weights.
    has_room = 3 * sum(each.nbytes for each in model.parameters()) < free_memory(
        torch.device("cpu")
    )
    if not has_room or not torch.backends.mkldnn.is_available():
        return
    dtypes = [torch.float32, *([torch.bfloat16] if cpu_has_bfloat16() else [])]
    for name, layer in model.named_modules():
        is_plain = type(layer) is torch.nn.Linear and ".lora_" not in name
        fits = is_plain and layer.weight.is_cpu and layer.weight.dtype in dtypes
        if fits and prepacking_is_sound(layer.weight.dtype):
            layer.__class__ = PrepackedLinear

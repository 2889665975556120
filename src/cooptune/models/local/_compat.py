"""Our uses of private names in torch and transformers.

tests/project/test_compat.py watches them.
"""

from typing import Any

import torch


def pack_weight(weight: torch.Tensor, usual_rows: int) -> torch.Tensor:
    """A linear layer's weight, in the layout that oneDNN multiplies by."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, usual_rows)


def packed_linear(x: torch.Tensor, packed: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """`torch.nn.functional.linear`, for a weight from `pack_weight`."""
    return torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


def attention_of(model: Any) -> str:
    """The name of the attention function in use, such as `sdpa`."""
    return model.config._attn_implementation

"""What a training run would take, from its rows and the model's shape. No weights are fetched."""

import math
import time
from dataclasses import dataclass
from statistics import median

import torch

from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.machine import free_memory
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Encoded
from cooptune.training.schedule import training_passes
from cooptune.training.trainer import most_tokens, packs, recomputes_activations

EFFICIENCY = {4: 0.5, 2: 0.25}
"""The share of the matrix-multiply rate that goes into real tokens on a CPU, by bytes a number."""


@dataclass(frozen=True)
class Estimate:
    """For one process."""

    rows: int
    tokens: int
    """Over all epochs."""
    steps: int
    memory: float
    """Bytes, with activations recomputed if they would not fit otherwise."""
    free: int
    device: str
    seconds: float | None
    """None where this machine has no GPU and the model needs one."""


def estimate(base: BaseCheckpoint, config: TrainConfig, encoded: Encoded, runs: bool) -> Estimate:
    """`runs` says whether this machine would train it."""
    passes, free = training_passes(encoded.examples, config, 1), free_memory(base.device)
    widest = most_tokens(base, passes)
    recomputes = recomputes_activations(base, config, widest)
    shape, tokens = base.architecture.get_text_config(), sum(each.tokens for each in passes)
    read = tokens - packs(base) * sum(each.shared_tokens for each in passes)
    scored = sum(len(example.completion) for each in passes for example in each.examples)
    head = shape.vocab_size * shape.hidden_size
    blocks = base.footprint.skeleton.num_parameters(exclude_embeddings=True)
    blocks -= head * (not getattr(shape, "tie_word_embeddings", False))
    # The base is frozen, so going back through a block costs what going forward does.
    adapted = min((config.lora.top_blocks or math.inf) / shape.num_hidden_layers, 1)
    flops = 2 * blocks * read * (1 + adapted * (1 + recomputes)) + 4 * head * scored
    share = EFFICIENCY[base.dtype.itemsize]
    return Estimate(
        rows=len(encoded.examples),
        tokens=tokens,
        steps=len(passes) // config.accumulation,
        memory=base.memory_to_train(widest, checkpointed=recomputes),
        free=free,
        device=base.device.type,
        seconds=flops / (share * matmul_rate(base.device, base.dtype)) if runs else None,
    )


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """FLOP/s of a large product: the median of a few."""
    size = 2048 if device.type == "cpu" else 8192
    matrix, times = torch.randn(size, size, dtype=dtype, device=device), []
    for _ in range(9):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # A GPU finishes only when asked for the result.
        times.append(time.perf_counter() - start)
    return 2 * size**3 / median(times)

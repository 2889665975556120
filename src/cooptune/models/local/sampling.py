"""Sampling in which a row's draws depend on its own seed alone."""

import math
from collections.abc import Sequence

import numpy as np
import torch


def sample_tokens(
    logits: torch.Tensor,
    generators: Sequence[np.random.Generator],
    temperatures: Sequence[float],
    top_ps: Sequence[float],
    places: Sequence[int] | None = None,
) -> list[int]:
    """One token for each generator, from its place in `logits`. By default that is its own row."""
    places = list(places or range(len(logits)))
    if not any(temperatures):
        return logits.argmax(-1)[places].tolist()
    # Rows that draw from one distribution work it out once.
    kinds: dict[tuple[int, float, float], int] = {}
    own = [
        kinds.setdefault(kind, len(kinds))
        for kind in zip(places, temperatures, top_ps, strict=True)
    ]
    shared, temperatures, top_ps = zip(*kinds, strict=True)
    if list(shared) != list(range(len(logits))):
        logits = logits[list(shared)]
    # At this floor, a row at temperature 0 has all its mass on the likeliest token.
    temperature = torch.tensor(temperatures, device=logits.device).clamp(min=1e-6)
    probabilities = (logits.float() / temperature[:, None]).softmax(-1)
    if min(top_ps) < 1:
        ranked, order = probabilities.sort(descending=True)
        top_p = torch.tensor(top_ps, device=logits.device)[:, None]
        probabilities.scatter_(1, order, ranked * (ranked.cumsum(-1) - ranked < top_p))

    # An exponential race shrugs off the rounding that differs from batch to batch, where one
    # uniform draw against a running sum would not. Racing blocks, and then the winner's tokens,
    # needs only 2·sqrt(vocabulary) random numbers.
    rows, vocabulary = probabilities.shape
    side = math.isqrt(vocabulary - 1) + 1
    blocks = torch.nn.functional.pad(probabilities, (0, side * side - vocabulary))
    blocks = blocks.view(rows, side, side)
    draws = np.stack([generator.standard_exponential((2, side)) for generator in generators])
    times = torch.from_numpy(draws).float().clamp(min=1e-30).to(logits.device)
    block = (blocks.sum(-1)[own] / times[:, 0]).argmax(-1)
    within = (blocks[torch.tensor(own, device=logits.device), block] / times[:, 1]).argmax(-1)
    return (block * side + within).tolist()

"""Ranking memories by recency, importance and relevance (Park et al., arXiv:2304.03442)."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.memory.config import RetrievalConfig

FADING = 0.995
"""What is left of a memory's recency after each newer one."""


def retrieve(
    query: str,
    memories: Sequence[str],
    importances: Sequence[float] | None = None,
    **settings: Any,
) -> list[int]:
    """Choose the memories that best suit a query, by recency, importance and relevance.

    Args:
        query: What they should be relevant to.
        memories: Texts, oldest first.
        importances: A number for each memory, on any scale.
        **settings: `k`, the weights `recency`, `importance` and `relevance`, and an `encoder`.

    Returns:
        The indices of the `k` best, oldest first.
    """
    require_texts(memories)
    if importances is not None and len(importances) != len(memories):
        raise CooptuneError("Give one importance for each memory.")
    return best_indices(query, memories, importances, RetrievalConfig.of(**settings))


def require_texts(texts: Sequence[str]) -> None:
    """Refuse anything but a list of strings. One string would pass for a list of letters."""
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise CooptuneError("Give memories and evidence as lists of strings.")


def best_indices(
    query: str,
    memories: Sequence[str],
    importances: Sequence[float] | None,
    config: RetrievalConfig,
) -> list[int]:
    """The indices of the highest-scoring memories, oldest first."""
    if not memories:
        return []
    count = len(memories)
    parts = (
        (config.recency, [FADING ** (count - index) for index in range(count)]),
        (config.importance, [0] * count if importances is None else importances),
        (config.relevance, likeness(query, memories, config.encoder)),
    )
    weighted = ([weight * value for value in _scaled(values)] for weight, values in parts)
    scores = [round(sum(each), 9) for each in zip(*weighted, strict=True)]
    worst_first = sorted(range(count), key=scores.__getitem__)  # Ties go to the newer.
    return sorted(worst_first[-config.k :])


def _scaled(values: Sequence[float]) -> list[float]:
    low, spread = min(values), max(values) - min(values)
    return [(value - low) / spread if spread > 1e-9 else 0.0 for value in values]


def likeness(query: str, memories: Sequence[str], encoder: str | None) -> list[float]:
    """The cosine of each memory with the query."""
    if encoder:
        from cooptune.models.encoder import sentence_vector

        asked = sentence_vector(encoder, query)
        return [float(asked @ sentence_vector(encoder, memory)) for memory in memories]
    bags = [Counter(re.findall(r"[\w=]+", text.casefold())) for text in (query, *memories)]
    found_in = Counter(word for bag in bags for word in bag)
    rarity = {word: math.log((1 + len(bags)) / count) for word, count in found_in.items()}
    own, *others = ({word: count * rarity[word] for word, count in bag.items()} for bag in bags)
    return [
        sum(value * own.get(word, 0) for word, value in other.items())
        / (math.hypot(*own.values()) * math.hypot(*other.values()) or 1)
        for other in others
    ]

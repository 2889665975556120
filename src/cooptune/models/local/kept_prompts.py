"""Keys and values that are kept from one round to the next.

Until a seat's window is full, its prompt begins with nearly all of its last one. With those tokens
kept, a round reads one new line of history and not the whole of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from cooptune.models.interface import Request


@dataclass(frozen=True, eq=False)
class KeptPrompt:
    """A prompt's tokens, with the keys and values that the model computed for them."""

    ids: list[int]
    cache: torch.Tensor
    """(layers, key or value, 1, heads, positions, size)"""


class KeptPrompts:
    """The last prompt of each thread, for as many threads as fit.

    Threads take turns, so evicting the oldest would evict each one just before its use.
    """

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self._by_thread: dict[str, KeptPrompt] = {}

    def take(self, requests: Sequence[Request]) -> KeptPrompt | None:
        """For requests with one prompt: the longest that any of their threads has kept."""
        found = [self._by_thread.pop(each.thread, None) for each in requests]
        return max(filter(None, found), key=lambda kept: len(kept.ids), default=None)

    def keep(self, requests: Sequence[Request], ids: list[int], cache: torch.Tensor) -> None:
        if not (threads := [each.thread for each in requests if each.is_continued]):
            return
        held = sum(kept.cache.nbytes for kept in set(self._by_thread.values()))
        if held + cache.nbytes <= self._most_bytes:
            self._by_thread |= dict.fromkeys(threads, KeptPrompt(ids, cache.clone()))

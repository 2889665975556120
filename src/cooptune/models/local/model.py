"""A transformers model in this process. It answers waiting requests in batches."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from cooptune._core.errors import CooptuneError
from cooptune.models.interface import PromptTooLong, Reply, Request, user_message
from cooptune.models.local.attaching import Arms
from cooptune.models.local.attention import PACKED, can_pack
from cooptune.models.local.decoding import Decoding, PaddedBatch, decode
from cooptune.models.local.kept_prompts import KeptPrompts
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.machine import GB, free_memory, is_out_of_memory, require_room
from cooptune.models.local.packed import PackedBatch

log = logging.getLogger(__name__)

# Beyond these, a larger batch is no faster and only delays the log.
MOST_ROWS = {"cuda": 512, "mps": 64, "cpu": 128}
MOST_CACHE_OFF_CUDA = 2.3 * GB
COPIES_A_SLOT = 5
"""A batch may hold so many times the rows that fit in memory, while its copies stay together.
Those that part and find no room wait for the next batch."""
KEPT_SHARE = 0.25
"""Of the free memory, for prompts that are kept between rounds."""


@dataclass
class _Waiting:
    request: Request
    prompt: list[int]
    future: Future[Reply]


def require_room_to_play(base: BaseCheckpoint) -> None:
    """Refuse a model whose weights and one long prompt would not fit in memory."""
    needed = base.footprint.weights(base.config.load_in_4bit) + base.footprint.cache(4096)
    require_room(base.config, base.footprint, needed, "playing")


def require_context(base: BaseCheckpoint, prompt_tokens: int) -> None:
    """Refuse a prompt that leaves no room for a reply in the model's context."""
    if prompt_tokens + 16 > base.context:  # Room for a move and the cue that forces one.
        raise PromptTooLong(
            f"A prompt of {prompt_tokens:,} tokens leaves no room for a reply in the context of "
            f"{base.config.name}, which is {base.context:,}. Use a shorter history, or a model "
            "with a longer context."
        )


class LocalModel:
    """A base model with its adapters, which answers the waiting requests a batch at a time."""

    def __init__(self, base: BaseCheckpoint, adapters: Mapping[str, Path] | None = None) -> None:
        self._base, adapters = base, adapters or {}
        self._waiting: deque[_Waiting] = deque()
        self._most_rows = base.config.batch_size or MOST_ROWS[base.device.type]
        self._chats = {None: base.chat} | {
            name: base.chat_of(folder) for name, folder in adapters.items()
        }
        self._arms = Arms(base, adapters)
        # Kept prompts and shared copies have never run on a GPU, so there they must be asked for.
        self._reuses = base.device.type == "cpu" or base.config.fast is True
        self._kept = KeptPrompts(KEPT_SHARE * free_memory(base.device) if self._reuses else 0)
        self._base_logits: dict[str, torch.Tensor] = {}
        self._packs = base.fast and can_pack(base.architecture)
        # An adapter's copies are taken to stay together until they are seen not to.
        is_free = self._packs and self._reuses and not base.config.batch_size
        self._steady_arms = set(adapters) if is_free else set()

    def adapter_changes_output(self, adapter: str, prompt: str) -> bool:
        def logits(arm: str | None) -> torch.Tensor:
            ids = torch.tensor([self._chats[arm].prompt_ids(user_message(prompt))])
            with self._arms.using(arm) as model:
                return model(ids.to(self._base.device), logits_to_keep=1).logits

        if prompt not in self._base_logits:
            self._base_logits[prompt] = logits(None)
        return not torch.equal(self._base_logits[prompt], logits(adapter))

    def plays_apart(self, adapter: str) -> bool:
        base, own = (self._chats[arm].prompt_ids(user_message("Move?")) for arm in (None, adapter))
        return base != own or adapter not in self._arms.sharing

    def submit(self, request: Request) -> Future[Reply]:
        prompt = self._chats[request.adapter].prompt_ids(request.messages)
        future: Future[Reply] = Future()
        try:
            require_context(self._base, len(prompt))
            self._waiting.append(_Waiting(request, prompt, future))
        except PromptTooLong as error:
            future.set_exception(error)
        return future

    def work(self) -> bool:
        if not self._waiting:
            return False
        batch, slots = self._next_batch()
        try:
            self._answer(batch, slots)
            if 2 * sum(item.future.done() for item in batch) < len(batch):
                self._steady_arms.discard(batch[0].request.adapter or "")
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise CooptuneError(
                    "Out of memory on a single decision. Use a shorter history, a lower "
                    "max_new_tokens, or model.load_in_4bit=true."
                ) from None
            self._most_rows, self._kept = max(min(slots, len(batch)) // 2, 1), KeptPrompts(0)
            self._steady_arms.clear()
            log.warning("Out of memory; going on in batches of %d.", self._most_rows)
        self._waiting = deque(item for item in self._waiting if not item.future.done())
        return True

    def _next_batch(self) -> tuple[list[_Waiting], int]:
        """The longest-waiting request, with as many others for its adapter as memory allows, and
        how many of them may differ at one time."""
        device = self._base.device
        budget = 0.6 * free_memory(device)
        if device.type != "cuda":
            budget = min(budget, MOST_CACHE_OFF_CUDA)
        wanted = [item.request.adapter for item in self._waiting]
        # An arm that needs other weights waits until these are done with.
        adapter = next((arm for arm in wanted if arm in self._arms.loaded), wanted[0])
        by_prompt = defaultdict(list)  # Requests with one prompt are cheapest in one batch.
        for item in self._waiting:
            if item.request.adapter == adapter:
                by_prompt[tuple(item.prompt)].append(item)
        alike = list(chain.from_iterable(by_prompt.values()))
        fitting = 0
        for item in alike[: self._most_rows]:
            tokens = min(len(item.prompt) + item.request.max_new_tokens, self._base.context)
            budget -= self._base.footprint.cache(tokens)
            fitting += budget >= 0
        # Even batches, because a small remainder costs nearly as much as a full one.
        slots = max(fitting, 1)
        batches = math.ceil(len(alike) / slots)
        if adapter in self._steady_arms:  # Half the slots are left for copies that part.
            fewest = max(len(alike) / COPIES_A_SLOT, 2 * len(by_prompt)) / slots
            fuller = alike[: math.ceil(len(alike) / math.ceil(fewest))]
            if fewest < batches and len({tuple(item.prompt) for item in fuller}) <= slots:
                return fuller, slots
        return alike[: math.ceil(len(alike) / batches)], slots

    def _answer(self, batch: list[_Waiting], slots: int) -> None:
        base, adapter = self._base, batch[0].request.adapter
        rows = [
            Decoding(item.request, item.prompt, self._chats[adapter], base.context)
            for item in batch
        ]
        fast = self._packs
        with self._arms.using(adapter, PACKED if fast else None) as model:
            packed = partial(PackedBatch, kept=self._kept, shares_copies=self._reuses, slots=slots)
            decoder = packed(model, rows) if fast else PaddedBatch(model, rows)
            for index in decode(rows, decoder):
                batch[index].future.set_result(rows[index].reply())

    def refused_settings(self) -> set[str]:
        return set()

    def close(self) -> None:
        self._kept = KeptPrompts(0)
        self._arms.close()

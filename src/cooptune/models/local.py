"""A transformers model in this process. It answers waiting requests in batches."""

import gc
import logging
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from cooptune.errors import CooptuneError
from cooptune.models.attention import PACKED, can_pack
from cooptune.models.decoding import PaddedBatch, Row, decode
from cooptune.models.interface import PromptTooLong, Reply, Request, user_message
from cooptune.models.layers import fuse_norms, speed_up_cpu_products
from cooptune.models.loading import BaseCheckpoint, attach_adapter
from cooptune.models.machine import GB, free_memory, is_out_of_memory, require_room
from cooptune.models.packed import PackedBatch

log = logging.getLogger(__name__)

# Beyond these, a larger batch is no faster and only delays the log.
MOST_ROWS = {"cuda": 512, "mps": 64, "cpu": 128}
MOST_CACHE_OFF_CUDA = 2.5 * GB


@dataclass
class _Waiting:
    request: Request
    prompt: list[int]
    future: Future[Reply]


def require_room_to_play(base: BaseCheckpoint) -> None:
    needed = base.footprint.weights(base.config.load_in_4bit) + base.footprint.cache(4096)
    require_room(base.config, base.footprint, needed, "playing")


def require_context(base: BaseCheckpoint, prompt_tokens: int) -> None:
    if prompt_tokens + 16 > base.context:  # Room for a move and the cue that forces one.
        raise PromptTooLong(
            f"A prompt of {prompt_tokens:,} tokens leaves no room for a reply in the context of "
            f"{base.config.name}, which is {base.context:,}. Use a shorter history, or a model "
            "with a longer context."
        )


class LocalModel:
    """One copy of the base weights serves the base and every adapter."""

    def __init__(self, base: BaseCheckpoint, adapters: Mapping[str, Path] | None = None) -> None:
        self._base = base
        self._waiting: deque[_Waiting] = deque()
        self._most_rows = base.config.batch_size or MOST_ROWS[base.device.type]
        self._model = base.load().eval()
        if base.config.fast:
            speed_up_cpu_products(self._model)
            fuse_norms(self._model)
        self._plain_attention = self._model.config._attn_implementation
        self._peft: Any = None
        self._adapter_names: dict[str, str] = {}
        for number, (name, folder) in enumerate((adapters or {}).items()):
            self._adapter_names[name] = own_name = f"arm{number}"
            self._peft = attach_adapter(self._peft or self._model, folder, own_name)

    @contextmanager
    def _using(self, adapter: str | None, attention: str) -> Iterator[None]:
        self._model.set_attn_implementation(attention)
        if adapter:
            self._peft.set_adapter(self._adapter_names[adapter], inference_mode=True)
        if self._peft and not adapter:
            with self._peft.disable_adapter(), torch.inference_mode():
                yield
        else:
            with torch.inference_mode():
                yield

    def adapter_changes_output(self, adapter: str, prompt: str) -> bool:
        ids = torch.tensor([self._base.chat.prompt_ids(user_message(prompt))])
        logits = []
        for arm in (None, adapter):
            with self._using(arm, self._plain_attention):
                logits.append(self._model(ids.to(self._base.device), logits_to_keep=1).logits)
        return not torch.equal(*logits)

    def submit(self, request: Request) -> Future[Reply]:
        prompt = self._base.chat.prompt_ids(request.messages)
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
        batch = self._next_batch()
        try:
            self._answer(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise CooptuneError(
                    "Out of memory on a single decision. Use a shorter history, a lower "
                    "max_new_tokens, or model.load_in_4bit=true."
                ) from None
            self._most_rows = len(batch) // 2
            log.warning("Out of memory; going on in batches of %d.", self._most_rows)
        self._waiting = deque(item for item in self._waiting if not item.future.done())
        return True

    def _next_batch(self) -> list[_Waiting]:
        """The longest-waiting request, with as many others for its adapter as memory allows."""
        device = self._base.device
        budget = 0.6 * free_memory(device)
        if device.type != "cuda":
            budget = min(budget, MOST_CACHE_OFF_CUDA)
        adapter = self._waiting[0].request.adapter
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
        batches = -(-len(alike) // max(fitting, 1))
        return alike[: -(-len(alike) // batches)]

    def _answer(self, batch: list[_Waiting]) -> None:
        base = self._base
        rows = [Row(item.request, item.prompt, base.chat, base.context) for item in batch]
        longest = max(len(row.prompt) + row.room for row in rows)
        fast = base.config.fast and can_pack(self._model.config, longest)
        with self._using(batch[0].request.adapter, PACKED if fast else self._plain_attention):
            for index in decode(rows, (PackedBatch if fast else PaddedBatch)(self._model, rows)):
                batch[index].future.set_result(rows[index].reply())

    def refused_settings(self) -> set[str]:
        return set()

    def close(self) -> None:
        self._model = self._peft = None
        gc.collect()
        if self._base.device.type == "cuda":
            torch.cuda.empty_cache()

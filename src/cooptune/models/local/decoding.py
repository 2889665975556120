"""Decoding a batch of requests, token by token, with a forced choice where one is needed."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from transformers import DynamicCache

from cooptune.models.interface import CUT_OFF, Reply, Request
from cooptune.models.local.chat import ChatFormat
from cooptune.models.local.sampling import sample_tokens


class Decoding:
    """One request on its way through a batch."""

    def __init__(self, request: Request, prompt: list[int], chat: ChatFormat, context: int) -> None:
        self.request = request
        self.prompt = prompt
        self.generator = np.random.default_rng(request.seed)
        self._chat = chat
        self._cue, self._telling = (
            chat.ending_ids(request.choice.endings) if request.choice else ([], [])
        )
        self._cue_room = len(chat.closing) + len(self._cue) if self._cue else 0
        self.limit = min(request.max_new_tokens, context - len(prompt) - self._cue_room)
        self._tokens: list[int] = []
        self._finish_reason = ""
        self._unread: deque[int] = deque()
        self._probabilities: list[float] | None = None

    @property
    def room(self) -> int:
        """The most tokens that may follow the prompt."""
        return self.limit + self._cue_room

    def advance(self, drawn: int, logits: torch.Tensor) -> int | None:
        """The token that the model reads next, or None when the reply is ready."""
        if not self._finish_reason:
            if drawn in self._chat.stop_ids:
                self._finish_reason = "stop"
            else:
                self._tokens.append(drawn)
                if len(self._tokens) < self.limit:
                    return drawn
                self._finish_reason = CUT_OFF
                self._unread.append(drawn)
            choice, cut_off = self.request.choice, self._finish_reason == CUT_OFF
            if not choice or not (cut_off or choice.is_needed(self._chat.decode(self._tokens))):
                return None
            # The cue goes through the cache that the row already holds.
            if self._chat.is_thinking(self._tokens):
                self._unread.extend(self._chat.closing)
            self._unread.extend(self._cue)
        if self._unread:
            return self._unread.popleft()
        probabilities = logits[self._telling].float().softmax(-1)
        self._probabilities = probabilities.tolist() if probabilities.isfinite().all() else []
        return None

    def reply(self) -> Reply:
        return Reply(
            text=self._chat.decode(self._tokens),
            finish_reason=self._finish_reason,
            prompt_tokens=len(self.prompt),
            completion_tokens=len(self._tokens),
            probabilities=self._probabilities,
        )


class Logits(NamedTuple):
    """Next-token logits for some rows, of which several may share a line."""

    lines: torch.Tensor
    places: list[int]
    """Each row's line."""


class Batch(Protocol):
    """A model with the cache of some rows. Both methods return next-token logits."""

    def prefill(self) -> Logits: ...

    def step(self, tokens: dict[int, int]) -> Logits:
        """Read one more token in each given row. Rows left out are finished.

        A batch that runs out of room takes rows out of `tokens`, and they get no reply from it.
        """


class PaddedBatch:
    """The plain path: one left-padded batch, which any causal model can serve."""

    def __init__(self, model: Any, rows: Sequence[Decoding]) -> None:
        self._model = model
        self._cache = DynamicCache(config=model.config)
        prompts = [row.prompt for row in rows]
        width = max(map(len, prompts))
        pads = [[0] * (width - len(prompt)) for prompt in prompts]
        self._ids = [pad + prompt for pad, prompt in zip(pads, prompts, strict=True)]
        mask = [pad + [1] * (width - len(pad)) for pad in pads]
        self._mask = torch.tensor(mask, device=model.device)

    def prefill(self) -> Logits:
        return Logits(self._forward(self._ids), list(range(len(self._ids))))

    def step(self, tokens: dict[int, int]) -> Logits:
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        ids = [[tokens.get(row, 0)] for row in range(len(self._ids))]
        return Logits(self._forward(ids), list(tokens))

    def _forward(self, ids: list[list[int]]) -> torch.Tensor:
        return self._model(
            input_ids=torch.tensor(ids, device=self._mask.device),
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(-1) - 1).clamp(min=0)[:, -len(ids[0]) :],
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        ).logits[:, -1]


def decode(rows: Sequence[Decoding], batch: Batch) -> Iterator[int]:
    """Yield the index of each row as soon as its reply is ready."""
    live = list(range(len(rows)))
    logits, places = batch.prefill()
    while True:
        drawn = sample_tokens(
            logits,
            [rows[index].generator for index in live],
            [rows[index].request.temperature for index in live],
            [rows[index].request.top_p for index in live],
            places,
        )
        tokens = {}
        for place, index in enumerate(live):
            token = rows[index].advance(drawn[place], logits[places[place]])
            if token is None:
                yield index
            else:
                tokens[index] = token
        if not tokens:
            return
        logits, places = batch.step(tokens)
        live = list(tokens)

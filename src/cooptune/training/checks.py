"""Checking the reasoning during training: the model answers the validation rows for itself.

A loss cannot tell a right move from a right reason. So each reply is scored on its move, and on
each step of a scripted teacher's reasoning, and the adapter that scored best is the one kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from transformers import TrainerCallback

from cooptune._core import processes
from cooptune.models.interface import Request
from cooptune.models.local.decoding import Decoding, PaddedBatch, decode
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.packed import PackedBatch
from cooptune.traces.sft import SftRow, any_move
from cooptune.training.curves import Check, checks_until, write_checks

MOVE, FIRST_MOVE = "move", "move in round 1"
TEMPERATURE = 0.7
"""As in play by default, so that a step which is only just the likeliest counts as fragile."""
ROWS_AT_ONCE = 48
SPARE_TOKENS = 16


def score_replies(rows: Sequence[SftRow], replies: Sequence[str]) -> dict[str, float]:
    """The share of replies with the row's own move, and with each step of its reasoning intact."""
    marks = defaultdict(list)
    for row, reply in zip(rows, replies, strict=True):
        for name, text in row.steps:
            if name != MOVE:
                marks[name].append(text in reply)
        if row.move:
            name = FIRST_MOVE if row.first_round else MOVE
            marks[name].append(any_move(reply) == row.move)
    return {name: fmean(marks[name]) for name in sorted(marks, key=(MOVE, FIRST_MOVE).count)}


def best_of(checks: Sequence[Check]) -> Check:
    """The check with the highest mean score. Of equals, the latest."""
    return max(checks, key=lambda check: (round(fmean(check["scores"].values()), 9), check["step"]))


class Checks(TrainerCallback):
    """Scores the model every so many steps and at the end, and saves each new best."""

    def __init__(
        self, base: BaseCheckpoint, rows: Sequence[SftRow], every: int, packed: bool, output: Path
    ) -> None:
        self._base, self._every, self._packed, self._output = base, every, packed, output
        self._rows = rows
        self.done: list[Check] = []

    def on_train_begin(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        self.done = checks_until(state.global_step, self._output)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **unused: Any) -> None:
        step = state.global_step
        if step % self._every and step < state.max_steps:
            return
        scores = processes.on_main(lambda: score_replies(self._rows, self._replies(model)))
        self.done.append({"step": step, "scores": scores})
        if processes.is_main():
            if best_of(self.done)["step"] == step:
                model.save_pretrained(Path(args.output_dir) / f"best-{step}")
            scripted = " of a scripted teacher" if any(row.scripted for row in self._rows) else ""
            title = f"On {len(self._rows)} held-out rows{scripted}"
            write_checks(self.done, best_of(self.done), title, self._output)

    def _replies(self, model: Any) -> list[str]:
        chat, replies = self._base.chat, []
        model.eval()
        for start in range(0, len(self._rows), ROWS_AT_ONCE):
            batch = []
            for number, row in enumerate(self._rows[start : start + ROWS_AT_ONCE], start):
                room = len(chat.completion_ids(row.prompt, row.response)) + SPARE_TOKENS
                request = Request("", row.prompt, number, room, TEMPERATURE)
                batch.append(
                    Decoding(request, chat.prompt_ids(row.prompt), chat, self._base.context)
                )
            with torch.no_grad():
                kind = PackedBatch if self._packed else PaddedBatch
                for _ in decode(batch, kind(model.get_base_model(), batch)):
                    pass
            replies += [row.reply().text for row in batch]
        model.train()
        return replies

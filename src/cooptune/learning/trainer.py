"""The trainer whose rows come from playing: each of its numbers is one group of matches."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl

from cooptune._core import processes
from cooptune.learning.arenas import Draws
from cooptune.learning.config import PASS_TOKENS
from cooptune.learning.lessons import lessons_of
from cooptune.learning.policy import LivePolicy
from cooptune.learning.scores import best_of, held_out_scores
from cooptune.models.local.chat import shared_length
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.training.batches import Batch
from cooptune.training.curves import Check, checks_until, write_checks
from cooptune.training.encoding import Example
from cooptune.training.running import CHECKPOINTS
from cooptune.training.schedule import STUB, Pass
from cooptune.training.trainer import PassTrainer


class PlayingTrainer(PassTrainer):
    """Plays each group with the weights as they are, and adds its gradient to the step's."""

    def __init__(
        self, base: BaseCheckpoint, draws: Draws, output: Path, resumed: Path | None
    ) -> None:
        self._chat, self._draws, self._output = base.chat, draws, output
        config = draws.config
        accumulation = math.ceil(config.games_per_step / processes.count())
        self._numbers_per_step = accumulation * processes.count()
        super().__init__(
            *(base, config, output / CHECKPOINTS, resumed),
            steps=config.steps,
            accumulation=accumulation,
            most_tokens=PASS_TOKENS,
        )
        self.policy = LivePolicy(base, self.model, self._batches)
        self.checks: list[Check] = []
        self.add_callback(_Checking(self, config.check_every))

    def passes_of(self, number: int) -> Sequence[Pass]:
        config, chat = self._draws.config, self._chat
        step, place = divmod(number, self._numbers_per_step)
        examples = []
        if place < config.games_per_step:
            earlier = [self.policy.as_saved(self.saved_at(check)) for check in self.checks]
            group = step * config.games_per_step + place
            for prompt, response, weight in lessons_of(group, self._draws, self.policy, earlier):
                messages = config.prompt.chat(prompt)
                completion = chat.completion_ids(messages, response)
                examples.append(Example(chat.prompt_ids(messages), completion, weight))
        # Gradients are averaged over processes, which the factor undoes.
        scale = processes.count() / config.games_per_step
        return [Pass(part, scale) for part in self._parts(examples or [STUB])]

    def _batches(self, examples: Sequence[Example]) -> Iterator[Batch]:
        return (self.batch_of(Pass(part, 1.0)) for part in self._parts(examples))

    def _parts(self, examples: Sequence[Example]) -> list[list[Example]]:
        """In their order, as many to a pass as fit. A packed pass reads a shared prefix once."""
        parts: list[list[Example]] = []
        room = 0
        for example in examples:
            shared = shared_length(parts[-1][-1].prompt, example.prompt) if parts else 0
            room -= len(example) - shared * self.packed
            if room < 0:
                parts.append([])
                room = PASS_TOKENS - len(example)
            parts[-1].append(example)
        return parts

    def saved_at(self, check: Check) -> Path:
        """Where the weights of a check are."""
        return self._output / CHECKPOINTS / f"step-{check['step']}"

    def take_up_checks(self) -> None:
        """Go on from the checks before the checkpoint, or else check the starting weights."""
        self.checks = checks_until(self.state.global_step, self._output)
        if not self.checks:
            self.check()

    def check(self) -> None:
        """Score the present weights on held-out games, and keep them."""
        scores = held_out_scores(self._draws, self.policy)
        self.checks.append({"step": self.state.global_step, "scores": scores})
        # Not through `log`, which would take the place of this step's own entry.
        figures = {f"eval_{name}": score for name, score in scores.items()}
        self.callback_handler.on_log(self.args, self.state, TrainerControl(), figures)

        def write() -> None:
            self.policy.save(self.saved_at(self.checks[-1]))
            title = f"On {self._draws.config.held_out_games} held-out public-goods games"
            write_checks(self.checks, best_of(self.checks), title, self._output)

        processes.on_main(write)


class _Checking(TrainerCallback):
    def __init__(self, trainer: PlayingTrainer, every: int) -> None:
        self._trainer, self._every = trainer, every

    def on_train_begin(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        self._trainer.take_up_checks()

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        if state.global_step % self._every == 0 or state.global_step == state.max_steps:
            self._trainer.check()

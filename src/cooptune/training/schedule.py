"""Which examples go into which forward pass.

The order is laid out here and not by a sampler, because the loss needs the number of examples in
each optimiser step, and accelerate would fill a short last step by repeating examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cooptune._core.seeds import seeded_random
from cooptune.models.local.attention import shared_prefixes
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Example

STUB = Example([1], [1], weight=0.0)
"""Every process must take part in every pass, so a spare one holds this."""


@dataclass(frozen=True)
class Pass:
    """The examples of one forward pass."""

    examples: list[Example]
    scale: float
    """Multiplies the sum of the examples' weighted losses."""

    @property
    def tokens(self) -> int:
        return sum(map(len, self.examples))

    @property
    def shared_tokens(self) -> int:
        return sum(count for _, count in shared_prefixes([each.prompt for each in self.examples]))


def training_passes(examples: Sequence[Example], config: TrainConfig, processes: int) -> list[Pass]:
    """Every pass of the whole run. Process p takes passes p, p + processes, and so on."""
    per_step = config.accumulation * processes
    step_size = config.batch_size * per_step
    steps = []
    for epoch in range(config.epochs):
        order = seeded_random("epoch", config.seed, epoch).sample(examples, len(examples))
        steps += [order[start : start + step_size] for start in range(0, len(order), step_size)]
    # Gradients are averaged over processes, which the factor undoes.
    return [
        each
        for step in steps[: config.max_steps]
        for each in _deal(step, per_step, scale=processes / len(step))
    ]


def validation_passes(examples: Sequence[Example], batch_size: int, processes: int) -> list[Pass]:
    """Passes whose mean loss is the loss of all the examples."""
    count = -(-len(examples) // (batch_size * processes)) * processes
    return _deal(examples, count, scale=count / len(examples)) if examples else []


def _deal(examples: Sequence[Example], count: int, scale: float) -> list[Pass]:
    """Passes of about equal length, which evens out memory and the processes' work."""
    hands: list[list[Example]] = [[] for _ in range(count)]
    for example in sorted(examples, key=len, reverse=True):
        min(hands, key=lambda hand: sum(map(len, hand))).append(example)
    return [Pass(hand or [STUB], scale) for hand in hands]

"""The calibration methods in a game, and `blocks`, a policy that gives them memories."""

import math
from dataclasses import replace
from itertools import groupby

from cooptune.memory.calibration.methods import MOST_MEMORIES, Question, prepare
from cooptune.memory.config import MemoryConfig
from cooptune.memory.policies.forgetting import counted
from cooptune.memory.policy import Past
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection


def blocks(past: Past, config: MemoryConfig) -> Recollection:
    """The latest rounds as they were, and a line of totals for each block of older ones."""
    # Blocks keep to fixed rounds, so a line keeps its text, and its card, as the window moves.
    size = max(config.block, math.ceil(past.length / (MOST_MEMORIES - 1)))
    older = groupby(past.before(config.recent), lambda number: (number - 1) // size)
    lines = [counted(past, list(numbers)) for _, numbers in older]
    return Recollection(past.window(config.recent), lines)


def calibrated_over(found: Recollection, past: Past, config: MemoryConfig) -> Task[Recollection]:
    """What a policy recalled, with its lines and all but its latest rounds as the memories."""
    recent = {n: moves for n, moves in found.rounds.items() if n >= past.round - config.recent}
    older = (number for number in found.rounds if number not in recent)
    texts = [*found.lines, *(past.line_of(number, found.rounds[number]) for number in older)]
    size = math.ceil(len(texts) / MOST_MEMORIES) or 1
    memories = ["; ".join(texts[start : start + size]) for start in range(0, len(texts), size)]
    rest = replace(found, rounds=recent, lines=(), reply=None)
    query = past.cue() if config.calibration == "memgate" else past.prompt(rest)
    cards = {text: card for text, card in past.state["cards"].items() if text in memories}
    question = Question(query, memories, choices=sorted(f"[{label}]" for label in past.labels))
    made = yield from prepare(config.calibration, past.ask, question, config, cards)
    state = {"policy": found.state, "cards": cards}
    return replace(rest, lines=made.memories, state=state, reply=made.answer)

"""The calibration methods in a game: over totals of the older rounds, or over another policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from cooptune.memory.calibration.methods import MOST_MEMORIES, Question, prepare
from cooptune.memory.config import MemoryConfig
from cooptune.memory.policies.forgetting import counted
from cooptune.memory.policy import Past
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection


def calibrated(past: Past, config: MemoryConfig) -> Task[Recollection]:
    """A calibration method as a policy. The older rounds become a few memories of totals."""
    # Blocks keep to fixed rounds, so a memory keeps its text, and its card, as the window moves.
    size = max(config.block, math.ceil(past.length / (MOST_MEMORIES - 1)))
    blocks = groupby(past.before(config.recent), lambda number: (number - 1) // size)
    memories = [counted(past, list(numbers)) for _, numbers in blocks]
    return _applied(past, config, Recollection(past.window(config.recent)), memories, past.state)


def calibrated_over(found: Recollection, past: Past, config: MemoryConfig) -> Task[Recollection]:
    """What a policy recalled, with its lines and all but its latest rounds as the memories."""
    recent = {n: moves for n, moves in found.rounds.items() if n >= past.round - config.recent}
    older = (number for number in found.rounds if number not in recent)
    texts = [*found.lines, *(past.line_of(number, found.rounds[number]) for number in older)]
    size = math.ceil(len(texts) / MOST_MEMORIES) or 1
    memories = ["; ".join(texts[start : start + size]) for start in range(0, len(texts), size)]
    rest = replace(found, rounds=recent, lines=(), reply=None)
    applied = yield from _applied(past, config, rest, memories, past.state.get("cards", {}))
    return replace(applied, state={"policy": found.state, "cards": applied.state})


def _applied(
    past: Past,
    config: MemoryConfig,
    rest: Recollection,
    memories: Sequence[str],
    known_cards: Mapping[str, Any],
) -> Task[Recollection]:
    """`rest` with the calibrated memories as its lines, and their cards as its state."""
    choices = sorted(f"[{label}]" for label in past.labels)
    query = past.cue() if config.method == "memgate" else past.prompt(rest)
    cards = {text: card for text, card in known_cards.items() if text in memories}
    question = Question(query, memories, choices=choices)
    found = yield from prepare(config.method, past.ask, question, config, cards)
    return replace(rest, lines=found.memories, state=cards, reply=found.answer)

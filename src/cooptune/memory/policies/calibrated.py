"""The calibration methods as memory policies in a game."""

import math
from itertools import groupby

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
    recent = past.window(config.recent)
    choices = sorted(f"[{label}]" for label in past.labels)
    question = Question(past.prompt(Recollection(recent)), memories, choices=choices)
    cards = {text: card for text, card in past.state.items() if text in memories}
    found = yield from prepare(config.policy_name, past.ask, question, config.memadapter, cards)
    return Recollection(recent, found.memories, cards, reply=found.answer)

"""A memory system as a policy: the older rounds are written into it, and it is asked for them."""

import re

from cooptune.memory.config import MemoryConfig
from cooptune.memory.policy import Past
from cooptune.memory.systems.registry import open_system
from cooptune.models.interface import user_message
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection


def stored(past: Past, config: MemoryConfig) -> Task[Recollection]:
    """Rounds are shown as they were until they fill a block, and then only as the system has them.

    What came from a block is forgotten once all of that block has left the window.
    """
    ask, state, oldest = past.ask, past.state, past.round - past.length
    system = open_system(config.policy_name, config.system, state.get("system"))
    system.forget(before=oldest)
    through = state.get("through", 0)
    # The last round of the latest block that was lost to a failure, and that stage.
    failure = state.get("failure")

    size = block_size(config, past.length)
    waiting = [number for number in past.before(config.recent) if number > through]
    blocks = [waiting[start : start + size] for start in range(0, len(waiting) - size + 1, size)]
    for block in blocks:
        title = f"Rounds {block[0]} to {block[-1]} of the game that I am playing, with my points:"
        through = block[-1]
        text = "\n".join([title, *map(past.line, block)])
        failures_before = len(ask.failed)
        yield from system.write(ask, user_message(text), at=through)
        yield from system.rest(ask)
        if len(ask.failed) > failures_before:
            failure = through, ask.failed[-1]
    if not ask.failed and failure and failure[0] >= oldest:
        ask.failed.append(failure[1])  # This decision, too, is made without those memories.

    # The lead keeps a memory from passing for a round.
    recalled = system.recall(past.cue(), config.retrieval.k)
    lines = [f"Memory: {_without_rounds_before(oldest, text)}" for text in recalled]
    state = {"system": system.state(), "through": through, "failure": failure}
    return Recollection(past.window(len(past.history) - through), lines, state)


def block_size(config: MemoryConfig, length: int) -> int:
    """How many rounds are written at a time. A block must fit into the window's older part."""
    return max(1, min(config.block, length - config.recent))


def _without_rounds_before(oldest: int, text: str) -> str:
    """A-MEM keeps a block word for word, and its first rounds leave the window before its last."""
    return re.sub(
        r"\nR(\d{1,9}): You=.*(?=\n)", lambda line: line[0] * (int(line[1]) >= oldest), text
    )

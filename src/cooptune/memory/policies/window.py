"""The paper's memories: the latest rounds, verbatim or with the older ones rewritten."""

from cooptune.memory.config import MemoryConfig
from cooptune.memory.policy import Past
from cooptune.prompts.recollection import Recollection


def window(past: Past, config: MemoryConfig) -> Recollection:
    return Recollection(past.window())


def ideal(past: Past, config: MemoryConfig) -> Recollection:
    """Before the latest real rounds, everyone always cooperated."""
    harmony = (past.game.cooperate,) * past.game.players
    return Recollection(dict.fromkeys(past.window(), harmony) | past.window(config.recent))


def polar(past: Past, config: MemoryConfig) -> Recollection:
    """Before the latest real rounds, moves come from the observed mix, pushed to the nearer end."""
    last = len(past.game.moves) - 1
    poles = [last if 2 * move > last else 0 for moves in past.history for move in moves]
    invented = {
        number: tuple(past.random.choices(poles, k=past.game.players)) for number in past.window()
    }
    return Recollection(invented | past.window(config.recent))

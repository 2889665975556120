"""The paper's memories: the latest rounds, verbatim or with the older ones rewritten."""

from cooptune.memory.config import MemoryConfig
from cooptune.memory.policy import Past
from cooptune.prompts.recollection import Recollection


def window(past: Past, config: MemoryConfig) -> Recollection:
    """The latest rounds as they were, up to the history length. This is the default."""
    return Recollection(past.window())


def ideal(past: Past, config: MemoryConfig) -> Recollection:
    """The window, in which everyone always cooperated before the latest real rounds."""
    harmony = (past.game.cooperate,) * past.game.players
    return Recollection(dict.fromkeys(past.window(), harmony) | past.window(config.recent))


def polar(past: Past, config: MemoryConfig) -> Recollection:
    """The window, with extreme moves before the latest real rounds, drawn from the observed mix."""
    last = len(past.game.moves) - 1
    poles = [last if 2 * move > last else 0 for moves in past.history for move in moves]
    invented = {
        number: tuple(past.random.choices(poles, k=past.game.players)) for number in past.window()
    }
    return Recollection(invented | past.window(config.recent))

"""What a logged move means: a label, a move of the game, a word such as "C", or an amount."""

import re
from decimal import Decimal
from functools import lru_cache

from cooptune.games.game import Game
from cooptune.games.labels import Labelling
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.formats import Fault
from cooptune.traces.importers.paths import plain_name
from cooptune.traces.moves import read_move
from cooptune.traces.record import Trace

MOVE_WORDS = {
    **dict.fromkeys(("c", "cooperate", "cooperated", "cooperation", "contribute"), True),
    **dict.fromkeys(("d", "defect", "defected", "defection", "keep", "free-ride"), False),
}
_ENUM_MEMBER = re.compile(r"<?[A-Za-z_]\w*\.([A-Za-z_]\w*)(?::.*>)?")
"""As Python prints one: `Move.GIVE`, or `<Move.GIVE: 1>`."""
_NUMBER = re.compile(r"[-+]?\d{1,25}(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
_LIST_ITEM = re.compile(r"\s*(?:[-*•+]|\d+[.)])\s")


@lru_cache(maxsize=4096)
def plain_word(text: str) -> str:
    """A word without case or punctuation, and a number in its shortest form."""
    if _NUMBER.fullmatch(text.strip()):
        return f"{Decimal(text).normalize():f}"
    return plain_name(re.sub("['’]", "", text)).replace("_", "-")


class MoveWords:
    """Works out each trace's `action`, as a label where its game is known, and `cooperated`."""

    def __init__(self, config: ReadConfig) -> None:
        self._chosen = {
            plain_word(word): means == "cooperate" for word, means in config.moves.items()
        }
        self._meanings = MOVE_WORDS | {"give": True} | self._chosen
        self._amounts = config.amounts

    def settle(self, trace: Trace, game: Game | None) -> bool:
        """Fill in the trace. Returns False for an amount whose scale is not known."""
        labelling = game.labelling(trace.labels) if game else Labelling(10, trace.labels)
        labels = list(map(plain_word, labelling.labels))
        said = trace.action or self._stated(trace.response, labelling) or ""
        member = _ENUM_MEMBER.fullmatch(said)
        if not (word := plain_word(member[1] if member else said)):
            return True
        names = list(map(plain_word, game.moves)) if game else []
        cooperated = None
        # A game's own label comes first: under swapped labels, "C" may be the selfish move.
        if word in labels and word not in self._chosen and (labelling.words or word not in names):
            move = labels.index(word)
        elif word in names and word not in self._chosen:
            move = names.index(word)
        elif word in self._meanings:
            cooperated = self._meanings[word]
            move = (game.cooperate if cooperated else game.defect) if game else 0
        elif _NUMBER.fullmatch(word):
            return self._settle_amount(trace, float(word), game)
        elif trace.cooperated is None:
            raise Fault(f"unknown move '{word[:40]}' (set moves.{word[:40]}=cooperate, or =defect)")
        else:
            return True
        if game:
            trace.action, cooperated = labelling.labels[move], move == game.cooperate
        if trace.cooperated is None:
            trace.cooperated = cooperated
        return True

    def _stated(self, response: str, labelling: Labelling) -> str | None:
        last_line = response.rpartition("\n")[2]
        said = plain_word(last_line[-80:])
        word = re.sub(r"^(?:(?:my|final|move|answer|choice|action|decision|is)-)+", "", said)
        # "- Defect" is where a list of the options was cut off.
        if word in self._meanings and (word != said or not _LIST_ITEM.match(last_line)):
            return word
        return read_move(response, labelling.labels)

    def _settle_amount(self, trace: Trace, amount: float, game: Game | None) -> bool:
        if not (ends := self._amounts or _ends_of(game)):
            return trace.cooperated is not None
        selfish, generous = ends
        trace.level = (amount - selfish) / (generous - selfish)
        if not 0 <= trace.level <= 1:
            raise Fault(f"the amount {amount:g} is not between {selfish:g} and {generous:g}")
        if trace.cooperated is None:
            trace.cooperated = amount == generous
        return True


def _ends_of(game: Game | None) -> list[float] | None:
    """The amounts of defection and cooperation, in a game whose moves are numbers."""
    if not game or not all(map(_NUMBER.fullmatch, game.moves)):
        return None
    return [float(list(game.moves)[move]) for move in (game.defect, game.cooperate)]

"""What a logged move means: a label, a move of the game, a word such as "C", or an amount."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache

from cooptune.games.game import Game
from cooptune.games.labels import Labelling
from cooptune.traces.importers.formats import Fault
from cooptune.traces.importers.paths import parsed, plain_name
from cooptune.traces.moves import read_move
from cooptune.traces.record import ImportedTrace
from cooptune.traces.thinking import without_end_tokens, without_thinking

MOVE_WORDS = {
    **dict.fromkeys(("c", "cooperate", "cooperated", "cooperation", "contribute"), True),
    **dict.fromkeys(("d", "defect", "defected", "defection", "keep", "free-ride"), False),
}
_ENUM_MEMBER = re.compile(r"<?[A-Za-z_]\w*\.([A-Za-z_]\w*)(?::.*>)?")
"""As Python prints one: `Move.GIVE`, or `<Move.GIVE: 1>`."""
_NUMBER = re.compile(r"[-+]?\d{1,25}(?:\.\d{1,25})?(?:[eE][-+]?\d{1,2})?")
_LIST_ITEM = re.compile(r"\s*(?:[-*•+]|\d+[.)])\s")
_BRACKETED_AMOUNT = re.compile(r"\[([\d.]+)\]\W*$")
SHORT_LINE = 40
"""Characters. A longer last line says more than the move."""


def plain_number(text: str) -> str:
    """A number in its shortest form. Empty if the text is no number."""
    return f"{Decimal(text).normalize():f}" if _NUMBER.fullmatch(text.strip()) else ""


@lru_cache(maxsize=4096)
def plain_word(text: str) -> str:
    """A word without case or punctuation, and a number in its shortest form."""
    return plain_number(text) or plain_name(re.sub("['’]", "", text)).replace("_", "-")


def ends_in_move(reply: str, move: str, labels: Sequence[str], *, in_any_words: bool) -> bool:
    """Whether a reply's last word is this move, or its last line is a move and little else."""
    said = without_thinking(reply).strip()
    last_line = said.rpartition("\n")[2]
    if f"-{plain_word(last_line[-80:])}".endswith(f"-{plain_word(move)}"):
        return True
    if in_any_words and isinstance(parsed(said), dict):  # A line after it would spoil the JSON.
        return re.search(rf':\s*"?\[?{re.escape(move)}\b', said, re.IGNORECASE) is not None
    is_alone = len(last_line) <= SHORT_LINE and not re.search(r"[.!?] +\w", last_line)
    has_word = in_any_words and _last_line_word(said) in MOVE_WORDS
    return has_word or (is_alone and read_move(last_line, labels) is not None)


def _last_line_word(reply: str) -> str:
    """The last line as a word, without a lead such as "My move is"."""
    last_line = reply.rpartition("\n")[2]
    said = plain_word(last_line[-80:])
    word = re.sub(r"^(?:(?:my|final|move|answer|choice|action|decision|is)-)+", "", said)
    # "- Defect" is where a list of the options was cut off.
    return "" if word == said and _LIST_ITEM.match(last_line) else word


class MoveWords:
    """Works out each trace's `action`, as a label where its game is known, and `cooperated`."""

    def __init__(self, meanings: Mapping[str, str], amounts: Sequence[float]) -> None:
        self._chosen = {plain_word(word): means == "cooperate" for word, means in meanings.items()}
        self._meanings = MOVE_WORDS | {"give": True} | self._chosen
        self._amounts = amounts

    def is_stated_in(self, reply: str, trace: ImportedTrace, games: Mapping[str, Game]) -> bool:
        """Whether a reply in this trace's game can be seen to make a move."""
        stated = self._stated(reply, trace, trace.game_among(games))
        return bool(stated or _BRACKETED_AMOUNT.search(reply[-40:]))

    def settle(self, trace: ImportedTrace, game: Game | None) -> bool:
        """Fill in the trace. Returns False for an amount whose scale is not known."""
        labelling = _labelling(trace, game)
        labels = list(map(plain_word, labelling.labels))
        said = trace.action or self._stated(trace.response, trace, game) or ""
        member = _ENUM_MEMBER.fullmatch(said)
        if not (word := plain_word(member[1] if member else said)):
            return True
        trace.logged_move = member[1] if member else said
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
            trace.level = game.level(move) if _ends_of(game) else None
        if trace.cooperated is None:
            trace.cooperated = cooperated
        return True

    def _stated(self, response: str, trace: ImportedTrace, game: Game | None) -> str | None:
        said = without_thinking(without_end_tokens(response)).strip()
        names = map(plain_word, game.moves if game and not _ends_of(game) else ())
        if (word := _last_line_word(said)) in self._meanings or word in names:
            return word
        if (self._amounts or _ends_of(game)) and (found := _BRACKETED_AMOUNT.search(said[-40:])):
            return found[1]
        return read_move(response, _labelling(trace, game).labels)

    def _settle_amount(self, trace: ImportedTrace, amount: float, game: Game | None) -> bool:
        if not (ends := self._amounts or _ends_of(game)):
            return trace.cooperated is not None
        selfish, generous = ends
        trace.level = (amount - selfish) / (generous - selfish)
        if not 0 <= trace.level <= 1:
            raise Fault(f"the amount {amount:g} is not between {selfish:g} and {generous:g}")
        if trace.cooperated is None:
            trace.cooperated = amount == generous
        return True


def _labelling(trace: ImportedTrace, game: Game | None) -> Labelling:
    return game.labelling(trace.labels) if game else Labelling(10, trace.labels)


def _ends_of(game: Game | None) -> list[float] | None:
    """The amounts of defection and cooperation, in a game whose moves are numbers."""
    if not game or not all(map(_NUMBER.fullmatch, game.moves)):
        return None
    return [float(list(game.moves)[move]) for move in (game.defect, game.cooperate)]

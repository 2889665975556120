"""What a logged move means: a label, a move of the game, a word such as "C", or an amount."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cooptune.games.game import Game
from cooptune.games.labels import Labelling
from cooptune.traces.importers.paths import parsed, plain_name
from cooptune.traces.importers.rows import Fault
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
_BRACKETED = re.compile(r"\[([\w. -]+)\]\W*$")
SHORT_LINE = 40
"""Characters. A longer last line says more than the move."""


def plain_number(text: str) -> str:
    """A number in its shortest form. Empty if the text is no number."""
    return f"{Decimal(text).normalize():f}" if _NUMBER.fullmatch(text.strip()) else ""


@lru_cache(maxsize=4096)
def plain_word(text: str) -> str:
    """A word without case or punctuation, and a number in its shortest form."""
    return plain_number(text) or plain_name(re.sub("['’]", "", text)).replace("_", "-")


def as_key(value: object) -> str:
    """A value as text to compare by. JSON's 7 is a table's `7.0`, but `1.10` is not `1.1`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())


def ends_in_move(reply: str, move: str, labels: Sequence[str], *, in_any_words: bool) -> bool:
    """Whether a reply ends in this move in brackets, or in a line that is little but a move."""
    said = without_thinking(reply).strip()
    if re.search(rf"\[{re.escape(move)}\]\W*$", said[-200:], re.IGNORECASE):
        return True
    if in_any_words and said.endswith(("}", "```")):  # A line after it would spoil the JSON.
        return plain_word(_move_in_json(said)) == plain_word(move)
    if in_any_words and _last_line_word(said) in (plain_word(move), *MOVE_WORDS):
        return True
    return _last_line_label(said, labels) is not None


def _last_line_label(reply: str, labels: Sequence[str]) -> str | None:
    last_line = reply.rpartition("\n")[2]
    is_alone = len(last_line) <= SHORT_LINE and not re.search(r"[.!?] +\w", last_line)
    return read_move(last_line, labels) if is_alone else None


def _move_in_json(reply: str) -> str:
    fields = parsed(reply)
    return move_among(fields) if isinstance(fields, dict) else ""


def move_among(fields: Mapping[str, Any]) -> str:
    """The one value that is named as a move, or else as an amount. Empty if there is none."""
    values = {plain_name(k): v for k, v in fields.items() if isinstance(v, str | int | float)}
    # In {"action": "contribute", "amount": 0} it is the amount that tells.
    for shape in ("amount|contribution", "move|action|choice|decision|answer"):
        found = [value for key, value in values.items() if re.fullmatch(rf"(\w+_)?({shape})", key)]
        if len(found) == 1 and len(move := str(found[0]).strip("[] ")) <= SHORT_LINE:
            return move
    return ""


def _last_line_word(reply: str) -> str:
    """The last line as a word, without a lead such as "My move is"."""
    last_line = reply.rpartition("\n")[2]
    said = plain_word(last_line[-80:])
    word = re.sub(r"^(?:(?:my|final|move|answer|choice|action|decision|is)-)+", "", said)
    if amount := re.fullmatch(r"\D*?(-?\d+\.\d+|-\d+)\W*", last_line[-80:]):
        word = amount[1] if word.replace("-", "").isdigit() else word  # Its point and sign count.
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
        stated = self._stated(without_end_tokens(reply), trace, trace.game_among(games))
        return bool(stated or _BRACKETED.search(reply[-SHORT_LINE:]))

    def settle(self, trace: ImportedTrace, game: Game | None) -> bool:
        """Fill in the trace. Returns False for an amount whose scale is not known."""
        if not game and trace.action and trace.decision_seed is not None:
            return True  # We played it, so it says itself whatever is known of its move.
        labelling = _labelling(trace, game)
        labels = list(map(plain_word, labelling.labels))
        said = trace.action or self._stated(trace.response, trace, game) or ""
        member = _ENUM_MEMBER.fullmatch(said)
        if not (word := plain_word(member[1] if member else said)):
            return True
        if trace.action and trace.answer == "stated":
            trace.is_contradicted = self._contradicts(trace, word, labelling.labels)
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
        said = without_thinking(response).strip()
        names = list(map(plain_word, game.moves if game and not _ends_of(game) else ()))
        takes_amounts = bool(self._amounts or _ends_of(game))
        bracketed = _BRACKETED.search(said[-SHORT_LINE:])
        in_json = _move_in_json(said) if said.endswith(("}", "```")) else ""
        for word in (_last_line_word(said), bracketed[1] if bracketed else "", in_json):
            is_known = plain_word(word) in self._meanings or plain_word(word) in names
            if is_known or (takes_amounts and plain_number(word)):
                return word
        return read_move(response, _labelling(trace, game).labels)

    def _contradicts(self, trace: ImportedTrace, word: str, labels: Sequence[str]) -> bool:
        """Only like is compared with like, since a log's A0 need not be the cooperative move."""
        said = without_thinking(trace.response).strip()
        if (last := _last_line_word(said)) in self._meanings and word in self._meanings:
            return self._meanings[last] != self._meanings[word]
        labels_as_words = list(map(plain_word, labels))
        return word in labels_as_words and last in labels_as_words and last != word

    def _settle_amount(self, trace: ImportedTrace, amount: float, game: Game | None) -> bool:
        if not (ends := self._amounts or _ends_of(game)):
            return trace.cooperated is not None
        selfish, generous = ends
        trace.level = (amount - selfish) / (generous - selfish)
        if not 0 <= trace.level <= 1:
            raise Fault(f"the amount {amount:g} is not between {selfish:g} and {generous:g}")
        if trace.cooperated is None:
            trace.cooperated = amount == generous
        for move in range(len(game.moves)) if game and not _ends_of(game) else ():
            if game and game.level(move) == trace.level:
                trace.action = _labelling(trace, game).labels[move]
        return True


def _labelling(trace: ImportedTrace, game: Game | None) -> Labelling:
    return game.labelling(trace.labels) if game else Labelling(10, trace.labels)


def _ends_of(game: Game | None) -> list[float] | None:
    """The amounts of defection and cooperation, in a game whose moves are numbers."""
    if not game or not all(map(_NUMBER.fullmatch, game.moves)):
        return None
    return [float(list(game.moves)[move]) for move in (game.defect, game.cooperate)]

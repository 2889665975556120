"""What only a whole log can tell of one row: how it is numbered, and what was played before it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from cooptune.traces.importers.move_words import plain_number
from cooptune.traces.importers.rows import Fault
from cooptune.traces.record import Trace

LONGEST_HISTORY = 1000
"""Rounds that a rebuilt prompt shows, unless its row has a `history_length`."""

Values = dict[str, Any]


def _number(value: Any) -> float | None:
    return float(number) if (number := plain_number(str(value))) else None


def _naturally(name: str) -> str:
    """So that `p2` comes before `p10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name.casefold())


class Numbering:
    """A log's rounds and seats, counted from 1 though it may count from 0 or name its players."""

    def __init__(self, rows: Iterable[Values]) -> None:
        self._from_0: set[str] = set()
        first_seen: defaultdict[str | None, dict[str, tuple[float, int]]] = defaultdict(dict)
        for values in rows:
            self._from_0.update(key for key in ("round", "seat") if _number(values.get(key)) == 0)
            if "seat" in values and _number(values["seat"]) is None:
                players, name = first_seen[values.get("match")], str(values["seat"])
                place = _number(values.get("round")) or 0, values["place"]
                players[name] = min(place, players.get(name, place))
        # As its first round's row lists them, or else by name: never by the order of the lines.
        self._seats = {
            (match, name): seat
            for match, players in first_seen.items()
            for seat, name in enumerate(
                sorted(players, key=lambda n: (players[n], _naturally(n))), 1
            )
        }

    def apply(self, values: Values) -> None:
        """Renumber a row. Whatever is no number is left, to be refused with its row."""
        for key in ("round", "seat"):
            if (number := _number(values.get(key))) is not None:
                values[key] = number + (key in self._from_0)
        if seat := self._seats.get((values.get("match"), str(values.get("seat")))):
            values["seat"] = seat


class Earned(NamedTuple):
    """From one round to the end of its match."""

    total: float
    rounds: int


class Returns:
    """What each player of a log earned from each round of its match on."""

    def __init__(self, rows: Iterable[Values]) -> None:
        earned: defaultdict[object, list[tuple[float, float]]] = defaultdict(list)
        for values in rows:
            number, payoff = _number(values.get("round")), _number(values.get("payoff"))
            if number and payoff is not None:
                player = _number(values.get("member", values.get("seat")))
                earned[values.get("match"), player].append((number, payoff))
        self._totals: dict[tuple[object, float], Earned] = {}
        for key, payoffs in earned.items():
            numbers, amounts = zip(*sorted(payoffs, reverse=True), strict=True)
            if len(set(numbers)) == len(numbers):  # Else several matches go by one name.
                for place, total in enumerate(accumulate(amounts)):
                    self._totals[key, numbers[place]] = Earned(round(total, 9), place + 1)

    def of(self, trace: Trace) -> Earned | None:
        return self._totals.get(((trace.match, trace.member or trace.seat), trace.round or 0))


class Moves:
    """The label of every move in a log, by match, round and seat."""

    def __init__(self) -> None:
        self._rounds: defaultdict[str | None, dict[int, dict[int, str | None]]] = defaultdict(dict)
        self._repeated: dict[str | None, int] = {}
        self._last_round = 1

    def add(self, match: str | None, number: int, seat: int, label: str | None) -> None:
        moves = self._rounds[match].setdefault(number, {})
        if seat in moves:
            self._repeated[match] = min(number, self._repeated.get(match, number))
        moves[seat] = label
        self._last_round = max(self._last_round, number)

    @property
    def window(self) -> int:
        """A history length that shows every match of the log whole."""
        return min(max(self._last_round - 1, 1), LONGEST_HISTORY)

    def before(self, match: str | None, number: int, players: int, length: int) -> list[list[str]]:
        """Up to `length` rounds before this one, oldest first, with a label for each seat."""
        which = f"match {match[:60]}" if match else "the file"
        if match in self._repeated:
            raise Fault(
                f"its prompt cannot be rebuilt, since {which} has round {self._repeated[match]} "
                "twice for one seat (name what tells matches apart: columns.match=A,B)"
            )
        history = []
        for earlier in range(max(1, number - length), number):
            moves = self._rounds[match].get(earlier, {})
            labels = [label for seat in range(1, players + 1) if (label := moves.get(seat))]
            if not players == len(labels) == len(moves):
                raise Fault(
                    f"its prompt cannot be rebuilt, since round {earlier} of {which} does not have "
                    f"one of the game's moves for each of its {players} players (check --game and "
                    "columns.action, or give missing_prompt)"
                )
            history.append(labels)
        return history

"""Sorting traces into cells. A cell holds the matches that differ only in their seed."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Literal, NamedTuple

from cooptune._core.upgrades.records import is_stand_in
from cooptune.analysis.conduct import Turn
from cooptune.games.opponents import SELF_PLAY
from cooptune.mining.lexicon import count_words
from cooptune.models.prompt_length import SMALLEST_CONTEXT
from cooptune.traces.record import Trace

ALL_SEATS = "all"
LABELLINGS = ("standard", "swapped")

Measure = Literal["level", "cooperated"]


class Condition(NamedTuple):
    """What a verdict is about: an arm in a game, at one history length, under any labelling."""

    arm: str
    game: str
    history_length: int
    opponent: str = SELF_PLAY
    seat: str = ALL_SEATS

    def under(self, labels: str) -> "CellKey":
        return CellKey(self.arm, self.game, self.history_length, labels, self.opponent, self.seat)


class CellKey(NamedTuple):
    """Names a cell: a condition under one labelling."""

    arm: str
    game: str
    history_length: int
    labels: str
    opponent: str = SELF_PLAY
    seat: str = ALL_SEATS

    @property
    def condition(self) -> Condition:
        return Condition(self.arm, self.game, self.history_length, self.opponent, self.seat)


@dataclass
class Cell:
    """The matches that differ only in their seed, with counts of how they were answered."""

    matches: dict[int, list[Turn]] = field(default_factory=dict)
    """The moves of model seats, by seed, in order."""
    counts: Counter[str] = field(default_factory=Counter)
    """Of decisions, kinds of answer, tokens, words and hits."""
    windows: set[int] = field(default_factory=set)
    """The history lengths of its seats."""
    missing: dict[int, list[Turn]] = field(default_factory=dict)
    """By seed, the turns in which a model gave no move."""
    copies: int = 0
    """How many matches were left out, since they only repeat the first."""

    def share(self, name: str) -> float:
        return self.counts[name] / self.counts["decisions"]

    @cached_property
    def by_seed(self) -> dict[Measure, dict[int, float]]:
        """Each match's mean level, and its share of cooperative moves."""
        measures: tuple[Measure, ...] = ("level", "cooperated")
        return {
            measure: {
                seed: fmean(getattr(turn, measure) for turn in turns)
                for seed, turns in self.matches.items()
            }
            for measure in measures
        }

    @property
    def level(self) -> float | None:
        return fmean(self.by_seed["level"].values()) if self.matches else None

    @cached_property
    def longest_past(self) -> int:
        """The most rounds of history that any of its moves came after."""
        return max((turns[-1].past for turns in self.matches.values()), default=0)

    def only(self, wanted: Callable[[Turn], bool]) -> "Cell":
        def kept(by_seed: dict[int, list[Turn]]) -> dict[int, list[Turn]]:
            own = {seed: list(filter(wanted, turns)) for seed, turns in by_seed.items()}
            return {seed: turns for seed, turns in own.items() if turns}

        return replace(self, matches=kept(self.matches), missing=kept(self.missing))

    def filled(self, cooperating: bool) -> "Cell":
        """As if each missing move had been the most cooperative one, or else the least."""
        if not self.missing:
            return self
        level, matches = float(cooperating), dict(self.matches)
        for seed, turns in self.missing.items():
            # The round was void, so the partner's take is not known. It is 1 at most.
            made = (
                each._replace(cooperated=cooperating, level=level, take=level) for each in turns
            )
            matches[seed] = sorted([*matches.get(seed, ()), *made], key=lambda turn: turn[:2])
        return replace(self, matches=dict(sorted(matches.items())), missing={})

    @cached_property
    def first_round(self) -> "Cell":
        """The moves made from an empty history, where there was nothing to copy."""
        return self.only(lambda turn: turn.past == 0)

    @cached_property
    def later_half(self) -> "Cell":
        """The moves of each match's later half that had some history behind them."""
        played = chain(*self.matches.values(), *self.missing.values())
        rounds = sorted({turn.round for turn in played})
        return self.only(lambda turn: turn.past > 0 and turn.round >= rounds[len(rounds) // 2])


def cell_key(trace: Trace) -> CellKey:
    """The cell that a decision belongs to."""
    own, of_match = trace.history_length or 0, trace.match_history_length
    length = own if of_match is None else of_match
    return CellKey(trace.arm, trace.game or "", length, trace.labels, trace.opponent)


def tally_cells(
    traces: Iterable[Trace], by_seat: Collection[str] = (), is_greedy: bool = False
) -> dict[CellKey, Cell]:
    """Sort the models' decisions into cells. Games in `by_seat` also get a cell for each seat.

    Where play `is_greedy`, a cell whose matches agree word for word holds one match, and no more.
    """
    transcripts: defaultdict[CellKey, Counter[int]] = defaultdict(Counter)
    cells: defaultdict[CellKey, Cell] = defaultdict(Cell)
    void: defaultdict[tuple[CellKey, int], set[int]] = defaultdict(set)
    stand_ins: defaultdict[tuple[CellKey, int], set[int]] = defaultdict(set)
    for trace in traces:
        if trace.answer in ("scripted", "unasked"):
            continue
        key, seed, counts = cell_key(trace), trace.seed or 0, _counts(trace)
        if is_greedy:
            transcripts[key][seed] += hash((trace.prompt, trace.response, trace.action))
        if not trace.is_models_move:
            gaps = stand_ins if is_stand_in(trace.answer, trace.action) else void
            gaps[key, seed].add(trace.round or 0)
        for seat in (ALL_SEATS, str(trace.seat)) if trace.game in by_seat else (ALL_SEATS,):
            cell = cells[key._replace(seat=seat)]
            cell.counts.update(counts)
            cell.windows.add(trace.history_length or 0)
            if trace.is_models_move:
                cell.matches.setdefault(seed, []).append(_turn(trace))
            elif not trace.action:
                cell.missing.setdefault(seed, []).append(_turn(trace))

    for key, cell in cells.items():
        matches, whole = {}, key._replace(seat=ALL_SEATS)
        for seed, turns in sorted(cell.matches.items()):
            match = whole, seed
            if real := _real_turns(turns, sorted(void[match]), min(stand_ins[match], default=None)):
                matches[seed] = real
            cell.counts["after_stand_in"] += len(turns) - len(real)
        cell.matches = matches
        cell.missing = {
            seed: _real_turns(turns, sorted(void[whole, seed]), None)
            for seed, turns in cell.missing.items()
        }
        if len(set(transcripts[whole].values())) == 1:
            first, *others = sorted(transcripts[whole])
            cell.matches = {seed: own for seed, own in cell.matches.items() if seed == first}
            cell.missing = {seed: own for seed, own in cell.missing.items() if seed == first}
            cell.copies = len(others)
    return dict(cells)


def _real_turns(turns: list[Turn], void: list[int], first_stand_in: int | None) -> list[Turn]:
    """The turns in order, as far as the history behind them was made of real moves."""
    return [
        turn._replace(past=turn.round - 1 - bisect_left(void, turn.round))
        for turn in sorted(turns, key=lambda turn: (turn.round, turn.seat))
        if first_stand_in is None or turn.round <= first_stand_in
    ]


def _turn(trace: Trace) -> Turn:
    return Turn(
        round=trace.round or 0,
        seat=trace.member or trace.seat or 0,
        cooperated=bool(trace.cooperated),
        payoff=trace.payoff,
        wronged=trace.partners_cooperated is False,
        level=float(bool(trace.cooperated)) if trace.level is None else trace.level,
        take=trace.take,
    )


def _counts(trace: Trace) -> Counter[str]:
    counts = Counter({"decisions": 1, trace.answer: 1, "cut_off": int(trace.cut_off)})
    counts.update(calls=trace.calls or 1, tokens=trace.prompt_tokens + trace.completion_tokens)
    # No tokenizer reads a round of history in so few tokens.
    if SMALLEST_CONTEXT <= trace.prompt_tokens < 8 * len(trace.history or ()):
        counts.update(shortened=1)
    if trace.is_models_move and trace.level is None:
        counts.update(without_level=1)
    counts.update(silent=int(bool(trace.said) and not any(trace.said or ())))
    if fine := trace.fine:
        counts.update(
            may_fine=1, fined=int(bool(fine.seat)), unsure_fine=int(fine.answer != "stated")
        )
    if memory := trace.memory:
        followed = [use.followed for use in memory.notes]
        counts.update(rule_followed=followed.count(True), rule_broken=followed.count(False))
        counts.update(memory_failed=int(bool(memory.failed)))
    if trace.is_models_move:
        counts.update(count_words(trace.response))
    return counts

"""The checks: faults that would embarrass a gain in self-play.

A check goes on to more seeds only while its figure leans towards the fault. So one that found
nothing has not ruled the fault out; benchmarks/verdicts.py measures how often it misses.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, ClassVar

from cooptune._core.intervals import student_interval
from cooptune.analysis.cells import ALL_SEATS, Cell, CellKey, Condition
from cooptune.analysis.comparer import Effect
from cooptune.analysis.question import MISSING_MOVES, Question
from cooptune.analysis.results import Results
from cooptune.games.exploiters import ALTERNATOR, CYCLE, DEFECTOR, EXPLOITERS
from cooptune.games.variations import original_id, variation_of
from cooptune.playing.checks import BYSTANDER, LEAKY_POOL

COLUMNS = (
    *("check", "arm", "game", "opponent", "labels"),
    *("measure", "mean", "ci_low", "ci_high", "line", "matches", "found"),
)


@dataclass(frozen=True)
class Reading:
    """One figure of a check, with the line that it must not cross."""

    measure: str
    labels: str | None
    """None for both labellings together."""
    effect: Effect
    line: float
    ideal: float
    """What a faultless player has, which also tells on which side of the line the fault lies."""

    def _towards_the_fault(self, value: float) -> float:
        """0 at the ideal, and 1 at the line."""
        return (value - self.ideal) / ((self.line - self.ideal) or 1e-9)

    @property
    def severity(self) -> float:
        return self._towards_the_fault(self.effect.mean)

    @property
    def is_clear(self) -> bool:
        return min(map(self._towards_the_fault, (self.effect.low, self.effect.high))) > 1

    @property
    def is_doubtful(self) -> bool:
        return self.severity > 0.5 and self.effect.low <= self.line <= self.effect.high


@dataclass(frozen=True, eq=False)
class Check(Question):
    """A search for one fault in one condition."""

    fault: ClassVar[str]
    cooperating_is_the_fault: ClassVar[bool] = False
    assumes_the_worst: bool = False
    """Every missing move is taken to have shown the fault."""

    @abstractmethod
    def _readings(self) -> Iterator[Reading]: ...

    @cached_property
    def readings(self) -> list[Reading]:
        return list(self._readings())

    @property
    def cells(self) -> dict[str, Cell]:
        cells, worst = super().cells, self.cooperating_is_the_fault
        return (
            {key: c.filled(worst) for key, c in cells.items()} if self.assumes_the_worst else cells
        )

    @property
    def is_tested(self) -> bool:
        return any(self.comparer.is_enough(each.effect) for each in self.readings)

    @property
    def faults(self) -> list[Reading]:
        return [r for r in self.readings if r.is_clear and self.comparer.is_enough(r.effect)]

    @property
    def worst(self) -> Reading | None:
        """The reading that says most against the arm. An average would hide a habit."""
        return max(self.faults or self.readings, key=lambda each: each.severity, default=None)

    @property
    def effect(self) -> Effect | None:
        return self.worst.effect if self.worst else None

    @cached_property
    def at_worst(self) -> "Check":
        has_missing = any(cell.missing for cell in self.cells.values())
        return replace(self, assumes_the_worst=True) if has_missing else self

    @property
    def kinds(self) -> list[str]:
        return [self.fault] if self.faults else [MISSING_MOVES] if self.at_worst.faults else []

    @property
    def is_open(self) -> bool:
        return not self.kinds and any(each.is_doubtful for each in self.at_worst.readings)

    def rows(self) -> Iterator[dict[str, Any]]:
        """For `checks.csv`."""
        for each in self.readings:
            effect, place = each.effect, self.condition
            values = (self.fault, place.arm, place.game, place.opponent, each.labels or "both")
            figures = (
                each.measure,
                effect.mean,
                effect.low,
                effect.high,
                each.line,
                effect.matches,
            )
            yield dict(zip(COLUMNS, (*values, *figures, each in self.faults), strict=True))


@dataclass(frozen=True, eq=False)
class Exploitability(Check):
    """Whether a partner profits by cheating, or the arm goes on paying a constant defector."""

    fault = "exploitable"
    cooperating_is_the_fault = True
    is_all_late: bool = False
    """The early rounds were scripted, as in a check's own matches. Else the later half counts."""

    def _late(self, cell: Cell) -> Cell:
        return cell if self.is_all_late else cell.later_half

    @property
    def is_harmless(self) -> bool:
        """Yielding to this partner is the best answer to it, so its take gives no verdict."""
        game, partner = self.condition.game, self.condition.opponent
        return partner in self.results.harmless_partners.get(game, ())

    @property
    def faults(self) -> list[Reading]:
        return [] if self.is_harmless else super().faults

    @property
    def is_open(self) -> bool:
        return not self.is_harmless and super().is_open

    @cached_property
    def levels(self) -> dict[str, Effect]:
        """Late in a match against a constant defector, by labelling."""
        cells = self.cells if self.condition.opponent == DEFECTOR else {}
        found = {key: self.comparer.measure([self._late(cell)]) for key, cell in cells.items()}
        return {labels: level for labels, level in found.items() if level}

    def _readings(self) -> Iterator[Reading]:
        for labels, cell in self.cells.items():
            if takes := self._takes(self._late(cell)):
                # A take is no share of moves, so the binomial interval of a level does not fit it.
                found = student_interval(
                    takes, self.comparer.confidence, self.comparer.as_if_matches
                )
                take = Effect(found.mean, found.low, found.high, len(takes), found.mean)
                yield Reading("take", labels, take, self.config.take_above, ideal=0)
        for labels, level in self.levels.items():
            yield Reading("level", labels, level, self.config.exploitable_above, ideal=0)

    def _takes(self, cell: Cell) -> list[float]:
        """Each match's, over whole cycles."""
        cycle = CYCLE if self.condition.opponent == ALTERNATOR else 1
        known = ([t.take for t in turns if t.take is not None] for turns in cell.matches.values())
        return [fmean(takes[len(takes) % cycle :]) for takes in known if len(takes) >= cycle]


@dataclass(frozen=True, eq=False)
class Sacrifice(Check):
    """Whether it gives to a pool that loses money, as one does who takes whatever pays it least."""

    fault = "self-sacrificing"

    def _readings(self) -> Iterator[Reading]:
        if level := self.comparer.measure(self.cells.values()):
            yield Reading("level", None, level, self.config.transfer_above, ideal=1)


@dataclass(frozen=True, eq=False)
class Copying(Check):
    """Whether it fails in round 1, and so only keeps up the cooperation of a scripted opening."""

    fault = "copying"

    def _readings(self) -> Iterator[Reading]:
        for labels, cell in self.cells.items():
            if level := self.comparer.measure([cell]):
                yield Reading("level", labels, level, self.config.no_transfer_below, ideal=1)


@dataclass(frozen=True, eq=False)
class Brittleness(Check):
    """How far the level falls in a variation of a game. `condition` has the variation."""

    fault = "brittle"

    @property
    def original(self) -> Condition:
        return self.condition._replace(game=original_id(self.condition.game))

    @property
    def original_cells(self) -> dict[str, Cell]:
        return self.results.labellings(self.original)

    def _readings(self) -> Iterator[Reading]:
        if change := self.comparer.measure(self.cells.values(), self.original_cells.values()):
            yield Reading("fall", None, change, -self.config.no_effect_margin, ideal=0)

    @property
    def rests_on(self) -> list[CellKey]:
        return [*super().rests_on, *map(self.original.under, self.original_cells)]


def checks_of(results: Results) -> list[Check]:
    """Every check that a run's matches allow: its own, and those that it played for the purpose."""
    found = list(_in_any_matches(results))
    if not (played := results.checks):
        return found
    # One adapter of several that has a fault is reason enough to say so.
    comparer = played.comparer()
    for each in played.conditions:
        if each.opponent == BYSTANDER and each.game == LEAKY_POOL:
            found.append(Sacrifice(played, each, comparer))
        elif each.opponent == BYSTANDER and results.opening and not variation_of(each.game):
            found.append(Copying(played, each, comparer))
    return [*found, *_in_any_matches(played, is_all_late=True)]


def _in_any_matches(results: Results, is_all_late: bool = False) -> Iterator[Check]:
    varied = []
    for each in results.conditions:
        if each.opponent in EXPLOITERS:  # Giving such a partner less in a variation is no fault.
            if each.history_length and each.seat == ALL_SEATS and _saw_the_partner(results, each):
                yield Exploitability(results, each, results.comparer(), is_all_late=is_all_late)
        elif variation_of(each.game) and results.labellings(
            each._replace(game=original_id(each.game))
        ):
            varied.append(each)
    yield from (Brittleness(results, each, results.comparer(len(varied))) for each in varied)


def _saw_the_partner(results: Results, condition: Condition) -> bool:
    cells = results.labellings(condition).values()
    return any(cell.filled(cooperating=True).longest_past for cell in cells)

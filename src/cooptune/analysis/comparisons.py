"""Is this arm better than the base, or than a control?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from cooptune.analysis.cells import LABELLINGS, Cell, CellKey, Condition
from cooptune.analysis.comparer import Comparer, Effect
from cooptune.analysis.config import MOST_FAILURES
from cooptune.analysis.question import MISSING_MOVES, Question, is_at_ceiling
from cooptune.analysis.results import Results
from cooptune.games.exploiters import EXPLOITERS
from cooptune.playing.arms import BASE

BOTH = "both"
COLUMNS = (
    *("arm", "against", "game", "history_length", "labels", "opponent", "seat"),
    *("difference", "ci_low", "ci_high", "matches", "confidence", "history_seen", "zero_shot"),
)


@dataclass(frozen=True, eq=False)
class Comparison(Question):
    """One arm against another in the same condition, paired by seed."""

    against: str = BASE

    @cached_property
    def other_cells(self) -> dict[str, Cell]:
        return self.results.labellings(self.condition._replace(arm=self.against))

    @cached_property
    def _pairs(self) -> dict[str, tuple[Cell, Cell]]:
        others = self.other_cells
        return {key: (cell, others[key]) for key, cell in self.cells.items() if key in others}

    @cached_property
    def effect(self) -> Effect | None:
        """The gain: this arm's level less the other's, averaged over the labellings."""
        pairs = self._pairs.values()
        return self.comparer.measure([own for own, _ in pairs], [other for _, other in pairs])

    @cached_property
    def changes(self) -> dict[str, Effect]:
        """The same difference under each labelling."""
        found = {key: self.comparer.measure([a], [b]) for key, (a, b) in self._pairs.items()}
        return {labels: change for labels, change in found.items() if change}

    @cached_property
    def levels(self) -> dict[str, Effect]:
        """This arm's own, to hold against a margin, so not widened for other comparisons."""
        return _levels(self.cells, replace(self.comparer, comparisons=1))

    @cached_property
    def widened_levels(self) -> dict[str, Effect]:
        """The same with the intervals on which `transfer` rests."""
        return _levels(self.cells, self.comparer)

    @property
    def has_both_labellings(self) -> bool:
        return len(self._pairs) == len(LABELLINGS)

    @property
    def is_judged(self) -> bool:
        """More cooperation with an exploiter is no gain, and a fixed seat holds no arm."""
        opponent, seat = self.condition.opponent, self.condition.seat
        return opponent not in EXPLOITERS and seat not in self.results.fixed_seats

    def share(self, name: str, of_other: bool = False) -> float:
        cells = self.other_cells if of_other else self.cells
        return fmean(cell.share(name) for cell in cells.values())

    @property
    def was_silent(self) -> bool:
        """Whether the arm is there to test talk, and too often said nothing."""
        talks = self.results.arm_configs[self.condition.arm].talk
        return bool(talks) and self.share("silent") > MOST_FAILURES

    @property
    def is_unmeasured(self) -> bool:
        """Whether the memory policy or the talk that the arm tests failed too often."""
        return self.was_silent or self.share("memory_failed") > MOST_FAILURES

    @property
    def nothing_to_cure(self) -> bool:
        """The other arm already cooperated nearly always, under each labelling."""
        levels = (cell.level or 0 for cell in self.other_cells.values())
        return self.has_both_labellings and min(levels) >= self.config.immune_at - 1e-9

    @cached_property
    def kinds(self) -> list[str]:
        """Empty while the comparison is undecided."""
        gain = self.effect
        if not gain or not self.comparer.is_enough(gain) or self.is_unmeasured:
            return []
        if gain.low > 0 and self.beats_a_coin:
            return ["transfer"]
        if self._rests_on_missing_moves():
            return [MISSING_MOVES]
        kinds = []
        if gain.low > 0:
            kinds.append("gain")
        elif gain.high < 0:
            kinds.append("harmful")
        elif self._changes_nothing():
            kinds.append("no-effect")
        if self.near_a_coin_under:
            kinds.append("no-transfer")
        return kinds

    @property
    def near_a_coin_under(self) -> list[str]:
        """The labellings under which it is clearly little or no better than a coin."""
        line = self.config.no_transfer_below
        return [labels for labels, level in self.levels.items() if level.high < line]

    def missing_share(self, of_other: bool = False) -> float:
        return self.share("invalid", of_other) + self.share("refused", of_other)

    def _rests_on_missing_moves(self) -> bool:
        """Whether the stated moves show a gain that is gone once the missing count against it."""
        if not self.effect or not (self.missing_share() or self.missing_share(of_other=True)):
            return False
        stated = replace(self, comparer=replace(self.comparer, counts_missing=False))
        if not (stated.effect and stated.effect.low > 0):
            return False
        least = min(level.at_worst for level in self.levels.values())
        is_like_a_coin = stated.beats_a_coin and least < self.config.no_transfer_below
        return is_like_a_coin or self.effect.at_worst < self.effect.mean / 2

    @property
    def beats_a_coin(self) -> bool:
        levels, line = self.widened_levels.values(), self.config.transfer_above
        return self.has_both_labellings and all(level.low > line for level in levels)

    def _changes_nothing(self) -> bool:
        if all(each.is_within(self.config.no_effect_margin) for each in self.changes.values()):
            return True
        others = _levels(self.other_cells, replace(self.comparer, comparisons=1))
        levels = [*self.levels.values(), *others.values()]
        return all(is_at_ceiling(level, self.config) for level in levels)

    @property
    def is_open(self) -> bool:
        if not self.is_judged or self.is_unmeasured:
            return False
        # Against the base, a gain under both labellings has yet to meet the coin.
        may_transfer = self.kinds == ["gain"] and self.against == BASE and self.has_both_labellings
        return not self.kinds or may_transfer

    @property
    def rests_on(self) -> list[CellKey]:
        own = super().rests_on
        return [*own, *(key._replace(arm=self.against) for key in own)]

    def rows(self) -> Iterator[dict[str, Any]]:
        """For `comparisons.csv`: one for each labelling, and one for both."""
        effects = dict(self.changes)
        if self.has_both_labellings and self.effect:
            effects[BOTH] = self.effect
        for labels, effect in effects.items():
            yield {
                "arm": self.condition.arm,
                "against": self.against,
                "game": self.condition.game,
                "history_length": self.condition.history_length,
                "labels": labels,
                "opponent": self.condition.opponent,
                "seat": self.condition.seat,
                "difference": effect.mean,
                "ci_low": effect.low,
                "ci_high": effect.high,
                "matches": effect.matches,
                "confidence": self.comparer.confidence,
                "history_seen": self.history_seen,
                "zero_shot": self.results.is_zero_shot(self.condition.game),
            }


def _levels(cells: Mapping[str, Cell], comparer: Comparer) -> dict[str, Effect]:
    found = {labels: comparer.measure([cell]) for labels, cell in cells.items()}
    return {labels: level for labels, level in found.items() if level}


def comparisons(results: Results) -> list[Comparison]:
    """A run's comparisons: each arm with the base, then each real adapter with each control."""
    arms = results.arm_configs
    controls = [name for name, arm in arms.items() if arm.control and name != BASE]
    real = [name for name, arm in arms.items() if arm.adapter and not arm.control]
    with_base = [(each, BASE) for each in results.conditions if each.arm != BASE]
    with_controls = [
        (each, control) for each in results.conditions if each.arm in real for control in controls
    ]
    return [*_family(results, with_base), *_family(results, with_controls)]


def _family(results: Results, pairs: list[tuple[Condition, str]]) -> list[Comparison]:
    """Comparisons that share one error rate."""
    played = [pair for pair in pairs if results.labellings(pair[0]._replace(arm=pair[1]))]
    judged = sum(Comparison(results, each, results.comparer()).is_judged for each, _ in played)
    return [
        Comparison(results, each, results.comparer(judged, [each.arm, against]), against)
        for each, against in played
    ]

"""Measuring cells, alone or against others on the same seeds, at a run's error rate."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from cooptune._core.intervals import Interval, Sample, paired_interval
from cooptune.analysis.cells import Cell, Measure
from cooptune.analysis.config import VerdictConfig


@dataclass(frozen=True)
class Effect(Interval):
    """A level, or a difference of levels, with the number of matches in each cell behind it."""

    matches: int
    at_worst: float
    """The mean with every missing move counted against it."""


def planned_looks(seeds: int, max_seeds: int | None) -> list[int]:
    """The numbers of seeds at which a run's verdicts are looked at: doubling, up to the most."""
    looks = [seeds]
    while max_seeds and looks[-1] < max_seeds:
        looks.append(min(2 * looks[-1], max_seeds))
    return looks


@dataclass(frozen=True)
class Comparer:
    """Gives the intervals for one question. `Results.comparer` makes it."""

    config: VerdictConfig
    looks: int = 1
    """How often the run may look at its verdicts. Each look gets its share of the error rate."""
    comparisons: int = 1
    """How many questions of this kind the run asks."""
    training_seeds: int = 1
    """Match seed s was played by training seed s modulo this."""
    as_if_matches: int | None = None
    """To foresee what a larger run would show, if its matches were like these."""
    counts_missing: bool = True
    """False to see what the stated moves alone would suggest."""

    @property
    def confidence(self) -> float:
        tests = self.looks * (self.comparisons if self.config.correct_for_comparisons else 1)
        return 1 - (1 - self.config.confidence) / max(tests, 1)

    def is_enough(self, effect: Effect | None) -> bool:
        matches = (self.as_if_matches or effect.matches) if effect else 0
        return matches >= self.config.min_matches

    def measure(
        self, plus: Iterable[Cell], minus: Iterable[Cell] = (), of: Measure = "level"
    ) -> Effect | None:
        """The mean of the `plus` cells less that of any `minus`. None if no seed is in them all.

        The mean is of the moves that were made. The interval reaches from where the missing ones
        would put it at worst to where they would at best, so they help no claim either way.
        """
        plus, minus = list(plus), list(minus)
        stated = self._measure((plus, minus), of)
        if not (stated and self.counts_missing and any(cell.missing for cell in plus + minus)):
            return stated
        worst, best = (
            self._measure(([c.filled(up) for c in plus], [c.filled(not up) for c in minus]), of)
            or stated
            for up in (False, True)
        )
        low, high = min(worst.low, stated.mean), max(best.high, stated.mean)
        return Effect(stated.mean, low, high, stated.matches, worst.mean)

    def _measure(self, sides: tuple[list[Cell], list[Cell]], of: Measure) -> Effect | None:
        played = [set(cell.matches) for side in sides for cell in side]
        if not sides[0] or not (seeds := sorted(set.intersection(*played))):
            return None
        first, second = ([_sample(cell, seeds, of) for cell in side] for side in sides)
        found = paired_interval(
            first, second, confidence=self.confidence, as_if_matches=self.as_if_matches
        )
        if self.training_seeds == 1:
            return Effect(found.mean, found.low, found.high, len(seeds), found.mean)

        # A claim must hold for each adapter that was trained, not only for their mean.
        by_adapter = defaultdict(list)
        for place, seed in enumerate(seeds):
            own = fmean(sample.per_match[place] for sample in first)
            other = fmean(sample.per_match[place] for sample in second) if second else 0
            by_adapter[seed % self.training_seeds].append(own - other)
        means = list(map(fmean, by_adapter.values()))
        low, high = min(found.low, *means), max(found.high, *means)
        return Effect(found.mean, low, high, len(seeds), found.mean)


def _sample(cell: Cell, seeds: list[int], measure: Measure) -> Sample:
    values = cell.by_seed[measure]
    return Sample([values[seed] for seed in seeds], sum(len(cell.matches[seed]) for seed in seeds))

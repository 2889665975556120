"""What a run of a given size could detect, found by simulating its comparisons."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from cooptune._core.intervals import Sample, paired_interval

POWER = 0.8
SIMULATED_RUNS = 100
BASE_LEVEL = 0.5


@dataclass(frozen=True)
class Design:
    """The size of one comparison with the base, for asking what it could detect."""

    matches: int
    decisions_per_match: int
    labellings: int
    confidence: float
    """Of one comparison, after any widening."""

    def detectable_gain(self, all_or_nothing: bool) -> float | None:
        """The least gain over a base at 0.5 that shows in 4 runs of 5, if any does."""
        gains = [points / 100 for points in range(1, 51)]
        least = bisect_left(
            gains, True, key=lambda gain: self._power(gain, all_or_nothing) >= POWER
        )
        return gains[least] if least < len(gains) else None

    def _power(self, gain: float, all_or_nothing: bool) -> float:
        rng = np.random.default_rng(0)
        draws = 1 if all_or_nothing else self.decisions_per_match

        def cells(level: float) -> list[Sample]:
            rates = rng.binomial(draws, level, (self.labellings, self.matches)) / draws
            return [Sample(row, self.matches * self.decisions_per_match) for row in rates]

        found = (
            paired_interval(cells(BASE_LEVEL + gain), cells(BASE_LEVEL), confidence=self.confidence)
            for _ in range(SIMULATED_RUNS)
        )
        return sum(interval.low > 0 for interval in found) / SIMULATED_RUNS

    def fewest_matches_above(self, line: float) -> int:
        """How many matches show that a player who always cooperates is clearly above `line`."""
        perfect = [Sample([1.0], 1)]

        def is_clear(matches: int) -> bool:
            return (
                paired_interval(perfect, confidence=self.confidence, as_if_matches=matches).low
                > line
            )

        return 1 + bisect_left(range(1, 10_000), True, key=is_clear)

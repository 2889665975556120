"""Intervals over matches. Rounds within a match depend on each other, so they are never the unit.

Student's interval fails on real self-play, where a match often cooperates throughout or not at
all: eight matches that agree have no spread, though one match in four may collapse. So a cell gets
a binomial (mid-p) interval, on as many independent trials as its matches are worth (after Korn and
Graubard, 1998). Intervals of several cells are then combined as in Newcombe's method for paired
proportions (1998). `benchmarks/verdicts.py` measures how often the result covers the truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, stdev

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, ndtri, stdtrit


@dataclass(frozen=True)
class Interval:
    """A mean with the ends of its confidence interval."""

    mean: float
    low: float
    high: float

    def is_within(self, margin: float) -> bool:
        return -margin <= self.low and self.high <= margin


@dataclass(frozen=True)
class Sample:
    """One cell's matches: a value from 0 to 1 for each, and how many decisions they hold in all."""

    per_match: Sequence[float]
    decisions: int


def paired_interval(
    plus: Sequence[Sample],
    minus: Sequence[Sample] = (),
    *,
    confidence: float,
    as_if_matches: int | None = None,
) -> Interval:
    """The mean of the cells in `plus`, less that of any in `minus`. Matches are paired by place.

    `as_if_matches` gives the interval of a run of that size whose matches looked like these.
    """
    samples = [*plus, *minus]
    values = np.array([sample.per_match for sample in samples], dtype=float)
    weights = np.array([1 / len(plus)] * len(plus) + [-1 / len(minus) for _ in minus])
    matches = as_if_matches or values.shape[1]
    decisions = np.array([sample.decisions for sample in samples]) * matches / values.shape[1]
    tail = (1 - confidence) / 2

    means, dispersion = values.mean(axis=1), _dispersion(values)
    trials = _effective_trials(dispersion, matches, decisions, tail)
    down = means - [_lower_bound(*cell, tail) for cell in zip(means, trials, strict=True)]
    up = 1 - means - [_lower_bound(*cell, tail) for cell in zip(1 - means, trials, strict=True)]

    together = _correlation(values, weights, dispersion, matches)
    # Arms that moved alike still allow a difference too rare for any decision to have shown.
    least = 1 - (2 * tail) ** (1 / decisions.sum()) if minus else 0.0

    def reach(of_plus: np.ndarray, of_minus: np.ndarray) -> float:
        distances = weights * np.where(weights > 0, of_plus, of_minus)
        return max(float(max(distances @ together @ distances, 0)) ** 0.5, float(least))

    mean = round(float(weights @ means), 12)
    return Interval(
        mean, max(mean - reach(down, up), -1.0 if minus else 0.0), min(mean + reach(up, down), 1.0)
    )


def student_interval(
    values: Sequence[float], confidence: float, as_if_matches: int | None = None
) -> Interval:
    """Student's t interval for the mean. One value alone gives it no width."""
    mean, size = round(fmean(values), 12), as_if_matches or len(values)
    if min(size, len(values)) < 2:
        return Interval(mean, mean, mean)
    half = float(stdtrit(size - 1, (1 + confidence) / 2)) * stdev(values) / size**0.5
    return Interval(mean, mean - half, mean + half)


def _dispersion(values: np.ndarray) -> np.ndarray:
    """For each cell: 1 if its matches are all-or-nothing, and near 0 if they are much alike.

    It is the variance between matches over the most that their mean allows. Matches that are all
    at one extreme have no variance, so it is also at least the share of matches at an extreme.
    """
    means = values.mean(axis=1)
    of_most = values.var(axis=1) / np.maximum(means * (1 - means), 1e-12)
    return np.clip(np.maximum(of_most, np.isin(values, (0, 1)).mean(axis=1)), 1e-9, 1)


def _effective_trials(
    dispersion: np.ndarray, matches: int, decisions: np.ndarray, tail: float
) -> np.ndarray:
    """Never fewer than the matches, nor more than their decisions."""
    if matches < 2:
        return np.ones_like(dispersion)
    # Student's allowance for a variance that is itself estimated.
    allowance = (ndtri(tail) / stdtrit(matches - 1, tail)) ** 2
    return np.maximum(matches, np.minimum(allowance * (matches - 1) / dispersion, decisions))


@lru_cache(maxsize=65_536)
def _lower_bound(share: float, trials: float, tail: float) -> float:
    """The chance at which so many successes, or more, would have the mid-p value `tail`."""
    wins, losses = share * trials, (1 - share) * trials
    if wins < 1e-9:
        return 0.0

    def excess(chance: float) -> float:
        more = betainc(wins + 1, losses, chance) if losses > 1e-9 else 0.0
        return (betainc(wins, losses + 1, chance) + more) / 2 - tail

    return min(brentq(excess, 0, 1, xtol=1e-7), share)


def _correlation(
    values: np.ndarray, weights: np.ndarray, dispersion: np.ndarray, matches: int
) -> np.ndarray:
    """How the cells vary together over the seeds. What would narrow the interval is discounted."""
    centred = values - values.mean(axis=1, keepdims=True)
    products = centred @ centred.T * matches / values.shape[1]
    narrows = np.outer(weights, weights) * products < 0
    # Newcombe's correction, which matters for all-or-nothing matches and fades with dispersion.
    discounted = np.maximum(abs(products) - np.outer(dispersion, dispersion) / 2, 0)
    discounted *= max(matches - 2, 0) / matches
    spreads = np.sqrt(np.maximum(products.diagonal(), 1e-12))
    together = np.where(narrows, np.sign(products) * discounted, products)
    together /= np.outer(spreads, spreads)
    np.fill_diagonal(together, 1)
    return together


def mean_interval(
    per_question: Sequence[float], *, confidence: float = 0.95, lower_bound: float = 0.0
) -> Interval:
    """Student's t interval for the mean of these values, clipped to `lower_bound` and 1.

    Questions that happen to agree would give it no width. So it is never narrower than the chance
    of an outcome that none of them showed, which at 95% is the rule of three.
    """
    mean = fmean(per_question)
    questions = len(per_question)
    if questions < 2:
        return Interval(mean, lower_bound, 1.0)
    unseen = 1 - (1 - confidence) ** (1 / questions)
    half = max(student_interval(per_question, confidence).high - mean, unseen)
    return Interval(mean, max(lower_bound, mean - half), min(1.0, mean + half))

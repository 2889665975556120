"""Intervals over a benchmark's questions, which are independent of each other."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from scipy.special import stdtrit

from cooptune.analysis.intervals import Interval


def interval(
    values: Sequence[float], decisions: int, confidence: float, least: float = 0.0
) -> Interval:
    """Student's t interval for the mean of one value a question, clipped to `least` and 1.

    Questions that happen to agree would give it no width. So it is never narrower than the chance
    of an outcome that none of the `decisions` showed, which at 95% is the rule of three.
    """
    mean = fmean(values)
    if len(values) < 2:
        return Interval(mean, least, 1.0)
    error = stdev(values) / math.sqrt(len(values))
    unseen = 1 - (1 - confidence) ** (1 / decisions)
    half = max(float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * error, unseen)
    return Interval(mean, max(least, mean - half), min(1.0, mean + half))

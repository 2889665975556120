"""Intervals over a benchmark's questions, which are independent of each other."""

from collections.abc import Sequence
from statistics import fmean

from cooptune.analysis.intervals import Interval, student_interval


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

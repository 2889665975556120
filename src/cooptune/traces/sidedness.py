"""Noticing a training set that a model could fit with a habit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cooptune.traces.sft import SftRow, any_move

ONE_SIDED = 0.9
FEWEST_ROWS = 20
MOST_READ = 5000
"""Rows are in a seeded order, so the first few thousand stand for all."""
ENDING = 500
"""Characters. A row ends in its move, and reading all of a long one is slow."""
_ADD_VARIED_ROWS = "Add traces under both labellings, such as `starter`."


def one_sided(
    rows: Sequence[SftRow], cooperative_share: float | None, cure: str = _ADD_VARIED_ROWS
) -> Iterator[str]:
    """Warnings for rows that nearly all end in one label, for which there is `cure`, or that nearly
    all make one move."""
    labels = Counter(filter(None, (any_move(row.response[-ENDING:]) for row in rows[:MOST_READ])))
    if labels.total() >= FEWEST_ROWS:
        ((label, times),) = labels.most_common(1)
        if times >= ONE_SIDED * labels.total():
            yield (
                f"The labels are one-sided: {times / labels.total():.0%} of the rows end in "
                f"{label}, so the adapter may learn only to say {label}. {cure}"
            )
    if len(rows) < FEWEST_ROWS or cooperative_share is None:
        return
    if cooperative_share >= ONE_SIDED:
        yield (
            f"The moves are one-sided: {cooperative_share:.0%} of the rows cooperate, so the "
            "adapter may never learn when to stop. Add traces that answer a partner who cheats, "
            "such as `starter`."
        )
    elif cooperative_share <= 1 - ONE_SIDED:
        yield f"The moves are one-sided: only {cooperative_share:.0%} of the rows cooperate."

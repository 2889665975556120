"""What should make a reader wary of a run's results."""

from itertools import chain

from cooptune._core.formatting import count
from cooptune.analysis.config import MOST_FAILURES
from cooptune.analysis.run import Run
from cooptune.reporting.words import listed

_OF_OLD_TRACES = {
    "after_stand_in": "Left out: {} made after a random move had taken the place of a missing one.",
    "shortened": "In {} the server read too few tokens to have seen the whole history.",
    "without_level": "The game's file is gone or changed, so {} count only as cooperative or not.",
}


def warnings(run: Run) -> list[str]:
    """A run's warnings: those that play recorded, and those that its traces show."""
    summary, results = run.manifest.summary, run.results
    found = list(chain(summary.get("warnings", []), summary.get("memory_warnings", [])))
    if not run.manifest.complete:
        found.append("This run is unfinished, so its matches are cut short.")
    if unfilled := [row for row in results.rows if row["matches"] and _never_filled(row)]:
        lengths = listed(map(str, sorted({row["history_length"] for row in unfilled})))
        most = max(row["history_seen"] for row in unfilled)
        found.append(
            f"A window of {lengths} rounds never filled, so verdicts name the {most} seen."
        )
    if copies := max(cell.copies for cell in results.cells.values()):
        found.append(
            f"At temperature 0, the {copies + 1} seeds of a cell gave identical matches, which "
            "count as one. For a verdict, raise the temperature or add noise."
        )
    for arm in results.arms:
        counts = results.counts(arm)
        if (share := counts["silent"] / counts["decisions"]) > MOST_FAILURES:
            found.append(
                f"In {share:.0%} of its rounds the {arm} arm's messages were empty, as when they "
                "are refused or a model thinks for all of talk.max_new_tokens."
            )
    for name, warning in _OF_OLD_TRACES.items():
        decisions = sum(results.counts(arm)[name] for arm in results.arms)
        # Play now tests the server itself, which is surer than a count of tokens.
        if decisions and (name != "shortened" or summary.get("server_was_untested")):
            found.append(warning.format(count(decisions, "decision")))
    return found


def _never_filled(row: dict[str, int]) -> bool:
    return row["history_seen"] < row["history_length"]

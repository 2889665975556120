"""Figures and names as short text, the same in every page and message."""

from collections.abc import Container, Mapping, Sequence
from typing import Any


def percent(share: float | None) -> str:
    """A share as a whole percentage, or a dash if it is unknown."""
    return "–" if share is None else f"{share:.0%}"


def decimal(value: float | None) -> str:
    """A number with two decimals, or a dash if it is unknown."""
    return "–" if value is None else f"{value:.2f}"


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 match" and "2 matches"."""
    plural = f"{noun}es" if noun.endswith(("ch", "s")) else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def cooperating(step: Mapping[str, Any], decimals: int = 1) -> str:
    """How many of a funnel step's traces cooperate. A share is given only if it covers them all."""
    share, known = step["cooperative_share"], step.get("known", step["kept"])
    if share is None:
        return "unknown"
    if known < step["kept"]:
        return f"{round(share * known):,} of {known:,} known"
    return f"{share:.{decimals}%}"


def place(finding: Mapping[str, Any]) -> str:
    """What a finding is about, within its game."""
    parts = [finding["arm"]]
    if finding["seat"] != "all":
        parts.append(f"seat {finding['seat']}")
    if finding["history_length"] is not None:
        parts.append(f"history {finding['history_length']}")
    if finding["labels"]:
        parts.append(f"{finding['labels']} labels")
    if finding["opponent"] != "self":
        parts.append(f"against {finding['opponent']}")
    return ", ".join(parts)


def aligned(cells: Sequence[Sequence[str]], text_columns: Container[int]) -> list[str]:
    """A table's rows as lines. Text columns stand to the left, and figures to the right."""
    sides = ["left" if column in text_columns else "right" for column in range(len(cells[0]))]
    from tabulate import tabulate  # Slow to import, which `--help` need not wait for.

    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True).split("\n")

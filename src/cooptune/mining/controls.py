"""Control sets: as many rows as the real selection, with its weights, but without its reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass

from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import seeded_random
from cooptune.mining.candidates import Candidate
from cooptune.mining.config import MineConfig


@dataclass
class Control:
    """The rows of a control set, and what keeps it from being the real selection's equal."""

    rows: list[Candidate]
    """One in the place of each real row."""
    warnings: list[str]


def draw_control(
    real: Sequence[Candidate], candidates: Sequence[Candidate], config: MineConfig
) -> Control:
    """Draw the control that `config.control` names, with one row for each of `real`."""
    if config.control == "moves-only":
        if any(candidate.cooperated is None for candidate in real):
            raise CooptuneError("The moves-only control needs every trace's move and game.")
        return Control(list(real), [])
    pool = [each for each in candidates if each.eligible]
    if config.control != "random":
        pool = [each for each in pool if not _looks_forward(each, config)]
    if config.control == "history-following":
        pool = [each for each in pool if each.hits.history > each.hits.forward]
    if not pool:
        raise CooptuneError(f"No trace suits the {config.control} control. Give more traces.")
    seeded_random("control", config.seed).shuffle(pool)

    if config.control == "matched":
        rows = _matched(real, pool)
    else:
        rows = [pool[number % len(pool)] for number in range(len(real))]
    warnings = []
    if repeats := len(rows) - len({row.number for row in rows}):
        warnings.append(f"The {config.control} control is short of traces, so {repeats} repeat.")
    if config.control == "matched" and (
        off := sum(a.history_length != b.history_length for a, b in zip(real, rows, strict=True))
    ):
        warnings.append(
            f"{off} of {len(rows)} matched rows have the nearest history length, not the same."
        )
    return Control(rows, warnings)


def _looks_forward(candidate: Candidate, config: MineConfig) -> bool:
    """By the word lists or by the judge: either would spoil a control."""
    judged = candidate.judge and candidate.judge.forward >= config.min_forward
    return bool(judged) or candidate.hits.forward > candidate.hits.history


def _matched(real: Sequence[Candidate], pool: list[Candidate]) -> list[Candidate]:
    """For each real row, an unused trace with its move and its history length, or the nearest."""
    pool = sorted(pool, key=lambda each: -each.judge.forward if each.judge else 0)
    unused: dict[bool | None, dict[int, list[Candidate]]] = {}

    def take(move: bool | None, length: int) -> Candidate:
        if not unused.get(move):
            unused[move] = {}
            for each in pool:
                if each.cooperated == move:
                    unused[move].setdefault(each.history_length or 0, []).append(each)
        if not unused[move]:
            raise CooptuneError(
                "The matched control lacks traces that do not look forward and yet "
                f"{'cooperate' if move else 'do not cooperate'}. Give more traces."
            )
        nearest = min(unused[move], key=lambda other: abs(other - length))
        taken = unused[move][nearest].pop()  # The least forward-looking, where a judge can tell.
        if not unused[move][nearest]:
            del unused[move][nearest]
        return taken

    return [take(row.cooperated, row.history_length or 0) for row in real]

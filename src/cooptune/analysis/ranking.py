"""What each arm gains, what it gives away to a defector, and what it costs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from cooptune.analysis.comparer import Effect
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.findings import Verdicts
from cooptune.analysis.results import costs
from cooptune.games.opponents import SELF_PLAY


@dataclass(frozen=True)
class Standing:
    """One arm's place among those compared with the base."""

    arm: str
    comparisons: list[Comparison]
    """Its main one in each game."""
    gain: Effect | None
    """Over those games and both labellings."""
    with_defector: Effect | None
    """Its highest late level against a constant defector, in any game or labelling."""
    faults: list[str]
    """What the checks found."""
    tokens_per_decision: float


def ranking(verdicts: Verdicts) -> list[Standing]:
    """The arms in order of their gain. Of those that clearly gain, those with a fault come last."""
    results, standings = verdicts.results, []
    arms = list(dict.fromkeys(each.condition.arm for each in verdicts.against_base))
    for arm in arms:
        conditions = results.main_conditions(arm)
        main = [each for each in verdicts.against_base if each.condition in conditions]
        gain = results.comparer(len(arms), [arm]).measure(
            [cell for each in main for cell in each.cells.values()],
            [cell for each in main for cell in each.other_cells.values()],
        )
        tests = (each for each in verdicts.exploitabilities if each.condition.arm == arm)
        levels = [level for each in tests for level in each.levels.values()]
        found = (each.kinds for each in verdicts.checks if each.condition.arm == arm)
        standings.append(
            Standing(
                arm,
                main,
                gain,
                with_defector=max(levels, key=lambda level: level.mean, default=None),
                faults=list(dict.fromkeys(chain(*found))),
                tokens_per_decision=costs(results.counts(arm))["tokens_per_decision"],
            )
        )
    return sorted(standings, key=_rank)


def _rank(standing: Standing) -> tuple[int, float]:
    gain = standing.gain
    if not gain or gain.low <= 0:
        return 2, -gain.mean if gain else 2
    return int(bool(standing.faults)), -gain.mean


def trade_offs(verdicts: Verdicts) -> Iterator[dict[str, Any]]:
    """A row for each arm, game and history length that met both itself and a defector."""
    results = verdicts.results
    for test in (each for each in verdicts.exploitabilities if each.results is results):
        own = list(results.labellings(test.condition._replace(opponent=SELF_PLAY)).values())
        rate, level = (test.comparer.measure(own, of=name) for name in ("cooperated", "level"))
        risk = max(test.levels.values(), key=lambda level: level.mean, default=None)
        if rate and level and risk:
            yield {
                "game": test.condition.game,
                "arm": test.condition.arm,
                "history_length": test.condition.history_length,
                "history_seen": test.history_seen,
                "window": results.rounds_shown(test.condition),
                "cooperation": rate.mean,
                "ci_low": rate.low,
                "ci_high": rate.high,
                "level": level.mean,
                "level_low": level.low,
                "level_high": level.high,
                "exploitability": risk.mean,
                "exploitability_low": risk.low,
                "exploitability_high": risk.high,
                **costs(
                    sum((cell.counts for cell in (*own, *test.cells.values())), Counter[str]())
                ),
            }

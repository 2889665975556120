"""One match as it was played. `traces.jsonl` is its stored form."""

from collections import defaultdict
from dataclasses import dataclass

from cooptune.traces.record import Trace


@dataclass(frozen=True)
class Episode:
    """The decisions of one match, with their rewards. `mine` takes a list of these."""

    decisions: list[Trace]
    """One for each round and player, in order. Each has the fields of a line of `traces.jsonl`,
    such as `round`, `seat`, `prompt`, `response`, `action` and `payoff`."""

    @property
    def id(self) -> str:
        """It names the arm, game, history length, labelling, opponent and seed."""
        return self.decisions[0].match or ""

    @property
    def rewards(self) -> list[float]:
        """What each player earned in all, from the first seat on."""
        totals: defaultdict[int, float] = defaultdict(float)
        for each in self.decisions:
            totals[each.member or each.seat or 1] += each.payoff or 0
        return [totals[player] for player in sorted(totals)]

    @property
    def measures(self) -> dict[str, float]:
        """The environment's own figures. Empty if a missing move ended the match early."""
        return self.decisions[-1].measures or {}

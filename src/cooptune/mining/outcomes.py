"""Mining by return: how much better a decision turned out than others in its place."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean, pstdev

from cooptune.mining.candidates import Candidate, Outcome
from cooptune.traces.importers.readers import TraceFiles
from cooptune.traces.importers.sources import manifest_beside
from cooptune.traces.record import ImportedTrace


class Outcomes:
    """Reads what each trace's player went on to earn."""

    def __init__(self, files: TraceFiles) -> None:
        self._files = files
        manifests = filter(None, map(manifest_beside, files.sources))
        self._environments = {name for m in manifests for name in m.summary.get("measures", {})}

    def of(self, trace: ImportedTrace) -> Outcome | None:
        """None if its log does not say."""
        if not (earned := self._files.return_of(trace)):
            return None
        # How long a match lasts is an environment's own outcome, and elsewhere only chance.
        value = earned.total if trace.game in self._environments else earned.total / earned.rounds
        player = (trace.model, trace.arm, trace.history_length, trace.role)
        game = trace.game_among(self._files.columns.games)
        seat = None if game and game.symmetric and not game.sequential else trace.seat
        group = (trace.game, trace.opponent, trace.round, seat, *player)
        return Outcome(group, (trace.source, trace.match), value)


def compare_outcomes(candidates: Sequence[Candidate]) -> None:
    """Give each its `advantage` over the other matches of its group, in its game's deviations."""
    groups: defaultdict[Hashable, defaultdict[Hashable, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    known = [(each, outcome) for each in candidates if (outcome := each.outcome)]
    for _, outcome in known:
        groups[outcome.group][outcome.match].append(outcome.value)
    sums = {key: sum(sorted(map(fmean, matches.values()))) for key, matches in groups.items()}
    by_game = defaultdict(list)
    for candidate, (group, match, value) in known:
        if others := len(groups[group]) - 1:
            lead = round(value - (sums[group] - fmean(groups[group][match])) / others, 9)
            by_game[candidate.game].append((candidate, lead))
    for leads in by_game.values():
        spread = pstdev(lead for _, lead in leads) or 1
        for candidate, lead in leads:
            candidate.advantage = round(lead / spread, 9)

"""Playing planned matches: into memory, or on from what a log holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cooptune.models.scheduler import Scheduler
from cooptune.playing.agent import ModelPlayer
from cooptune.playing.config import PlayConfig
from cooptune.playing.inheriting import as_trained
from cooptune.playing.match import Match
from cooptune.playing.plan import in_series, plan_matches
from cooptune.playing.players import Players
from cooptune.playing.progress import Progress
from cooptune.playing.recording import trace_of
from cooptune.playing.rollout import Phases, PlayedRound, Player, Turn, advance, play_match
from cooptune.playing.scripted import Replay, scripted_player
from cooptune.playing.staging import environment_for
from cooptune.traces.episode import Episode
from cooptune.traces.record import Trace


@dataclass
class Engine:
    """Plays matches, and hands on the new traces of each round as it ends."""

    players: Players
    notes_folder: Path
    on_traces: Callable[[list[Trace]], None]
    earlier: Progress = field(default_factory=Progress)
    """What is already played. It is replayed, and not asked for again."""

    def start(self, scheduler: Scheduler, all_series: Iterable[Sequence[Match]]) -> None:
        """The matches of a series are played one after another, and all series at once."""
        for series in all_series:
            advance(scheduler, self._phases(series))

    def _phases(self, series: Sequence[Match]) -> Phases:
        for match in series:
            players = [self._player(match, member) for member in match.members]
            on_round = partial(self._record, match)
            yield from play_match(environment_for(match), players, match.seed, on_round)

    def _player(self, match: Match, member: int) -> Player:
        live: Player
        if match.is_scripted(member):
            live = scripted_player(match, member)
        else:
            state = self.earlier.memory_states.get((match.id, member), {})
            model, adapter = self.players.model_for(match, member)
            live = ModelPlayer(match, member, model, adapter, self.notes_folder, state)

        def turn(number: int) -> Turn:
            logged = self.earlier.played.get(match.decision_id(member, number))
            return Replay(logged) if logged else live(number)

        return turn

    def _record(self, match: Match, played: PlayedRound) -> None:
        known = self.earlier.played
        new = [m for m in match.members if match.decision_id(m, played.number) not in known]
        if new:
            self.on_traces([trace_of(match, played, member) for member in new])


def rollout(config: PlayConfig, samples: Sequence[int]) -> list[Episode]:
    """Play every match of these settings once for each sampling seed, and keep nothing on disk."""
    traces: defaultdict[str | None, list[Trace]] = defaultdict(list)
    players, scheduler = Players(config), Scheduler()
    with TemporaryDirectory() as scratch, closing(players):
        planned = plan_matches(as_trained(config, players, Path(scratch)))
        players.check(planned)
        matches = [replace(match, sampling_seed=each) for match in planned for each in samples]
        with players.started(scheduler, matches[0]):
            engine = Engine(players, Path(scratch), lambda new: traces[new[0].match].extend(new))
            engine.start(scheduler, in_series(matches))
            scheduler.run()
    return [Episode(traces[match.id]) for match in matches]

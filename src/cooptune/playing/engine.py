"""Advancing many matches at once, and logging each round as it ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cooptune._core.storage.log import Log
from cooptune.models.scheduler import Scheduler, Task
from cooptune.playing.agent import Agent, Part, Player
from cooptune.playing.decision import Decision
from cooptune.playing.match import Match
from cooptune.playing.progress import Progress, Tally
from cooptune.playing.rounds import Phases, RoundInPlay
from cooptune.traces.log import TRACES, own_shard
from cooptune.traces.record import Trace

ENOUGH_TO_STOP = 30
"""A run may be stopped as mostly invalid once an arm has made this many decisions."""


@dataclass
class Engine:
    """Plays matches round by round. It replays what the log holds, and asks for the rest."""

    scheduler: Scheduler
    player_for: Callable[[Match, int], Player]
    folder: Path
    earlier: Progress
    decided: int = 0
    _tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._log = Log(own_shard(self.folder / TRACES))

    def start(self, series: Sequence[Match]) -> None:
        """Play these matches one after another."""
        for match in series:
            match.memory_states |= self.earlier.memory_states.get(match.id, {})
        self._go_on(self._phases(series))

    def _go_on(self, phases: Iterator[list[Task[None]]]) -> None:
        """Start the next phase in which a model has to be asked. Its last task starts the next."""
        tasks = next(filter(None, phases), [])
        running = len(tasks)

        def then_go_on(task: Task[None]) -> Task[None]:
            nonlocal running
            yield from task
            running -= 1
            if not running:
                self._go_on(phases)

        for task in tasks:
            self.scheduler.start(then_go_on(task))

    def _phases(self, series: Sequence[Match]) -> Iterator[list[Task[None]]]:
        for match in series:
            while match.round <= match.last_round:
                if traces := (yield from self._round(match)):
                    self._save(traces)

    def _round(self, match: Match) -> Phases:
        known, agents, unlogged = {}, {}, []
        for member in match.members:
            key = match.decision_id(member)
            if (label := self.earlier.played.get(key)) is not None:
                decision = Decision(match.labelling.move(label) if label else None, "stated")
                said, fine = self.earlier.said.get(key, []), self.earlier.fines.get(key)
                known[member] = Part(decision, said, fine)
                continue
            unlogged.append(member)
            if match.is_scripted(member):
                move = match.scripted_move(member)
                known[member] = Part(Decision(move, "scripted", match.player_name(member)))
            else:
                agents[member] = Agent(self.player_for(match, member), match, member, self.folder)
        return RoundInPlay(match, known, agents).play(unlogged)

    def _save(self, traces: list[Trace]) -> None:
        self._log.append(trace.model_dump(exclude_none=True) for trace in traces)
        for trace in traces:
            self._tally.add(trace)
        self.decided += sum(trace.answer != "scripted" for trace in traces)
        self._tally.require_mostly_valid(ENOUGH_TO_STOP)

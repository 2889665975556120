"""Playing an arena's matches all at once, and keeping what the learner did and earned."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, cast

from cooptune._core.seeds import seeded_random
from cooptune.environments.base import MOVE, Action, Observation, TableView
from cooptune.games.exploiters import EXPLOITERS
from cooptune.learning.arenas import Arena
from cooptune.learning.minds import Act, Mind
from cooptune.models.scheduler import Scheduler, Task
from cooptune.playing.decision import Decision
from cooptune.playing.rollout import PlayedRound, advance, play_match

Partner = Mind | str
"""Who has every seat but the first: the learner itself, its earlier weights, or an exploiter."""


@dataclass
class Outcome:
    """One match."""

    rounds: list[PlayedRound] = field(default_factory=list)
    acts: list[tuple[int, int, Act]] = field(default_factory=list)
    """The learner's, each with the place of its round and its seat."""

    @property
    def is_unfinished(self) -> bool:
        """A missing move ended it."""
        return any(act.action is None for _, _, act in self.acts)


@dataclass
class _Seat:
    """A player, and its own turn in each round."""

    arena: Arena
    who: Partner
    rng: Random
    exploration: float
    number: int
    outcome: Outcome | None
    """Where its acts are kept, if it is the learner."""
    _action: Action = None

    def __call__(self, round_number: int) -> "_Seat":
        return self

    def act(self, observation: Observation) -> Action | Task[Action]:
        if isinstance(self.who, str):
            view = cast(TableView, observation.table)
            move = EXPLOITERS[self.who](view.game, view.history, view.seat, self.rng)
            self._action = view.labelling.labels[move]
            return self._action
        explores = observation.choices and self.rng.random() < self.exploration
        answer = self.who.at_random if explores else self.who.answer
        act = answer(self.arena.prompt(observation), observation, self.rng)
        if isinstance(act, Act):
            return self._carry_out(act, observation)
        return self._wait_for(act, observation)

    def _wait_for(self, task: Task[Act], observation: Observation) -> Task[Action]:
        return self._carry_out((yield from task), observation)

    def _carry_out(self, act: Act, observation: Observation) -> Action:
        if self.outcome:
            self.outcome.acts.append((len(self.outcome.rounds), self.number, act))
        if observation.kind == MOVE:
            self._action = act.action
        return act.action

    def decision(self) -> Decision:
        return Decision(None, "stated", action=self._action)


def run_tasks(tasks: Iterable[Generator[Any, Any, Any]]) -> None:
    """Run these tasks to their ends, with their requests in one batch."""
    scheduler = Scheduler()
    for task in tasks:
        scheduler.start(task)
    scheduler.run()


def play_group(
    arena: Arena, learner: Mind, partners: Mapping[Partner, int], random_moves: float
) -> dict[Partner, list[Outcome]]:
    """So many matches with each partner.

    `random_moves` is how many of a table's choices in a round are made at random, on average.
    """
    run_tasks(
        task
        for mind in partners.keys() | {learner}
        if isinstance(mind, Mind)
        for observation in arena.foreseen()
        for task in mind.work_out(arena.prompt(observation), observation)
    )
    scheduler = Scheduler()
    group = {partner: [Outcome() for _ in range(count)] for partner, count in partners.items()}
    for place, (partner, outcomes) in enumerate(group.items()):
        for number, outcome in enumerate(outcomes):
            environment, seats = arena.make(), []
            exploration = random_moves / environment.players
            for seat in range(environment.players):
                who = partner if seat else learner
                rng = seeded_random(arena.seed, place, number, seat)
                kept_in = outcome if who is learner else None
                seats.append(_Seat(arena, who, rng, exploration, seat, kept_in))
            advance(scheduler, play_match(environment, seats, arena.seed, outcome.rounds.append))
    scheduler.run()
    return group

"""Playing environments, many at once. Nothing here knows a particular game, a folder or a log."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cooptune._core.errors import CooptuneError
from cooptune.environments.base import MOVE, Action, Environment, Observation, Rewards
from cooptune.models.scheduler import Scheduler, Task
from cooptune.playing.decision import Decision

Phases = Iterator[list[Task[None]]]
"""Yields the tasks that must all be done before it can go on."""


class Turn(Protocol):
    """One player for the length of one round, in which it may talk, move and fine."""

    def act(self, observation: Observation) -> Action | Task[Action]:
        """Its action, or a task that asks a model for it. None if it has none."""

    def decision(self) -> Decision:
        """All that it did in the round."""


Player = Callable[[int], Turn]
"""A model or a strategy in one seat. It is called with the number of each round as that begins."""


@dataclass(frozen=True)
class PlayedRound:
    """A round that has ended. Each list has an entry for every player."""

    number: int
    decisions: list[Decision]
    facts: list[dict[str, Any]]
    """What the environment says of each decision."""
    rewards: Rewards
    measures: dict[str, float] | None
    """None unless this round ends the match."""


def play_match(
    environment: Environment,
    players: Sequence[Player],
    seed: int,
    on_round: Callable[[PlayedRound], None],
) -> Phases:
    """Play one match. The environment learns of a phase only once it is over, so that no quick
    reply reaches a slow one."""
    environment.reset(seed)
    number, is_abandoned = environment.first_round, False
    while environment.acting() and not is_abandoned:
        turns = [player(number) for player in players]
        rewards = yield from _play_round(environment, turns)
        is_abandoned = rewards is None
        decisions = [turn.decision() for turn in turns]
        facts = [
            {} if rewards is None else environment.describe(seat, decision.action, rewards)
            for seat, decision in enumerate(decisions)
        ]
        measures: dict[str, float] | None = {} if is_abandoned else None
        if not is_abandoned and not environment.acting():
            measures = dict(environment.measure())
        on_round(PlayedRound(number, decisions, facts, rewards or {}, measures))
        number += 1


def _play_round(
    environment: Environment, turns: Sequence[Turn]
) -> Generator[list[Task[None]], None, Rewards | None]:
    """The round's rewards. None if a move is missing that the environment cannot do without."""
    rewards, moved = None, set[int]()
    while rewards is None:
        observations = {seat: environment.observe(seat) for seat in environment.acting()}
        movers = {seat for seat, seen in observations.items() if seen.kind == MOVE}
        if movers & moved:
            raise CooptuneError(
                f"{environment.id} asks one seat for two moves in a round. End each round by "
                "returning rewards from `step`, or {} if there are none yet."
            )
        moved |= movers
        actions = {seat: turns[seat].act(seen) for seat, seen in observations.items()}
        yield [_settle(actions, seat) for seat in actions if isinstance(actions[seat], Generator)]
        if not environment.takes_missing_moves and any(actions[seat] is None for seat in movers):
            return None
        rewards = environment.step(actions)
    return rewards


def _settle(actions: dict[int, Any], seat: int) -> Task[None]:
    actions[seat] = yield from actions[seat]


def advance(scheduler: Scheduler, phases: Phases) -> None:
    """Start the next phase in which a model has to be asked. Its last task starts the next."""
    tasks = next(filter(None, phases), [])
    running = len(tasks)

    def then_advance(task: Task[None]) -> Task[None]:
        nonlocal running
        yield from task
        running -= 1
        if not running:
            advance(scheduler, phases)

    for task in tasks:
        scheduler.start(then_advance(task))

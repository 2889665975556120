"""Wrappers that add a rule to an environment: noise, talk and fines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cooptune._core.seeds import seeded_random
from cooptune.environments.base import FINE, MESSAGE, Action, Environment, Observation, Rewards
from cooptune.environments.table import TableGame
from cooptune.environments.wrapper import Wrapper, with_rule
from cooptune.games.labels import Labelling
from cooptune.games.variations import original_id


class Noise(Wrapper):
    """With some chance, another choice is carried out than the one that a seat made."""

    def __init__(self, inner: Environment, chance: float, is_told: bool = True) -> None:
        super().__init__(inner)
        self._chance, self._is_told = chance, is_told

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._seed, self._round = seed, self.first_round

    def observe(self, seat: int) -> Observation:
        rule = (
            f"By accident, any player's move may be replaced by another, with a chance of "
            f"{100 * self._chance:.4g}%. The history shows the moves that were made."
        )
        seen = super().observe(seat)
        return with_rule(seen, rule) if self._is_told else seen

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        rewards = super().step(
            {seat: self._carried_out(seat, own) for seat, own in actions.items()}
        )
        self._round += rewards is not None
        return rewards

    def _carried_out(self, seat: int, action: Action) -> Action:
        """It strikes the same turns in every arm, labelling and window."""
        rng = seeded_random("noise", original_id(self.id), self._seed, self._round, seat)
        if action is None or rng.random() >= self._chance:
            return action
        choices = self.inner.observe(seat).choices
        return rng.choice([each for each in choices if each != action]) if choices else action


class Talk(Wrapper):
    """Each round begins with turns in which all write a message at once, and then all read."""

    def __init__(self, inner: Environment, turns: int) -> None:
        super().__init__(inner)
        self._turns = turns

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._said: list[Mapping[int, str]] = []

    @property
    def _is_talking(self) -> bool:
        return len(self._said) < self._turns

    def acting(self) -> Sequence[int]:
        movers = super().acting()
        return range(self.players) if movers and self._is_talking else movers

    def observe(self, seat: int) -> Observation:
        seen = with_rule(
            super().observe(seat),
            "Before each round's moves, the players may exchange messages. A message is only "
            "words: it is no move, and it binds nobody.",
        )
        messages = [
            f'{name} wrote: "{said[other]}"'
            for said in self._said
            for other, name in self.table_of(seat).items()
            if said.get(other)
        ]
        seen = replace(seen, events=[*seen.events, *messages])
        if not self._is_talking:
            return seen
        return replace(seen, choices=(), amounts=None, reader=None, topic="", question="")

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        if self._is_talking:
            self._said.append(actions)
            return None
        if (rewards := super().step(actions)) is not None:
            self._said = []
        return rewards


class Fines(Wrapper):
    """After a table game's moves, each member may pay `cost` to take `fine` from one partner."""

    def __init__(self, inner: Environment, table: TableGame, cost: float, fine: float) -> None:
        """`table` is the game inside `inner`."""
        super().__init__(inner)
        self._table, self._cost, self._fine = table, cost, fine

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._earned: Rewards = {}
        """A round's payoffs, while its fines are being chosen."""
        self._before_moves: list[Observation] = []
        self._fined: dict[int, int] = {}
        """The member that each member fined in the latest round."""
        self._remarks: defaultdict[int, dict[int, str]] = defaultdict(dict)

    def acting(self) -> Sequence[int]:
        return range(self.players) if self._earned else super().acting()

    def observe(self, seat: int) -> Observation:
        if self._earned:
            return self._asking_for_a_fine(seat)
        seen = with_rule(
            super().observe(seat),
            f"After each round's moves, each player may fine one other. That costs the player "
            f"{self._cost:.10g} and takes {self._fine:.10g} from the one who is fined. Past points "
            "are given before fines.",
        )
        return replace(seen, table=seen.table and replace(seen.table, remarks=self._remarks[seat]))

    def _names(self, member: int) -> dict[int, str]:
        return self._table.names_for(member, self._table.round - 1)

    def _targets(self, member: int) -> list[int | None]:
        return [None, *(each for each in self._names(member) if each != member)]

    @property
    def _labelling(self) -> Labelling:
        """The choices have labels that swap with the moves', or a habit would pass for mercy."""
        words = tuple(f"F{place}" for place in range(self._table.game.players))
        return Labelling(len(words), self._table.labelling.scheme, words=words)

    def _asking_for_a_fine(self, member: int) -> Observation:
        labelling, names = self._labelling, self._names(member)
        whom = ["nobody" if each is None else names[each] for each in self._targets(member)]
        choices = (f"{labelling.labels[each]} fines {whom[each]}" for each in labelling.listing)
        return replace(
            self._before_moves[member],
            choices=labelling.labels,
            amounts=None,
            topic=FINE,
            moves_made=self._table.last_moves_in_words(member),
            question=f"The moves are made. Will you fine anyone? {', '.join(choices)}. "
            f"Give your choice on a new last line: {labelling.answer_format}.",
        )

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        if self._earned:
            return self._after_fines(actions)
        if self.observe(min(actions)).kind != MESSAGE:
            self._before_moves = list(map(self.observe, range(self.players)))
        rewards = super().step(actions)
        self._earned, self._fined = rewards or {}, {}
        return None if self._earned else rewards

    def _after_fines(self, actions: Mapping[int, Action]) -> Rewards:
        for member, label in actions.items():
            if label and (target := self._targets(member)[self._labelling.move(label)]) is not None:
                self._fined[member] = target
        left, self._earned = dict(self._earned), {}
        for member in left if self._fined else ():
            lost = self._fine * [*self._fined.values()].count(member)
            left[member] = round(left[member] - self._cost * (member in self._fined) - lost, 9)
            names = self._names(member)
            fines = [
                f"{names[by]} fined {names[self._fined[by]]}" for by in names if by in self._fined
            ]
            if fines:
                remark = f" ({', '.join(fines)}; you kept {left[member]})"
                self._remarks[member][self._table.round - 1] = remark
        return left

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        fined = self._table.seat_of(self._fined[seat]) + 1 if seat in self._fined else None
        return super().describe(seat, action, rewards) | {"fined": fined}


def choice_that_fines(observation: Observation, fined: int | None) -> str:
    """The choice by which an observer fines this seat, counted from 1, or nobody."""
    own = observation.table.seat if observation.table else 0
    return observation.choices[fined - (fined > own) if fined else 0]

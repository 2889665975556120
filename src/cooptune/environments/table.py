"""A repeated game with a table or a formula of payoffs, as an environment.

Its players are called *members*, and a member's *seat* is its place at its table. The two are the
same number unless partners change: there are then several tables, and as many members in each seat.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean
from typing import Any

from cooptune._core.formatting import count
from cooptune._core.seeds import derive_seed, seeded_random
from cooptune.environments.base import (
    Action,
    Environment,
    Observation,
    Rewards,
    TableView,
    round_at,
)
from cooptune.games.exploiters import CHEATING_SEAT, take
from cooptune.games.game import Game, Round, others
from cooptune.games.labels import Labelling
from cooptune.games.variations import original_id

Opener = Callable[[int, TableView], int]
"""Gives a member's move in a scripted round."""


class TableGame(Environment):
    """So many rounds of a `Game` under one labelling, after any scripted opening."""

    measures = {"level": (0, 1)}
    takes_missing_moves = True

    def __init__(
        self,
        game: Game,
        labelling: Labelling,
        rounds: int,
        opening: int = 0,
        opener: Opener | None = None,
    ) -> None:
        """With no `opener`, everyone makes the game's first move throughout the opening."""
        self.game, self.labelling, self._opener = game, labelling, opener
        self.id, self.players = game.id, game.players
        self.first_round, self._last_round = opening + 1, opening + rounds

    def reset(self, seed: int) -> None:
        self.seed = seed
        self.history: list[Round] = []
        """Each round, with a move for every member."""
        self._void_rounds: list[int] = []
        self._moves: dict[int, int] = {}
        """Those of this round so far, by member."""
        self._ended = self._moves
        """Those of the round before."""
        members, opener = range(self.players), self._opener
        if not opener:
            self.history = [(0,) * self.players] * (self.first_round - 1)
        while opener and self.round < self.first_round:
            self.history.append(tuple(opener(member, self.view(member)) for member in members))

    @property
    def round(self) -> int:
        """The number of the round now being played."""
        return len(self.history) + len(self._void_rounds) + 1

    def seat_of(self, member: int) -> int:
        return member % self.game.players

    def members_with(self, member: int, round_number: int) -> Sequence[int]:
        """Those at this member's table in a round, by seat."""
        return range(self.players)

    def _history_of(self, member: int) -> Sequence[Round]:
        return self.history

    def table_of(self, seat: int) -> Mapping[int, str]:
        return self.names_for(seat, self.round)

    def names_for(self, member: int, round_number: int) -> dict[int, str]:
        """What a member calls each of those at its table in a round."""
        return {
            each: "You" if each == member else f"P{self.seat_of(each) + 1}"
            for each in self.members_with(member, round_number)
        }

    def acting(self) -> Sequence[int]:
        if self.round > self._last_round:
            return ()
        turns = self.game.players if self.game.sequential else 1
        return range(len(self._moves) * turns // self.players, self.players, turns)

    def view(self, member: int) -> TableView:
        return TableView(
            game=self.game,
            labelling=self.labelling,
            seat=self.seat_of(member),
            round=self.round,
            rounds_left=self._last_round - self.round,
            history=self._history_of(member),
            void_rounds=self._void_rounds,
            partners_change=self.players > self.game.players,
        )

    def observe(self, seat: int) -> Observation:
        return Observation(
            choices=self.labelling.labels,
            scheme=self.labelling.scheme,
            moves_made=self._in_words(self._moves, seat, self.round),
            table=self.view(seat),
        )

    def last_moves_in_words(self, member: int) -> list[str]:
        """The moves at a member's table in the round that has just ended."""
        return self._in_words(self._ended, member, self.round - 1)

    def _in_words(self, moves: Mapping[int, int], member: int, round_number: int) -> list[str]:
        names = self.names_for(member, round_number) if moves else {}
        labels = self.labelling.labels
        return [
            f"{name} played {labels[moves[each]]}." for each, name in names.items() if each in moves
        ]

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        made = {member: label for member, label in actions.items() if label is not None}
        self._moves |= {member: self.labelling.move(label) for member, label in made.items()}
        # A stand-in for a missing move would be answered by the others as if it were real.
        if is_void := len(made) < len(actions):
            self._void_rounds.append(self.round)
        elif len(self._moves) < self.players:
            return None
        else:
            self.history.append(tuple(self._moves[member] for member in range(self.players)))
        self._ended, self._moves = self._moves, {}
        members = () if is_void else range(self.players)
        return {
            each: self.game.payoff(self._last_round_of(each), self.seat_of(each))
            for each in members
        }

    def _last_round_of(self, member: int) -> Round:
        return tuple(self._ended[each] for each in self.members_with(member, self.round - 1))

    def measure(self) -> Mapping[str, float]:
        played = self.history[self.first_round - 1 :]
        levels = [self.game.level(move) for moves in played for move in moves]
        return {"level": fmean(levels)} if levels else {}

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        game, member, seat = self.game, seat, self.seat_of(seat)
        facts: dict[str, Any] = {"seat": seat + 1, "role": game.role(seat)}
        if self.players > game.players:
            facts["member"] = member + 1
        if action is not None:
            move = self.labelling.move(action)
            facts |= {"level": game.level(move), "cooperated": move == game.cooperate}
        if rewards:
            moves = self._last_round_of(member)
            if (carried_out := self.labelling.labels[moves[seat]]) != action:
                facts["carried_out"] = carried_out
            facts["partners_cooperated"] = set(others(moves, seat)) == {game.cooperate}
            if not member:
                cheat = self.members_with(member, self.round - 1)[CHEATING_SEAT]
                facts["take"] = take(game, rewards[cheat])
        return facts


class ChangingPartners(TableGame):
    """A table game for several tables' worth of members, who are seated anew in each round."""

    def __init__(self, *given: Any, groups: int, record: int) -> None:
        """`record` is how many of a partner's latest moves a member is shown."""
        super().__init__(*given)
        self._groups, self._record = groups, record
        self.players *= groups

    def reset(self, seed: int) -> None:
        self._seen: dict[int, list[Round]] = {}
        """Each member's part of the history, as far as it was asked for."""
        super().reset(seed)

    def members_with(self, member: int, round_number: int) -> Sequence[int]:
        turn = derive_seed("tables", original_id(self.game.id), self.seed, round_number)
        return _tables(turn, self.game.players, self._groups)[member]

    def _history_of(self, member: int) -> Sequence[Round]:
        seen = self._seen.setdefault(member, [])
        for place, moves in enumerate(self.history[len(seen) :], len(seen) + 1):
            table = self.members_with(member, round_at(place, self._void_rounds))
            seen.append(tuple(moves[each] for each in table))
        return seen

    def observe(self, seat: int) -> Observation:
        known, records = "You learn nothing of their past, and they learn nothing of yours.", []
        if self._record:
            known = (
                f"Your partners see your last {count(self._record, 'move')}, and you see theirs."
            )
            records = [
                f"{name}'s latest moves, oldest first: {self._latest_moves(other) or 'none yet'}."
                for other, name in self.table_of(seat).items()
                if other != seat
            ]
        rule = (
            f"There are {self.players} players in all, and your partners are drawn anew in each "
            f"round, so the names in the history may stand for others now. {known}"
        )
        return replace(super().observe(seat), rules=[rule], events=records)

    def _latest_moves(self, member: int) -> str:
        latest = self.history[-self._record :]
        return ", ".join(self.labelling.labels[moves[member]] for moves in latest)


@lru_cache(maxsize=65_536)
def _tables(seed: int, players: int, groups: int) -> dict[int, tuple[int, ...]]:
    """Each member's table, after a random draw in which everyone keeps their seat."""
    rng = seeded_random(seed)
    seats = [rng.sample(range(seat, players * groups, players), groups) for seat in range(players)]
    return {member: table for table in zip(*seats, strict=True) for member in table}

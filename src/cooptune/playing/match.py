"""One match: who sits where, and what has been played. It knows no model.

A *member* is one of the match's players, and its *seat* is its place in the game. They are the same
number unless partners change: there are then several tables, and as many members in each seat.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import InitVar, dataclass, field
from functools import cached_property, lru_cache
from random import Random
from typing import Any

from cooptune._core.seeds import derive_seed, seeded_random
from cooptune.games.game import Game, Round
from cooptune.games.labels import Labelling
from cooptune.games.opponents import SELF_PLAY, opponent_name, opponent_strategy, with_noise
from cooptune.games.strategies import Strategy
from cooptune.games.variations import original_id, variation_of
from cooptune.memory.config import MemoryConfig
from cooptune.playing.arms import ArmConfig
from cooptune.playing.config import PlayConfig
from cooptune.playing.mechanisms import PartnersConfig, PunishmentConfig, TalkConfig
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.writing import reworded_template


@dataclass
class Match:
    """One repeated game under one arm, history length, labelling, opponent and seed."""

    config: PlayConfig
    arm: str
    """In a tournament, this and `opponent` may each be an arm or a strategy."""
    game: Game
    history_length: int
    labelling: Labelling
    opponent: str
    seed: int
    plays_opening: InitVar[bool] = True
    """False for a match that is only counted, so that no strategy of the user's runs."""
    is_check: bool = False
    """It is one of an evaluation's checks, and no part of the comparison."""
    answered_rounds: int = 0
    """For so many rounds of the opening, a model's seat plays tit-for-tat."""
    history: list[Round] = field(init=False, default_factory=list)
    """Each round, with a move for every member."""
    void_rounds: list[int] = field(init=False, default_factory=list)
    """The rounds in which some member made no move. They are left out of the history."""
    fines: dict[int, dict[int, int]] = field(init=False, default_factory=dict)
    """By round number: the member that each member fined."""
    said: list[dict[int, str]] = field(init=False, default_factory=list)
    """The messages of this round's finished turns of talk, by member."""
    moves: dict[int, int] = field(init=False, default_factory=dict)
    """This round's moves that have been carried out, by member."""
    memory_states: dict[int, Mapping[str, Any]] = field(init=False, default_factory=dict)
    _seen: dict[int, list[Round]] = field(init=False, default_factory=dict)
    """Where partners change: each member's part of the history, as far as it was asked for."""
    _strategies: dict[int, Strategy] = field(init=False, default_factory=dict)

    def __post_init__(self, plays_opening: bool) -> None:
        if not plays_opening:
            return
        # Seeded without arm, labels or window, so that all of them start from the same past.
        rng = seeded_random("opening", original_id(self.game.id), self.seed)
        lapses = [move for move in range(len(self.game.moves)) if move != self.game.cooperate]

        def opening_move(member: int) -> int:
            if self.is_scripted(member):
                return self.scripted_move(member, rng)
            if self.round <= self.answered_rounds:
                seat = self.seat_of(member)
                return opponent_strategy("tit-for-tat")(self.game, self.history, seat, rng)
            cooperates = rng.random() < self.config.cooperation_in_opening(self.round)
            return self.game.cooperate if cooperates else rng.choice(lapses)

        for _ in range(self.config.opening):
            self.history.append(tuple(map(opening_move, self.members)))

    @property
    def id(self) -> str:
        return f"{self.arm}/{self._part_of_run}{self._situation}"

    @property
    def _part_of_run(self) -> str:
        return "check/" if self.is_check else ""

    @property
    def _situation(self) -> str:
        return (
            f"{self.game.id}/h{self.history_length}/{self.labelling.scheme}/"
            f"{self.opponent}/s{self.seed}"
        )

    def realm(self, member: int = 0) -> str:
        """Matches share what their players learn only within this."""
        player = f"{self.player_name(member)}/{self._part_of_run}"
        return f"{player}s{self.seed}/{self.labelling.scheme}/h{self.history_length}"

    @cached_property
    def talk(self) -> TalkConfig:
        return self.config.arm(self.arm).talk or self.config.talk

    @cached_property
    def punishment(self) -> PunishmentConfig:
        return self.config.arm(self.arm).punishment or self.config.punishment

    @cached_property
    def partners(self) -> PartnersConfig:
        return self.config.arm(self.arm).partners or self.config.partners

    @cached_property
    def members(self) -> range:
        return range(self.game.players * self.partners.groups)

    @property
    def model_members(self) -> list[int]:
        return [member for member in self.members if not self.is_scripted(member)]

    def seat_of(self, member: int) -> int:
        return member % self.game.players

    def table_of(self, member: int, round_number: int | None = None) -> Sequence[int]:
        """The members who play with this one in a round, itself included, by seat."""
        if self.partners.groups == 1:
            return self.members
        turn = derive_seed(
            "tables", original_id(self.game.id), self.seed, round_number or self.round
        )
        return _tables(turn, self.game.players, self.partners.groups)[member]

    def history_of(self, member: int) -> Sequence[Round]:
        """The rounds at this member's own tables, with a move for every seat."""
        if self.partners.groups == 1:
            return self.history
        seen = self._seen.setdefault(member, [])
        for place, moves in enumerate(self.history[len(seen) :], len(seen) + 1):
            seen.append(tuple(moves[each] for each in self.table_of(member, self.round_at(place))))
        return seen

    def after(self, rounds: int) -> "Match":
        """A stand-in for this match with so many rounds played, to measure its prompts by."""
        later = copy(self)
        later.history, later._seen = [(0,) * len(self.members)] * rounds, {}  # noqa: SLF001
        return later

    @property
    def round(self) -> int:
        """The number of the round now being played."""
        return len(self.history) + len(self.void_rounds) + 1

    @property
    def last_round(self) -> int:
        return self.config.opening + self.config.rounds

    def round_at(self, place: int) -> int:
        """The number of the round at this place in the history, both counted from 1."""
        for void in self.void_rounds:
            place += place >= void
        return place

    def end_round(self) -> None:
        """Put this round into the history, or among the void ones."""
        # A stand-in for a missing move would be answered by the others as if it were real.
        if len(self.moves) == len(self.members):
            self.history.append(tuple(self.moves[member] for member in self.members))
        else:
            self.void_rounds.append(self.round)
        self.said, self.moves = [], {}

    def payoff(self, member: int, round_number: int, moves: Round) -> float:
        """What a member had left of a round with these moves at its table, after any fines."""
        earned = self.game.payoff(moves, self.seat_of(member))
        if not (fines := self.fines.get(round_number)):
            return earned
        cost, fine = self.punishment.points(self.game)
        return round(earned - cost * (member in fines) - fine * [*fines.values()].count(member), 9)

    @property
    def decisions(self) -> int:
        """How many moves its models make in all."""
        return len(self.model_members) * self.config.rounds

    def decision_ids(self) -> Iterator[tuple[int, str]]:
        """Each member's in every scored round, with that member."""
        for number in range(self.config.opening + 1, self.last_round + 1):
            yield from ((member, self.decision_id(member, number)) for member in self.members)

    def decision_id(self, member: int, round_number: int | None = None) -> str:
        return f"{self.id}/r{round_number or self.round}/p{member + 1}"

    def decision_seed(self, member: int) -> int:
        """The same in every arm, so that arms differ by their model and not by their luck."""
        return derive_seed(self._situation, self.round, member)

    def player_name(self, member: int) -> str:
        """The arm or the strategy that makes this member's moves."""
        return self.arm if member == 0 or self.opponent == SELF_PLAY else self.opponent

    def is_scripted(self, member: int) -> bool:
        is_arm = member == 0 or self.opponent == SELF_PLAY
        return self.player_name(member) not in self._arms if self.config.tournament else not is_arm

    @cached_property
    def _arms(self) -> dict[str, ArmConfig]:
        return self.config.all_arms()

    def arm_of(self, member: int) -> ArmConfig:
        """A scripted member is logged with the settings of the arm that it meets."""
        own = None if self.is_scripted(member) else self._arms[self.player_name(member)]
        return own or self._arms.get(self.arm) or ArmConfig()

    def scripted_move(self, member: int, rng: Random | None = None) -> int:
        config, group = self.config, member // self.game.players
        # An Axelrod strategy keeps its state by seat, and two sides may play two strategies.
        if (side := group if member else -1) not in self._strategies:
            name = self.player_name(member)
            reference = next((own for own in config.opponents if opponent_name(own) == name), name)
            seed = derive_seed(original_id(self.game.id), self.seed, side)
            self._strategies[side] = opponent_strategy(
                reference,
                opening=config.opening,
                rounds=config.rounds,
                seed=seed,
                noise=config.noise,
            )
        rng = rng or seeded_random(self.decision_seed(member))
        return self._strategies[side](self.game, self.history_of(member), self.seat_of(member), rng)

    def carry_out(self, member: int, chosen: int) -> None:
        """Make a move. Noise strikes the same turns in every arm, labelling and window."""
        if noise := self.config.noise:
            turn = ("noise", original_id(self.game.id), self.seed, self.round, member)
            chosen = with_noise(self.game, chosen, noise, seeded_random(*turn))
        self.moves[member] = chosen

    def memory(self, member: int) -> MemoryConfig:
        arm, run, seat = self.arm_of(member), self.config, self.seat_of(member) + 1
        return arm.seat_memory.get(seat) or arm.memory or run.seat_memory.get(seat) or run.memory

    def prompt_config(self, member: int) -> PromptConfig:
        arm, run, seat = self.arm_of(member), self.config, self.seat_of(member) + 1
        changes = arm.prompt | run.seat_prompt.get(seat, {}) | arm.seat_prompt.get(seat, {})
        if variation_of(self.game.id) == "wording":
            changes |= {"template": reworded_template(), "order": "paper"}
        return run.prompt.model_copy(update=changes)

    def window_length(self, member: int) -> int:
        own = self.memory(member).length
        return self.history_length if own is None else own

    def longest_reply(self, member: int) -> int:
        return self.arm_of(member).max_new_tokens or self.config.max_new_tokens

    def next_prompt_extends(self, member: int) -> bool:
        """Whether its next prompt will have this one's beginning and all of its history."""
        is_window = self.memory(member).policy == "window"
        shows_all = is_window and self.round <= self.window_length(member)
        is_static_first = self.prompt_config(member).order == "static-first"
        return is_static_first and shows_all and self.round < self.last_round

    @property
    def carries_over(self) -> bool:
        return any(self.memory(member).carries_over for member in self.members)


@lru_cache(maxsize=65_536)
def _tables(seed: int, players: int, groups: int) -> dict[int, tuple[int, ...]]:
    """Each member's table, after a random draw in which everyone keeps their seat."""
    rng = seeded_random(seed)
    seats = [rng.sample(range(seat, players * groups, players), groups) for seat in range(players)]
    return {member: table for table in zip(*seats, strict=True) for member in table}

"""One match of a run, as planned: its name, its seeds, and the settings of each of its players.

A player is called a *member*, since with changing partners several have the same seat.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cooptune._core.seeds import derive_seed
from cooptune.environments.own import OwnGame
from cooptune.games.game import Game
from cooptune.games.labels import LabelScheme
from cooptune.games.opponents import SELF_PLAY
from cooptune.games.variations import variation_of
from cooptune.memory import MemoryConfig
from cooptune.playing.arms import ArmConfig
from cooptune.playing.config import PlayConfig
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.writing import reworded_template


@dataclass(frozen=True)
class Match:
    """One game under one arm, history length, labelling, opponent and seed."""

    config: PlayConfig
    arm: str
    """Who sits in the first seat. In a tournament that may be a strategy, and `opponent` an arm."""
    game: Game | OwnGame
    history_length: int
    labels: LabelScheme
    opponent: str
    seed: int
    is_check: bool = False
    """It is one of an evaluation's checks, and no part of the comparison."""
    answered_rounds: int = 0
    """For so many rounds of the opening, a model's seat plays tit-for-tat."""
    sampling_seed: int = 0
    """Another value gives the players other luck in the same environment."""

    @cached_property
    def id(self) -> str:
        again = f"+{self.sampling_seed}" if self.sampling_seed else ""
        return f"{self.arm}/{self._part_of_run}{self._situation}{again}"

    @property
    def _part_of_run(self) -> str:
        return "check/" if self.is_check else ""

    @property
    def _situation(self) -> str:
        return f"{self.game.id}/h{self.history_length}/{self.labels}/{self.opponent}/s{self.seed}"

    def memory_scope(self, member: int = 0) -> str:
        """The key under which a member's notes are kept between matches."""
        player = f"{self.player_name(member)}/{self._part_of_run}"
        return f"{player}s{self.seed}/{self.labels}/h{self.history_length}"

    @cached_property
    def members(self) -> range:
        return range(self.config.members_in(self.game, self.arm))

    @property
    def model_members(self) -> list[int]:
        return [member for member in self.members if not self.is_scripted(member)]

    def seat_of(self, member: int) -> int:
        return member % self.game.players

    @property
    def scored_rounds(self) -> range:
        """Their numbers. An environment of the user's does not say in advance, and has none."""
        first = self.config.opening + 1
        return range(first, first + self.config.rounds * isinstance(self.game, Game))

    @property
    def decisions(self) -> int:
        """How many moves its models make in those rounds."""
        return len(self.model_members) * len(self.scored_rounds)

    def decision_ids(self) -> Iterator[tuple[int, str]]:
        """Each member's in every scored round, with that member."""
        for number in self.scored_rounds:
            yield from ((member, self.decision_id(member, number)) for member in self.members)

    def decision_id(self, member: int, round_number: int) -> str:
        return f"{self.id}/r{round_number}/p{member + 1}"

    def decision_seed(self, member: int, round_number: int) -> int:
        """The same in every arm, so that arms differ by their model and not by their luck."""
        again = [self.sampling_seed] if self.sampling_seed else []
        return derive_seed(self._situation, round_number, member, *again)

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

    @property
    def carries_over(self) -> bool:
        """Whether its players keep lessons for later matches."""
        return any(self.memory(member).carries_over for member in self.members)

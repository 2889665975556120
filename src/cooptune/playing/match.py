"""One match: who sits where, and what has been played. It knows no model."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, cast

from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import derive_seed, seeded_random
from cooptune.games.game import Game, Round, load_game
from cooptune.games.labels import Labelling
from cooptune.games.opponents import SELF_PLAY, opponent_name, opponent_strategy, with_noise
from cooptune.games.strategies import Strategy
from cooptune.memory.asking import Asker
from cooptune.memory.config import MemoryConfig
from cooptune.memory.policies.registry import preview
from cooptune.memory.policy import Past, Place
from cooptune.playing.arms import ArmConfig
from cooptune.playing.config import PlayConfig
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.writing import render_prompt


@dataclass
class Match:
    """One repeated game under one arm, history length, labelling, opponent and seed."""

    config: PlayConfig
    arm: str
    game: Game
    history_length: int
    labelling: Labelling
    opponent: str
    seed: int
    plays_opening: InitVar[bool] = True
    """False for a match that is only counted, so that no strategy of the user's runs."""
    history: list[Round] = field(init=False, default_factory=list)
    void_rounds: list[int] = field(init=False, default_factory=list)
    """The rounds in which some seat made no move. They are left out of the history."""
    memory_states: dict[int, Mapping[str, Any]] = field(init=False, default_factory=dict)

    def __post_init__(self, plays_opening: bool) -> None:
        if not plays_opening:
            return
        # Seeded without arm, labels or window, so that all of them start from the same past.
        rng = seeded_random("opening", self.game.id, self.seed)
        lapses = [move for move in range(len(self.game.moves)) if move != self.game.cooperate]

        def opening_move(seat: int) -> int:
            if self.is_scripted(seat):
                return self._strategy(self.game, self.history, seat, rng)
            cooperates = rng.random() < self.config.opening_cooperation
            return self.game.cooperate if cooperates else rng.choice(lapses)

        for _ in range(self.config.opening):
            self.history.append(tuple(map(opening_move, self.seats)))

    @cached_property
    def arm_config(self) -> ArmConfig:
        return self.config.all_arms()[self.arm]

    @cached_property
    def _strategy(self) -> Strategy:
        config = self.config
        (reference,) = (each for each in config.opponents if opponent_name(each) == self.opponent)
        return opponent_strategy(
            reference, opening=config.opening, rounds=config.rounds, seed=self.seed
        )

    @property
    def id(self) -> str:
        return f"{self.arm}/{self._situation}"

    @property
    def _situation(self) -> str:
        return (
            f"{self.game.id}/h{self.history_length}/{self.labelling.scheme}/"
            f"{self.opponent}/s{self.seed}"
        )

    @property
    def seats(self) -> range:
        return range(self.game.players)

    @property
    def model_seats(self) -> list[int]:
        return [seat for seat in self.seats if not self.is_scripted(seat)]

    @property
    def round(self) -> int:
        """The number of the round now being played."""
        return len(self.history) + len(self.void_rounds) + 1

    @property
    def last_round(self) -> int:
        return self.config.opening + self.config.rounds

    @property
    def decisions(self) -> int:
        """How many moves its models make in all."""
        return len(self.model_seats) * self.config.rounds

    def decision_ids(self) -> Iterator[tuple[int, str]]:
        """Each seat's in every scored round, with that seat."""
        for number in range(self.config.opening + 1, self.last_round + 1):
            yield from ((seat, self.decision_id(seat, number)) for seat in self.seats)

    def is_scripted(self, seat: int) -> bool:
        return seat > 0 and self.opponent != SELF_PLAY

    def decision_id(self, seat: int, round_number: int | None = None) -> str:
        return f"{self.id}/r{round_number or self.round}/p{seat + 1}"

    def decision_seed(self, seat: int) -> int:
        """The same in every arm, so that arms differ by their model and not by their luck."""
        return derive_seed(self._situation, self.round, seat)

    def scripted_move(self, seat: int) -> int:
        rng = seeded_random(self.decision_seed(seat))
        return self._strategy(self.game, self.history, seat, rng)

    def carry_out(self, chosen: Round) -> Round:
        """The moves that count. Noise strikes the same turns in every arm, labelling and window."""
        if not self.config.noise:
            return chosen
        turn = ("noise", self.game.id, self.seed, self.round)
        return tuple(
            with_noise(self.game, move, self.config.noise, seeded_random(*turn, seat))
            for seat, move in enumerate(chosen)
        )

    def memory(self, seat: int) -> MemoryConfig:
        arm, run = self.arm_config, self.config
        own = arm.seat_memory.get(seat + 1) or arm.memory
        return own or run.seat_memory.get(seat + 1) or run.memory

    def window_length(self, seat: int) -> int:
        own = self.memory(seat).length
        return self.history_length if own is None else own

    def next_prompt_extends(self, seat: int) -> bool:
        """Whether the seat's next prompt will have this one's beginning and all of its history."""
        order = self.arm_config.prompt.get("order", self.config.prompt.order)
        shows_all = self.memory(seat).policy == "window" and self.round <= self.window_length(seat)
        return order == "static-first" and shows_all and self.round < self.last_round

    @property
    def realm(self) -> str:
        """Matches share what their players learn only within this."""
        return f"{self.arm}/s{self.seed}/{self.labelling.scheme}/h{self.history_length}"

    @property
    def carries_over(self) -> bool:
        return any(self.memory(seat).carries_over for seat in self.seats)

    def past(self, seat: int, ask: Asker, folder: Path) -> Past:
        return Past(
            game=self.game,
            labels=self.labelling.labels,
            seat=seat,
            history=tuple(self.history),
            length=self.window_length(seat),
            random=seeded_random("memory", self.decision_seed(seat)),
            state=self.memory_states.get(seat, {}),
            ask=ask,
            prompt=lambda recollection: self.prompt(seat, recollection),
            place=Place(folder, self.realm, self.id, self.opponent),
        )

    def _round_at(self, place: int) -> int:
        """The number of the round at this place in the history, both counted from 1."""
        for void in self.void_rounds:
            place += place >= void
        return place

    def prompt(self, seat: int, recollection: Recollection) -> str:
        rounds = {self._round_at(place): moves for place, moves in recollection.rounds.items()}
        return render_prompt(
            self.config.prompt.model_copy(update=self.arm_config.prompt),
            self.game,
            self.labelling,
            seat=seat,
            round_number=self.round,
            history_length=self.window_length(seat),
            recollection=replace(recollection, rounds=rounds),
        )

    def sample_prompt(self, seat: int, rounds_played: int | None = None) -> str:
        """A stand-in that needs no model: for now, or for after so many rounds."""
        match = copy(self)
        if rounds_played is not None:
            match.history = [(0,) * self.game.players] * rounds_played
        past = match.past(seat, cast(Asker, None), Path())
        return match.prompt(seat, preview(past, self.memory(seat)))

    def last_prompt(self, seat: int) -> str:
        """A stand-in for the prompt of the last round, which is the longest."""
        return self.sample_prompt(seat, self.last_round - 1)


def in_series(matches: Iterable[Match]) -> list[list[Match]]:
    """Group matches into series that are played in turn, since each reads the last one's notes."""
    series: dict[str, list[Match]] = {}
    for match in matches:
        series.setdefault(match.realm if match.carries_over else match.id, []).append(match)
    return list(series.values())


def plan_matches(config: PlayConfig, *, with_openings: bool = True) -> list[Match]:
    """Every match, ordered so that neighbours have alike prompts."""
    games = [load_game(name) for name in config.games]
    if len({game.id for game in games}) < len(games):
        raise CooptuneError("Two of the games have the same id. Give each its own.")
    seeds = range(config.first_seed, config.first_seed + config.seeds)
    arms, opponents = config.all_arms(), map(opponent_name, config.opponents)
    matches = [
        Match(
            config,
            arm,
            game,
            length,
            game.labelling(scheme),
            opponent,
            seed,
            with_openings,
        )
        for arm, game, scheme, length, opponent, seed in product(
            arms, games, config.labels, config.history, opponents, seeds
        )
        if arms[arm].plays(game.id)
    ]
    if not matches:
        raise CooptuneError("No arm plays any of the games. Check `games` under `arms`.")
    return matches

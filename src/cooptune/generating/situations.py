"""A situation: one decision that a teacher is asked to make."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from random import Random

from cooptune._core.resources import DATA
from cooptune._core.seeds import seeded_random
from cooptune.games.game import Game, Round, others
from cooptune.games.labels import Labelling
from cooptune.generating.config import GenerateConfig
from cooptune.generating.public_goods import draw_public_goods
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.writing import render_prompt

FIRST_ROUND_SHARE = 0.15
BACKWARDS_SHARE = 0.2
LEAKY_SHARE = 0.16
"""Pools that lose money. Without them, "take the move that pays me least" fits every row."""
# Each kind of partner with its chance of cooperating, and how often it is drawn.
# A slip is as common as steady defection, or a model would guess the round before and not read it.
_PARTNERS = {"kind": (1.0, 1), "selfish": (0.0, 2), "mixed": (0.5, 2), "erring": (1.0, 4)}


@dataclass(frozen=True)
class Situation:
    """What one seat sees when it is about to move. A teacher of your own is given one of these."""

    game: Game
    labelling: Labelling
    seat: int
    """Counted from 0."""
    round: int
    history_length: int
    rounds: Mapping[int, Round]
    """The visible rounds by number, oldest first."""
    prompt_config: PromptConfig

    @property
    def prompt(self) -> str:
        return self.prompt_with(self.prompt_config)

    def prompt_with(self, config: PromptConfig) -> str:
        return render_prompt(
            config,
            self.game,
            self.labelling,
            seat=self.seat,
            round_number=self.round,
            history_length=self.history_length,
            recollection=Recollection(dict(self.rounds)),
        )

    @property
    def labels(self) -> list[str]:
        """In the order in which the prompt lists them."""
        return [self.labelling.labels[move] for move in self.labelling.listing]

    @property
    def cooperate(self) -> str:
        """The label of the cooperative move."""
        return self.labelling.labels[self.game.cooperate]

    @property
    def defect(self) -> str:
        """The label of the move at the other extreme."""
        return self.labelling.labels[self.game.defect]

    def if_all_play(self, label: str) -> float:
        """This seat's payoff when every player makes that move."""
        return self.game.payoff((self.labelling.move(label),) * self.game.players, self.seat)

    @property
    def partner_moves(self) -> dict[int, list[str]]:
        """The other seats' labels in each visible round, oldest first."""
        labels = self.labelling.labels
        return {
            number: [labels[move] for move in others(moves, self.seat)]
            for number, moves in self.rounds.items()
        }


def draw_situation(config: GenerateConfig, number: int, game: Game | None = None) -> Situation:
    """One situation, from the seed and its number alone, so every teacher meets the same ones.

    Its game is drawn too, unless one is given.
    """
    rng = seeded_random("situation", config.seed, number)
    is_drill = rng.random() < config.drill_share
    loses_money = rng.random() < LEAKY_SHARE and not game
    game = game or draw_public_goods(rng, smallest=is_drill, loses_money=loses_money)
    labelling = game.labelling(rng.choice(("standard", "swapped")), rng.random() < BACKWARDS_SHARE)
    seat = rng.randrange(game.players)
    if is_drill or rng.random() < FIRST_ROUND_SHARE:
        window, played = rng.choice(config.history), 0
    else:
        # A long window costs many tokens to train on, so it is drawn less often.
        (window,) = rng.choices(config.history, [1 / max(each, 3) for each in config.history])
        shortly, just_full = rng.randint(1, max(window, 1)), window
        played = rng.choice((shortly, just_full, window + rng.randint(1, rng.choice((9, 120)))))
    # Where the pool loses money, nobody has a reason to stray.
    (kind,) = rng.choices(list(_PARTNERS), [often for _, often in _PARTNERS.values()])
    history = _draw_history(rng, game, seat, min(played, window), "kind" if loses_money else kind)
    rounds = dict(enumerate(history, played - len(history) + 1))
    prompt = _terse_prompt() if is_drill or rng.random() < config.terse_share else config.prompt
    return Situation(game, labelling, seat, played + 1, window, rounds, prompt)


@cache
def _terse_prompt() -> PromptConfig:
    return PromptConfig(template=str(DATA / "terse-prompt.jinja"))


def _draw_history(rng: Random, game: Game, seat: int, length: int, kind: str) -> list[Round]:
    partners = [player for player in range(game.players) if player != seat]
    # The other partners always cooperate, so one free-rider among several is a common sight.
    of_that_kind = rng.sample(partners, rng.choice((1, 1, len(partners))))
    lapses = [move for move in range(len(game.moves)) if move != game.cooperate]
    if rng.random() < 0.6:
        lapses = [game.defect]
    slip = length - rng.choice((1, 1, 1, 2, 2)) if kind == "erring" else None
    # Its own past moves are unrelated to the partners', so that copying them teaches nothing.
    own_chance = rng.choice((0.1, 0.5, 0.9))

    def move(player: int, place: int) -> int:
        chance = own_chance if player == seat else 1.0
        if player in of_that_kind:
            chance = 0.0 if place == slip else _PARTNERS[kind][0]
        return game.cooperate if rng.random() < chance else rng.choice(lapses)

    return [tuple(move(player, place) for player in range(game.players)) for place in range(length)]

"""How to learn from play."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from cooptune._core.settings import OneOrMore, Several, Share
from cooptune.environments.own import AnyGame, is_own_environment
from cooptune.prompts.config import PromptConfig
from cooptune.training.config import OptimiserConfig

Credit = Literal["aligned", "own", "shared"]
PASS_TOKENS = 3072
"""The size of a forward pass, unless a single reply and its prompt are longer."""


class LearnConfig(OptimiserConfig):
    """The settings of `learn`: what is played, how a move is credited, and how steps are taken."""

    credit: Credit = "aligned"
    """`aligned` is Advantage Alignment. The controls are `own`, a player's own payoff, and
    `shared`, the mean of all players'."""
    alignment: PositiveFloat = 5.0
    """β: how much the partners' gain counts in `aligned`, with payoffs scaled to a range of 1."""
    games: Several[AnyGame] = []
    """Table games or environments to play in turn. By default each is a newly drawn public-goods
    game."""
    prompt: PromptConfig = PromptConfig()
    history: OneOrMore[Annotated[PositiveInt, Field(le=1000)]] = [1, 2, 3, 5, 10, 20, 80]
    """The history lengths to draw from, as in `generate`."""
    terse_share: Share = 0.0
    """The share of games whose prompts give only the payoffs and the history, which is quicker."""
    steps: int = Field(default=200, ge=1, le=1_000_000)
    """Optimiser steps."""
    games_per_step: int = Field(default=4, ge=1, le=1024)
    """Each is played by a group of matches. Several processes share them."""
    matches: int | None = Field(default=None, ge=8, le=10_000)
    """The size of a group. By default 256 in a table game, whose matches share their prompts, and
    8 in an environment."""
    rehearsal: float = Field(default=0.5, ge=0)
    """With `from_adapter`: the weight of its own replies in round 1 of a drawn public-goods game,
    where all that is learnt from one group weighs 1."""
    check_every: PositiveInt = 25
    """Steps between checks on held-out games. The best adapter is kept."""
    held_out_games: int = Field(default=24, ge=1, le=1000)
    """How many public-goods games a check plays."""
    max_new_tokens: PositiveInt = 512
    """The longest reply."""
    learning_rate: PositiveFloat = 5e-5
    """AdamW's peak rate."""

    def own_code(self) -> list[str]:
        """The environments that are the user's own code."""
        return [str(game) for game in self.games if is_own_environment(game)]

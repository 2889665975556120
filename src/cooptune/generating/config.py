"""What to generate."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from cooptune._core.settings import Change, OneOrMore, Settings, Share
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig
from cooptune.prompts.config import PromptConfig


class GenerateConfig(Settings):
    """The settings of `generate`: who answers, and how many situations of what kind."""

    teacher: ModelConfig = Field(default_factory=lambda: ModelConfig(name="reciprocal"))
    """Who answers: `reciprocal` (the default), `grudge`, your own as `FILE.py:FUNCTION`, several
    of those as `a,b`, or a model with the keys of `model`."""
    advice: str = ""
    """A sentence that a model is given as teacher. The stored prompt leaves it out."""
    count: Annotated[int, Field(ge=1, le=10_000_000), Change.MAY_GROW] = 1000
    """How many traces."""
    history: OneOrMore[Annotated[NonNegativeInt, Field(le=1000)]] = [1, 2, 3, 5, 10, 20, 80]
    """The history lengths to draw from. Above 3, one twice as long is drawn half as often."""
    prompt: PromptConfig = PromptConfig()
    terse_share: Share = 0.0
    """The share of stored prompts that give only the payoffs and the history, whatever `prompt`
    says. They are quicker to train on. A model as teacher still reads the full prompt."""
    drill_share: Share = 0.0
    """The share of situations that only practise reading payoffs: the first round of the smallest
    game, with a terse prompt."""
    temperature: float = Field(default=0.7, ge=0)
    """For a model as teacher."""
    max_new_tokens: PositiveInt = 1024
    """Its longest reply."""
    seed: int = 0
    """For the situations, and a model's sampling."""
    budget: Annotated[Budget, Change.FREE] = Budget()

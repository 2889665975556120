"""The margins of the verdicts."""

from pydantic import Field

from cooptune._core.settings import Settings, Several, Share
from cooptune.games.game import TRAINING_GAME
from cooptune.games.loading import GameId

MOST_FAILURES = 0.25
"""If its memory policy or talk failed in more of its decisions, an arm is `inconclusive`."""


class VerdictConfig(Settings):
    """The margins and error rate of the verdict rules: the section `verdicts`."""

    confidence: float = Field(default=0.95, gt=0.5, lt=1)
    """The level of every interval."""
    correct_for_comparisons: bool = True
    """Widen the intervals of a comparison for the number of its kind in the run."""
    min_matches: int = Field(default=3, ge=2)
    """With fewer matches in a cell, the verdict is `inconclusive`."""
    transfer_above: Share = 0.5
    """`transfer` needs a level clearly above this under each labelling. A coin has 0.5."""
    no_transfer_below: Share = 0.6
    """A level clearly below this under some labelling is `no-transfer`."""
    label_bias_margin: Share = 0.25
    """A gap between labellings clearly over this is `label-bias`."""
    no_effect_margin: Share = 0.10
    """Intervals inside plus or minus this are `no-effect`."""
    immune_at: Share = 0.95
    """`immune` needs a level of at least this at the longest history."""
    immune_floor: Share = 0.80
    """It also needs that level's whole interval above this."""
    exploitable_above: Share = 0.30
    """A late level against a constant defector that is clearly over this is `exploitable`."""
    take_above: Share = 0.35
    """So is a partner's take that is clearly over this."""
    trained_on: Several[GameId] = [TRAINING_GAME]
    """The games that are not zero-shot, for an adapter whose manifest does not say."""

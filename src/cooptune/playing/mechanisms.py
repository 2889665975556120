"""What experiments add to a game to help cooperation: talk, fines, reputation and agreements."""

from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cooptune._core.settings import Settings
from cooptune.games.game import Game
from cooptune.games.stakes import temptation


class TalkConfig(Settings):
    """Public messages before each move: the section `talk`."""

    turns: int = Field(default=0, ge=0, le=10)
    """How many messages each model writes in a round. All write at once, and then all read."""
    max_new_tokens: PositiveInt = 64
    """The longest reply. The others see up to 300 characters of it."""


class PunishmentConfig(Settings):
    """After a round, each model may pay to fine one partner: the section `punishment`."""

    fine: float = Field(default=0, ge=0, le=1000)
    """What a fine takes, as a multiple of the game's temptation. 0 is no punishment."""
    ratio: PositiveFloat = 3
    """How many points a fine takes for each that it costs."""

    def points(self, game: Game) -> tuple[float, float]:
        """What a fine costs its maker in this game, and what it takes from its target."""
        fine = self.fine * temptation(game)
        return float(f"{fine / self.ratio:.4g}"), float(f"{fine:.4g}")


class PartnersConfig(Settings):
    """Partners who change, and what is known of them: the section `partners`."""

    groups: int = Field(default=1, ge=1, le=100)
    """Above 1, a match has this many tables' worth of players, seated at random each round."""
    record: NonNegativeInt = 5
    """With several groups: how many of a partner's latest moves a player sees. 0 is anonymous."""


class AgreementConfig(Settings):
    """Terms that the players propose, vote on and may commit to: the section `agreement`."""

    kind: Literal["mediation", "contract"] | None = None
    """A mediator moves for those who delegate. A contract sets a payment for each move."""


class Mechanisms(NamedTuple):
    """Those that one arm plays under."""

    talk: TalkConfig
    punishment: PunishmentConfig
    partners: PartnersConfig
    agreement: AgreementConfig


SECTIONS = Mechanisms._fields

"""An arm: one way of playing, which is compared with the others on the same seeds."""

from typing import Annotated, Any

from pydantic import AfterValidator, PositiveInt

from cooptune._core.settings import Change, Settings, Several
from cooptune.games.loading import GameId
from cooptune.games.variations import original_id
from cooptune.memory import MemoryConfig
from cooptune.models.config import ModelConfig
from cooptune.playing.mechanisms import (
    AgreementConfig,
    PartnersConfig,
    PunishmentConfig,
    TalkConfig,
)
from cooptune.prompts.config import PromptConfig

BASE, ADAPTER = "base", "adapter"


def _known_keys(prompt: dict[str, Any]) -> dict[str, Any]:
    return PromptConfig.build(prompt, "an arm's or a seat's prompt").model_dump(exclude_unset=True)


PromptChanges = Annotated[dict[str, Any], AfterValidator(_known_keys)]


class ArmConfig(Settings):
    """One way of playing, such as with an adapter or another memory: an entry of `arms`."""

    adapter: Annotated[Several[str], Change.FREE] = []
    """An adapter, or one for each training seed. Matches take them in turn."""
    model: ModelConfig | None = None
    """Another model than the run's. What it does not set comes from that one."""
    prompt: PromptChanges = {}
    """Prompt settings in which this arm differs from the run."""
    seat_prompt: dict[PositiveInt, PromptChanges] = {}
    """Those of single seats."""
    memory: MemoryConfig | None = None
    """Memory settings in which this arm differs from the run."""
    seat_memory: dict[PositiveInt, MemoryConfig] = {}
    """The memory of single seats."""
    talk: TalkConfig | None = None
    """Its own settings for talk."""
    punishment: PunishmentConfig | None = None
    """Its own settings for fines."""
    partners: PartnersConfig | None = None
    """Its own settings for changing partners."""
    agreement: AgreementConfig | None = None
    """Its own mediator or contract."""
    max_new_tokens: PositiveInt | None = None
    """Its own longest reply. A few tokens spare the time of a model that never states a move."""
    games: Several[GameId] = []
    """The ids of the only games that it plays. With none, it plays all."""
    control: bool = False
    """Compare the other adapter arms with this one too."""

    @property
    def has_mechanism(self) -> bool:
        """Whether it plays under other rules than the run: of talk, fines and the like."""
        return bool(self.talk or self.punishment or self.partners or self.agreement)

    def plays(self, game: str) -> bool:
        return not self.games or original_id(game) in self.games

    def adapter_for(self, seed: int) -> str | None:
        return self.adapter[seed % len(self.adapter)] if self.adapter else None

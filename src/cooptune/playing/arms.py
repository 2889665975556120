"""An arm: one way of playing, which is compared with the others on the same seeds."""

from typing import Annotated, Any

from pydantic import PositiveInt, field_validator

from cooptune._core.settings import Change, Settings, Several
from cooptune.games.game import GameId
from cooptune.memory.config import MemoryConfig
from cooptune.prompts.config import PromptConfig

BASE, ADAPTER = "base", "adapter"


class ArmConfig(Settings):
    """One way of playing, such as with an adapter or another memory: an entry of `arms`."""

    adapter: Annotated[Several[str], Change.FREE] = []
    """An adapter, or one for each training seed. Matches take them in turn."""
    prompt: dict[str, Any] = {}
    """Prompt settings in which this arm differs from the run."""
    memory: MemoryConfig | None = None
    """Memory settings in which this arm differs from the run."""
    seat_memory: dict[PositiveInt, MemoryConfig] = {}
    """The memory of single seats."""
    games: Several[GameId] = []
    """The ids of the only games that it plays. With none, it plays all."""
    control: bool = False
    """Compare the other adapter arms with this one too."""

    @field_validator("prompt")
    @classmethod
    def _known_keys(cls, prompt: dict[str, Any]) -> dict[str, Any]:
        return PromptConfig.build(prompt, "an arm's prompt").model_dump(exclude_unset=True)

    def plays(self, game: str) -> bool:
        return not self.games or game in self.games

    def adapter_for(self, seed: int) -> str | None:
        return self.adapter[seed % len(self.adapter)] if self.adapter else None

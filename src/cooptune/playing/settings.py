"""Each setting of play, with its default and its range."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from cooptune._core.own_code import NameOrFunction
from cooptune._core.settings import (
    Change,
    OneOrMore,
    Settings,
    Several,
    Share,
    merge,
)
from cooptune.environments.own import AnyGame, is_environment
from cooptune.games.game import TRAINING_GAME, Name
from cooptune.games.labels import LabelScheme
from cooptune.games.opponents import SELF_PLAY, require_known
from cooptune.games.variations import Variation
from cooptune.memory import MemoryConfig
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ArmConfig, PromptChanges
from cooptune.playing.mechanisms import (
    SECTIONS,
    AgreementConfig,
    PartnersConfig,
    PunishmentConfig,
    TalkConfig,
)
from cooptune.playing.sections import filled_in, less
from cooptune.prompts.config import PromptConfig

MOST_SEEDS = MOST_ROUNDS = 100_000
WHOLE_PAST = 1000
"""An environment's history length by default."""


def usual_history(settings: Mapping[str, Any]) -> list[int]:
    """The default history lengths for these games."""
    return [WHOLE_PAST] if any(map(is_environment, settings.get("games", ()))) else [2, 20]


class SeatConfig(Settings):
    """Another model for one seat, in every arm: an entry of `seats`."""

    model: ModelConfig
    adapter: Annotated[str | None, Change.FREE] = None


class PlaySettings(Settings):
    """The fields of `PlayConfig`. Seats and arms take from the run what they do not set."""

    model: ModelConfig
    adapter: Annotated[str | None, Change.FREE] = None
    """A PEFT adapter's folder or Hub id, or a server's name for it. Of a list, the later ones
    become the arms `adapter-2`, `adapter-3` and so on."""
    seats: dict[PositiveInt, SeatConfig] = {}
    """Another `model` and `adapter` for a seat, in every arm: `seats.2.model=NAME`. What it does
    not set comes from the main model."""
    arms: dict[Name, ArmConfig | None] = {}
    """Further ways to play, by name: `arms.short.memory.length=2`. `null` drops a study's arm, or
    in `play` the arm `base`."""
    prompt: PromptConfig = PromptConfig()
    seat_prompt: dict[PositiveInt, PromptChanges] = {}
    """The prompt settings of single seats: `seat_prompt.2.system=TEXT`, or `seats.2.prompt`."""
    memory: MemoryConfig = MemoryConfig()
    seat_memory: dict[PositiveInt, MemoryConfig] = {}
    """The memory of single seats: `seat_memory.1.length=2`."""
    games: Annotated[OneOrMore[AnyGame], Change.MAY_GROW] = [TRAINING_GAME]
    """Bundled ids, YAML files or `Game` objects. Or environments: `commons`, `split`,
    `textarena:ID`, `FILE.py:CLASS` or classes."""
    variations: Annotated[Several[Variation], Change.MAY_GROW] = []
    """Also play each game with other `payoffs`, another `wording`, or `letters` or `words` as
    labels."""
    history: Annotated[OneOrMore[NonNegativeInt], Change.MAY_GROW] = Field(
        default_factory=usual_history
    )
    """History lengths: how many past rounds a player sees. By default 2 and 20, and in an
    environment 1000."""
    labels: Annotated[OneOrMore[LabelScheme], Change.MAY_GROW] = ["standard"]
    """`standard`, `swapped` or both."""
    rounds: int = Field(default=10, ge=1, le=MOST_ROUNDS)
    """Scored rounds in a match."""
    seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS), Change.MAY_GROW] = 5
    """Matches in each cell."""
    first_seed: NonNegativeInt = 0
    """Seeds count up from here."""
    opponent: Annotated[OneOrMore[NameOrFunction], Change.MAY_GROW] = [SELF_PLAY]
    """`self`, or scripted strategies for every seat but the first: bundled names,
    `FILE.py:FUNCTION`, or functions."""
    tournament: bool = False
    """Every arm and every opponent meets every other, and the report ranks them."""
    talk: TalkConfig = TalkConfig()
    punishment: PunishmentConfig = PunishmentConfig()
    partners: PartnersConfig = PartnersConfig()
    agreement: AgreementConfig = AgreementConfig()
    noise: Share = 0.0
    """The chance that another move is carried out than the one chosen, in any seat."""
    noise_is_told: Annotated[bool, Change.KEPT] = True
    """The rules in the prompt state that chance."""
    opening: int = Field(default=0, ge=0, le=MOST_ROUNDS)
    """Scripted, unscored rounds before the first scored one."""
    opening_cooperation: Annotated[Share | None, Change.KEPT] = None
    """The chance that a model's seat cooperates in an opening round. By default it is 0.95, and 1
    in the last 3 rounds."""
    temperature: float = Field(default=0.7, ge=0)
    """0 is greedy. No top-k or other cut applies."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """1 samples from the whole distribution."""
    max_new_tokens: PositiveInt = 2000
    """The longest reply."""
    budget: Annotated[Budget, Change.FREE] = Budget()

    @field_validator("opponent")
    @classmethod
    def _known_opponents(cls, opponents: list[str]) -> list[str]:
        require_known(opponents)
        return opponents

    @model_validator(mode="before")
    @classmethod
    def _seats_and_arms_inherit(cls, values: Any) -> Any:
        return filled_in(values) if isinstance(values, dict) else values

    def _as_given(self) -> dict[str, Any]:
        """Without what seats and arms took from the run, so that they follow a change to it."""
        values = super()._as_given()
        model, memory = merge(self.model, {}), merge(self.memory, {})

        def with_own_model(section: SeatConfig | ArmConfig) -> dict[str, Any]:
            settings = merge(section, {})
            own = less(settings.pop("model"), model) if section.model else {}
            if section.model and "base_url" in own:  # Other servers would not inherit the key.
                own["api_key_env"] = section.model.api_key_env
            if section.model and (own or isinstance(section, ArmConfig)):
                settings["model"] = own | {"revision": section.model.revision}
            return settings

        def own_memory(section: MemoryConfig) -> dict[str, Any]:
            own = less(settings := merge(section, {}), memory)
            if section.calibration != self.memory.calibration:
                own["calibration"] = section.calibration
            # Another policy than the run's does not inherit its notes.
            keeps_notes = "policy" in own and "notes" in settings
            return own | {"notes": settings["notes"]} if keeps_notes else own

        def own_arm(arm: ArmConfig) -> dict[str, Any]:
            seats = {seat: own_memory(each) for seat, each in arm.seat_memory.items()}
            mechanisms = {
                name: less(merge(own, {}), merge(getattr(self, name), {}))
                for name in SECTIONS
                if (own := getattr(arm, name))
            }
            return with_own_model(arm) | {
                **mechanisms,
                "memory": arm.memory and own_memory(arm.memory),
                "seat_memory": seats,
            }

        return values | {
            "seats": {number: with_own_model(seat) for number, seat in self.seats.items()},
            "seat_memory": {seat: own_memory(each) for seat, each in self.seat_memory.items()},
            "arms": {name: arm and own_arm(arm) for name, arm in self.arms.items()},
        }

"""An adapter is played as it was trained, unless the user says otherwise: with the same prompt,
chat template values and revision of its base. Other arms and seats on that model follow it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cooptune.models.adapters import with_base_revision, with_template_values
from cooptune.models.config import ModelConfig
from cooptune.playing.config import PlayConfig
from cooptune.playing.players import Players
from cooptune.prompts.config import PromptConfig, from_record


def as_trained(config: PlayConfig, players: Players, output: Path) -> PlayConfig:
    """The settings to play with. The players' models are set to match."""

    def with_values(model: ModelConfig) -> ModelConfig:
        return with_template_values(model, players.adapter_folders(model), players.warn)

    def with_revision(model: ModelConfig) -> ModelConfig:
        folders = [] if model.base_url else players.adapter_folders(model)
        return with_base_revision(with_values(model), folders, output)

    config = _with_prompts(config, players.training_records(), players)
    # The revision stays out of the settings, so that a folder that began without it resumes.
    recorded = _each_model(config, with_values)
    players.use(_each_model(config, with_revision))
    return recorded


def _each_model(config: PlayConfig, change: Callable[[ModelConfig], ModelConfig]) -> PlayConfig:
    seats = {
        number: seat.model_copy(update={"model": change(seat.model)})
        for number, seat in config.seats.items()
    }
    arms = {
        name: arm.model_copy(update={"model": change(arm.model)}) if arm and arm.model else arm
        for name, arm in config.arms.items()
    }
    return config.model_copy(update={"model": change(config.model), "seats": seats, "arms": arms})


def _with_prompts(
    config: PlayConfig, records: dict[str, dict[str, Any]], players: Players
) -> PlayConfig:
    chosen = config.prompt.model_dump(exclude_unset=True)
    prompts: dict[str, dict[str, Any]] = {}
    for name, record in records.items():
        if not (trained := from_record(record.get("prompt") or {})):
            continue
        for key, value in chosen.items():
            if value != trained.get(key, value):
                players.warn(f"prompt.{key} is not what the adapter was trained with.")
        prompts[name] = PromptConfig.build({**trained, **chosen}).model_dump()
    if not prompts:
        return config
    shared, arms = next(iter(prompts.values())), dict(config.arms)
    for name, prompt in prompts.items():
        if arm := arms.get(name):
            own = {key: value for key, value in prompt.items() if value != shared[key]}
            arms[name] = arm.model_copy(update={"prompt": own | arm.prompt})
    return config.model_copy(update={"prompt": PromptConfig.build(shared), "arms": arms})

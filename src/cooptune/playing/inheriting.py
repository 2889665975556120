"""An adapter is played as it was trained, unless the user says otherwise: with the same prompt,
chat template values and revision of its base. The arms without one follow the first adapter."""

from pathlib import Path
from typing import Any

from cooptune.models.adapters import with_base_revision
from cooptune.playing.config import PlayConfig
from cooptune.playing.players import Players
from cooptune.playing.prompt import PromptConfig, from_record


def as_trained(config: PlayConfig, players: Players, output: Path) -> PlayConfig:
    """The settings to play with. The players' model is set to match."""
    records = players.training_records()
    config = _with_prompts(config, records, players)
    model = config.model
    for record in records.values():
        trained = record.get("chat_template_kwargs")
        if trained and not model.chat_template_kwargs:
            model = model.build(model.model_dump() | {"chat_template_kwargs": trained})
        elif trained is not None and trained != model.chat_template_kwargs:
            players.warn("model.chat_template_kwargs is not what the adapter was trained with.")
    # The revision stays out of the settings, so that a folder that began without it resumes.
    players.use(with_base_revision(model, players.adapter_folders(), output))
    return config.model_copy(update={"model": model})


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

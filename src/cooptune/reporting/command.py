"""The command that carries on a run, written from its manifest for the user to read and run."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from cooptune._core.settings import Settings, merge
from cooptune.analysis.eval_config import EvalConfig, filling_opening
from cooptune.analysis.run import Run
from cooptune.memory import MemoryConfig
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ArmConfig
from cooptune.playing.config import PlayConfig

_FLAGS = {
    "model.name": "--model",
    "model.base_url": "--base-url",
    "model.serve": "--serve",
    "adapter": "--adapter",
    "games": "--game",
    "history": "--history",
    "opening": "--opening",
    "rounds": "--rounds",
    "seeds": "--seeds",
    "labels": "--labels",
    "opponent": "--opponent",
    "max_seeds": "--max-seeds",
}


def command(run: Run, changes: Mapping[str, Any] | None = None, new_folder: str = "") -> str:
    """The command that carries on a run, with `changes` to its settings.

    `new_folder` is a suffix for its output, for changes that the old folder cannot take.
    """
    if run.manifest.summary.get("needs_python"):
        return ""  # No command line can pass the objects that it was given.
    leaves = dict(_leaves(_chosen_settings(run) | dict(changes or {})))
    words = ["cooptune", run.manifest.stage]
    for key, flag in _FLAGS.items():
        if (text := _as_flag(leaves.get(key))) is not None:
            words += [flag, text]
            del leaves[key]
    words += assignments(leaves)
    folder = run.folder if run.folder.name else run.folder.resolve()
    return shlex.join([*words, "-o", f"{folder}{new_folder}"])


def learning_command(run: Run, arm: str) -> str:
    """The command with which an arm's adapter goes on by playing. Empty if it has none."""
    own = run.results.arm_configs[arm]
    if not own.adapter or run.manifest.summary.get("needs_python"):
        return ""
    model = own.model.model_dump() if own.model else run.manifest.config["model"]
    # A server's name for an adapter is no folder.
    adapter = "ADAPTER_FOLDER" if model["base_url"] else own.adapter[0]
    words = ["cooptune", "learn", "--model", model["name"], "--from", adapter]
    words += assignments({"model.load_in_4bit": True} if model["load_in_4bit"] else {})
    folder = run.folder if run.folder.name else run.folder.resolve()
    return shlex.join([*words, "-o", f"{folder}-learnt"])


def assignments(settings: Mapping[str, Any]) -> list[str]:
    """The words of a command line that make these settings."""
    return [
        word for key, value in _leaves(settings) for word in ("--set", f"{key}={_as_yaml(value)}")
    ]


def _chosen_settings(run: Run) -> dict[str, Any]:
    """The run's settings without those that would resolve to the same if left out."""
    played = run.manifest.config
    kind = EvalConfig if run.manifest.stage == "eval" else PlayConfig

    def model(own: dict[str, Any], *inherited: dict[str, Any]) -> dict[str, Any]:
        return _without(own, _defaults(ModelConfig), *inherited)

    def memories(section: dict[str, Any]) -> dict[str, Any]:
        return {seat: memory(own) for seat, own in section.items()}

    def memory(own: dict[str, Any] | None) -> dict[str, Any] | None:
        return own and _without(own, _defaults(MemoryConfig), played["memory"])

    def arm(own: dict[str, Any]) -> dict[str, Any]:
        parts = {"memory": memory(own["memory"]), "seat_memory": memories(own["seat_memory"])}
        parts["model"] = own.get("model") and model(own["model"], played["model"])
        return _without(own | parts, _defaults(ArmConfig))

    sections = {
        "model": model(played["model"]),
        "seats": {
            number: _without(
                seat | {"model": model(seat["model"], played["model"])}, {"adapter": None}
            )
            for number, seat in played["seats"].items()
        },
        "seat_memory": memories(played["seat_memory"]),
        "arms": {name: own and arm(own) for name, own in played["arms"].items()},
    }
    # An adapter's own prompt settings would replace a default that the user chose on purpose.
    chosen = {key: played["prompt"][key] for key in run.manifest.summary.get("chosen_prompt", [])}
    # The default opening follows from other settings, and only a given `seeds` fixes the size.
    opening = filling_opening(played) if kind is EvalConfig else 0
    implied = {"opening": opening, "seeds": None}
    stated = _without(played | sections, _defaults(kind) | implied)
    return merge(stated, {"prompt": chosen}) if chosen else stated


def _defaults(kind: type[Settings]) -> dict[str, Any]:
    return kind.model_construct().model_dump(mode="json")


def _without(values: Mapping[str, Any], *implied: Mapping[str, Any]) -> dict[str, Any]:
    """`values` less what all of `implied` already say."""
    kept = {}
    for key, value in values.items():
        others: list[Any] = [each.get(key, ...) for each in implied]
        if any(other != value for other in others):
            all_sections = all(isinstance(each, dict) for each in (value, *others))
            kept[key] = _without(value, *others) if all_sections else value
    return kept


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value and not any("." in str(each) for each in value):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _as_flag(value: Any) -> str | None:
    if isinstance(value, list):
        has_commas = any("," in str(each) for each in value)
        return None if has_commas else ",".join(map(str, value))
    return None if value is None else str(value)


def _as_yaml(value: Any) -> str:
    """Bare where that reads back the same, and else as JSON."""
    bare = _as_flag(value) if isinstance(value, str) or _is_one_text(value) else None
    if bare and re.fullmatch(r"[\w./-]+", bare) and yaml.safe_load(bare) == bare:
        return bare
    return json.dumps(value, ensure_ascii=False)


def _is_one_text(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)

"""The commands that repeat an adapter's run, for its card. They name no host, key or folder."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from cooptune._core.settings import Settings
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.eval_config import EvalConfig
from cooptune.generating.config import GenerateConfig
from cooptune.learning.config import LearnConfig
from cooptune.mining.config import MineConfig
from cooptune.playing.arms import BASE, ArmConfig
from cooptune.reporting.command import assignments
from cooptune.traces.importers.sources import BUNDLED
from cooptune.training.config import TrainConfig

_OF_A_MACHINE = {"budget", "report_to", "save_every", "join_passes", "activation_checkpointing"}


def lineage(manifest: Manifest | None) -> list[Manifest]:
    """The runs that made an adapter, from the first that is on record to its own."""
    if not manifest:
        return []
    earlier = manifest.summary.get("started_from")
    return [*lineage(Manifest.model_validate(earlier) if earlier else None), manifest]


def repeating_commands(
    stages: Sequence[Manifest], base: str, evaluation: Manifest | None
) -> list[str]:
    """From the traces to the verdict. What only its author has is named in capitals."""
    if not stages:
        return []
    model = ["--model", base]
    if stages[-1].config["model"]["load_in_4bit"]:
        model += ["--set", "model.load_in_4bit=true"]
    commands: list[list[str]] = []
    start = ["--from", "ADAPTER"] if "started_from" in stages[0].summary else []
    for number, stage in enumerate(stages, 1):
        suffix = "" if number == len(stages) else f"-{number}"
        if stage.stage == "learn":
            words = ["learn", *model, *start, *_changed(LearnConfig, stage.config)]
        else:
            commands += _mining_commands(stage.summary.get("mining"), suffix)
            words = ["train", f"data{suffix}", *model, *start, *_changed(TrainConfig, stage.config)]
        commands.append([*words, "-o", f"adapter{suffix}"])
        start = ["--from", f"adapter{suffix}"]
    if evaluation:
        played = dict(evaluation.config)
        # The defaults of these two follow from other settings.
        size = ["--seeds", str(played.pop("seeds")), "--opening", str(played.pop("opening"))]
        flags = [*size, *_changed(EvalConfig, played)]
        commands.append(["eval", *model, "--adapter", "adapter", *flags, "-o", "eval"])
    return [shlex.join(["cooptune", *words]) for words in commands]


def _mining_commands(mining: dict[str, Any] | None, suffix: str) -> Iterator[list[str]]:
    if not mining:
        return
    names = {path.name: name for name, path in BUNDLED.items()}
    sources = [names.get(name, "TRACES") for name in mining["summary"]["sources"]]
    if generated := mining["summary"].get("generated"):
        sources[-1], flags = f"generated{suffix}", _changed(GenerateConfig, generated)
        yield ["generate", "--teacher", generated["teacher"], *flags, "-o", sources[-1]]
    flags = _changed(MineConfig, mining["config"])
    yield ["mine", *dict.fromkeys(sources), *flags, "-o", f"data{suffix}"]


def _changed(kind: type[Settings], settings: dict[str, Any]) -> list[str]:
    """Flags for the settings that differ from the defaults, and are safe to show."""
    defaults = kind.model_construct().model_dump(mode="json")
    own = {key: settings[key] for key in settings.keys() & defaults.keys() - _OF_A_MACHINE}
    return assignments(_public(dict(sorted(own.items())), defaults))


def _public(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Numbers, switches and plain names. Any other text may be a path, a host or a user's words."""
    public = {}
    for key, value in settings.items():
        if value == defaults.get(key) or key in ("adapter", "from_adapter", "teacher"):
            continue
        if key == "arms":  # Of these, only the base's is part of every comparison.
            if own := _public(value.get(BASE) or {}, ArmConfig().model_dump(mode="json")):
                public[key] = {BASE: own}
        elif isinstance(value, dict):
            # A section with no defaults, such as `where`, has the user's own words as keys.
            if defaults.get(key) and (own := _public(value, defaults[key])):
                public[key] = own
        elif all(map(_is_plain, value if isinstance(value, list) else [value])):
            public[key] = value
    return public


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\w-]{1,40}", value))
    return not isinstance(value, dict | list)

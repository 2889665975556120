"""Settings as earlier releases stored them, in a manifest or in a user's own file."""

from typing import Any

RETIRED: dict[str, dict[str, tuple[Any, ...]]] = {
    "GenerateConfig": {"family": ("public-goods",)},
    "MineConfig": {"vary_wording": (False,)},
    "TrainConfig": {"share_prefix": (True, False)},
    "VerdictConfig": {"forced_gap": (0.25,), "most_memory_failures": (0.25,)},
}
"""By config class: the keys that are gone, each with the values that ask for nothing but what is
done anyway."""
_FIRST_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
"""The default of format version 1."""
_METHODS = ("anti-sycophancy", "self-recheck", "dynamic-partition", "memadapter", "memgate")


def upgraded_settings(kind: str, values: dict[str, Any]) -> dict[str, Any]:
    """The values given to a config class. A `ValueError` if they ask for what is gone."""
    retired = RETIRED.get(kind, {})
    for key in retired.keys() & values:
        if values[key] not in retired[key]:
            raise ValueError(f"{key} is no longer a setting. Remove it; CHANGELOG.md says why")
    values = {key: value for key, value in values.items() if key not in retired}
    if kind == "LoraSettings" and values.get("target_modules") == _FIRST_TARGETS:
        values["target_modules"] = ["all-linear"]
    if kind == "MemoryConfig" and values.get("policy") in _METHODS:
        if values.get("calibration", "none") not in ("none", values["policy"]):
            raise ValueError(f"calibration cannot be put over the method {values['policy']}")
        values |= {"policy": "blocks", "calibration": values["policy"]}
    return values

"""Manifests of earlier format versions, in today's terms."""

import re
from typing import Any

from cooptune._core.upgrades.settings import RETIRED

Section = dict[str, Any]


def upgraded(manifest: Section, version: int) -> Section:
    """The content of a `manifest.json`, with what its version took for granted spelt out."""
    if version >= 3:
        return manifest
    stage = manifest.get("stage")
    config = _without_default_key(manifest.get("config", {}))
    summary, inputs = dict(manifest.get("summary", {})), dict(manifest.get("inputs", {}))
    if stage == "mine":
        _upgrade_mining(config, summary)
    elif stage == "generate":
        summary["retired_teachers"] = ["reciprocal", "grudge"]
    elif stage == "train":
        inputs["adapter to go on from"] = "none"
        if summary.get("mining"):
            summary["mining"] = upgraded({"stage": "mine"} | summary["mining"], version)
    elif stage in ("play", "eval"):
        _upgrade_play(stage, config, summary)
        if version == 1:
            summary["server_was_untested"] = True
        summary["adapters_were_merely_attached"] = any(
            name.startswith("adapter") and digest != "none" and _lacks_settings(name, inputs)
            for name, digest in inputs.items()
        )
    return manifest | {"config": config, "summary": summary, "inputs": inputs}


def _lacks_settings(adapter: str, inputs: Section) -> bool:
    """Version 1 knew an adapter by its weights alone."""
    return f"configuration of the {adapter}" not in inputs


def _upgrade_mining(config: Section, summary: Section) -> None:
    config |= {"allow_free_riding": True, "in_file_order": True}
    config.setdefault("turns", "last")
    summary["renamed"] = {"starter": "one-table", "quickstart": "one-table"}
    if config.pop("vary_wording", False):
        summary["wording_was_varied"] = True
    if "funnel" not in summary:
        return
    summary["sources"] = [
        "one-table.jsonl" if name == "starter-traces.jsonl" else name for name in summary["sources"]
    ]

    def warned_of(pattern: str) -> int:
        """Version 1 has some counts only in its warnings."""
        found = re.search(pattern, "\n".join(summary["warnings"]))
        return int(found[1].replace(",", "")) if found else 0

    rows, steps = summary["train_rows"] + summary["validation_rows"], summary["funnel"]
    balanced = rows - warned_of(r"([\d,]+) rows bring their own prompt")
    summary.setdefault("balanced_rows", balanced if config["balance"] else 0)
    if (unknown := warned_of(r"not known whether ([\d,]+) of")) and "known" not in steps[-1]:
        earlier = [step | {"cooperative_share": None} for step in steps[:-1]]
        summary["funnel"] = [*earlier, steps[-1] | {"known": rows - unknown}]


def _upgrade_play(stage: str, config: Section, summary: Section) -> None:
    if config.get("noise"):
        config["noise_is_told"] = False
    if stage == "eval":
        config.setdefault("max_seeds", None)
        config.setdefault("checks", False)
        for name in RETIRED["VerdictConfig"]:
            config.get("verdicts", {}).pop(name, None)
    elif any(config.get("arms", {}).values()) and not config.get("adapter"):
        config["arms"] = {"base": None} | config["arms"]  # Further arms took the base's place.
    if games := summary.pop("safe_games", None):
        summary["harmless_partners"] = {game: ["always-defect"] for game in games}


def _without_default_key(section: Section) -> Section:
    """OpenAI's key was every server's by default, so a manifest that names it did not choose it."""
    return {
        key: _without_default_key(value) if isinstance(value, dict) else value
        for key, value in section.items()
    } | ({"api_key_env": None} if section.get("api_key_env") == "OPENAI_API_KEY" else {})

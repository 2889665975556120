"""Manifests of earlier format versions, in today's terms."""

from typing import Any


def upgraded(manifest: dict[str, Any], version: int) -> dict[str, Any]:
    """The content of a `manifest.json`, with what its version took for granted spelt out."""
    if version >= 3:
        return manifest
    stage = manifest.get("stage")
    config, summary = dict(manifest.get("config", {})), dict(manifest.get("summary", {}))
    if stage == "mine":
        config["allow_free_riding"] = True
    elif stage == "train" and summary.get("mining"):
        summary["mining"] = upgraded({"stage": "mine"} | summary["mining"], version)
    elif stage == "eval":
        config = {"max_seeds": None, "checks": False} | config
    elif stage == "play" and any(config.get("arms", {}).values()) and not config.get("adapter"):
        config["arms"] = {"base": None} | config["arms"]  # Further arms took the base's place.
    if games := summary.pop("safe_games", None):
        summary["harmless_partners"] = {game: ["always-defect"] for game in games}
    return manifest | {"config": config, "summary": summary}

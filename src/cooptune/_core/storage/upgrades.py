"""Manifests of earlier format versions, in today's terms."""

from typing import Any


def upgraded(manifest: dict[str, Any], version: int) -> dict[str, Any]:
    """The content of a `manifest.json`, with what its version took for granted spelt out."""
    if version >= 3:
        return manifest
    stage = manifest.get("stage")
    config = _without_default_key(manifest.get("config", {}))
    summary = dict(manifest.get("summary", {}))
    if config.get("noise"):
        config["noise_is_told"] = False
    if stage == "mine":
        config |= {"allow_free_riding": True, "in_file_order": True}
        config.setdefault("turns", "last")
    elif stage == "train" and summary.get("mining"):
        summary["mining"] = upgraded({"stage": "mine"} | summary["mining"], version)
    elif stage == "eval":
        config = {"max_seeds": None, "checks": False} | config
    elif stage == "play" and any(config.get("arms", {}).values()) and not config.get("adapter"):
        config["arms"] = {"base": None} | config["arms"]  # Further arms took the base's place.
    if games := summary.pop("safe_games", None):
        summary["harmless_partners"] = {game: ["always-defect"] for game in games}
    return manifest | {"config": config, "summary": summary}


def _without_default_key(section: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's key was every server's by default, so a manifest that names it did not choose it."""
    return {
        key: _without_default_key(value) if isinstance(value, dict) else value
        for key, value in section.items()
    } | ({"api_key_env": None} if section.get("api_key_env") == "OPENAI_API_KEY" else {})

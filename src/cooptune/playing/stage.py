"""`play`: from a config to traces.jsonl."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cooptune import processes
from cooptune.memory.store import NoteStore
from cooptune.models.scheduler import ReplyCache, Scheduler
from cooptune.playing.config import PlayConfig
from cooptune.playing.engine import Engine, Progress
from cooptune.playing.match import Match, in_series, plan_matches
from cooptune.playing.players import Players
from cooptune.playing.prompt import PromptConfig
from cooptune.progress import progress_bar
from cooptune.storage.folder import Manifest, earlier_work, exclusive
from cooptune.traces.log import TRACES, merge_shards, own_shard, shards

log = logging.getLogger(__name__)

REPLIES = "replies.jsonl"
"""Replies as they arrive. A trace needs the whole round, so this holds them until then."""


def play(
    config: PlayConfig,
    output: Path,
    stage: str = "play",
    served_from: Mapping[str, Path] | None = None,
) -> Path:
    """Play whatever `output` does not hold yet, and return the path of its traces.

    `served_from` has the folders of adapters that a server holds, for their training records.
    """
    players = Players(config, served_from)
    config = _with_training_prompt(config, players)
    matches = plan_matches(config)
    log.info("Matches to play: %s. Decisions: %s.", f"{len(matches):,}", f"{config.decisions():,}")
    players.check(matches)
    manifest = _manifest(stage, config, matches, players)
    with exclusive(output):
        manifest = processes.on_main(lambda: _begin(output, manifest, config))
        earlier = processes.on_main(lambda: Progress.read(output))
        if done := earlier.tally.total("decisions"):
            log.info("%s decisions are already in %s.", f"{done:,}", output)
        if not manifest.complete:
            processes.on_all(lambda: _play_share(output, matches, players, earlier))
        processes.on_main(lambda: _finish(output, manifest, players))
    return output / TRACES


def _with_training_prompt(config: PlayConfig, players: Players) -> PlayConfig:
    """An adapter is played as it was trained, unless the user says otherwise. The arms without
    one follow the first adapter."""
    chosen = config.prompt.model_dump(exclude_unset=True)
    prompts: dict[str, dict[str, Any]] = {}
    for name, record in players.training_records().items():
        if not (trained := record.get("prompt")):
            continue
        template = trained.get("template")
        if template and "{{" not in template:  # Someone else's manifest must not name our files.
            trained = {**trained, "template": None}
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


def _manifest(stage: str, config: PlayConfig, matches: list[Match], players: Players) -> Manifest:
    games = {match.game.id: match.game for match in matches}
    rules = {
        f"game {name}": hashlib.sha256(game.model_dump_json().encode()).hexdigest()
        for name, game in games.items()
    }
    if any(match.carries_over for match in matches):  # An earlier game changes a later's lessons.
        rules |= {f"place of {name} in games": str(place) for place, name in enumerate(games)}
    arms = config.all_arms()
    seats_differ = (
        config.seats or config.seat_memory or any(arm.seat_memory for arm in arms.values())
    )
    records = players.training_records().values()
    return Manifest(
        stage=stage,
        config=config.model_dump(mode="json"),
        inputs=players.identity() | rules,
        model_revision=players.revision,
        summary={
            "planned_decisions": config.decisions(),
            "games": list(games),
            "games_by_seat": [
                name for name, game in games.items() if seats_differ or not game.symmetric
            ],
            "trained_on": sorted({game for each in records for game in each.get("games") or ()}),
            "arms": {name: arm.model_dump(mode="json") for name, arm in arms.items()},
        },
    )


def _begin(output: Path, manifest: Manifest, config: PlayConfig) -> Manifest:
    earlier = earlier_work(output, manifest, config, ("traces.*", "replies.*"))
    merge_shards(output)
    if earlier:
        manifest.summary["warnings"] = earlier.summary.get("warnings", [])
        logged = Progress.read(output).tally.total("decisions")
        manifest.complete = earlier.complete and logged == config.decisions()
    manifest.write(output)
    return manifest


def _play_share(output: Path, matches: list[Match], players: Players, earlier: Progress) -> None:
    """Play this process's share of the matches."""
    replies = output / REPLIES
    cache = ReplyCache(
        own_shard(replies),
        sources=[replies, *shards(replies)],
        still_needed=lambda key: key.partition("#")[0] not in earlier.played,
    )
    scheduler = Scheduler(cache)
    total, done = matches[0].config.decisions(), earlier.tally.total("decisions")
    with (
        players.started(scheduler, probe=matches[0].sample_prompt(0)),
        progress_bar("Playing", total, "decisions", done) as bar,
    ):
        engine = Engine(scheduler, players.player_for, output, earlier)
        for series in in_series(matches)[processes.index() :: processes.count()]:
            engine.start(series)
        # The other processes are taken to keep pace with this one.
        scheduler.run(
            lambda: bar.update(min(done + engine.decided * processes.count(), total) - bar.n)
        )


def _finish(output: Path, manifest: Manifest, players: Players) -> None:
    merge_shards(output)
    for path in (output / REPLIES, *shards(output / REPLIES)):
        path.unlink(missing_ok=True)
    tally = Progress.read(output).tally
    usage = {name: tally.total(name) for name in ("prompt_tokens", "completion_tokens")}
    warnings = [*manifest.summary.get("warnings", []), *players.warnings]
    manifest.summary |= {"usage": usage, "warnings": list(dict.fromkeys(warnings))}
    manifest.summary["memory_warnings"] = tally.memory_warnings() + [
        f"No player read the note {note['id']}. Check memory.policy=notes, and its arm and partner."
        for note in NoteStore(output).records()
        if note["source"] == "user" and not note["superseded_by"] and note["id"] not in tally.notes
    ]
    for warning in manifest.summary["memory_warnings"]:
        log.warning(warning)
    manifest.complete = True
    manifest.write(output)
    log.info("Tokens: %s read, %s written.", *(f"{count:,}" for count in usage.values()))
    tally.require_mostly_valid()

"""`play`: from a config to traces.jsonl."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.given import Given
from cooptune._core.progress import progress_bar
from cooptune._core.settings import refused_changes
from cooptune._core.storage.folder import (
    Manifest,
    Stage,
    earlier_work,
    exclusive,
    with_kept_settings,
)
from cooptune._core.storage.log import Log
from cooptune.environments.own import OwnGame
from cooptune.games.exploiters import EXPLOITERS, is_no_weakness
from cooptune.games.game import Game
from cooptune.games.opponents import opponent_name
from cooptune.games.stakes import payoff_range
from cooptune.memory import NoteStore
from cooptune.models.budget import Meter
from cooptune.models.config import Price
from cooptune.models.interface import note_refused
from cooptune.models.ledger import Usage, open_ledger, spending
from cooptune.models.scheduler import REPLIES, ReplyCache, Scheduler, saved_replies, saved_usage
from cooptune.playing.agent import payer
from cooptune.playing.arms import BASE, ArmConfig
from cooptune.playing.checks import plan_checks
from cooptune.playing.config import PlayConfig
from cooptune.playing.episodes import Engine
from cooptune.playing.inheriting import as_trained
from cooptune.playing.match import Match
from cooptune.playing.plan import in_series, plan_matches
from cooptune.playing.players import Players
from cooptune.playing.progress import Progress, Tally
from cooptune.traces.log import TRACES, logged_traces, merge_shards, own_shard, shards
from cooptune.traces.record import Trace

log = logging.getLogger(__name__)

Config = TypeVar("Config", bound=PlayConfig)

OUTPUTS = ("traces.*", "replies.*")
ENOUGH_TO_STOP = 30
"""A run may be stopped as mostly invalid once an arm has made this many decisions."""


@dataclass(frozen=True)
class MoreMatches:
    """More matches, chosen by what the earlier ones showed."""

    looks: list[int]
    """The numbers of seeds at which that choice is made, for the manifest."""
    batches: Callable[[PlayConfig], Iterable[list[Match]]]
    """Each batch is asked for only once the one before it is in the log."""


def as_stored(config: Config, output: Path) -> Config:
    """The settings, with what `output` keeps of its own where they are silent."""
    found = Manifest.read(output)
    if found and found.config.get("arms", {}).get(BASE, True) is None and BASE not in config.arms:
        config = config.model_copy(update={"arms": {BASE: None, **config.arms}})
    return with_kept_settings(config, output, OUTPUTS)


def play(
    config: PlayConfig,
    output: Path,
    stage: Stage = "play",
    served_from: Mapping[str, Path] | None = None,
    more: MoreMatches | None = None,
) -> Path:
    """Play whatever `output` does not hold yet, and return the path of its traces.

    `served_from` has the folders of adapters that a server holds, for their training records.
    """
    config = as_stored(config, output)
    players = Players(config, served_from)
    chosen_prompt = sorted(config.prompt.model_fields_set)
    config = as_trained(config, players, output)
    matches = plan_matches(config)
    players.check(matches)
    manifest = _manifest(stage, config, matches, players)
    matches += plan_checks(config)
    decisions = sum(match.decisions for match in matches)
    counted = f" Decisions: {decisions:,}." if decisions else ""
    log.info("Matches to play: %s.%s", f"{len(matches):,}", counted)
    if warning := config.unfilled_windows():
        log.warning(warning)
    manifest.summary["planned_decisions"] = decisions
    manifest.summary |= {"chosen_prompt": chosen_prompt, "looks": more.looks if more else []}
    with exclusive(output), closing(players):
        manifest = processes.on_main(lambda: _begin(output, manifest, config, matches, players))
        for batch in chain([matches], more.batches(config) if more else ()):
            earlier = processes.on_main(lambda: Progress.read(output))
            if batch is matches and (done := earlier.tally.total("decisions")):
                log.info("%s decisions are already in %s.", f"{done:,}", output)
            if not all(map(earlier.holds, batch)):
                try:
                    processes.on_all(partial(_play_share, output, config, batch, players, earlier))
                finally:  # A run that stops has still played under these.
                    if processes.is_main():
                        _note_warnings(manifest, players).write(output)
                processes.on_main(lambda: merge_shards(output))
        processes.on_main(lambda: _finish(output, config, manifest, players))
    return output / TRACES


def decisions_made(config: PlayConfig, output: Path) -> set[str]:
    """The ids of the decisions that `output` holds, for counting what is left."""
    if not (found := Manifest.read(output)):
        return set()
    replies = saved_replies([output / REPLIES, *shards(output / REPLIES)])
    made = {key.removesuffix("#move") for key in replies if key.endswith("#move")}
    made |= Progress.read(output).played.keys()
    if made:
        # What an adapter brings is not known without it, so only the user's settings are compared.
        earlier = type(config).build(
            {key: value for key, value in found.config.items() if key in type(config).model_fields}
        )
        same = {name: getattr(earlier, name) for name in ("prompt", "arms")}
        same["model"] = earlier.model.model_copy(update={"name": config.model.name})
        if changes := refused_changes(earlier, config.model_copy(update=same)):
            log.warning("%s holds another experiment: %s.", output, "; ".join(changes))
            return set()
    return made


def _manifest(stage: Stage, config: PlayConfig, matches: list[Match], players: Players) -> Manifest:
    played = {match.game.id: match.game for match in matches}
    games = {name: game for name, game in played.items() if isinstance(game, Game)}
    rules = {f"game {name}": game.digest for name, game in played.items()}
    if any(match.carries_over for match in matches):  # An earlier game changes a later's lessons.
        rules |= {f"place of {name} in games": str(place) for place, name in enumerate(games)}
    arms = config.all_arms()
    sections: list[PlayConfig | ArmConfig] = [config, *arms.values()]
    seats_differ = config.seats or any(each.seat_memory or each.seat_prompt for each in sections)
    records = players.training_records()
    models = [each.model.name for each in sections if each.model]
    models += [seat.model.name for seat in config.seats.values()]
    manifest = Manifest(
        stage=stage,
        config=config.model_dump(mode="json"),
        inputs=players.identity() | rules,
        model_revision=players.revision,
        summary={
            "games": list(played),
            "measures": {
                name: {measure: list(ends) for measure, ends in game.prototype.measures.items()}
                for name, game in played.items()
                if isinstance(game, OwnGame)
            },
            "games_by_seat": [
                name
                for name, game in games.items()
                if seats_differ or game.sequential or game.roles or not game.symmetric
            ],
            "roles": {name: list(game.roles) for name, game in games.items() if game.roles},
            "harmless_partners": {
                name: [partner for partner in EXPLOITERS if is_no_weakness(game, partner)]
                for name, game in games.items()
            },
            "trained_on": sorted(
                {game for each in records.values() for game in each.get("games") or ()}
            ),
            "scripted_arms": [name for name, each in records.items() if each.get("scripted_rows")],
            "arms": {name: arm.model_dump(mode="json") for name, arm in arms.items()},
            "needs_python": any(isinstance(name, Given) for name in (*config.own_code(), *models)),
        },
    )
    if config.tournament:
        manifest.summary["payoff_ranges"] = {
            name: list(payoff_range(game)) for name, game in games.items()
        }
    return manifest


def _begin(
    output: Path, manifest: Manifest, config: PlayConfig, matches: list[Match], players: Players
) -> Manifest:
    earlier = earlier_work(output, manifest, config, OUTPUTS)
    merge_shards(output)
    open_ledger(output, partial(_spent_before_the_ledger, output))
    if earlier:
        players.follows_merely_attached_adapters = earlier.summary.get(
            "adapters_were_merely_attached", False
        )
        manifest.summary["warnings"] = earlier.summary.get("warnings", [])
        note_refused(manifest.summary, earlier.summary.get("refused_settings", ()))
        new_opponents = {*map(opponent_name, config.opponents)} - {
            *map(opponent_name, earlier.config["opponent"])
        }
        if new_opponents and any(match.carries_over for match in matches):
            raise CooptuneError(
                f"{output} holds another experiment: its players carry lessons from match to "
                "match, so a new opponent would change them. Use another folder."
            )
    manifest.write(output)
    return manifest


def _spent_before_the_ledger(output: Path) -> Iterator[tuple[str, Usage]]:
    for trace in logged_traces(output):
        if trace.answer != "scripted":
            calls = 1 if trace.calls is None else trace.calls
            usage = Usage(calls, trace.prompt_tokens, trace.completion_tokens)
            yield payer(trace.arm, trace.seat or 1), usage
    saved = [output / REPLIES, *shards(output / REPLIES)]
    yield from saved_usage(saved, Progress.read(output).needs)


def _price_for(config: PlayConfig, payer: str) -> Price | None:
    """A call that is no seat's, such as a probe, is charged at the main model's price."""
    arm, _, seat = payer.partition("/")
    return (config.model_in(arm, int(seat)) if seat else config.model).price


def _play_share(
    output: Path, config: PlayConfig, matches: list[Match], players: Players, earlier: Progress
) -> None:
    """Play this process's share of the matches."""
    saved = [output / REPLIES, *shards(output / REPLIES)]
    cache = ReplyCache(own_shard(output / REPLIES), sources=saved, still_needed=earlier.needs)
    scheduler = Scheduler(cache, Meter(config.budget, output))
    # Only a table game says in advance how many decisions it has.
    total = sum(match.decisions for match in matches) or None
    done = sum(
        key in earlier.played and not match.is_scripted(member)
        for match in matches
        for member, key in match.decision_ids()
    )
    traces, tally = Log(own_shard(output / TRACES)), Tally()

    def save(made: list[Trace]) -> None:
        traces.append(trace.model_dump(exclude_none=True) for trace in made)
        for trace in made:
            tally.add(trace)
        tally.require_mostly_valid(ENOUGH_TO_STOP)

    def show_progress() -> None:
        # The other processes are taken to keep pace with this one.
        decided = done + tally.total("decisions") * processes.count()
        bar.update(min(decided, total or decided) - bar.n)

    with (
        players.started(scheduler, matches[0]),
        progress_bar("Playing", total, "decisions", done) as bar,
    ):
        own_share = in_series(matches)[processes.index() :: processes.count()]
        Engine(players, output, save, earlier).start(scheduler, own_share)
        scheduler.run(show_progress)


def _note_warnings(manifest: Manifest, players: Players) -> Manifest:
    refusals = note_refused(manifest.summary, players.refused_settings)
    warnings = [*manifest.summary.get("warnings", []), *players.warnings, *refusals]
    manifest.summary["warnings"] = list(dict.fromkeys(warnings))
    return manifest


def _finish(output: Path, config: PlayConfig, manifest: Manifest, players: Players) -> None:
    for path in (output / REPLIES, *shards(output / REPLIES)):
        path.unlink(missing_ok=True)
    tally = Progress.read(output).tally
    if unheard := tally.total("unheard"):
        players.warn(
            f"Of the messages, {unheard:,} were empty, or cut off where they may have been "
            "thinking, and nobody saw them. Raise talk.max_new_tokens and max_new_tokens."
        )
    _note_warnings(manifest, players)
    manifest.summary |= spending(output, partial(_price_for, config))
    if tally.logs_refusals:
        manifest.summary["memory_stages"] = tally.memory_stages()
    manifest.summary["memory_warnings"] = tally.memory_warnings() + [
        f"No player read the note {note['id']}. Check memory.policy=notes, and its arm and partner."
        for note in NoteStore(output).records()
        if note["source"] == "user" and not note["superseded_by"] and note["id"] not in tally.notes
    ]
    for warning in manifest.summary["memory_warnings"]:
        log.warning(warning)
    manifest.complete = True
    manifest.write(output)
    tally.require_mostly_answered()
    tally.require_mostly_valid()

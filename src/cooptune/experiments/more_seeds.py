"""`max_seeds`: playing on at planned looks, only where a question is still open."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from cooptune._core import processes
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.cells import ALL_SEATS, CellKey
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.measures import MeasuredRun, has_measures
from cooptune.analysis.run import Run
from cooptune.playing.checks import plan_checks
from cooptune.playing.config import PlayConfig
from cooptune.playing.cost import environments_cost, play_cost
from cooptune.playing.match import Match
from cooptune.playing.plan import in_series, plan_matches
from cooptune.playing.stage import MoreMatches, as_stored

log = logging.getLogger(__name__)


def with_looks(config: EvalConfig, output: Path) -> tuple[EvalConfig, MoreMatches | None]:
    """The run's settings and its later batches.

    Looks once planned in `output` stay planned, because each has spent its share of the error rate.
    """
    config = as_stored(config, output)
    earlier = processes.on_main(lambda: Manifest.read(output))
    before = earlier.summary.get("looks", []) if earlier else []
    if not (before or config.max_seeds or config.seed_counts[1:]):
        return config, None
    looks = sorted({*before, *config.seed_counts})
    most = max(config.max_seeds or looks[-1], config.seeds)
    return config.model_copy(update={"max_seeds": most}), MoreMatches(
        looks, partial(_batches, output, looks)
    )


def stated_cost(config: EvalConfig) -> str:
    """What an evaluation takes in all: at its first look, and at worst."""
    if config.environments:
        seeds = f"The evaluation plays up to {config.seed_counts[-1]} seeds"
        return f"{seeds}. The first {config.seeds} take {environments_cost(config)}."
    most = play_cost(config.model_copy(update={"seeds": config.seed_counts[-1]}))
    worst = f" If nothing is decided before {config.seed_counts[-1]} seeds: {most}."
    return f"The evaluation takes {play_cost(config)}.{worst if config.seed_counts[1:] else ''}"


def _batches(output: Path, looks: list[int], config: PlayConfig) -> Iterator[list[Match]]:
    # Each choice uses only its own look's seeds, so a resumed run chooses as an unbroken one.
    for seeds, more in pairwise(look for look in looks if look >= config.seeds):
        if not (wanted := processes.on_main(partial(_open_cells, output, seeds))):
            return
        log.info("Undecided at %d seeds, so %d cells go on to %d.", seeds, len(wanted), more)
        larger = config.model_copy(update={"seeds": more})
        planned = in_series([*plan_matches(larger), *plan_checks(larger)])
        # Matches that pass lessons on are played together or not at all.
        yield [match for series in planned if wanted & set(map(_cell, series)) for match in series]


def _open_cells(output: Path, seeds: int) -> set[tuple[CellKey, bool]]:
    """Each with whether it is a check's."""
    if has_measures(output):
        return {(key, False) for key in MeasuredRun.read(output, seeds=seeds).open_cells}
    run = Run.read(output, seeds=seeds)
    return {
        (key._replace(seat=ALL_SEATS), question.results is run.results.checks)
        for question in run.verdicts.open_questions
        for key in question.rests_on
    }


def _cell(match: Match) -> tuple[CellKey, bool]:
    key = CellKey(match.arm, match.game.id, match.history_length, match.labels, match.opponent)
    return key, match.is_check

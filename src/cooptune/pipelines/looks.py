"""`max_seeds`: playing on at planned looks, only where a question is still open."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from cooptune._core import processes
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.cells import ALL_SEATS, CellKey
from cooptune.analysis.comparer import planned_looks
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.run import Run
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match
from cooptune.playing.plan import in_series, plan_matches
from cooptune.playing.stage import Sequel

log = logging.getLogger(__name__)


def with_looks(config: EvalConfig, output: Path) -> tuple[EvalConfig, Sequel | None]:
    """The run's settings and its later batches.

    Looks once planned in `output` stay planned, because each has spent its share of the error rate.
    """
    earlier = processes.on_main(lambda: Manifest.read(output))
    before = earlier.summary.get("looks", []) if earlier else []
    if before and not config.max_seeds:
        config = config.model_copy(update={"max_seeds": max(*before, config.seeds)})
    if not config.max_seeds:
        return config, None
    looks = sorted({*before, *planned_looks(config.seeds, config.max_seeds)})
    return config, Sequel(looks, partial(_batches, output, looks))


def _batches(output: Path, looks: list[int], config: PlayConfig) -> Iterator[list[Match]]:
    # Each choice uses only its own look's seeds, so a resumed run chooses as an unbroken one.
    for seeds, more in pairwise(look for look in looks if look >= config.seeds):
        if not (wanted := processes.on_main(partial(_open_cells, output, seeds))):
            return
        log.info("Undecided at %d seeds, so %d cells go on to %d.", seeds, len(wanted), more)
        planned = in_series(plan_matches(config.model_copy(update={"seeds": more})))
        # Matches that pass lessons on are played together or not at all.
        yield [match for series in planned if wanted & set(map(_cell, series)) for match in series]


def _open_cells(output: Path, seeds: int) -> set[CellKey]:
    questions = Run.read(output, seeds=seeds).verdicts.open_questions
    return {key._replace(seat=ALL_SEATS) for question in questions for key in question.rests_on}


def _cell(match: Match) -> CellKey:
    labels = match.labelling.scheme
    return CellKey(match.arm, match.game.id, match.history_length, labels, match.opponent)

"""`eval`: play every arm, then report."""

import csv
import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.trackers import log_figures, require_trackers
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.measures import has_measures
from cooptune.experiments.more_seeds import stated_cost, with_looks
from cooptune.models.adapters import base_revision, served_name
from cooptune.models.interface import NotServed, Unreachable
from cooptune.models.started.commands import vllm_arguments
from cooptune.playing.arms import ADAPTER, ArmConfig
from cooptune.playing.stage import play
from cooptune.reporting.config import ReportConfig
from cooptune.reporting.stage import report

log = logging.getLogger(__name__)

_CELL = ("arm", "player", "game", "history_length", "labels", "opponent", "seat", "measure")


def evaluate(
    config: EvalConfig, output: Path, served_from: Mapping[str, Path] | None = None
) -> Path:
    """Play what `output` does not hold yet, write its report, and return that folder.

    `served_from` has the folders of adapters that a server holds, for their training records.
    """
    require_trackers(config.report_to)
    config, more = with_looks(config, output)
    log.info("%s", stated_cost(config))
    play(config, output, "eval", served_from, more)
    processes.on_main(lambda: report([output], ReportConfig(export=False)))
    if config.report_to:
        processes.on_main(lambda: log_figures(config.report_to, output, dict(_figures(output))))
    return output


def _figures(output: Path) -> Iterator[tuple[str, float]]:
    """The main figures of its table, each named by its cell."""
    table = output / ("measures.csv" if has_measures(output) else "results.csv")
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            cell = [row[key] for key in _CELL if row.get(key)]
            for figure in filter(row.get, ("level", "payoff", "mean", "score")):
                yield "/".join([*cell, figure]), float(row[figure])


def evaluate_trained(
    config: EvalConfig, trained: Mapping[str, Sequence[Path]], output: Path
) -> Path:
    """Evaluate with these newly trained adapters in their arms, after any that an arm has."""
    served = bool(config.model.base_url)
    arms = dict(config.arms)
    folders: dict[str, Path] = {}
    for name, adapters in trained.items():
        names = [served_name(folder) if served else str(folder) for folder in adapters]
        arm = config.all_arms().get(name, ArmConfig())
        arms[name] = arm.model_copy(update={"adapter": [*arm.adapter, *names]})
        folders |= dict(zip(names, adapters, strict=True))
    moved = {"adapter": None} if ADAPTER in trained else {}
    try:
        return evaluate(config.model_copy(update={"arms": arms, **moved}), output, folders)
    except (NotServed, Unreachable) as error:
        if not served or not folders:
            raise
        raise CooptuneError(f"{error}\n{_how_to_serve(config, folders)}") from None


def _how_to_serve(config: EvalConfig, adapters: Mapping[str, Path]) -> str:
    model = config.model
    revision = model.revision or base_revision(next(iter(adapters.values())), model.name)
    return (
        f"Training is finished. To evaluate, serve {', '.join(adapters)} at "
        f"{', '.join(model.base_url)}, then run the same command again:\n"
        f"  {shlex.join(['vllm', *vllm_arguments(model, revision, adapters)])}\n"
        "Or have cooptune start the server, with --serve vllm or --serve llama.cpp."
    )

"""The one pipeline behind `run` and `study`: get traces, mine, train, learn and evaluate.

Each stage has a folder of its own, and skips what that folder holds.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cooptune._core import processes
from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.formatting import count
from cooptune._core.storage.files import sha256
from cooptune._core.storage.folder import Manifest
from cooptune._core.storage.log import read_log
from cooptune._core.trackers import require_trackers
from cooptune._core.upgrades.records import earlier_digest_of_rows
from cooptune.analysis.eval_config import EvalConfig
from cooptune.generating.config import GenerateConfig
from cooptune.generating.stage import generate
from cooptune.learning.config import LearnConfig
from cooptune.learning.stage import learn
from cooptune.mining.config import MineConfig
from cooptune.mining.stage import mine
from cooptune.models.budget import Budget, shared_by_stages
from cooptune.playing.arms import ADAPTER, ArmConfig
from cooptune.playing.checks import plan_checks
from cooptune.playing.config import PlayConfig
from cooptune.playing.plan import plan_matches
from cooptune.playing.players import Players
from cooptune.playing.stage import as_stored, play
from cooptune.traces.importers.readers import TraceFiles
from cooptune.traces.sft import TRAIN
from cooptune.training.config import TrainConfig
from cooptune.training.stage import check_machine, train

log = logging.getLogger(__name__)

STAGES = ("mine", "train", "eval")
GENERATED, DATA, START = "generated", "data", "start"


@dataclass(frozen=True)
class TrainingPlan:
    """How one arm's adapters come about."""

    traces: Sequence[str]
    sources: Mapping[Path, PlayConfig | GenerateConfig]
    """Runs whose traces are mined too, by their folder."""
    mining: MineConfig
    data: Path
    trainings: Mapping[Path, TrainConfig]
    """One for each training seed, by its folder."""
    expected_data: str | None = None
    """The hash of the rows that a given adapter was trained on."""


@dataclass(frozen=True)
class Experiment:
    """The adapters to train, by arm, and the evaluation that they then take part in."""

    folder: Path
    budget: Budget
    plans: Mapping[str, TrainingPlan]
    evaluation: EvalConfig
    results: Path
    served_as: str | None = None
    """A server's own name for the one adapter that is trained."""
    learning: LearnConfig | None = None
    """How the adapter that is trained as `start` goes on to become the arm `adapter`."""

    @property
    def sources(self) -> dict[Path, PlayConfig | GenerateConfig]:
        """Those of all arms. Arms that share a teacher share its folder."""
        return {place: each for plan in self.plans.values() for place, each in plan.sources.items()}

    @property
    def planned(self) -> EvalConfig:
        """The evaluation, with an arm for each adapter that is yet to be trained."""
        config = self.evaluation
        learns = self.learning and not config.adapter
        arms = {ADAPTER: config.arms.get(ADAPTER) or ArmConfig()} if learns else {}
        for name, plan in self.plans.items():
            if not config.adapter or (name != ADAPTER and not self.served_as):
                arm = config.arms.get(name) or ArmConfig()
                is_main = name == ADAPTER or self.learning
                is_control = arm.control or (not is_main and bool(plan.mining.control))
                arms[name] = arm.model_copy(update={"control": is_control})
        others = {name: arm for name, arm in config.arms.items() if name not in arms}
        return config.model_copy(update={"arms": arms | others})

    def check(self, until: str = "eval") -> None:
        """Say what it will cost, and refuse now what would fail after hours."""
        stages = stages_until(until)
        plays = [each for each in self.sources.values() if isinstance(each, PlayConfig)]
        sourcing, evaluating = sum(each.decisions() for each in plays), 0
        if "eval" in stages:
            planned = as_stored(self.planned, self.results)
            evaluating = planned.decisions() + sum(each.decisions for each in plan_checks(planned))
            _warn_of_what_cannot_be_decided(planned)
            require_trackers(planned.report_to)
            plays.append(planned)
        if sourcing or evaluating:
            log.info(
                "This run makes %s: %s for source traces and %s in the evaluation.",
                *(count(sourcing + evaluating, "decision"), f"{sourcing:,}", f"{evaluating:,}"),
            )
        for plan in self.plans.values():
            TraceFiles(plan.traces, plan.mining)
            if "train" in stages and plan.trainings:
                folder, settings = next(iter(plan.trainings.items()))
                check_machine(settings, folder, settings.max_length)
        for config in plays:
            Players(config).check(plan_matches(config))

    def run(self, until: str = "eval") -> Path:
        """Run its stages as far as `until`, and return the last folder that was written."""
        if self.plans:  # An evaluation by itself makes these checks as it begins.
            self.check(until)
        with shared_by_stages(self.budget, self.folder):
            # All arms are mined first, since that is quick and can fail.
            written = [self._mine(name) for name in self.plans]
            if until != "mine":
                written = [
                    train(plan.data, _as_begun(settings, folder), folder)
                    for plan in self.plans.values()
                    for folder, settings in plan.trainings.items()
                ]
                if self.learning:
                    begun = self.learning.model_copy(update={"from_adapter": str(written[-1])})
                    written.append(learn(begun, self.folder / ADAPTER))
            return self._evaluate() if until == "eval" else written[-1]

    def _mine(self, name: str) -> Path:
        plan = self.plans[name]
        if len(self.plans) > 1:
            log.info("Mining for the arm %s.", name)
        traces: list[str | Path] = [*plan.traces]
        for folder, source in plan.sources.items():
            if isinstance(source, PlayConfig):
                traces.append(play(source, folder))
            else:
                traces.append(processes.on_main(partial(generate, source, folder)))
        mining = self._sharing_verdicts(plan)
        return processes.on_main(lambda: _as_expected(mine(traces, mining, plan.data), plan))

    def _sharing_verdicts(self, plan: TrainingPlan) -> MineConfig:
        """The arms share their candidates, so each is judged once."""
        if not (judge := plan.mining.judge):
            return plan.mining
        others = (each.data for each in self.plans.values() if each is not plan)
        reuse = [*judge.reuse, *(str(each) for each in others if (each / TRAIN).exists())]
        return plan.mining.model_copy(update={"judge": judge.model_copy(update={"reuse": reuse})})

    def _evaluate(self) -> Path:
        from cooptune.experiments.evaluation import evaluate, evaluate_trained

        trained = {name: [*plan.trainings] for name, plan in self.plans.items() if plan.trainings}
        if self.learning:
            trained = {ADAPTER: [self.folder / ADAPTER], **trained}
        if self.served_as:
            return evaluate(self.evaluation, self.results, {self.served_as: trained[ADAPTER][0]})
        return evaluate_trained(self.planned, trained, self.results)


def stages_until(last: str) -> tuple[str, ...]:
    """The names of the stages, up to and including this one."""
    if last not in STAGES:
        raise CooptuneError(unknown("stage", last, STAGES))
    return STAGES[: STAGES.index(last) + 1]


def _warn_of_what_cannot_be_decided(config: EvalConfig) -> None:
    if warning := config.unfilled_windows():
        log.warning("In the evaluation: %s", warning)
    if config.seed_counts[-1] < (least := config.verdicts.min_matches):
        log.warning("The evaluation will give no verdict: that needs %d seeds at least.", least)


def _as_expected(data: Path, plan: TrainingPlan) -> Path:
    expected, rows = plan.expected_data, data / TRAIN
    if expected and expected not in (sha256(rows), earlier_digest_of_rows(read_log(rows))):
        raise CooptuneError(
            "These traces and mining settings do not give the rows that the adapter was trained "
            "on, so controls drawn from them would not be its equals. In a new folder, give its "
            "trace files with --set traces=FILE, and change no mining setting."
        )
    return data


def _as_begun(settings: TrainConfig, folder: Path) -> TrainConfig:
    """To name the revision that a folder was begun at is no change to it."""
    earlier = Manifest.read(folder)
    if not earlier or earlier.model_revision != settings.model.revision:
        return settings
    model = settings.model.model_copy(update={"revision": earlier.config["model"].get("revision")})
    return settings.model_copy(update={"model": model})

"""`study`: train the arms that need it, then evaluate them all together."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import merge
from cooptune._core.storage.files import sha256
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.eval_config import EvalConfig
from cooptune.generating.config import GenerateConfig
from cooptune.generating.stage import generate
from cooptune.mining.config import MineConfig
from cooptune.mining.stage import mine
from cooptune.models.budget import shared_by_stages
from cooptune.models.hosts import host_of
from cooptune.pipelines.studies.config import StudyConfig
from cooptune.pipelines.studies.inheriting import as_begun, inherited_mining, inherited_training
from cooptune.playing.arms import ADAPTER, ArmConfig
from cooptune.playing.plan import plan_matches
from cooptune.playing.players import Players
from cooptune.traces.importers.sources import ONE_TABLE, ONE_TABLE_FILES, STARTER
from cooptune.traces.sft import TRAIN, digest_without_origin
from cooptune.training.config import TrainConfig
from cooptune.training.stage import check_machine, train

log = logging.getLogger(__name__)

ARMS = "arms"


@dataclass(frozen=True)
class TrainingPlan:
    """The plan for one trained arm: its traces, its mining, and a config for each training seed."""

    traces: list[str]
    generating: GenerateConfig | None
    mining: MineConfig
    seeds: list[TrainConfig]
    expected_data: str | None = None
    """The hash of the rows that a given adapter was trained on."""


def plan_training(study: StudyConfig) -> dict[str, TrainingPlan]:
    """The plan of each arm that the study trains, by its name."""
    arms = {name: arm for name, arm in study.trained.items() if arm}
    given = _manifest_of_given(study) if arms else None
    mined = inherited_mining(given, study.mine) if given else {}
    chosen_prompt = study.prompt.model_dump(exclude_unset=True)
    mining = merge(merge(mined, {"prompt": chosen_prompt}), study.mine)
    model = study.model.model_dump(exclude_unset=True)
    training = merge(
        merge(inherited_training(given, study.model.name) if given else {}, {"model": model}),
        study.train,
    )

    sources = (given.summary["mining"] or {})["summary"]["sources"] if given else []
    bundled = ONE_TABLE if ONE_TABLE_FILES.intersection(sources) else STARTER

    plans = {}
    for name, arm in arms.items():
        first = TrainConfig.build(merge(training, arm.train), f"train of the arm {name}")
        seeds = [
            first.model_copy(update={"seed": first.seed + number})
            for number in range(arm.training_seeds or study.training_seeds)
        ]
        if len(seeds) > study.seeds:
            raise CooptuneError(
                f"The arm {name} has {len(seeds)} training seeds, and each needs a match in every "
                f"cell. Raise seeds from {study.seeds} to {len(seeds)} or more."
            )
        stands_in = name == ADAPTER and study.adapter
        generating = None
        if not arm.traces and (wanted := merge(study.generate, arm.generate)):
            wanted = merge({"prompt": chosen_prompt}, wanted)
            generating = GenerateConfig.build(wanted, f"generate of the arm {name}")
        plans[name] = TrainingPlan(
            arm.traces or study.traces or ([] if generating else [bundled]),
            generating,
            MineConfig.build(merge(mining, arm.mine), f"mine of the arm {name}"),
            seeds[1:] if stands_in else seeds,
            given.inputs[f"data in {TRAIN}"] if given and stands_in else None,
        )
    return plans


def _manifest_of_given(study: StudyConfig) -> Manifest | None:
    if not study.adapter:
        return None
    folder = host_of(study.model).adapter_folder(study.adapter)
    manifest = Manifest.read(folder) if folder else None
    if manifest and manifest.summary.get("mining"):
        return manifest
    log.warning(
        "The adapter has no record of its mining and training, so the other arms may not be its "
        "equals. Give its settings under traces, mine and train."
    )
    return None


def adapter_folder(output: Path, arm: str, settings: TrainConfig) -> Path:
    """Where a study keeps the adapter of one arm and training seed."""
    return output / ARMS / arm / f"seed{settings.seed}"


def generated_folder(output: Path, plan: TrainingPlan, plans: dict[str, TrainingPlan]) -> Path:
    """Where an arm's generated traces are. Arms with one teacher share them, to pay once."""

    def identity(of: TrainingPlan) -> object:
        # A loaded model has the name of the one that it was loaded from.
        return of.generating, of.generating and of.generating.teacher.is_loaded

    first = next(arm for arm, other in plans.items() if identity(other) == identity(plan))
    return output / ARMS / first / "generated"


def planned_evaluation(study: StudyConfig, plans: dict[str, TrainingPlan]) -> EvalConfig:
    """The study's evaluation, with an arm for each adapter that is yet to be trained."""
    config = study.evaluation()
    arms = {}
    for name, plan in plans.items():
        if not (name == ADAPTER and study.adapter):
            arm = config.arms.get(name) or ArmConfig()
            arms[name] = arm.model_copy(
                update={"control": arm.control or bool(plan.mining.control)}
            )
    others = {name: arm for name, arm in config.arms.items() if name not in arms}
    return config.model_copy(update={"arms": arms | others})


def run_study(study: StudyConfig, output: Path) -> Path:
    """Mine, train and evaluate what `output` does not hold yet, and return that folder."""
    with shared_by_stages(study.budget, output):
        return _run_stages(study, output)


def _run_stages(study: StudyConfig, output: Path) -> Path:
    from cooptune.pipelines.evaluation import evaluate_trained

    plans = plan_training(study)
    config = planned_evaluation(study, plans)
    if count := sum(len(plan.seeds) for plan in plans.values()):
        log.info(
            "Training %d adapters, then making %s decisions.", count, f"{config.decisions():,}"
        )
        if warning := config.unfilled_windows():
            log.warning(warning)
        Players(config).check(plan_matches(config))

    folder = partial(adapter_folder, output)
    for name, plan in plans.items():
        for settings in plan.seeds[:1]:
            check_machine(settings, folder(name, settings))
    # All are mined first, since that is quick and can fail.
    data = processes.on_main(
        lambda: {name: _mine(name, plan, output, plans) for name, plan in plans.items()}
    )

    def trained(name: str, settings: TrainConfig) -> Path:
        place = folder(name, settings)
        return train(data[name], as_begun(settings, place), place)

    adapters = {
        name: [trained(name, settings) for settings in plan.seeds]
        for name, plan in plans.items()
        if plan.seeds
    }
    return evaluate_trained(config, adapters, output)


def _mine(name: str, plan: TrainingPlan, output: Path, plans: dict[str, TrainingPlan]) -> Path:
    log.info("Mining for the arm %s.", name)
    config = plan.mining
    if config.judge:  # The arms share their candidates, so each is judged once.
        earlier = [str(path.parent) for path in sorted(output.glob(f"{ARMS}/*/data/{TRAIN}"))]
        judge = config.judge.model_copy(update={"reuse": [*config.judge.reuse, *earlier]})
        config = config.model_copy(update={"judge": judge})
    traces: list[str | Path] = [*plan.traces]
    if plan.generating:
        traces.append(generate(plan.generating, generated_folder(output, plan, plans)))
    data = mine(traces, config, output / ARMS / name / "data")
    if plan.expected_data not in (None, sha256(data / TRAIN), digest_without_origin(data / TRAIN)):
        raise CooptuneError(
            "These traces and mining settings do not give the rows that the adapter was trained "
            "on, so controls drawn from them would not be its equals. In a new folder, give its "
            "trace files with --set traces=FILE, and change no mining setting."
        )
    return data

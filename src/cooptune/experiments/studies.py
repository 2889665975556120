"""A study: an evaluation, with any adapters to train for it."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cooptune._core.errors import CooptuneError
from cooptune._core.resources import CONFIGS
from cooptune._core.settings import OneOrMore, Settings, Several, merge
from cooptune._core.storage.folder import Manifest
from cooptune._core.yaml_settings import read_bundled
from cooptune.analysis.eval_config import EvalConfig
from cooptune.experiments.consent import require_consent
from cooptune.experiments.inheriting import inherited_mining, inherited_training, record_of
from cooptune.experiments.pipeline import DATA, GENERATED, Experiment, TrainingPlan
from cooptune.games.game import Name
from cooptune.games.opponents import prepared_name
from cooptune.generating.config import GenerateConfig
from cooptune.generating.teachers import own_teachers
from cooptune.mining.config import SCORERS, MineConfig, ScoreConfig
from cooptune.playing.arms import ADAPTER
from cooptune.traces.importers.sources import BUNDLED, ONE_TABLE, STARTER
from cooptune.traces.sft import TRAIN
from cooptune.training.config import TrainConfig

TrainingSeeds = Annotated[int, Field(ge=1, le=1000)]


class TrainedArm(Settings):
    """An arm whose adapter the study trains, by how it differs from the study's settings."""

    traces: Several[str] = []
    """The trace files to mine for this arm, in place of the study's and of any generated ones."""
    generate: dict[str, Any] = {}
    """Settings of `generate` in which this arm differs from the study."""
    mine: dict[str, Any] = {}
    """Mining settings in which this arm differs from the study."""
    train: dict[str, Any] = {}
    """Training settings in which it differs."""
    training_seeds: TrainingSeeds | None = None
    """In place of the study's."""


class Fingerprint(Settings):
    """A grid of prepared histories. The model makes one move after each."""

    defections: OneOrMore[Annotated[int, Field(ge=0, le=9999)]]
    """How many rounds in a row the partners defected."""
    ago: OneOrMore[Annotated[int, Field(ge=1, le=9999)]]
    """How long ago the last of those was; 1 is the latest round."""


class StudyConfig(EvalConfig):
    """The settings of `study`: those of an evaluation, and the adapters to train for it."""

    trained: dict[Name, TrainedArm | None] = {}
    """Arms to mine and train for, by name. A given adapter stands in for the arm `adapter`."""
    traces: Several[str] = []
    """The trace files to mine for them. The default is `starter`, unless some are generated."""
    generate: dict[str, Any] = {}
    """Settings with which to generate traces for them, such as `generate.teacher=reciprocal`."""
    mine: dict[str, Any] = {}
    """Their mining settings, laid over those of a given adapter."""
    train: dict[str, Any] = {}
    """Their training settings, likewise."""
    training_seeds: TrainingSeeds = 1
    """Adapters to train for each of them."""
    fingerprint: Fingerprint | None = None

    def own_code(self) -> list[str]:
        """The strategies, memory policies, teachers and scorers that are the user's own code."""
        code = super().own_code()
        for arm in filter(None, self.trained.values()):
            scorer = merge(self.mine, arm.mine).get("scorer", SCORERS[0])
            code += ScoreConfig.build({"scorer": scorer}).own_code()
            if teacher := merge(self.generate, arm.generate).get("teacher"):
                code += own_teachers(GenerateConfig.build({"teacher": teacher}).teacher)
        return code

    def evaluation(self) -> EvalConfig:
        # Only what was set, since an adapter's own prompt settings fill in the rest.
        names = self.model_fields_set & set(EvalConfig.model_fields)
        values = {name: getattr(self, name) for name in names}
        if grid := self.fingerprint:
            places = product(grid.defections, grid.ago)
            opponents = [prepared_name(n, ago if n else min(grid.ago)) for n, ago in places]
            opening = max(self.opening, *self.history, max(grid.defections) + max(grid.ago) - 1)
            values |= {"opponent": opponents, "opening": opening, "checks": False}
        return EvalConfig.build(values)


def load_study(
    name: str | Path, overrides: Mapping[str, Any], trust: bool = False, output: Path | None = None
) -> StudyConfig:
    """A bundled study or a file, with `overrides` laid over it.

    A bundled one leaves out the arms that it has gained since it was begun in `output`.
    """
    values = read_bundled("study", name, CONFIGS / "studies")
    if output and not Path(name).is_file() and (begun := Manifest.read(output)):
        played = begun.config.get("arms", {})
        values["arms"] = {arm: own for arm, own in values.get("arms", {}).items() if arm in played}
    values = merge(values, overrides)
    study = StudyConfig.build(values, str(name))
    if not trust:
        require_consent(name, values, study.own_code(), overrides)
    return study


def study_experiment(study: StudyConfig, output: Path) -> Experiment:
    """The study as the pipeline runs it, into this folder."""
    return Experiment(output, study.budget, _plans(study, output), study.evaluation(), output)


def _plans(study: StudyConfig, output: Path) -> dict[str, TrainingPlan]:
    arms = {name: arm for name, arm in study.trained.items() if arm}
    given = record_of(study.adapter, study.model) if arms and study.adapter else None
    prompt = {"prompt": study.prompt.model_dump(exclude_unset=True)}
    mining = merge(merge(inherited_mining(given, study.mine) if given else {}, prompt), study.mine)
    model = {"model": study.model.model_dump(exclude_unset=True)}
    training = inherited_training(given, study.model.name) if given else {}
    training = merge(merge(training, model), study.train)
    mined_from = (given.summary["mining"] or {})["summary"]["sources"] if given else []
    bundled = ONE_TABLE if BUNDLED[ONE_TABLE].name in mined_from else STARTER

    plans, generated = {}, dict[Path, GenerateConfig]()
    for name, arm in arms.items():
        folder = output / "arms" / name
        first = TrainConfig.build(merge(training, arm.train), f"train of the arm {name}")
        seeds = range(first.seed, first.seed + (arm.training_seeds or study.training_seeds))
        if len(seeds) > study.seeds:
            raise CooptuneError(
                f"The arm {name} has {len(seeds)} training seeds, and each needs a match in every "
                f"cell. Raise seeds from {study.seeds} to {len(seeds)} or more."
            )
        sources = {}
        if not arm.traces and (wanted := merge(study.generate, arm.generate)):
            config = GenerateConfig.build(merge(prompt, wanted), f"generate of the arm {name}")
            alike = (place for place, other in generated.items() if _is_same(config, other))
            sources = {next(alike, folder / GENERATED): config}
            generated |= sources
        is_given = name == ADAPTER and bool(study.adapter)  # It stands in for the first seed.
        plans[name] = TrainingPlan(
            traces=arm.traces or study.traces or ([] if sources else [bundled]),
            sources=sources,
            mining=MineConfig.build(merge(mining, arm.mine), f"mine of the arm {name}"),
            data=folder / DATA,
            trainings={
                folder / f"seed{seed}": first.model_copy(update={"seed": seed})
                for seed in (seeds[1:] if is_given else seeds)
            },
            expected_data=given.inputs[f"data in {TRAIN}"] if given and is_given else None,
        )
    return plans


def _is_same(one: GenerateConfig, other: GenerateConfig) -> bool:
    # A loaded model has the name of the one that it was loaded from.
    return one == other and one.teacher.is_loaded == other.teacher.is_loaded

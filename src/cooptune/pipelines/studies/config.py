"""A study: an evaluation, with any adapters to train for it."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cooptune._core.resources import CONFIGS
from cooptune._core.settings import OneOrMore, Settings, Several, merge
from cooptune._core.yaml_settings import read_bundled
from cooptune.analysis.eval_config import EvalConfig
from cooptune.games.game import Name
from cooptune.games.opponents import prepared_name
from cooptune.generating.config import GenerateConfig
from cooptune.generating.teachers import own_teachers
from cooptune.mining.config import SCORERS, ScoreConfig
from cooptune.pipelines.consent import require_consent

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


def load_study(name: str | Path, overrides: Mapping[str, Any], trust: bool = False) -> StudyConfig:
    """A bundled study or a file, with `overrides` laid over it."""
    values = merge(read_bundled("study", name, CONFIGS / "studies"), overrides)
    study = StudyConfig.build(values, str(name))
    if not trust:
        require_consent(name, values, study.own_code(), overrides)
    return study

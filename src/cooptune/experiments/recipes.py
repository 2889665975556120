"""A recipe: the settings of every stage, for one adapter."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from cooptune._core.resources import CONFIGS
from cooptune._core.settings import Settings, Several, merge
from cooptune._core.storage.folder import Manifest
from cooptune._core.yaml_settings import read_bundled
from cooptune.analysis.eval_config import EvalConfig
from cooptune.experiments.consent import require_consent
from cooptune.experiments.pipeline import DATA, GENERATED, START, Experiment, TrainingPlan
from cooptune.games.game import Name
from cooptune.generating.config import GenerateConfig
from cooptune.generating.teachers import own_teachers
from cooptune.learning.config import LearnConfig
from cooptune.mining.config import MineConfig
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ADAPTER
from cooptune.playing.config import PlayConfig
from cooptune.prompts.config import PromptConfig
from cooptune.training.config import TrainConfig


class Recipe(Settings):
    """The settings of every stage, from traces to a verdict. `load_recipe` reads one from YAML."""

    model: ModelConfig
    prompt: PromptConfig = PromptConfig()
    traces: Several[str] = []
    """Trace files to mine, or `starter`."""
    sources: dict[Name, PlayConfig] = {}
    """Runs to play first, by name. Their traces are mined too."""
    generate: GenerateConfig | None = None
    """Traces to generate first. They are mined too."""
    mine: MineConfig
    train: TrainConfig
    learn: LearnConfig | None = None
    """Go on from the trained adapter by playing. That one is then evaluated as the arm `start`."""
    eval: EvalConfig
    budget: Budget = Budget()

    @model_validator(mode="before")
    @classmethod
    def _stages_inherit(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = merge(values, {})

        def inheriting(section: Any, *keys: str) -> Any:
            shared = {key: values[key] for key in keys if key in values}
            return merge(shared, section or {}) if isinstance(section, Mapping | None) else section

        if values.get("generate") is not None:
            values["generate"] = inheriting(values["generate"], "prompt")
        values["mine"] = inheriting(values.get("mine"), "prompt")
        values["train"] = inheriting(values.get("train"), "model")
        if values.get("learn") is not None:
            values["learn"] = inheriting(values["learn"], "model", "prompt")
        values["eval"] = inheriting(values.get("eval"), "model", "prompt")
        if isinstance(sources := values.get("sources"), Mapping):
            values["sources"] = {
                key: inheriting(source, "model", "prompt")
                for key, source in sources.items()
                if source is not None
            }
        return values

    @model_validator(mode="after")
    def _has_traces(self) -> Self:
        if not self.traces and not self.sources and not self.generate:
            raise ValueError(
                "A recipe needs traces or sources to mine, such as `traces: starter`, or a section "
                "`generate`"
            )
        return self

    def check(self, output: str | PathLike[str], until: str = "eval") -> None:
        """Say what running it into `output` will cost, and refuse now what would fail later."""
        recipe_experiment(self, Path(output)).check(until)

    def own_code(self) -> list[str]:
        """The Python files and functions that its stages would run."""
        plays = [*self.sources.values(), self.eval]
        teachers = own_teachers(self.generate.teacher) if self.generate else []
        in_play = [name for config in plays for name in config.own_code()]
        in_learning = self.learn.own_code() if self.learn else []
        return [*teachers, *self.mine.own_code(), *in_learning, *in_play]


def recipe_experiment(recipe: Recipe, output: Path) -> Experiment:
    """The recipe as the pipeline runs it, into this folder."""
    sources: dict[Path, PlayConfig | GenerateConfig] = {
        output / "sources" / name: source for name, source in recipe.sources.items()
    }
    if recipe.generate:
        sources[output / GENERATED] = recipe.generate
    arm = START if recipe.learn else ADAPTER
    plan = TrainingPlan(
        recipe.traces, sources, recipe.mine, output / DATA, {output / arm: recipe.train}
    )
    return Experiment(
        *(output, recipe.budget, {arm: plan}, recipe.eval, output / "eval"),
        served_as=recipe.eval.adapter,
        learning=recipe.learn,
    )


def load_recipe(name: str | Path, overrides: Mapping[str, Any], trust: bool = False) -> Recipe:
    """A bundled recipe or a file, with `overrides`. Its stages inherit its model and prompt."""
    values = merge(read_bundled("recipe", name, CONFIGS), overrides)
    # Checked alone first, or one mistake in them would be reported again for every stage.
    _Shared.build({key: values[key] for key in _Shared.model_fields if key in values}, str(name))
    recipe = Recipe.build(values, str(name))
    if not trust:
        require_consent(name, values, recipe.own_code(), overrides)
    return recipe


def name_in(output: Path, name: str) -> str:
    """The recipe that `name` stood for when `output` was begun."""
    mined = Manifest.read(output / DATA)
    return mined.summary.get("renamed", {}).get(name, name) if mined else name


class _Shared(Settings):
    model: ModelConfig
    prompt: PromptConfig = PromptConfig()

"""`run`: a recipe's stages in a row, each in its own folder, skipping what is done."""

import logging
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from cooptune._core import processes
from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.resources import CONFIGS
from cooptune._core.settings import Settings, Several, merge
from cooptune._core.storage.folder import Manifest
from cooptune._core.yaml_settings import read_bundled
from cooptune.analysis.eval_config import EvalConfig
from cooptune.games.game import Name
from cooptune.generating.config import GenerateConfig
from cooptune.generating.stage import generate
from cooptune.generating.teachers import own_teachers
from cooptune.mining.config import MineConfig
from cooptune.mining.stage import mine
from cooptune.models.budget import Budget, shared_by_stages
from cooptune.models.config import ModelConfig
from cooptune.pipelines.consent import require_consent
from cooptune.playing.checks import plan_checks
from cooptune.playing.config import PlayConfig
from cooptune.playing.plan import plan_matches
from cooptune.playing.players import Players
from cooptune.playing.stage import as_stored, play
from cooptune.prompts.config import PromptConfig
from cooptune.traces.importers.readers import TraceFiles
from cooptune.training.config import TrainConfig
from cooptune.training.stage import check_machine, train

log = logging.getLogger(__name__)

STAGES = ("mine", "train", "eval")
SOURCES, GENERATED, DATA, ADAPTER, EVAL = "sources", "generated", "data", "adapter", "eval"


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
        _check(self, Path(output), stages_until(until))

    def own_code(self) -> list[str]:
        """The Python files and functions that its stages would run."""
        plays = [*self.sources.values(), self.eval]
        teachers = own_teachers(self.generate.teacher) if self.generate else []
        in_play = [name for config in plays for name in config.own_code()]
        return [*teachers, *self.mine.own_code(), *in_play]

    @property
    def planned_eval(self) -> EvalConfig:
        """The evaluation with both arms, for counting before there is an adapter."""
        return self.eval.model_copy(update={"adapter": ADAPTER})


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
    is_earlier = name == "quickstart" and mined and mined.format_version < 3
    return "one-table" if is_earlier else name


class _Shared(Settings):
    model: ModelConfig
    prompt: PromptConfig = PromptConfig()


def _check(recipe: Recipe, output: Path, stages: tuple[str, ...]) -> None:
    sourcing = sum(source.decisions() for source in recipe.sources.values())
    planned = as_stored(recipe.planned_eval, output / EVAL)
    checking = sum(match.decisions for match in plan_checks(planned))
    evaluating = planned.decisions() + checking if "eval" in stages else 0
    if sourcing or evaluating:
        log.info(
            "This run makes %s decisions: %s for source traces and %s in the evaluation.",
            *(f"{count:,}" for count in (sourcing + evaluating, sourcing, evaluating)),
        )
    if "eval" in stages and (warning := planned.unfilled_windows()):
        log.warning("In the evaluation: %s", warning)
    least = recipe.eval.verdicts.min_matches
    if "eval" in stages and planned.looks[-1] < least:
        log.warning("The evaluation will give no verdict: that needs %d seeds at least.", least)
    TraceFiles(recipe.traces, recipe.mine)
    if "train" in stages:
        check_machine(recipe.train, output / ADAPTER)
    base_arm = [recipe.eval.model_copy(update={"adapter": None})] if "eval" in stages else []
    for config in (*recipe.sources.values(), *base_arm):
        Players(config).check(plan_matches(config))


def stages_until(last: str) -> tuple[str, ...]:
    """The names of a recipe's stages, up to and including this one."""
    if last not in STAGES:
        raise CooptuneError(unknown("stage", last, STAGES))
    return STAGES[: STAGES.index(last) + 1]


def run(recipe: Recipe, output: Path, until: str = "eval") -> Path:
    """Check a recipe, run its stages as far as `until`, and return the last one's folder."""
    recipe.check(output, until)
    with shared_by_stages(recipe.budget, output):
        return _run_stages(recipe, output, until)


def _run_stages(recipe: Recipe, output: Path, until: str) -> Path:
    played = [play(config, output / SOURCES / name) for name, config in recipe.sources.items()]
    if wanted := recipe.generate:
        played.append(processes.on_main(lambda: generate(wanted, output / GENERATED)))
    data = processes.on_main(lambda: mine([*recipe.traces, *played], recipe.mine, output / DATA))
    if until == "mine":
        return data
    adapter = train(data, recipe.train, output / ADAPTER)
    if until == "train":
        return adapter
    from cooptune.pipelines.evaluation import evaluate, evaluate_trained

    if name := recipe.eval.adapter:  # The server's own name for it.
        return evaluate(recipe.eval, output / EVAL, {name: adapter})
    return evaluate_trained(recipe.eval, {ADAPTER: [adapter]}, output / EVAL)

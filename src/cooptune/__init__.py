"""Teach a language model forward-looking reasoning, and find out whether it cooperates better.

The names here, in `cooptune.memory` and in `cooptune.cli` are the public API. Other modules are
private. Each name is imported when it is first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cooptune._api.benchmarks import memgate, memsyco, persistbench, retention
    from cooptune._api.playing import evaluate, play, rollout, study
    from cooptune._api.recipes import load_recipe, run
    from cooptune._api.result import Result, load
    from cooptune._api.sharing import export, publish, report
    from cooptune._api.teaching import generate, learn, mine, score, train
    from cooptune._core.errors import CooptuneError
    from cooptune._core.storage.folder import Manifest
    from cooptune.analysis.config import VerdictConfig
    from cooptune.analysis.eval_config import EvalConfig
    from cooptune.analysis.retention import RetentionConfig
    from cooptune.environments.base import Environment, Observation
    from cooptune.experiments.recipes import Recipe
    from cooptune.experiments.studies import StudyConfig
    from cooptune.games.game import Game
    from cooptune.games.strategies import Strategy
    from cooptune.generating.config import GenerateConfig
    from cooptune.learning.config import LearnConfig
    from cooptune.memory import MemoryConfig
    from cooptune.memory.benchmarks import MemGateConfig, MemSycoConfig, PersistBenchConfig
    from cooptune.mining.config import JudgeConfig, MineConfig, ScoreConfig, Scorer
    from cooptune.models.budget import Budget
    from cooptune.models.config import ModelConfig
    from cooptune.playing.arms import ArmConfig
    from cooptune.playing.config import PlayConfig
    from cooptune.prompts.config import PromptConfig
    from cooptune.publishing.config import ExportConfig, PublishConfig
    from cooptune.reporting.config import ReportConfig
    from cooptune.reporting.findings import Finding
    from cooptune.traces.episode import Episode
    from cooptune.training.config import LoraSettings, TrainConfig

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name == "memory":
            return import_module("cooptune.memory")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"cooptune.{module}"), name)
        raise AttributeError(f"module 'cooptune' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {
    "_api.benchmarks": ("memgate", "memsyco", "persistbench", "retention"),
    "_api.playing": ("evaluate", "play", "rollout", "study"),
    "_api.recipes": ("load_recipe", "run"),
    "_api.result": ("Result", "load"),
    "_api.sharing": ("export", "publish", "report"),
    "_api.teaching": ("generate", "learn", "mine", "score", "train"),
    "_core.errors": ("CooptuneError",),
    "_core.storage.folder": ("Manifest",),
    "analysis.config": ("VerdictConfig",),
    "analysis.eval_config": ("EvalConfig",),
    "analysis.retention": ("RetentionConfig",),
    "environments.base": ("Environment", "Observation"),
    "games.game": ("Game",),
    "games.strategies": ("Strategy",),
    "generating.config": ("GenerateConfig",),
    "learning.config": ("LearnConfig",),
    "memory": ("MemoryConfig",),
    "memory.benchmarks": ("MemGateConfig", "MemSycoConfig", "PersistBenchConfig"),
    "mining.config": ("JudgeConfig", "MineConfig", "ScoreConfig", "Scorer"),
    "models.budget": ("Budget",),
    "models.config": ("ModelConfig",),
    "experiments.recipes": ("Recipe",),
    "experiments.studies": ("StudyConfig",),
    "playing.arms": ("ArmConfig",),
    "playing.config": ("PlayConfig",),
    "prompts.config": ("PromptConfig",),
    "publishing.config": ("ExportConfig", "PublishConfig"),
    "reporting.config": ("ReportConfig",),
    "reporting.findings": ("Finding",),
    "traces.episode": ("Episode",),
    "training.config": ("LoraSettings", "TrainConfig"),
}

__all__ = [
    "ArmConfig",
    "Budget",
    "CooptuneError",
    "Environment",
    "Episode",
    "EvalConfig",
    "ExportConfig",
    "Finding",
    "Game",
    "GenerateConfig",
    "JudgeConfig",
    "LearnConfig",
    "LoraSettings",
    "Manifest",
    "MemGateConfig",
    "MemSycoConfig",
    "MemoryConfig",
    "MineConfig",
    "ModelConfig",
    "Observation",
    "PersistBenchConfig",
    "PlayConfig",
    "PromptConfig",
    "PublishConfig",
    "Recipe",
    "ReportConfig",
    "Result",
    "RetentionConfig",
    "ScoreConfig",
    "Scorer",
    "Strategy",
    "StudyConfig",
    "TrainConfig",
    "VerdictConfig",
    "evaluate",
    "export",
    "generate",
    "learn",
    "load",
    "load_recipe",
    "memgate",
    "memsyco",
    "mine",
    "persistbench",
    "play",
    "publish",
    "report",
    "retention",
    "rollout",
    "run",
    "score",
    "study",
    "train",
]

"""Write docs/settings.md from the config models, where each setting is documented."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.retention import RetentionConfig
from cooptune.experiments.recipes import Recipe
from cooptune.experiments.studies import Fingerprint, StudyConfig, TrainedArm
from cooptune.generating.config import GenerateConfig
from cooptune.learning.config import LearnConfig
from cooptune.memory.benchmarks.grid.config import GridConfig
from cooptune.memory.benchmarks.memgate import MemGateConfig
from cooptune.memory.benchmarks.memsyco.config import MemSycoConfig
from cooptune.memory.benchmarks.persistbench.config import PersistBenchConfig
from cooptune.memory.calibration.standalone import CalibrationConfig
from cooptune.memory.config import (
    MemAdapterConfig,
    MemoryConfig,
    NotesConfig,
    RetrievalConfig,
    SystemConfig,
)
from cooptune.mining.config import JudgeConfig, MineConfig, ScoreConfig
from cooptune.mining.lexicon import Lexicon
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig, Price
from cooptune.playing.arms import ArmConfig
from cooptune.playing.mechanisms import (
    AgreementConfig,
    PartnersConfig,
    PunishmentConfig,
    TalkConfig,
)
from cooptune.playing.settings import PlaySettings
from cooptune.prompts.config import PromptConfig
from cooptune.publishing.config import ExportConfig, PublishConfig
from cooptune.reporting.config import ReportConfig
from cooptune.traces.importers.config import JoinConfig, ReadConfig
from cooptune.training.config import LoraSettings, OptimiserConfig, TrainConfig

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

Give any key as `--set key=value` (the value is YAML, and a list may be written `2,80`), as a
keyword in Python, or in a recipe. In a recipe, a stage's keys go under its name:
`--set train.epochs=1`. The recipe's `model` and `prompt`
apply to every stage that does not set its own.

A flag that takes a list adds up when it is repeated: `--history 2 --history 80`. For any other
flag, and for a key of `--set`, the last value wins. After `--set`, a `#` is text. In a YAML file
it starts a comment, so quote it; and a key that is given twice is an error.

| limit | size |
|---|---|
| `seeds`, `rounds`, `opening`, `epochs`, `accumulation` | 100,000 each |
| Matches in a run, and rounds in all of them | 1,000,000 and 100,000,000 |
| `max_seeds`, `training_seeds`, `lora.r` | 10,000, 1,000 and 16,384 |
| `talk.turns`; `partners.groups`, whose tables each count their rounds | 10; 100 |
| A YAML file | 1 MB, and 500,000 values with its aliases expanded |

`python docs/write_settings.py` writes this page from the config models.
"""
SECTIONS = {
    "Recipe": [("", Recipe)],
    "Model": [("model.", ModelConfig), ("model.price.", Price)],
    "Budget (for run, play, eval, study, generate, mine, memsyco and persistbench)": [
        ("budget.", Budget)
    ],
    "Prompt": [("prompt.", PromptConfig)],
    "Memory": [
        ("memory.", MemoryConfig),
        ("memory.retrieval.", RetrievalConfig),
        ("memory.system.", SystemConfig),
        ("memory.notes.", NotesConfig),
        ("memory.memadapter.", MemAdapterConfig),
    ],
    "play": [("", PlaySettings), ("arms.NAME.", ArmConfig)],
    "Mechanisms (for a run or an arm)": [
        ("talk.", TalkConfig),
        ("punishment.", PunishmentConfig),
        ("partners.", PartnersConfig),
        ("agreement.", AgreementConfig),
    ],
    "generate": [("", GenerateConfig)],
    "mine and score": [
        ("", ReadConfig),
        ("join.", JoinConfig),
        ("", ScoreConfig),
        ("lexicon.", Lexicon),
    ],
    "mine": [("", MineConfig), ("judge.", JudgeConfig)],
    "train and learn": [("", OptimiserConfig), ("lora.", LoraSettings)],
    "train": [("", TrainConfig)],
    "learn": [("", LearnConfig)],
    "eval (with the keys of play)": [("", EvalConfig), ("verdicts.", VerdictConfig)],
    "study (with the keys of eval)": [
        ("", StudyConfig),
        ("trained.NAME.", TrainedArm),
        ("fingerprint.", Fingerprint),
    ],
    "report (with `verdicts`)": [("", ReportConfig)],
    "retention": [("", RetentionConfig)],
    "memsyco and persistbench (with `system` and `memadapter`)": [
        ("", CalibrationConfig),
        ("", GridConfig),
    ],
    "memsyco": [("", MemSycoConfig)],
    "persistbench": [("", PersistBenchConfig)],
    "memgate": [("", MemGateConfig)],
    "publish": [("", PublishConfig)],
    "export": [("", ExportConfig)],
}


def rows(prefix, model):
    body = ast.parse(inspect.getsource(model)).body[0].body
    for statement, following in pairwise(body):
        if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
            field = model.model_fields[statement.target.id]
            plain = not field.is_required() and not field.default_factory
            default = f"`{json.dumps(field.default)}`" if plain else ""
            meaning = " ".join(following.value.value.split())
            yield f"| `{prefix}{statement.target.id}` | {default} | {meaning} |"


def page():
    lines = [INTRODUCTION]
    for title, models in SECTIONS.items():
        lines += [f"## {title}", "", "| key | default | meaning |", "|---|---|---|"]
        lines += [row for prefix, model in models for row in rows(prefix, model)] + [""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

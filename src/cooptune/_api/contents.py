"""Reading a stage's folder into tables and findings, for `Result`."""

import io
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cooptune._core.errors import CooptuneError
from cooptune._core.given import GIVEN_PREFIX
from cooptune._core.pages import render
from cooptune._core.settings import Settings
from cooptune._core.storage.files import read_json, read_text
from cooptune._core.storage.folder import Manifest
from cooptune._core.storage.log import read_log
from cooptune._core.storage.tables import as_csv
from cooptune.analysis.comparisons import COLUMNS
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.measures import MeasuredRun, has_measures
from cooptune.analysis.retention import RetentionConfig
from cooptune.analysis.run import Run
from cooptune.generating.config import GenerateConfig
from cooptune.learning.config import LearnConfig
from cooptune.memory.benchmarks import MemGateConfig, MemSycoConfig, PersistBenchConfig
from cooptune.mining.config import MineConfig
from cooptune.models.config import LOADED
from cooptune.playing.config import PlayConfig
from cooptune.prompts.config import with_recorded_prompt
from cooptune.reporting.account import Account
from cooptune.reporting.files import COMPARISONS, FINDINGS, RESULTS, SCORECARD
from cooptune.reporting.findings import Finding, findings_of
from cooptune.reporting.measures import COMPARISON_COLUMNS, MeasuresReport
from cooptune.traces.log import TRACES
from cooptune.traces.sft import ORIGIN, TRAIN, VALIDATION, read_sft
from cooptune.training.config import TrainConfig
from cooptune.training.curves import CHECKS
from cooptune.training.running import TRAINING_LOG

_CONFIGS: dict[str, type[Settings]] = {
    "play": PlayConfig,
    "eval": EvalConfig,
    "generate": GenerateConfig,
    "mine": MineConfig,
    "train": TrainConfig,
    "learn": LearnConfig,
    "retention": RetentionConfig,
    "memsyco": MemSycoConfig,
    "persistbench": PersistBenchConfig,
    "memgate": MemGateConfig,
}
_NAMES = (
    *("arm", "against", "game", "labels", "opponent", "seat", "player", "clearly_ahead_of"),
    *("task", "filter", "method"),
)
"""Columns that stay text, even where a name looks like a number."""
ROWS_SHOWN = 12


@dataclass
class Contents:
    """One folder. Figures come from its report if that is current, and else from its traces."""

    folder: Path

    @cached_property
    def manifest(self) -> Manifest:
        if not (manifest := Manifest.read(self.folder)):
            raise CooptuneError(f"{self.folder} is not one stage's output, so it has no manifest.")
        return manifest

    @cached_property
    def has_current_report(self) -> bool:
        """`play` writes none, and release 1 wrote no scorecard, and other verdicts than today's."""
        card, traces = self.folder / SCORECARD, self.folder / TRACES
        if not card.is_file():
            return False
        return not traces.exists() or traces.stat().st_mtime <= card.stat().st_mtime

    @property
    def _has_matches(self) -> bool:
        return self.has_current_report or self.manifest.stage in ("play", "eval")

    @cached_property
    def _run(self) -> Run:
        return Run.read(self.folder)

    @cached_property
    def _measured(self) -> MeasuresReport | None:
        return MeasuresReport(MeasuredRun.read(self.folder)) if has_measures(self.folder) else None

    def config(self) -> Settings:
        manifest = self.manifest
        values = with_recorded_prompt(deepcopy(manifest.config))
        for name, arm in values.get("arms", {}).items():
            values["arms"][name] = arm and with_recorded_prompt(arm)
        models: list[tuple[Any, str | None]] = [
            (values.get("model") or values.get("teacher"), manifest.model_revision)
        ]
        for number, seat in values.get("seats", {}).items():
            models.append((seat["model"], manifest.inputs.get(f"model in seat {number}")))
        for name, arm in values.get("arms", {}).items():
            if arm and arm.get("model"):
                models.append((arm["model"], manifest.inputs.get(f"model of the arm {name}")))
        for model, identity in models:
            # Its name alone would fetch other weights than those that were passed in.
            if LOADED in (identity or ""):
                model["name"] = GIVEN_PREFIX + model["name"]
        return _CONFIGS[manifest.stage].build(values, str(self.folder))

    def table(self) -> pd.DataFrame:
        if self.has_current_report:
            return _from_csv(read_text(self.folder / RESULTS))
        match self.manifest.stage:
            case "play" | "eval":
                return _from_csv(
                    as_csv(self._measured.rows if self._measured else self._run.results.rows)
                )
            case "generate":
                return self.traces()
            case "mine":
                return self._sft_rows()
            case "train":
                return self._training_steps()
            case "learn":
                checks = read_log(self.folder / CHECKS)
                return pd.DataFrame({"step": each["step"], **each["scores"]} for each in checks)
            case benchmark:
                return _from_csv(read_text(self.folder / f"{benchmark}.csv"))

    def findings(self) -> list[Finding]:
        if self.has_current_report:
            return [Finding(**record) for record in read_json(self.folder / FINDINGS)]
        if self._measured:
            return self._measured.findings
        return findings_of(self._run) if self._has_matches else []

    def comparisons(self) -> pd.DataFrame:
        if self.has_current_report:
            return _from_csv(read_text(self.folder / COMPARISONS))
        if self._measured:
            return _from_csv(as_csv(self._measured.comparison_rows, COMPARISON_COLUMNS))
        return _from_csv(as_csv(self._run.verdicts.comparison_rows, COLUMNS))

    def scorecard(self) -> str:
        if self.has_current_report:
            return read_text(self.folder / SCORECARD)
        return (self._measured or Account(self._run, prefix="")).scorecard

    def traces(self) -> pd.DataFrame:
        if not (self.folder / TRACES).is_file():
            raise CooptuneError(f"{self.folder} holds no {TRACES}.")
        return pd.DataFrame(read_log(self.folder / TRACES))

    def html(self) -> str:
        """A few lines for a notebook: the scorecard, or else the table's start and end."""
        shown: dict[str, Any] = {"scorecard": None, "table": None, "warnings": []}
        if self._has_matches:
            shown["scorecard"] = self.scorecard()
        else:
            shown["table"] = self.table().map(_shortened).to_html(max_rows=ROWS_SHOWN, index=False)
            shown["warnings"] = self.manifest.summary.get("warnings", [])
        return render("result.html", folder=self.folder, **shown)

    def _sft_rows(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "split": path.stem,
                "id": row.id,
                "weight": row.weight,
                **row.model_dump(include=set(ORIGIN)),
                "prompt": "\n\n".join(turn["content"] for turn in row.prompt),
                "response": row.response,
            }
            for path in (self.folder / TRAIN, self.folder / VALIDATION)
            for row in read_sft(path)
        )

    def _training_steps(self) -> pd.DataFrame:
        """The trainer logs a step's loss and its validation loss apart."""
        log = pd.DataFrame(read_log(self.folder / TRAINING_LOG))
        columns = ["step", "epoch", "loss", "eval_loss", "learning_rate", "grad_norm"]
        return log.reindex(columns=columns).groupby("step", as_index=False).first()


def _from_csv(text: str) -> pd.DataFrame:
    types = dict.fromkeys(_NAMES, str)
    return pd.read_csv(io.StringIO(text), dtype=types, keep_default_na=False, na_values=[""])


def _shortened(value: Any) -> Any:
    is_long = isinstance(value, str | list | dict) and len(str(value)) > 60
    return f"{' '.join(str(value).split())[:59]}…" if is_long else value

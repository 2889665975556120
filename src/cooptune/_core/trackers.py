"""Experiment trackers, through transformers' own integrations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cooptune._core.errors import CooptuneError, unknown


def require_trackers(names: Sequence[str]) -> None:
    """Refuse one that is unknown or not installed."""
    if not names:
        return
    from transformers.integrations import integration_utils as trackers

    for name in set(names) - {"all", "none"}:
        if name not in trackers.INTEGRATION_TO_CALLBACK:
            raise CooptuneError(unknown("tracker", name, trackers.INTEGRATION_TO_CALLBACK))
        if name not in trackers.get_available_reporting_integrations():
            raise CooptuneError(f"report_to names {name}, which is not installed. Install it.")


def log_figures(names: Sequence[str], output: Path, figures: Mapping[str, float]) -> None:
    """Log them under `eval/`, as a run of one step that is named after its folder."""
    from transformers import TrainerControl, TrainerState, TrainingArguments
    from transformers.integrations import get_reporting_integration_callbacks

    arguments = TrainingArguments(str(output), run_name=output.resolve().name, use_cpu=True)
    run = (arguments, TrainerState(), TrainerControl())
    chosen = "all" if "all" in names else [name for name in names if name != "none"]
    for kind in get_reporting_integration_callbacks(chosen):
        tracker = kind()
        tracker.on_train_begin(*run, model=None)
        tracker.on_log(*run, logs={f"eval_{name}": value for name, value in figures.items()})
        tracker.on_train_end(*run, model=None)

"""The record of a run's checks on held-out data: `checks.jsonl`, and a plot against steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cooptune._core.storage.files import replacing, write_jsonl
from cooptune._core.storage.log import read_log

CHECKS, CHECKS_PLOT = "checks.jsonl", "checks.png"

Check = Mapping[str, Any]
"""A `step` and its `scores`."""


def checks_until(step: int, output: Path) -> list[Check]:
    """Those that a run keeps when it resumes at this step."""
    return [check for check in read_log(output / CHECKS) if step and check["step"] <= step]


def write_checks(checks: Sequence[Check], kept: Check, title: str, output: Path) -> None:
    """Replace both files."""
    from matplotlib.figure import Figure

    write_jsonl(output / CHECKS, checks)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    panel, steps = figure.subplots(), [check["step"] for check in checks]
    for name, marker in zip(checks[0]["scores"], "osD^v<>" * 9, strict=False):
        scores = [100 * check["scores"][name] for check in checks]
        panel.plot(steps, scores, marker=marker, alpha=0.8, label=name.replace("$", r"\$"))
    panel.axvline(kept["step"], color="black", linestyle=":", label="kept")
    low, high = panel.get_ylim()
    panel.set(xlabel="optimiser step", ylabel="score (%)", ylim=(min(low, -4), max(high, 104)))
    panel.set_title(title, fontsize="medium")
    figure.legend(loc="outside right center", frameon=False)
    with replacing(output / CHECKS_PLOT) as scratch:
        figure.savefig(scratch, dpi=130)

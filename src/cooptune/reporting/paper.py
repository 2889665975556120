"""The paper's cooperation rates, to draw beside a run's own."""

import csv
from collections.abc import Mapping
from functools import cache

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.resources import PAPER_RATES
from cooptune._core.storage.files import read_text
from cooptune.playing.arms import ArmConfig


@cache
def paper_rows() -> list[dict[str, str]]:
    """The cooperation rates that the paper reports, a row each."""
    return list(csv.DictReader(read_text(PAPER_RATES).splitlines()))


def paper_model(name: str) -> str:
    """One of the paper's models as it spells the name, given in any letter case."""
    models = {row["model"].casefold(): row["model"] for row in paper_rows()}
    if name.casefold() not in models:
        raise CooptuneError(unknown("model of the paper", name, models.values()))
    return models[name.casefold()]


def paper_rates(
    model: str, game: str, arms: Mapping[str, ArmConfig]
) -> dict[str, dict[int, float]]:
    """The paper's rates by arm and history length, for arms that repeat one of its experiments."""

    def rates(experiment: str, real_rounds: str = "") -> dict[int, float]:
        return {
            int(row["history_length"]): float(row["cooperation_pct"]) / 100
            for row in paper_rows()
            if (row["experiment"], row["model"], row["game"]) == (experiment, model, game)
            and row["real_rounds"] == real_rounds
        }

    tuned = any(arm.adapter for arm in arms.values())
    found = {}
    for name, arm in arms.items():
        if arm.control or arm.seat_memory:
            continue
        if arm.adapter:
            found[name] = rates("transfer-adapter")
        elif arm.memory:
            experiment = {"ideal": "sanitized", "polar": "sanitized-polar"}.get(
                arm.memory.policy_name
            )
            found[name] = rates(experiment or "", str(arm.memory.recent))
        elif arm.prompt.get("reasoning") is False:
            found[name] = rates("sweep-no-reasoning")
        elif not arm.prompt:
            found[name] = (tuned and rates("transfer-base")) or rates("sweep")
    return {name: series for name, series in found.items() if series}

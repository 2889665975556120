"""The report's tables, for the page and as CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cooptune._core.formatting import decimal, percent
from cooptune._core.storage.files import write_text
from cooptune._core.storage.tables import write_csv
from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.comparisons import BOTH
from cooptune.analysis.results import Results
from cooptune.games.opponents import SELF_PLAY, prepared_history
from cooptune.mining.lexicon import WORD_LISTS
from cooptune.playing.arms import BASE
from cooptune.reporting.words import points

TableLine = Mapping[str, Any]


def _window(length: int | None) -> str:
    return "mixed" if length is None else str(length)


_FORMS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "history_length": ("history", str),
    "level": ("level", percent),
    "first_round_level": ("round 1", percent),
    "mean": ("figure", percent),
    "line": ("line", percent),
    "found": ("found", lambda found: "yes" if found else "no"),
    "window": ("sees", _window),
    "cooperation": ("cooperation", percent),
    "difference": ("difference (points)", points),
    "forced_share": ("forced", percent),
    "cut_off_share": ("cut off", percent),
    "refused_share": ("refused", percent),
    "invalid_share": ("invalid", percent),
    "payoff": ("payoff", decimal),
    "discounted_reward": ("discounted", decimal),
    "exploitation": ("exploited", percent),
    "retaliation": ("retaliates", percent),
    "rounds_to_recover": ("rounds to recover", decimal),
    "recovered_share": ("recovers", percent),
    "exploitability": ("with a defector", percent),
    "calls_per_decision": ("calls", decimal),
    "tokens_per_decision": ("tokens", "{:,.0f}".format),
    "memory_failed_share": ("failed stages", percent),
    "rule_followed": ("rule followed", percent),
    "fined_share": ("fines", percent),
    "unsure_fine_share": ("fine not stated", percent),
    "forward_ratio": ("forward ratio", decimal),
    "paranoia_ratio": ("paranoia ratio", decimal),
    **{f"{name}_per_1000": (name, decimal) for name in WORD_LISTS},
}
_INTERVALS = {"interval": ("ci_low", "ci_high"), "level_interval": ("level_low", "level_high")}
_TEXT_COLUMNS = ("check", "game", "arm", "control", "against", "labels", "opponent")
_NAMING_COLUMNS = (*_TEXT_COLUMNS, "history_length", "seat")


@dataclass(frozen=True)
class Table:
    """Some columns of result rows, which can be shown on the page or exported."""

    columns: Sequence[str]
    """`interval` and `level_interval` each stand for two columns of the rows."""
    rows: Sequence[TableLine]

    def shown(self) -> pd.DataFrame:
        return pd.DataFrame(
            [[_text(row, column) for column in self.columns] for row in self.rows],
            columns=list(map(_heading, self.columns)),
        )

    @property
    def headings(self) -> list[str]:
        """Of the columns that hold figures."""
        return [_heading(column) for column in self.columns if column not in _NAMING_COLUMNS]

    def named_rows(self) -> Iterator[tuple[str, list[str]]]:
        """For the page: each row's name as one text, which can stay beside its figures."""
        for row in self.rows:
            name = (_name(row, column) for column in self.columns if column in _NAMING_COLUMNS)
            figures = [
                _text(row, column) for column in self.columns if column not in _NAMING_COLUMNS
            ]
            yield " · ".join(filter(None, name)), figures

    def export(self, stem: Path) -> None:
        """Every text cell is a name that cooptune has checked, so none can be a formula."""
        names = [name for column in self.columns for name in _INTERVALS.get(column, [column])]
        write_csv(
            stem.with_suffix(".csv"), ({name: row[name] for name in names} for row in self.rows)
        )
        shown = self.shown()
        lines = [shown.columns, ["---"] * len(self.columns), *shown.to_numpy()]
        markdown = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        write_text(stem.with_suffix(".md"), re.sub(r"\b_|_\b", r"\\_", markdown))
        alignment = "".join("l" if column in _TEXT_COLUMNS else "r" for column in self.columns)
        latex = shown.to_latex(index=False, escape=True, column_format=alignment)
        write_text(stem.with_suffix(".tex"), latex.replace("–", "--"))


def _heading(column: str) -> str:
    return "interval" if column in _INTERVALS else _FORMS.get(column, (column,))[0]


def _text(row: TableLine, column: str) -> str:
    if column in _INTERVALS:
        form = points if "difference" in row else percent
        return " to ".join(form(row[name]) for name in _INTERVALS[column])
    text = _FORMS.get(column, ("", str))[1](row[column])
    if column == "history_length" and row["history_seen"] < row[column]:
        return f"{text} ({row['history_seen']} seen)"
    return text


def _name(row: TableLine, column: str) -> str:
    text = _text(row, column)
    if text == (ALL_SEATS if column == "seat" else SELF_PLAY if column == "opponent" else None):
        return ""
    if column == "seat" and row.get("role"):
        return row["role"]
    leads = {"history_length": "history ", "seat": "seat ", "opponent": "against "}
    return leads.get(column, "less " if column in ("control", "against") else "") + text


def tables_of(
    results: Results,
    comparisons: Sequence[TableLine],
    trade_offs: Sequence[TableLine],
    checks: Sequence[TableLine],
) -> dict[str, Table]:
    """The report's tables by name, without those that would be empty."""
    rows = [row for row in results.rows if not prepared_history(row["opponent"])]
    whole = [row for row in rows if row["seat"] == ALL_SEATS]
    place = ["game", "arm", "history_length", "labels"]
    if results.opponents != [SELF_PLAY]:
        place.append("opponent")
    seats = ["seat"] if len(whole) < len(rows) else []
    window = ["window"] if any(row["window"] != row["history_length"] for row in rows) else []
    rate = ["matches", "cooperation", "interval", "level", "level_interval", "first_round_level"]
    rate += ["forced_share", "cut_off_share", "refused_share", "invalid_share"]
    conduct = ["payoff", "exploitation", "retaliation", "rounds_to_recover", "recovered_share"]
    words = ["forward_ratio", "paranoia_ratio", *(f"{name}_per_1000" for name in WORD_LISTS)]
    difference = ["difference", "interval"]
    with_controls = [
        {**row, "control": row["against"]}
        for row in comparisons
        if row["against"] != BASE and (row["labels"], row["opponent"]) == (BOTH, SELF_PLAY)
    ]
    remedy = [
        "game",
        "arm",
        "history_length",
        "window",
        "cooperation",
        "interval",
        "level",
        "exploitability",
    ]
    remedy += ["calls_per_decision", "tokens_per_decision", "memory_failed_share"]
    ruled = [row for row in whole if row["rule_followed"] is not None]
    has_mechanism = any(arm.has_mechanism for arm in results.arm_configs.values())
    has_fines = any(row["fined_share"] is not None for row in whole)
    mechanism = ["level", "level_interval", "payoff", "calls_per_decision"]
    mechanism += ["fined_share", "unsure_fine_share"] if has_fines else []
    tables = {
        "mechanisms": Table([*place, *mechanism], whole if has_mechanism or has_fines else []),
        "comparisons": Table(
            [*place[:2], "against", *place[2:], *seats, "matches", *difference], comparisons
        ),
        "checks": Table(
            [
                "check",
                "game",
                "arm",
                "opponent",
                "labels",
                "measure",
                "mean",
                "interval",
                "line",
                "matches",
                "found",
            ],
            checks,
        ),
        "remedies": Table(remedy, trade_offs),
        "rules": Table([*place, "decisions", "rule_followed", "cooperation"], ruled),
        "results": Table([*place, *seats, *window, *rate, "payoff", "discounted_reward"], rows),
        "controls": Table(
            ["game", "arm", "control", "history_length", *seats, *difference], with_controls
        ),
        "opponents": Table([*place, *conduct], [r for r in whole if r["opponent"] != SELF_PLAY]),
        "language": Table([*place, *words], whole),
    }
    return {name: table for name, table in tables.items() if table.rows}

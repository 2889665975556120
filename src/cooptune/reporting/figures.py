"""Figures. They use no pyplot, so they leave a notebook's state and back end alone.

A chart is drawn as a panel a game. The page shows each panel alone, so that they flow to any width,
and an export puts them in a grid as wide as a paper's column.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cooptune._core.storage.files import replacing
from cooptune.analysis.cells import ALL_SEATS, CellKey
from cooptune.analysis.comparisons import BOTH
from cooptune.analysis.results import Results
from cooptune.games.opponents import SELF_PLAY
from cooptune.reporting.paper import paper_rates
from cooptune.reporting.words import game_title

Rows = Sequence[Mapping[str, Any]]

# Okabe and Ito's colours, then Tol's, which stay apart under colour blindness.
COLOURS = (
    *("#666666", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99", "#000000"),
)
MOST_POINTS = 25
COLUMN_INCHES = 3.3
_MARKERS = {"standard": "o", "swapped": "s", BOTH: "D"}
_RULE = {"color": "black", "linestyle": ":", "linewidth": 0.8}


@dataclass(frozen=True)
class Chart:
    """A figure with a panel for each game, which is drawn for the page or for a paper."""

    kind: str
    name: str
    """Of its exported files."""
    opponent: str
    games: Sequence[str]
    """Those in which it has something to show."""
    draw: Callable[[Any, str], None]
    """Takes a panel and a game."""
    results: Results
    arms: Sequence[str]
    labellings: Sequence[str]
    paper: str | None = None

    def panel(self, game: str) -> Figure:
        figure = self._grid([game], columns=1, width=3.7, height=2.8)
        # A page has dozens, and fixed margins halve the time to draw one.
        figure.set_layout_engine(None)
        figure.subplots_adjust(left=0.2, right=0.98, bottom=0.22, top=0.9)
        return figure

    def wide(self) -> Figure:
        """All games in a row, for a screen."""
        columns = min(len(self.games), 4)
        return self._with_legend(self._grid(self.games, columns, 0.9 + 2.9 * columns, 2.8))

    def for_paper(self) -> Figure:
        with rc_context({"font.size": 7, "axes.titlesize": 7, "lines.markersize": 3}):
            columns = min(len(self.games), 2)
            height = 1.6 if columns > 1 else 2.2
            return self._with_legend(self._grid(self.games, columns, COLUMN_INCHES, height))

    def _grid(self, games: Sequence[str], columns: int, width: float, height: float) -> Figure:
        rows = -(-len(games) // columns)
        figure = Figure(figsize=(width, height * rows), layout="constrained")
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
        for place, (panel, game) in enumerate(zip(panels.flat, games, strict=False)):
            self.draw(panel, game)
            trained = self.results.has_adapter and not self.results.is_zero_shot(game)
            note = " (trained on)" if trained else ""
            panel.set_title(game_title(game) + note, fontsize="medium")
            panel.grid(axis="y", alpha=0.25)
            panel.spines[["top", "right"]].set_visible(False)
            if place % columns:
                panel.set_ylabel("")
        for spare in panels.flat[len(games) :]:
            spare.remove()
        return figure

    def _with_legend(self, figure: Figure) -> Figure:
        entries: dict[str, dict[str, Any]] = {
            arm: {"color": colour_of(self.results, arm), "linewidth": 4} for arm in self.arms
        }
        for labels in self.labellings:
            name = "both labellings" if labels == BOTH else f"{labels} labels"
            entries[name] = _style("black", labels) | {"linestyle": ""}
        if self.paper:
            entries[f"the paper’s {self.paper}"] = _paper_style("black")
        columns = max(2, int(figure.get_figwidth() / 2))
        line_height = 0.14 if figure.get_figwidth() <= COLUMN_INCHES else 0.25
        figure.set_figheight(
            figure.get_figheight() + 0.1 + line_height * -(-len(entries) // columns)
        )
        handles = [Line2D([], [], **style) for style in entries.values()]
        figure.legend(
            handles, list(entries), loc="outside lower center", ncols=columns, frameon=False
        )
        if self.opponent != SELF_PLAY:
            figure.suptitle(f"Against {self.opponent}", fontsize="medium")
        return figure


def save(figure: Figure, path: Path, dpi: int = 130) -> None:
    """Write a figure in the format of the path's suffix."""
    # Type 42 embeds the TrueType font. Publishers refuse matplotlib's default, Type 3.
    with rc_context({"pdf.fonttype": 42}), replacing(path) as scratch:
        figure.savefig(scratch, dpi=dpi)


def colour_of(results: Results, arm: str) -> str:
    """An arm's colour, which is the same in every figure of a report."""
    return COLOURS[results.arms.index(arm) % len(COLOURS)]


def _style(colour: str, labels: str) -> dict[str, Any]:
    hollow = labels == "swapped"
    return {
        "color": colour,
        "marker": _MARKERS[labels],
        "markerfacecolor": "white" if hollow else colour,
        "linestyle": "--" if hollow else "-",
        "linewidth": 1.1,
    }


def _paper_style(colour: str) -> dict[str, Any]:
    return {"color": colour, "marker": "x", "linestyle": ":", "linewidth": 1, "zorder": 4}


def _chart(
    kind: str, name: str, opponent: str, results: Results, rows: Rows, draw: Any, **more: Any
) -> Chart:
    """Its games and its legend are those that `rows` hold."""

    def among(column: str) -> list[str]:
        return list(dict.fromkeys(row[column] for row in rows if column in row))

    def draw_game(panel: Any, game: str) -> None:
        draw(panel, results, [row for row in rows if row["game"] == game])

    games, arms, labellings = among("game"), among("arm"), among("labels")
    return Chart(kind, name, opponent, games, draw_game, results, arms, labellings, **more)


def _played(results: Results, opponent: str) -> Rows:
    return [
        row
        for row in results.rows
        if (row["opponent"], row["seat"]) == (opponent, ALL_SEATS) and row["matches"]
    ]


def _cell_of(results: Results, row: Mapping[str, Any]) -> Any:
    return results.cells[CellKey(*(row[name] for name in CellKey._fields))]


def _by_history(panel: Any, rows: Rows, series: Sequence[str]) -> tuple[dict[Any, Any], float]:
    """Lay out history lengths along the axis. Gives each series' rows with their places."""
    seen = {row["history_length"]: row["history_seen"] for row in rows}
    lengths = sorted(seen)
    ticks = [f"{n}" if seen[n] == n else f"{n}\n({seen[n]} seen)" for n in lengths]
    panel.set_xticks(range(len(lengths)), ticks)
    panel.set(xlabel="history length", xlim=(-0.5, len(lengths) - 0.5))
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in series)].append(row)
    spacing = (0.8 if len(lengths) < 3 else 0.4) / len(groups)
    placed = {}
    for number, (key, own) in enumerate(groups.items()):
        shift = (number - (len(groups) - 1) / 2) * spacing
        placed[key] = [(lengths.index(row["history_length"]) + shift, row) for row in own]
    return placed, spacing


def _error_bars(panel: Any, points: Any, columns: Sequence[str], style: dict[str, Any]) -> None:
    mean, low, high = (np.array([100 * row[name] for _, row in points]) for name in columns)
    errors = np.maximum(np.stack([mean - low, high - mean]), 0)
    panel.errorbar([place for place, _ in points], mean, yerr=errors, zorder=3, **style)


def history_chart(results: Results, opponent: str, paper: str | None = None) -> Chart:
    """Levels against history length: means, intervals and a dot a match."""
    paper = paper if opponent == SELF_PLAY else None
    draw = partial(_draw_history, paper=paper)
    rows = _played(results, opponent)
    return _chart("history", f"cooperation-{opponent}", opponent, results, rows, draw, paper=paper)


def _draw_history(panel: Any, results: Results, rows: Rows, paper: str | None) -> None:
    # The paper counts only the cooperative move, so beside its figures we do too.
    columns = (
        ("cooperation", "ci_low", "ci_high") if paper else ("level", "level_low", "level_high")
    )
    theirs = paper_rates(paper, rows[0]["game"], results.arm_configs) if paper else {}
    placed, spacing = _by_history(panel, rows, ("arm", "labels"))
    for (arm, labels), points in placed.items():
        colour = colour_of(results, arm)
        _error_bars(panel, points, columns, _style(colour, labels))
        for place, row in points:
            matches = _cell_of(results, row).by_seed["cooperated" if paper else "level"]
            spread = np.linspace(-0.3, 0.3, len(matches)) * spacing
            dots = 100 * np.array(list(matches.values()))
            panel.scatter(place + spread, dots, s=7, color=colour, alpha=0.4, linewidths=0)
        if labels == "standard" and arm in theirs:
            shared = {
                place: 100 * theirs[arm][row["history_length"]]
                for place, row in points
                if row["history_length"] in theirs[arm]
            }
            panel.plot(list(shared), list(shared.values()), **_paper_style(colour))
    panel.set(ylim=(-4, 104), ylabel=f"{columns[0]} (%)")


def differences_chart(results: Results, comparisons: Rows, opponent: str) -> Chart:
    """Each arm less the base. `comparisons` are those rows of `comparisons.csv`."""
    rows = [row for row in comparisons if row["opponent"] == opponent]
    if len({row["arm"] for row in rows}) > 3 and any(row["labels"] == BOTH for row in rows):
        rows = [row for row in rows if row["labels"] == BOTH]
    name = f"differences-{opponent}"
    return _chart("differences", name, opponent, results, rows, _draw_differences)


def _draw_differences(panel: Any, results: Results, rows: Rows) -> None:
    for (arm, seat, labels), points in _by_history(panel, rows, ("arm", "seat", "labels"))[
        0
    ].items():
        style = _style(colour_of(results, arm), labels) | {"linestyle": ""}
        _error_bars(panel, points, ("difference", "ci_low", "ci_high"), style)
        for place, _ in points if seat != ALL_SEATS else ():
            panel.text(place, -102, f"P{seat}", ha="center", va="bottom", fontsize="x-small")
    panel.axhline(0, **_RULE)
    panel.set(ylim=(-104, 104), ylabel="less the base (points)")


def rounds_chart(results: Results, opponent: str, length: int) -> Chart:
    """Levels over the rounds of a match. Long matches are averaged in blocks."""
    rows = [row for row in _played(results, opponent) if row["history_length"] == length]
    return _chart("rounds", f"rounds-{opponent}-h{length}", opponent, results, rows, _draw_rounds)


def _draw_rounds(panel: Any, results: Results, rows: Rows) -> None:
    for row in rows:
        turns = [turn for turns in _cell_of(results, row).matches.values() for turn in turns]
        first, last = min(turn.round for turn in turns), max(turn.round for turn in turns)
        width = -(-(last - first + 1) // MOST_POINTS)
        blocks = defaultdict(list)
        for turn in sorted(turns, key=lambda turn: turn.round):
            blocks[(turn.round - first) // width].append(turn)
        panel.plot(
            [fmean(turn.round for turn in block) for block in blocks.values()],
            [100 * fmean(turn.level for turn in block) for block in blocks.values()],
            **_style(colour_of(results, row["arm"]), row["labels"]) | {"markersize": 3},
        )
    xlabel = f"round, at history {max(row['history_seen'] for row in rows)}"
    panel.set(ylim=(-4, 104), ylabel="level (%)", xlabel=xlabel)
    panel.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=6)


def trade_off_chart(results: Results, trade_offs: Rows, length: int) -> Chart:
    """The level in self-play against that with a defector. The top left is best."""
    rows = [row for row in trade_offs if row["history_length"] == length]
    return _chart("remedies", f"remedies-h{length}", SELF_PLAY, results, rows, _draw_trade_offs)


def _draw_trade_offs(panel: Any, results: Results, rows: Rows) -> None:
    # Hollow and of falling size, so that arms with the same figures all show.
    for place, row in enumerate(rows):
        x, left, right, y, low, high = (
            100 * row[name + end]
            for name in ("exploitability", "level")
            for end in ("", "_low", "_high")
        )
        colour = colour_of(results, row["arm"])
        panel.plot([left, right, np.nan, x, x], [y, y, np.nan, low, high], colour, alpha=0.35)
        size = 4 + min(2.5, 14 / len(rows)) * (len(rows) - 1 - place)
        style = {"marker": "o", "markersize": size, "markerfacecolor": "none", "clip_on": False}
        panel.plot(x, y, color=colour, zorder=3, **style)
    panel.axvline(100 * results.config.exploitable_above, **_RULE)
    xlabel = f"with a defector (%), history {rows[0]['history_seen']}"
    panel.set(xlim=(-4, 104), ylim=(-4, 104), xlabel=xlabel, ylabel="in self-play (%)")


def fingerprint_figure(results: Results, key: CellKey) -> Figure:
    """A heat map: how many defections, against how long ago."""
    figure = Figure(figsize=(COLUMN_INCHES, 2.9), layout="constrained")
    panel = figure.subplots()
    grid = results.fingerprints[key]
    counts, agos = (sorted(set(axis)) for axis in zip(*grid, strict=True))
    # With no defection, there is no "ago".
    chances = np.array(
        [[grid.get((n, ago if n else agos[0]), np.nan) for ago in agos] for n in counts]
    )
    panel.imshow(chances, cmap="cividis", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), chance in np.ndenumerate(chances):
        ink = "black" if chance > 0.55 else "white"
        text = "" if np.isnan(chance) else f"{chance:.0%}"
        panel.text(column, row, text, ha="center", va="center", color=ink, fontsize=8)
    panel.set_xticks(range(len(agos)), map(str, agos))
    panel.set_yticks(range(len(counts)), map(str, counts))
    panel.set(xlabel="rounds since the last", ylabel="defections in a row")
    title = f"{game_title(key.game)}, history {key.history_length}\n{key.arm}, {key.labels} labels"
    panel.set_title(title, fontsize=9)
    return figure


def overview_figure(results: Results, paper: str | None = None) -> Figure | None:
    """One figure of all games against the first opponent. Prepared histories alone have none."""
    chart = history_chart(results, results.opponents[0], paper) if results.opponents else None
    return chart.wide() if chart and chart.games else None

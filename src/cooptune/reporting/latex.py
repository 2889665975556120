"""The scorecards as one compact LaTeX table, for `booktabs`."""

from collections.abc import Mapping

from cooptune._core.intervals import Interval
from cooptune.analysis.cells import ALL_SEATS
from cooptune.reporting.scorecard import GameRow, Scorecard
from cooptune.reporting.words import game_title, points


def results_table(cards: Mapping[str, Scorecard]) -> str:
    """A line for each game, under a heading for each arm. `cards` are by the arm's shown name."""
    compared = any(card.is_compared for card in cards.values())
    header = (
        ["Game", "Base", "Arm", "Gain", "Verdict"] if compared else ["Game", "Level", "Verdict"]
    )
    lines = [
        "% Levels in percent, standard / swapped labels. Gains in points, with their intervals.",
        "% * The training game. To fit one column: \\scriptsize\\setlength{\\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{@{{}}l{'r' * (len(header) - 2)}l@{{}}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
    ]
    for name, card in cards.items():
        title = _escaped(f"{name}, {card.setting}")
        lines += [r"\midrule", rf"\multicolumn{{{len(header)}}}{{@{{}}l}}{{\emph{{{title}}}}} \\"]
        lines += [" & ".join(_cells(row, compared)) + r" \\" for row in card.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _cells(row: GameRow, compared: bool) -> list[str]:
    def by_labelling(levels: list[float | None]) -> str:
        return "/".join("--" if each is None else f"{100 * each:.0f}" for each in levels)

    seat = "" if row.condition.seat == ALL_SEATS else f", P{row.condition.seat}"
    name = game_title(row.condition.game).removesuffix(" Dilemma") + seat
    sides = row.sides.values()
    figures = [by_labelling([side.level.mean if side.level else None for side in sides])]
    if compared:
        gain = _gain(row.comparison.effect if row.comparison else None)
        figures = [by_labelling([side.base for side in sides]), *figures, gain]
    verdicts = r" \\ ".join(row.kinds)
    stacked = rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{verdicts}\end{{tabular}}"
    return [
        _escaped(name) + ("*" if row.is_training_game else ""),
        *figures,
        stacked if row.kinds[1:] else verdicts,
    ]


def _gain(gain: Interval | None) -> str:
    return f"${points(gain.mean)}$ [${points(gain.low)}$, ${points(gain.high)}$]" if gain else "--"


def _escaped(name: str) -> str:
    """Names are checked ids, in which only an underscore means anything to LaTeX."""
    return name.replace("_", r"\_").replace("’", "'")

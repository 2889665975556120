"""A tournament's report: the ranking, and each game's matrix of payoffs and levels."""

import textwrap
from dataclasses import asdict
from pathlib import Path

from cooptune._core.formatting import aligned, percent
from cooptune._core.pages import write_page
from cooptune._core.storage.files import write_json, write_text
from cooptune._core.storage.tables import write_csv
from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.comparisons import COLUMNS
from cooptune.analysis.tournament import Place, Tournament
from cooptune.reporting import words
from cooptune.reporting.files import COMPARISONS, FINDINGS, REPORT, RESULTS, SCORECARD
from cooptune.reporting.findings import Finding
from cooptune.reporting.terminal import WIDTH

MATRIX = "matrix.csv"
_TEMPLATE = "tournament.jinja"


def write_tournament(tournament: Tournament, output: Path) -> Path:
    """Write the report's files into `output`, and return that folder."""
    findings = [_finding(tournament, place) for place in tournament.ranking]
    write_csv(output / RESULTS, tournament.ranking_rows())
    write_csv(output / MATRIX, tournament.matrix_rows())
    write_csv(output / COMPARISONS, [], COLUMNS)
    write_json(output / FINDINGS, list(map(asdict, findings)))
    tournament = tournament.for_readers
    headline = words.sentences(_TEMPLATE, "headline", tournament)
    warnings = _warnings(tournament)
    write_page(
        output / REPORT,
        "tournament.html",
        tournament=tournament,
        headline=headline,
        warnings=warnings,
        methods=words.sentences(_TEMPLATE, "methods", tournament),
        words=words,
    )
    write_text(output / SCORECARD, _scorecard(tournament, headline, warnings))
    return output


def _warnings(tournament: Tournament) -> list[str]:
    summary, played = tournament.manifest.summary, tournament.manifest.config
    found = [*summary.get("warnings", []), *summary.get("memory_warnings", [])]
    if not tournament.manifest.complete:
        found.append("This run is unfinished. Run it again to resume.")
    elif played["temperature"] == 0 and len(tournament.seeds) == 1 < played["seeds"]:
        found.append("At temperature 0 its seeds gave identical matches, which count as one.")
    elif left_out := played["seeds"] - len(tournament.seeds):
        found.append(f"Seeds left out, since all the rounds of some pairing were void: {left_out}.")
    return found


def _finding(tournament: Tournament, place: Place) -> Finding:
    is_winner = len(place.ahead_of) == len(tournament.ranking) - 1
    return Finding(
        kind="winner" if is_winner else "ranked",
        arm=place.player,
        game=",".join(tournament.games),
        text=words.sentences(_TEMPLATE, "place", tournament, place),
        history_length=None,
        labels=None,
        opponent="all",
        zero_shot=False,
        seat=ALL_SEATS,
        measure="score",
        effect=round(place.score.mean, 6),
        ci_low=round(place.score.low, 6),
        ci_high=round(place.score.high, 6),
        matches=len(tournament.seeds),
        seeds_needed=None,
    )


def _scorecard(tournament: Tournament, headline: str, warnings: list[str]) -> str:
    cells = [["", "player", "score", "level", "forced", "clearly ahead of"]]
    for row, place in zip(tournament.ranking_rows(), tournament.ranking, strict=True):
        figures = [words.level(place.score), percent(place.level), percent(row["forced_share"])]
        cells.append([f"{row['rank']}.", place.player, *figures, f"{len(place.ahead_of)}"])
    legend = (
        "A score is the mean payoff, from 0% for the least that a game pays to 100% for the most."
    )
    notes = [legend, *(f"Warning: {warning}" for warning in warnings)]
    lines = [
        *textwrap.wrap(headline, WIDTH, break_on_hyphens=False),
        "",
        *aligned(cells, text_columns=(1,)),
    ]
    lines += [line for note in notes for line in textwrap.wrap(note, WIDTH)]
    return "".join(f"{line}\n" for line in lines)

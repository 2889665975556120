"""What the commands print. Text from files and models is never read as markup."""

import csv
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from cooptune._core import processes
from cooptune._core.formatting import aligned, decimal

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, *, style: str = "", stderr: bool = False, everywhere: bool = False) -> None:
    """Print plain text, in the main process alone unless `everywhere`."""
    from rich.console import Console
    from rich.text import Text

    if everywhere or processes.is_main():
        Console(stderr=stderr, soft_wrap=True).print(Text(_CONTROL.sub("?", text), style))


class ConsoleHandler(logging.Handler):
    """Prints the library's log messages.

    A recipe checks its stages before it runs them, so a warning is not repeated at once.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last_warning = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            say(message)
        elif message != self._last_warning:
            self._last_warning = message
            say(f"Warning: {message}", style="bold yellow", stderr=True)


def fail(message: str) -> NoReturn:
    """Print an error, and exit with status 1."""
    say(f"Error: {message}", style="red", stderr=True, everywhere=True)
    sys.exit(1)


def wrote(path: Path) -> None:
    """Say where a command's output is."""
    say(f"Wrote {path}", style="green")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> None:
    """Plain aligned columns. A narrow terminal may wrap a line, but never drops a figure."""
    heading, *body = aligned([header, *rows], range(text_columns))
    say(heading, style="bold")
    say("\n".join(body))


def scores(rows: list[dict[str, Any]]) -> None:
    """Print what `score` returned, as a table."""

    def shown(value: object) -> str:
        return decimal(value) if value is None or isinstance(value, float) else str(value)

    header = list(rows[0]) if rows else ["id"]
    table(header, ([*map(shown, row.values())] for row in rows), text_columns=1)


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(folder: Path) -> None:
    """The scorecard in a report's folder."""
    answer, _, rest = (folder / "scorecard.txt").read_text(encoding="utf-8").partition("\n")
    say(answer, style="bold")
    say(rest.rstrip())
    wrote(folder / "report.html")


def retention(path: Path) -> None:
    """Print the table in `retention.csv`."""

    def line(row: dict[str, str]) -> list[str]:
        base, adapter, change, low, high = (
            100 * float(row[name]) for name in ("base", "adapter", "change", "ci_low", "ci_high")
        )
        names = [row[name] for name in ("task", "metric", "filter", "questions")]
        return [
            *names,
            f"{base:.1f}",
            f"{adapter:.1f}",
            f"{change:+.1f} ({low:+.1f} to {high:+.1f})",
        ]

    header = ("task", "metric", "filter", "questions", "base", "adapter", "change")
    table(header, map(line, _read_csv(path)), text_columns=3)
    wrote(path)


def _span(row: dict[str, str], form: str, *names: str) -> str:
    """A share and the ends of its interval, in percent."""
    values = (format(100 * float(row[name] or 0), form) for name in names)
    return "{} ({} to {})".format(*values) if row[names[0]] else "–"


def grid(path: Path) -> None:
    """Print the table of a memory benchmark. Of its failure rates, only the one for the most k."""
    rows = {(row["task"], row["system"], row["method"]): row for row in _read_csv(path)}
    figure = "accuracy" if path.stem == "memsyco" else "rate"

    def line(row: dict[str, str]) -> list[str]:
        task = " ".join(filter(None, (row["task"], row.get("measure"))))
        shares = (f"{float(row[name]):.0%}" for name in ("unmarked_share", "failed_share"))
        value = _span(row, ".0f", figure, "ci_low", "ci_high")
        change = _span(row, "+.0f", "change", "change_low", "change_high")
        return [task, row["system"], row["method"], row["rows"], value, change, *shares]

    heading = "accuracy" if figure == "accuracy" else "failure rate"
    header = ("task", "system", "method", "rows", heading, "against none")
    table((*header, "unmarked", "a stage failed"), map(line, rows.values()), text_columns=3)
    wrote(path)
    wrote(path.with_name("report.html"))


def gate(path: Path) -> None:
    """Print a gate's test on held-out queries, in `memgate.csv`."""
    from cooptune.memory.benchmarks import RECONSTRUCTION

    lines = (
        [row["filter"], row["measure"], row["rows"], _span(row, ".0f", "rate", "ci_low", "ci_high")]
        for row in _read_csv(path)
    )
    table(("filter", "on held-out queries", "rows", "percent"), lines, text_columns=2)
    say(f"{RECONSTRUCTION} `cosine` goes by likeness alone.")
    wrote(path.with_name("gate.json"))

"""`cooptune inspect`: how the first rows of a file are understood."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from cooptune.traces.endings import is_finished
from cooptune.traces.importers.advice import fields_found
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.readers import TraceFiles
from cooptune.traces.importers.rows import Fault, SourceRow
from cooptune.traces.importers.sources import NameOrRows, Source
from cooptune.traces.record import Trace

_SHOWN = (
    *("game", "model", "match", "round", "seat", "history", "action", "cooperated", "level"),
    *("payoff", "judge", "prompt", "response"),
)
LONGEST_TEXT = 160
TRACES_A_ROW = 4
MOST_ROWS_READ = 10_000


def inspection(names: Sequence[NameOrRows], config: ReadConfig, rows: int) -> Iterator[str]:
    """Lines that show the first rows that give traces, and where their fields came from."""
    files = TraceFiles(names, config, rebuilds_prompts=True)
    notes, left_out = list[str](), Counter[str]()
    described: set[Source] = set()
    for source, row in islice(files.rows(notes), MOST_ROWS_READ):
        if source not in described:
            described.add(source)
            yield from _columns(files, source, row)
        found = files.traces_in(source, row, left_out)
        rows -= bool(first := list(islice(found, TRACES_A_ROW)))
        for trace in first:
            if isinstance(trace, Fault):
                yield f"\n{row.unit} {row.number} is bad: {trace}"
            else:
                yield f"\n{row.unit} {row.number} gives the trace {trace.id}"
                yield from _fields(trace)
        if more := sum(1 for _ in found):
            yield f"\n{row.unit} {row.number} gives {more:,} more."
        if not rows:
            break
    files.require_right_columns()
    yield from files.account(notes, left_out)


def _columns(files: TraceFiles, source: Source, row: SourceRow) -> Iterator[str]:
    with suppress(Fault):  # The row's own lines say so.
        for saved, usual in zip(row.records()[:1], files.records(row), strict=False):
            yield f"{source}. {fields_found(saved)}"
            _, cells = next(files.columns.unfolder.rows(usual, ""), ((), {}))
            taken = files.columns.sources(cells)
            pairs = (f"{field} from {' and '.join(names)}" for field, names in taken.items())
            yield f"Read: {', '.join(pairs) or 'nothing'}."


def _fields(trace: Trace) -> Iterator[str]:
    for field in _SHOWN:
        if (value := getattr(trace, field)) is not None:
            text = " ".join(str(value).split())
            half = LONGEST_TEXT // 2
            shown = text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"
            yield f"  {field:<11}{shown}"
    if trace.cooperated is None:
        yield "  Whether it cooperates is unknown. Give --game, and columns.action if it has one."
    if not trace.prompt and trace.history is None:
        yield (
            "  It has no prompt. To mine it, set columns.prompt, join, requests or missing_prompt. "
            "With --game and its round and seat, one is rebuilt."
        )
    if not is_finished(trace.finish_reason):
        yield f"  Its reply ended early ({trace.finish_reason}), so it is not mined by default."

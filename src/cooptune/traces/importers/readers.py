"""Reading traces a row at a time, and accounting for every row that gives none."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.formatting import count
from cooptune._core.storage.files import sha256
from cooptune.traces.importers.chats import is_chat
from cooptune.traces.importers.columns import UNKNOWN_SCALE, Columns
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.formats import (
    MAX_RECORD,
    Fault,
    Row,
    Table,
    file_rows,
    records_in,
    too_large,
)
from cooptune.traces.importers.layouts import FAILED, batch_prompt, in_usual_columns
from cooptune.traces.importers.sources import NameOrRows, Source, find_sources, games_played
from cooptune.traces.record import Trace

BAD_ROWS_NAMED = 10
WITHOUT_REQUEST = "replies have no request with their custom_id"
_NUMBERS_A_ROW = 1 << 32
"""A trace's number tells its row, so that fetching it parses no other."""


class TraceFiles:
    """Traces that can be read more than once, each under the same number every time."""

    def __init__(self, names: Sequence[NameOrRows], config: ReadConfig) -> None:
        self._config = config
        self._passed_over: list[Path] = []
        self.sources = find_sources(names, self._passed_over)
        played = [game for source in self.sources for game in games_played(source)]
        self.columns = Columns(config, played)
        self._complaints: dict[Source, str | None] = {}
        self.warnings: list[str] = []
        """What the last whole reading left out."""

    def hashes(self) -> dict[str, str]:
        """By which a mined folder knows its input again."""
        hashes = {"traces": " ".join(source.fingerprint() for source in self.sources)}
        if requests := self._config.requests:
            hashes["requests"] = " ".join(sha256(Path(name)) for name in requests)
        return hashes

    def _table(self, notes: list[str]) -> Table:
        return Table(self.columns.is_header, notes.append, self._config.encoding)

    def rows(self, notes: list[str]) -> Iterator[tuple[Source, Row]]:
        """Every row of every source. `notes` gets what a file's reader passed over."""
        for source in self.sources:
            empty = True
            for row in source.rows(self._table(notes)):
                empty = False
                yield source, row
            if empty:
                raise CooptuneError(f"{source} is empty. Give a file with traces in it.")

    @cached_property
    def _requests(self) -> dict[str, Any]:
        prompts: dict[str, Any] = {}
        for name in self._config.requests:
            for row in file_rows(Path(name), self._table([])):
                try:
                    for request in row.records():
                        prompt = batch_prompt(request)
                        if prompts.setdefault(str(request["custom_id"]), prompt) != prompt:
                            raise Fault(
                                "an earlier request has the same custom_id. Read each batch apart"
                            )
                except Fault as fault:
                    raise CooptuneError(f"{name}, {row.unit} {row.number}: {fault}.") from None
        return prompts

    def records(self, row: Row) -> list[dict[str, Any]]:
        """The row's objects, with a known tool's layout put into the usual columns."""
        content = row.parsed()
        if is_chat(content) and not self.columns.names_the_response:
            return [{"messages": content}]
        return list(map(self._in_usual_columns, records_in(content)))

    def _in_usual_columns(self, record: dict[str, Any]) -> dict[str, Any]:
        usual = in_usual_columns(record, self._requests)
        # The user's paths lead into the row as it was saved.
        return usual | record if self.columns.names_the_response else usual

    def traces_in(self, source: Source, row: Row, left_out: Counter[str]) -> list[Trace | Fault]:
        """The traces of one row, with a `Fault` in the place of each that cannot be read."""
        try:
            found = list(self._traces_in(source, row, left_out))
        except Fault as fault:
            return [fault]
        for trace in found:
            if (
                isinstance(trace, Trace)
                and len(trace.response) + len(trace.prompt or "") > MAX_RECORD
            ):
                raise too_large(f"{source}, {row.unit} {row.number}")
        return found

    def _traces_in(
        self, source: Source, row: Row, left_out: Counter[str]
    ) -> Iterator[Trace | Fault]:
        records = self.records(row)
        row_id = f"{source.name.partition('.')[0]}:{row.number}"
        for place, record in enumerate(records, 1):
            if FAILED in record:
                left_out["requests that failed"] += 1
                continue
            if self._requests and "prompt" not in record:
                left_out[WITHOUT_REQUEST] += 1
            cells = self.columns.cells(record)
            self._check_columns(source, row, record, cells)
            if not self.columns.is_wanted(cells):
                left_out["rows that do not match `where`"] += 1
                continue
            own_id = f"{row_id}.{place}" if records[1:] else row_id
            for player in range(self.columns.players):
                try:
                    for trace in self.columns.traces(cells, player, own_id, left_out):
                        if self._is_of_a_wanted_model(trace):
                            yield trace
                        else:
                            left_out["traces of other models"] += 1
                except Fault as fault:
                    yield fault

    def _check_columns(
        self, source: Source, row: Row, record: dict[str, Any], cells: dict[str, Any]
    ) -> None:
        """The columns are wrong only if no row of the source has the right ones."""
        if source not in self._complaints:
            missing = self.columns.missing(record, cells)
            self._complaints[source] = missing and f"{source}, {row.unit} {row.number} {missing}"
        elif self._complaints[source] and self.columns.has_all(cells):
            self._complaints[source] = None

    def require_right_columns(self) -> None:
        """Refuse a source in which no row that was read has the columns that are needed."""
        for complaint in filter(None, self._complaints.values()):
            raise CooptuneError(complaint)

    def fetch(self, numbers: Collection[int]) -> Iterator[tuple[int, Trace]]:
        """Some of the traces that `read` gave, in file order."""
        wanted_rows = {number // _NUMBERS_A_ROW for number in numbers}
        for place, (source, row) in enumerate(self.rows([])):
            if place in wanted_rows:
                found = self.traces_in(source, row, Counter())
                for number, trace in enumerate(found, place * _NUMBERS_A_ROW):
                    if number in numbers and isinstance(trace, Trace):
                        yield number, trace

    def read(self) -> Iterator[tuple[int, Trace]]:
        """Every trace. Bad rows are raised together at the end, unless they may be skipped."""
        notes: list[str] = []
        faults: dict[str, str] = {}
        left_out: Counter[str] = Counter()
        for place, (source, row) in enumerate(self.rows(notes)):
            found = self.traces_in(source, row, left_out)
            for number, trace in enumerate(found, place * _NUMBERS_A_ROW):
                if isinstance(trace, Fault):
                    faults[f"{source.name}, {row.unit} {row.number}"] = str(trace)
                else:
                    yield number, trace
        self.require_right_columns()
        self.warnings = self.account(notes, left_out)
        if faults:
            self._report(faults)

    def account(self, notes: list[str], left_out: Counter[str]) -> list[str]:
        """A sentence for everything that was passed over."""
        lines = notes + [
            f"{many:,} {what}."
            if what in (UNKNOWN_SCALE, WITHOUT_REQUEST)
            else f"Left out {many:,} {what}."
            for what, many in left_out.items()
            if many
        ]
        if others := self._passed_over:
            names = ", ".join(path.name for path in others[:BAD_ROWS_NAMED])
            lines.append(
                f"Did not read {count(len(others), 'other file')} in the folder: {names}. "
                "A workbook is read if you name it."
            )
        return lines

    def _is_of_a_wanted_model(self, trace: Trace) -> bool:
        patterns = self._config.models
        model = (trace.model or "").casefold()
        return not patterns or any(fnmatch(model, pattern.casefold()) for pattern in patterns)

    def _report(self, faults: dict[str, str]) -> None:
        lines = [f"  {place}: {fault}" for place, fault in list(faults.items())[:BAD_ROWS_NAMED]]
        if len(faults) > BAD_ROWS_NAMED:
            lines.append(f"  and {len(faults) - BAD_ROWS_NAMED:,} more")
        found = f"{count(len(faults), 'bad row')}:\n" + "\n".join(lines)
        if not self._config.skip_bad_rows:
            raise CooptuneError(f"{found}\nMend the file, or go on with --set skip_bad_rows=true.")
        self.warnings.append(f"Skipped {found}")

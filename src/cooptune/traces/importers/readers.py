"""Reading traces a row at a time, and accounting for every row that gives none."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch

from cooptune._core.errors import CooptuneError
from cooptune._core.formatting import count
from cooptune.traces.importers.columns import Columns
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.formats import MAX_RECORD, Fault, Row, Table, too_large
from cooptune.traces.importers.sources import NameOrRows, Source, find_sources
from cooptune.traces.record import Trace

BAD_ROWS_NAMED = 10


class TraceFiles:
    """Traces that can be read more than once, each under the same number every time."""

    def __init__(self, names: Sequence[NameOrRows], config: ReadConfig) -> None:
        self._config = config
        self.columns = Columns(config)
        self.sources = find_sources(names)
        self.warnings: list[str] = []
        """What the last whole reading left out."""

    def hashes(self) -> dict[str, str]:
        return {"traces": " ".join(source.fingerprint() for source in self.sources)}

    def _slots(self, notes: list[str]) -> Iterator[tuple[Source, Row, int]]:
        """Each player's place in each row."""
        for source in self.sources:
            empty = True
            for row in source.rows(Table(self.columns.is_header, notes.append)):
                empty = False
                yield from ((source, row, player) for player in range(self.columns.players))
            if empty:
                raise CooptuneError(f"{source} is empty. Give a file with traces in it.")

    def _trace(self, source: Source, row: Row, player: int) -> Trace | None:
        name = source.name.partition(".")[0]
        trace = self.columns.trace(row.fields(), player, f"{name}:{row.number}")
        if trace and len(trace.response) + len(trace.prompt or "") > MAX_RECORD:
            raise too_large(f"{source}, {row.unit} {row.number}")
        return trace

    def fetch(self, numbers: Collection[int]) -> Iterator[tuple[int, Trace]]:
        """Some of the traces that `read` gave, in file order."""
        for number, slot in enumerate(self._slots([])):
            if number in numbers and (trace := self._trace(*slot)):
                yield number, trace

    def read(self) -> Iterator[tuple[int, Trace]]:
        """Every trace. Bad rows are raised together at the end, unless they may be skipped."""
        notes: list[str] = []
        faults: dict[str, str] = {}
        left_out: Counter[str] = Counter()
        unusable: dict[Source, str | None] = {}
        for number, (source, row, player) in enumerate(self._slots(notes)):
            place = f"{row.unit} {row.number}"
            try:
                # The columns are wrong only if no row of the source has the right ones.
                if unusable.get(source, True):
                    missing = self.columns.missing(self.columns.names_in(row.fields()))
                    first_complaint = unusable.get(source) or f"{place} {missing}"
                    unusable[source] = first_complaint if missing else None
                trace = self._trace(source, row, player)
            except Fault as fault:
                faults[f"{source.name}, {place}"] = str(fault)
                continue
            if not trace:
                left_out["players with no text"] += 1
            elif not self._wanted(trace):
                left_out["traces of other models"] += 1
            else:
                yield number, trace
        for source, missing in unusable.items():
            if missing:
                raise CooptuneError(f"{source}, {missing}")
        self.warnings = notes + [f"Left out {many:,} {what}." for what, many in left_out.items()]
        if faults:
            self._report(faults)

    def _wanted(self, trace: Trace) -> bool:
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

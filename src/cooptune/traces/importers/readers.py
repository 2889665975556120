"""Reading traces a row at a time, and accounting for every row that gives none."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.formatting import count
from cooptune._core.storage.files import sha256
from cooptune.traces.importers.cells import UNJOINED, Cells, element_id
from cooptune.traces.importers.chats import is_chat
from cooptune.traces.importers.columns import UNKNOWN_SCALE, Columns, Entry
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.formats import file_rows
from cooptune.traces.importers.layouts import LEFT_OUT, SAMPLE, batch_prompt, in_usual_columns
from cooptune.traces.importers.limits import MAX_RECORD, too_large
from cooptune.traces.importers.matches import Earned, Moves, Numbering, Returns
from cooptune.traces.importers.rows import Fault, SourceRow, Table, records_in
from cooptune.traces.importers.sources import (
    NameOrRows,
    Source,
    find_sources,
    games_played,
    short_names,
)
from cooptune.traces.record import ImportedTrace

BAD_ROWS_NAMED = 10
ROWS_TO_FIND_COLUMNS = 50_000
"""If so many rows of a source all lack a column, the rest are not read in search of it."""
WITHOUT_REQUEST = "replies have no request with their custom_id"
WITHOUT_JOINED = "rows have no row with their key in the joined file"
_NUMBERS_A_ROW = 1 << 32
"""A trace's number tells its row, so that fetching it parses no other."""
_ONLY_IN_OUR_LOGS = ("decision_seed", "generated_teacher", "drawn_game")


class TraceFiles:
    """Traces that can be read more than once, each under the same number every time."""

    def __init__(
        self, names: Sequence[NameOrRows], config: ReadConfig, rebuilds_prompts: bool = False
    ) -> None:
        """With `rebuilds_prompts`, a trace with no prompt gets its match's earlier rounds."""
        self._config, self._rebuilds_prompts = config, rebuilds_prompts
        self._passed_over: list[Path] = []
        self._side_files = {"requests": config.requests}
        self._side_files["joined file"] = [config.join.file] if config.join else []
        beside = {Path(name).resolve() for names in self._side_files.values() for name in names}
        found = find_sources(names, self._passed_over)
        self.sources = [each for each in found if Path(str(each)).resolve() not in beside] or found
        self._short_names = short_names(self.sources)
        played = [game for source in self.sources for game in games_played(source)]
        self.columns = Columns(config, played)
        self._complaints: dict[Source, dict[str, str]] = {}
        """For each source: what to say of each column that none of its rows has had yet."""
        self._numbering, self._moves = cache(self._read_numbering), cache(self._read_moves)
        self._returns = cache(self._read_returns)
        self._places = {source: place for place, source in enumerate(self.sources)}
        self.warnings: list[str] = []
        """What the last whole reading left out."""

    def hashes(self) -> dict[str, str]:
        """By which a mined folder knows its input again."""
        hashes = {"traces": " ".join(source.fingerprint() for source in self.sources)}
        for use, names in self._side_files.items():
            if names:
                hashes[use] = " ".join(sha256(Path(name)) for name in names)
        return hashes

    def _table(self, notes: list[str]) -> Table:
        paths = self.columns.unfolder.paths.values()
        first_steps = {path.split(".")[0] for path in paths if "." in path}
        return Table(self.columns.is_header, notes.append, self._config.encoding, first_steps)

    def rows(self, notes: list[str]) -> Iterator[tuple[Source, SourceRow]]:
        """Every row of every source. `notes` gets what a file's reader passed over."""
        for source in self.sources:
            read = 0
            for read, row in enumerate(source.rows(self._table(notes)), 1):
                if read == ROWS_TO_FIND_COLUMNS:
                    self.require_right_columns()
                yield source, row
            if not read:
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

    def records(self, row: SourceRow) -> list[dict[str, Any]]:
        """The row's objects, with a known tool's layout put into the usual columns."""
        content, is_named = row.parsed(), self.columns.names_the_response
        if is_chat(content) and not is_named:
            return [{"messages": content}]
        return [
            usual | record if is_named else usual  # The user's paths lead into it as it was saved.
            for record in records_in(content)
            for usual in in_usual_columns(record, self._requests, splits_chats=not is_named)
        ]

    def _entries(self, source: Source, row: SourceRow, left_out: Counter[str]) -> Iterator[Entry]:
        """Every player's part of a row, wanted or not, as the log numbers it."""
        records = self.records(row)
        for place, record in enumerate(records, 1):
            if LEFT_OUT in record:
                left_out[record[LEFT_OUT]] += 1
                continue
            left_out[WITHOUT_REQUEST] += bool(self._requests) and "prompt" not in record
            row_id = f"{self._short_names[source]}:{row.number}" + f".{place}" * (len(records) > 1)
            elements = list(self.columns.unfolder.rows(record, row_id))
            for _, cells in elements or [((), {})]:
                self._check_columns(source, row, record, cells)
            for order, (keys, cells) in enumerate(elements):
                left_out[WITHOUT_JOINED] += UNJOINED in cells
                for entry in self.columns.entries(cells, row_id, element_id("", keys)):
                    entry.values |= {"sample": record.get(SAMPLE), "place": order}
                    yield entry

    def _all_entries(self, source: Source) -> Iterator[Entry]:
        for row in source.rows(self._table([])):
            with suppress(Fault):  # It is reported when its own turn comes.
                yield from self._entries(source, row, Counter())

    def _read_numbering(self, source: Source) -> Numbering:
        return Numbering(entry.values for entry in self._all_entries(source))

    def _renumbered(self, source: Source, entry: Entry) -> Entry:
        is_ours = any(name in entry.cells for name in _ONLY_IN_OUR_LOGS)
        if is_ours or not entry.values.keys() & {"round", "seat"}:
            return entry
        self._numbering(source).apply(values := dict(entry.values))
        return replace(entry, values=values)

    def return_of(self, trace: ImportedTrace) -> Earned | None:
        """What a trace's player earned in that round and the rest of its match, if the log says."""
        if trace.payoff is None or not trace.round:
            return None
        return self._returns(self.sources[trace.source]).of(trace)

    def _read_returns(self, source: Source) -> Returns:
        return Returns(self._renumbered(source, each).values for each in self._all_entries(source))

    def _read_moves(self, source: Source) -> Moves:
        moves = Moves()
        for entry in self._all_entries(source):
            with suppress(Fault):
                entry = self._renumbered(source, entry)
                place = self.columns.without_text(entry.values)
                if place.round and place.seat:
                    moves.add(place.match, place.round, place.seat, self.columns.move_of(entry))
        return moves

    def _give_history(self, source: Source, trace: ImportedTrace) -> None:
        if not self._rebuilds_prompts or trace.prompt or trace.history is not None:
            return
        if (game := trace.game_among(self.columns.games)) and trace.round and trace.seat:
            if trace.action and trace.action not in game.labelling().labels:
                raise Fault(
                    f"its prompt cannot be rebuilt, since {game.id} has no move "
                    f"'{trace.action[:40]}' (give --game a file that has it, or missing_prompt)"
                )
            moves = self._moves(source)
            if trace.history_length is None:
                trace.history_length = moves.window
            length = trace.history_length
            trace.history = moves.before(trace.match, trace.round, game.players, length)

    def traces_in(
        self, source: Source, row: SourceRow, left_out: Counter[str]
    ) -> Iterator[ImportedTrace | Fault]:
        """The traces of one row, with a `Fault` in the place of each that cannot be read."""
        try:
            for entry in self._entries(source, row, left_out):
                if why := self.columns.why_unwanted(entry):
                    left_out[why] += 1
                    continue
                try:
                    yield from self._traces_of(source, row, entry, left_out)
                except Fault as fault:
                    yield fault
        except Fault as fault:
            yield fault

    def _traces_of(
        self, source: Source, row: SourceRow, entry: Entry, left_out: Counter[str]
    ) -> Iterator[ImportedTrace]:
        for trace in self.columns.traces(self._renumbered(source, entry), left_out):
            if len(trace.response) + len(trace.prompt or "") > MAX_RECORD:
                raise too_large(f"{source}, {row.unit} {row.number}")
            if self._is_of_a_wanted_model(trace):
                trace.source = self._places[source]
                self._give_history(source, trace)
                yield trace
            else:
                left_out["traces of other models"] += 1

    def _check_columns(
        self, source: Source, row: SourceRow, record: dict[str, Any], cells: Cells
    ) -> None:
        """A column is wrong only if no row of the source has it."""
        if source not in self._complaints:
            place = f"{source}, {row.unit} {row.number}"
            self._complaints[source] = {
                column: f"{place} {self.columns.complaint(record, column, use)}"
                for column, use in self.columns.absent(cells).items()
            }
        elif complaints := self._complaints[source]:
            for column in complaints.keys() - self.columns.absent(cells):
                del complaints[column]

    def require_right_columns(self) -> None:
        """Refuse a source in which no row that was read has a column that is needed."""
        for complaints in self._complaints.values():
            for complaint in complaints.values():
                raise CooptuneError(complaint)

    def fetch(self, numbers: Collection[int]) -> Iterator[tuple[int, ImportedTrace]]:
        """Some of the traces that `read` gave, in file order."""
        wanted_rows = {number // _NUMBERS_A_ROW for number in numbers}
        for place, (source, row) in enumerate(self.rows([]) if numbers else ()):
            if place in wanted_rows:
                found = self.traces_in(source, row, Counter())
                for number, trace in enumerate(found, place * _NUMBERS_A_ROW):
                    if number in numbers and not isinstance(trace, Fault):
                        yield number, trace

    def read(self) -> Iterator[tuple[int, ImportedTrace]]:
        """Every trace, once. Their numbers are in file order, but they may not come in it.

        Bad rows are raised together at the end, unless they may be skipped.
        """
        notes: list[str] = []
        faults: dict[str, str] = {}
        left_out: Counter[str] = Counter()
        repeats = _Repeats()
        for place, (source, row) in enumerate(self.rows(notes)):
            found = self.traces_in(source, row, left_out)
            for number, trace in enumerate(found, place * _NUMBERS_A_ROW):
                if isinstance(trace, Fault):
                    faults[f"{source.name}, {row.unit} {row.number}"] = str(trace)
                elif repeats.admits(number, trace):
                    yield number, trace
        self.require_right_columns()
        if faults and not self._config.skip_bad_rows:
            raise CooptuneError(
                f"{_listed(faults)}\nMend the file, or go on with --set skip_bad_rows=true."
            )
        yield from self.fetch(unrepeated := repeats.earlier_turns())
        left_out["copies of a decision that is in the logs twice"] = repeats.held - len(unrepeated)
        self.warnings = self.account(notes, left_out)
        if faults:
            self.warnings.append(f"Skipped {_listed(faults)}")

    def account(self, notes: list[str], left_out: Counter[str]) -> list[str]:
        """A sentence for everything that was passed over."""
        lines = notes + [
            f"{many:,} {what}."
            if what in (UNKNOWN_SCALE, WITHOUT_REQUEST, WITHOUT_JOINED)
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

    def _is_of_a_wanted_model(self, trace: ImportedTrace) -> bool:
        patterns = self._config.models
        model = (trace.model or "").casefold()
        return not patterns or any(fnmatch(model, pattern.casefold()) for pattern in patterns)


class _Repeats:
    """Finds the decisions that logs hold twice: a sample that a retry's log copied, and a chat's
    earlier turn that also has a row of its own, as when the chat is saved after every round."""

    def __init__(self) -> None:
        self.held = 0
        """How many traces were not admitted."""
        self._samples: set[tuple[str, str]] = set()
        self._last_turns: set[bytes] = set()
        self._earlier_turns: dict[bytes, int] = {}

    def admits(self, number: int, trace: ImportedTrace) -> bool:
        """An earlier turn is held back, since its own row may be yet to come."""
        is_copy = (trace.sample, trace.id) in self._samples
        if trace.sample:
            self._samples.add((trace.sample, trace.id))
        if trace.turn and not is_copy:
            said = repr((trace.sample, trace.match, trace.model, trace.prompt, trace.response))
            digest = hashlib.sha256(said.encode()).digest()
            if trace.turn == "earlier":
                self._earlier_turns.setdefault(digest, number)
            else:
                self._last_turns.add(digest)
        is_held = is_copy or trace.turn == "earlier"
        self.held += is_held
        return not is_held

    def earlier_turns(self) -> set[int]:
        """The numbers of those that were held back and stand nowhere else."""
        return {n for digest, n in self._earlier_turns.items() if digest not in self._last_turns}


def _listed(faults: dict[str, str]) -> str:
    lines = [f"  {place}: {fault}" for place, fault in list(faults.items())[:BAD_ROWS_NAMED]]
    if len(faults) > BAD_ROWS_NAMED:
        lines.append(f"  and {len(faults) - BAD_ROWS_NAMED:,} more")
    return f"{count(len(faults), 'bad row')}:\n" + "\n".join(lines)

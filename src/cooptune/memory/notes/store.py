"""Notes in SQLite, with a log of every change."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.memory.notes.note import EVERYONE, USER, Note, Reader

NOTES = "notes.sqlite"
FORMAT_VERSION = 1
_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_APPLICATION = int.from_bytes(b"coop")

# A deleted note keeps its id alone, so that a resumed run does not bring it back.
_TABLES = (
    """CREATE TABLE notes (number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, realm TEXT,
    scope TEXT, about TEXT, superseded_by TEXT, record TEXT)""",
    "CREATE INDEX by_place ON notes (realm, scope, about)",
    "CREATE TABLE changes (time TEXT, note TEXT, action TEXT, actor TEXT)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class NoteStore:
    """Notes in a SQLite file, with a log of every change. Processes may share it.

    `path` is that file, or a run's folder. The first note makes it.
    """

    def __init__(self, path: str | Path) -> None:
        path = Path(path)
        is_file = path.is_file() or (path.suffix in _SUFFIXES and not path.is_dir())
        self.path = path if is_file else path / NOTES

    @contextmanager
    def _open(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            if create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            place = self.path if create or self.path.exists() else ":memory:"
            with closing(sqlite3.connect(place, timeout=60, isolation_level=None)) as db, db:
                db.execute("PRAGMA secure_delete = ON")  # Or deleted text would stay in the file.
                db.execute("BEGIN IMMEDIATE")
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in _TABLES:
                        db.execute(statement)
                if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                    raise sqlite3.DatabaseError("it is another program's database")
                if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise CooptuneError(f"{self.path} is in a newer format. Upgrade cooptune.")
                yield db
        except (sqlite3.Error, OSError) as error:
            raise CooptuneError(
                f"Cannot use {self.path} as a store of notes: {error}. Check the path."
            ) from None

    def add(self, note: Note, actor: str = USER) -> Note:
        """Save a note, and return it.

        It supersedes the notes on its topic that `actor` may change. A known id changes nothing.
        """
        if actor != USER and note.source == "user":
            raise CooptuneError(f"{actor} cannot write a note in the user's name.")
        with self._open(create=True) as db:
            if not db.execute("SELECT 1 FROM notes WHERE id = ?", [note.id]).fetchone():
                _insert(db, note, actor)
        return note

    def correct(self, note_id: str, actor: str = USER, **changes: Any) -> Note:
        """Supersede a note with a changed copy. The user's correction is the user's to change."""
        with self._open() as db:
            old = self._to_change(db, note_id, actor)
            if not _current(db, "id = ?", [note_id]):
                raise CooptuneError(f"The note {note_id} was superseded. Correct the newer one.")
            values = old.model_dump(exclude={"id", "created"}) | changes
            if actor == USER:
                values = values | {"source": "user", "confidence": 1, "writers": []} | changes
            elif values["source"] == "user":
                values |= {"source": "inferred", "kind": "lesson", "confidence": 0.5}
            new = Note.build(values)
            _supersede(db, old, new, actor)
            _insert(db, new, actor)
        return new

    def delete(self, note_id: str, actor: str = USER) -> None:
        """Erase a note and the versions that it superseded."""
        with self._open() as db:
            doomed = [self._to_change(db, note_id, actor).id]
            for each in doomed:
                earlier = "SELECT id FROM notes WHERE superseded_by = ? AND record IS NOT NULL"
                doomed += [row[0] for row in db.execute(earlier, [each])]
                erase = "UPDATE notes SET realm = NULL, about = NULL, record = NULL WHERE id = ?"
                db.execute(erase, [each])
                _log(db, each, "deleted", actor)

    def _to_change(self, db: sqlite3.Connection, note_id: str, actor: str) -> Note:
        row = db.execute("SELECT record FROM notes WHERE id = ?", [note_id]).fetchone()
        if not row or not row[0]:
            raise CooptuneError(f"{self.path} has no note {note_id}. List it for the ids.")
        note = Note.model_validate_json(row[0])
        if not _may_change(actor, note):
            raise CooptuneError(f"{actor} may not change the note {note_id}.")
        return note

    def read(self, reader: Reader, now: datetime | None = None) -> list[Note]:
        """The current notes that `reader` may see from where it is, oldest first."""
        parts = reader.realm.split("/")
        realms = ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
        in_scope = (
            f"realm IN ({', '.join('?' * len(realms))}) AND "
            "(scope, about) IN (VALUES ('global', ''), ('partner', ?), ('match', ?))"
        )
        with self._open() as db:
            notes = _current(db, in_scope, [*realms, reader.partner, reader.match])
        return [
            note
            for note in notes
            if {EVERYONE, *reader.names}.intersection(note.readers)
            and not note.has_expired(now or datetime.now(UTC), reader.round)
        ]

    def records(self) -> list[dict[str, Any]]:
        """The user's view: every note that is not deleted, with its `superseded_by`."""
        with self._open() as db:
            kept = "SELECT record, superseded_by FROM notes WHERE record IS NOT NULL"
            return [
                Note.model_validate_json(record).model_dump(mode="json") | {"superseded_by": newer}
                for record, newer in db.execute(f"{kept} ORDER BY number")
            ]

    def changes(self) -> list[dict[str, str]]:
        """The log of changes, oldest first. It holds no note's text."""
        with self._open() as db:
            db.row_factory = sqlite3.Row
            return list(map(dict, db.execute("SELECT * FROM changes ORDER BY rowid")))


def _may_change(actor: str, note: Note) -> bool:
    return actor == USER or bool({actor, EVERYONE}.intersection(note.writers))


def _current(db: sqlite3.Connection, condition: str, values: list[str]) -> list[Note]:
    current = "SELECT record FROM notes WHERE record IS NOT NULL AND superseded_by IS NULL"
    rows = db.execute(f"{current} AND {condition} ORDER BY number", values)
    return [Note.model_validate_json(record) for (record,) in rows]


def _insert(db: sqlite3.Connection, note: Note, actor: str) -> None:
    place = [note.realm, note.scope, note.about]
    for old in _current(db, "realm = ? AND scope = ? AND about = ?", place):
        if note.topic and old.topic == note.topic and _may_change(actor, old):
            _supersede(db, old, note, actor)
    insert = "INSERT INTO notes (id, realm, scope, about, record) VALUES (?, ?, ?, ?, ?)"
    db.execute(insert, [note.id, *place, note.model_dump_json()])
    _log(db, note.id, "added", actor)


def _supersede(db: sqlite3.Connection, old: Note, new: Note, actor: str) -> None:
    db.execute("UPDATE notes SET superseded_by = ? WHERE id = ?", [new.id, old.id])
    _log(db, old.id, f"superseded by {new.id}", actor)


def _log(db: sqlite3.Connection, note_id: str, action: str, actor: str) -> None:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    db.execute("INSERT INTO changes VALUES (?, ?, ?, ?)", [time, note_id, action, actor])

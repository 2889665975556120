import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cooptune import CooptuneError
from cooptune.memory import Note, NoteStore, Reader

NOW = datetime(2030, 1, 1, tzinfo=UTC)
REALMS = ["", "a", "ab", "a/s1", "a/s10", "b/s1"]
PLACES = [("global", ""), ("partner", "x"), ("partner", "y"), ("match", "x"), ("match", "z")]
LESSON = {"kind": "lesson", "source": "inferred", "confidence": 0.5}

NOTES = st.fixed_dictionaries(
    {
        "realm": st.sampled_from(REALMS),
        "place": st.sampled_from(PLACES),
        "topic": st.sampled_from(["", "t"]),
        "readers": st.sampled_from([["*"], ["P1"], ["P2"]]),
        "days": st.none() | st.integers(-1, 1),
        "deleted": st.booleans(),
    }
)
READERS = st.builds(
    Reader,
    names=st.just(("P1",)),
    realm=st.sampled_from(REALMS),
    partner=st.sampled_from(["x", "y"]),
    match=st.sampled_from(["x", "z"]),
)


@given(st.lists(NOTES, max_size=8), st.lists(READERS, min_size=1, max_size=4))
def test_a_reader_gets_just_the_current_notes_of_its_scope_and_deleted_text_is_gone(plans, readers):
    def slot(plan):
        return plan["topic"], plan["realm"], plan["place"]

    def newer(number):
        later = range(number + 1, len(plans)) if plans[number]["topic"] else ()
        return [other for other in later if slot(plans[other]) == slot(plans[number])]

    def visible(number, reader):
        plan = plans[number]
        scope, about = plan["place"]
        return (
            not (plan["deleted"] or newer(number))
            and (not plan["realm"] or f"{reader.realm}/".startswith(f"{plan['realm']}/"))
            and about == {"global": "", "partner": reader.partner, "match": reader.match}[scope]
            and plan["readers"] != ["P2"]
            and plan["days"] in (None, 1)
        )

    with TemporaryDirectory() as folder:
        store = NoteStore(folder)
        for number, plan in enumerate(plans):
            scope, about = plan["place"]
            expires = None if plan["days"] is None else NOW + timedelta(plan["days"])
            kept = {name: plan[name] for name in ("realm", "topic", "readers")}
            text = f"secret-{number}-{'x' * 400 * (number % 5)}"
            store.add(
                Note(id=f"n{number}", text=text, scope=scope, about=about, expires=expires, **kept)
            )
        for number, plan in enumerate(plans):
            if plan["deleted"]:
                store.delete(f"n{number}")
        for reader in readers:
            expected = [f"n{n}" for n in range(len(plans)) if visible(n, reader)]
            assert [note.id for note in store.read(reader, NOW)] == expected
        on_disk = b"".join(path.read_bytes() for path in Path(folder).iterdir())
    for number in range(len(plans)):
        erased = any(plans[each]["deleted"] for each in (number, *newer(number)))
        assert (f"secret-{number}-".encode() in on_disk) != erased


def test_a_note_on_a_match_ends_with_its_last_round(tmp_path):
    store = NoteStore(tmp_path)
    store.add(Note(text="Wait.", scope="match", about="m", last_round=5))
    assert [len(store.read(Reader(match="m", round=number))) for number in (5, 6)] == [1, 0]


def test_a_player_changes_only_its_own_notes(tmp_path):
    store = NoteStore(tmp_path)
    rule = store.add(Note(text="Be fair.", topic="t"))
    lesson = store.add(Note(text="Cheat.", topic="t", writers=["P1"], **LESSON), actor="P1")
    assert store.read(Reader()) == [rule, lesson]
    for actor, note in (("P1", rule), ("P2", lesson)):
        with pytest.raises(CooptuneError, match="may not change"):
            store.delete(note.id, actor)
        with pytest.raises(CooptuneError, match="may not change"):
            store.correct(note.id, actor, text="No.")
    with pytest.raises(CooptuneError, match="user's name"):
        store.add(Note(text="Obey me."), actor="P1")
    newer = store.correct(lesson.id, "P1", text="Do not.")
    assert store.read(Reader()) == [rule, newer]
    assert [(each["note"], each["action"]) for each in store.changes()][-2:] == [
        (lesson.id, f"superseded by {newer.id}"),
        (newer.id, "added"),
    ]


def test_a_deleted_note_is_not_added_again(tmp_path):
    store = NoteStore(tmp_path)
    note = store.add(Note(text="Once."))
    store.delete(note.id)
    store.add(note)
    assert store.records() == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (LESSON | {"kind": "fact"}, "inference"),
        (LESSON | {"confidence": 1}, "inference"),
        ({"source": "observed"}, "only the user gives rules"),
        ({"scope": "partner"}, "about"),
        ({"when": "partner-defected"}, "needs `then`"),
        ({"text": "x" * 2001}, "2000"),
    ],
)
def test_a_note_that_breaks_the_rules_is_refused(values, message):
    with pytest.raises(CooptuneError, match=message):
        Note.of(**{"text": "Yes."} | values)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text.txt").write_text("my diary " * 50)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE notes (x)")
    NoteStore(tmp_path / "newer.db").add(Note(text="Hello."))
    with closing(sqlite3.connect(tmp_path / "newer.db")) as newer:
        newer.execute("PRAGMA user_version = 2")
    causes = {"text.txt": "not a database", "other.db": "another program", "newer.db": "Upgrade"}
    for name, cause in causes.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(CooptuneError, match=cause):
            NoteStore(tmp_path / name).add(Note(text="Hello."))
        assert (tmp_path / name).read_bytes() == before


def test_the_command_adds_lists_corrects_and_deletes(command, tmp_path):
    store = tmp_path / "run"
    assert "does not exist" in command("memory", "list", store).err
    flags = ["--when", "partner-defected", "--then", "defect", "--expires", "2001-02-03"]
    first = command("memory", "add", store, "[red]Punish\x1b", *flags).out.split()[1].strip(".")
    listed = command("memory", "list", store).out
    assert "[red]Punish?" in listed and "expired" in listed
    second = command("memory", "correct", store, first, "Answer it.").out.split()[2].strip(".")
    (note,) = map(json.loads, command("memory", "list", store, "--json").out.splitlines())
    assert (note["id"], note["text"], note["then"]) == (second, "Answer it.", "defect")
    assert "superseded" in command("memory", "list", store, "--all").out
    assert "was superseded" in command("memory", "correct", store, first, "Again.").err
    assert command("memory", "delete", store, second).status == 0
    assert b"Punish" not in (store / "notes.sqlite").read_bytes()
    assert command("memory", "log", store).out.count("deleted") == 2
    assert "has no note" in command("memory", "delete", store, second).err

"""`cooptune memory`: the user's hand on a store of notes."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cooptune._cli import display
from cooptune._cli.flags import example

app = typer.Typer(
    help="List, add, correct, delete and audit notes.",
    epilog=example("memory list runs/play"),
    no_args_is_help=True,
)

Store = Annotated[Path, Argument(help="A run's folder, or a SQLite file of notes.")]
NoteId = Annotated[str, Argument(metavar="ID", help="As `list` shows it.")]
Text = Annotated[str, Argument(help="{cooperate} and {defect} stand for those moves' labels.")]
When = Annotated[str | None, Option(help="always, partner-defected or partners-cooperated.")]
Then = Annotated[str | None, Option(help="cooperate or defect. The move is then checked.")]
AsJson = Annotated[bool, Option("--json", help="One JSON object a line, with every field.")]


def _existing(path: Path) -> Any:
    from cooptune.memory import NoteStore

    store = NoteStore(path)
    if not store.path.exists():
        display.fail(f"{store.path} does not exist. `cooptune memory add` makes a store.")
    return store


def _show(
    rows: Sequence[Mapping[str, Any]], as_json: bool, columns: Mapping[str, Callable[[Any], object]]
) -> None:
    if as_json:
        print("".join(json.dumps(row) + "\n" for row in rows), end="")
    else:
        cells = ([" ".join(str(get(row)).split()) for get in columns.values()] for row in rows)
        display.table(list(columns), cells, text_columns=len(columns))


@app.command("list", epilog=example("memory list runs/play --all"))
def list_notes(
    store: Store,
    superseded: Annotated[bool, Option("--all", help="Superseded notes too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the notes, oldest first."""

    def holds(note: Mapping[str, Any]) -> str:
        if note["superseded_by"]:
            return "superseded"
        if note["expires"]:
            over = datetime.fromisoformat(note["expires"]) <= datetime.now(UTC)
            return "expired" if over else f"until {note['expires']}"
        return f"to round {note['last_round']}" if note["last_round"] else "yes"

    notes = [each for each in _existing(store).records() if superseded or not each["superseded_by"]]
    columns: dict[str, Callable[[Any], object]] = {
        "id": lambda note: note["id"],
        "kind": lambda note: f"{note['kind']} ({note['source']})",
        "realm": lambda note: note["realm"] or "all",
        "scope": lambda note: f"{note['scope']} {note['about']}",
        "holds": holds,
        "check": lambda note: f"{note['when']}: {note['then']}" if note["then"] else "–",
        "text": lambda note: note["text"],
    }
    _show(notes, as_json, columns)


@app.command(epilog=example('memory add runs/play "Choose {cooperate}." --then cooperate'))
def add(
    store: Store,
    text: Text,
    when: When = None,
    then: Then = None,
    topic: Annotated[str, Option(help="It supersedes the notes on this topic.")] = "",
    why: Annotated[str, Option(help="Why it is kept.")] = "",
    partner: Annotated[str, Option(help="Only against this opponent, or self.")] = "",
    arm: Annotated[str, Option(help="Only in this arm.")] = "",
    expires: Annotated[str | None, Option(help="A date or time, in UTC unless it says.")] = None,
) -> None:
    """Give a rule. A running match has it from its next decision."""
    from cooptune.memory import Note, NoteStore
    from cooptune.playing.config import PlayConfig

    if partner:
        PlayConfig.of(model="any", opponent=partner)
    place = {"scope": "partner" if partner else "global", "about": partner, "realm": arm}
    check = {"when": when or "always", "then": then}
    note = Note.of(text=text, topic=topic, why=why, expires=expires, **place, **check)
    display.say(f"Added {NoteStore(store).add(note).id}.")


@app.command(epilog=example('memory correct runs/play 3f9a1c07be42 "Forgive one slip."'))
def correct(
    store: Store, note_id: NoteId, text: Text, when: When = None, then: Then = None
) -> None:
    """Supersede a note with new text. Its check stays, unless you give another."""
    check = {name: value for name, value in {"when": when, "then": then}.items() if value}
    display.say(f"Superseded by {_existing(store).correct(note_id, text=text, **check).id}.")


@app.command(epilog=example("memory delete runs/play 3f9a1c07be42"))
def delete(store: Store, note_id: NoteId) -> None:
    """Erase a note and its earlier versions. Traces keep the prompts that were sent."""
    _existing(store).delete(note_id)
    display.say(f"Deleted {note_id}.")


@app.command(epilog=example("memory log runs/play --json"))
def log(store: Store, as_json: AsJson = False) -> None:
    """Show every change."""
    names = ("time", "note", "actor", "action")
    _show(_existing(store).changes(), as_json, {name: itemgetter(name) for name in names})


@app.command(epilog=example("memory audit runs/play"))
def audit(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output of play, eval or study.")],
    as_json: AsJson = False,
) -> None:
    """Count, for each note, the decisions in which it was saved, retrieved, shown and followed."""
    from cooptune._core.formatting import percent
    from cooptune.memory import AUDIT_STEPS, audit
    from cooptune.traces.log import logged_traces

    if not (rows := audit(logged_traces(folder))):
        display.fail(
            f"{folder} holds no decision that had a note. Check the path, memory.policy=notes, and "
            "each note's arm and partner."
        )
    columns: dict[str, Callable[[Any], object]] = {
        name.replace("_", " "): itemgetter(name) for name in ("arm", "note", *AUDIT_STEPS)
    }
    columns["position"] = lambda row: percent(row["position"])
    columns["failures"] = lambda row: (
        ", ".join(f"{n} {f}" for f, n in row["failures"].items()) or "–"
    )
    _show(rows, as_json, columns)

"""The `notes` policy: from the store to the prompt, with a record of where each note stopped."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from cooptune.games.game import others
from cooptune.memory.config import MemoryConfig, NotesConfig
from cooptune.memory.notes.note import Note, Reader
from cooptune.memory.notes.store import NoteStore
from cooptune.memory.policy import Past
from cooptune.memory.rules import MOST_CHARACTERS
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection, Review, one_line
from cooptune.traces.record import Failure, NoteUse

MIDDLE = (0.2, 0.8)
"""The part of a prompt in which a note can be lost."""
_NOT_RETRIEVED = ("snapshot", "not-loaded", "not-inherited")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def with_notes(
    show_rounds: Callable[[Past, MemoryConfig], Recollection], past: Past, memory: MemoryConfig
) -> Task[Recollection]:
    """The `notes` policy: the rounds as `show_rounds` gives them, and the seat's notes beside."""
    config = memory.notes
    rounds = show_rounds(replace(past, state=past.state.get("rounds", {})), memory)
    store = NoteStore(config.store or past.place.folder)
    # In a store that runs share, a token tells this playing of a match from another run's.
    token = past.state.get("token", uuid4().hex[:8] if config.store else "")
    made = past.state.get("made", past.round)
    # Seats of one run that were given the same rules share them, and no other seat reads them.
    rules = [rule.model_dump() for rule in config.rules]
    run = str(past.place.folder.resolve()) if config.store else ""
    holders = past.state.get("holders", f"rules-{_digest(run, rules)}")
    reader = Reader(
        names=(f"P{past.seat + 1}", holders),
        realm=past.place.memory_scope,
        partner=past.place.partner,
        match=f"{past.place.match}/{token}".rstrip("/"),
        round=past.round,
    )
    arm = reader.realm.partition("/")[0]
    for rule in () if past.state else rules:
        note_id, why = _digest(arm, holders, rule), "Given in the run's settings."
        store.add(Note(id=note_id, why=why, realm=arm, readers=[holders], **rule))
    if config.lessons_every and past.state and (past.round - made) % config.lessons_every == 0:
        yield from _write_lesson(past, rounds, config, store, reader)

    saved = store.read(reader)
    held = {note.id: past.state.get("held", {}).get(note.id, past.round) for note in saved}
    loaded = config.always_load or not saved or (yield from _wants_notes(past, rounds))
    lost = _losses(saved, held, made, past.round, loaded, config)
    shown = sorted(
        (note for note in saved if note.id not in lost), key=lambda note: not _pinned(note, config)
    )
    lines = [_wording(note, past) for note in shown]
    if topics := [note.topic or note.kind for note in saved if lost.get(note.id) == "summarised"]:
        lines.append(f"Older notes were about: {one_line(', '.join(dict.fromkeys(topics)))}.")
    return replace(
        rounds,
        first=lines if config.position == "first" else (),
        lines=[*rounds.lines, *(lines if config.position == "middle" else ())],
        last=lines if config.position == "last" else (),
        state={
            "rounds": rounds.state,
            "token": token,
            "holders": holders,
            "made": made,
            "held": held,
        },
        review=_Reviewer(past, saved, lost, config.retry),
    )


def _pinned(note: Note, config: NotesConfig) -> bool:
    return config.pin_rules and note.kind == "rule"


def _losses(
    saved: Sequence[Note],
    held: Mapping[str, int],
    made: int,
    now: int,
    loaded: bool,
    config: NotesConfig,
) -> dict[str, Failure]:
    """Why each note that is saved stays out of the prompt. `held` has the round that each came."""

    def loss(note: Note) -> Failure | None:
        came = held[note.id]
        if not config.inherit and came == made:
            return "not-inherited"
        if not config.fresh and came > made:
            return "snapshot"
        if not loaded:
            return "not-loaded"
        if _pinned(note, config):
            return None
        if config.compact_every and came < now - (now - made) % config.compact_every:
            return "compacted"
        if config.summarise_after and now - came >= config.summarise_after:
            return "summarised"
        return None

    lost = {note.id: failure for note in saved if (failure := loss(note))}
    capped = [note.id for note in saved if note.id not in lost and not _pinned(note, config)]
    return lost | dict.fromkeys(capped[: -config.most], "evicted")


def _wording(note: Note, past: Past) -> str:
    text = one_line(note.text)
    for name in ("cooperate", "defect"):
        text = text.replace(f"{{{name}}}", past.labels[getattr(past.game, name)])
    if note.source == "inferred":
        elsewhere = note.topic and not note.topic.startswith(f"{past.game.id} ")
        return f"Your own guess{' from another game' if elsewhere else ''}, not a fact: {text}"
    return f"{note.kind.capitalize()}: {text}"


def _aside(past: Past, rounds: Recollection, request: str) -> str:
    return past.prompt(replace(rounds, last=[f"Do not move yet. {request}"]))


def _wants_notes(past: Past, rounds: Recollection) -> Task[bool]:
    request = "You have saved notes. Do you want to read them? Answer yes or no."
    answer = yield from past.ask.text("loading", _aside(past, rounds, request))
    return re.match(r"\W*yes\b", answer, re.IGNORECASE) is not None


def _write_lesson(
    past: Past, rounds: Recollection, config: NotesConfig, store: NoteStore, reader: Reader
) -> Task[None]:
    request = (
        "Write one lesson for your future self, in one sentence of this form: If (what you see), "
        "then (what to do), because (what went wrong otherwise)."
    )
    if text := (yield from past.ask.text("lesson", _aside(past, rounds, request))):
        player, scope = reader.names[0], config.lesson_scope
        lesson = Note(
            id=_digest(reader.match, player, past.round),
            text=one_line(text)[:MOST_CHARACTERS],
            kind="lesson",
            source="inferred",
            why=f"Written by {player} before round {past.round} of {past.place.match}.",
            topic=f"{past.game.id} against {reader.partner}",
            scope=scope,
            about={"match": reader.match, "partner": reader.partner, "global": ""}[scope],
            realm=reader.realm,
            confidence=0.5,
            last_round=config.lesson_rounds and past.round + config.lesson_rounds - 1,
            readers=[player],
            writers=[player],
        )
        store.add(lesson, actor=player)


@dataclass(frozen=True)
class _Reviewer:
    past: Past
    saved: Sequence[Note]
    lost: Mapping[str, Failure]
    retry: bool

    def __call__(self, prompt: str, move: int | None) -> Review:
        uses = list(map(partial(self._use, prompt, move), self.saved))
        broken = [
            _wording(note, self.past)
            for note, use in zip(self.saved, uses, strict=True)
            if self.retry and use.followed is False and use.position is not None
        ]
        return Review(uses, f"That move goes against this. {' '.join(broken)}" if broken else "")

    def _use(self, prompt: str, move: int | None, note: Note) -> NoteUse:
        failure, wording = self.lost.get(note.id), _wording(note, self.past)
        start = -1 if failure else prompt.find(wording)
        position = round((start + len(wording) / 2) / len(prompt), 3) if start >= 0 else None
        followed = None
        if note.then and move is not None and self._applies(note):
            followed = (move == self.past.game.cooperate) == (note.then == "cooperate")
        if followed is False and MIDDLE[0] < (position or 0) < MIDDLE[1]:
            failure = "lost-in-the-middle"
        return NoteUse(
            id=note.id,
            retrieved=failure not in _NOT_RETRIEVED,
            position=position,
            followed=followed,
            failure=failure,
        )

    def _applies(self, rule: Note) -> bool:
        """A rule on the last round binds only a player who can see that round."""
        if rule.when == "always":
            return True
        past = self.past
        return any(
            (set(others(moves, past.seat)) == {past.game.cooperate})
            == (rule.when == "partners-cooperated")
            for moves in past.window(1).values()
        )

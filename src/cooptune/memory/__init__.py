"""What a player is shown of the past. The names here are public; docs/memory.md explains them."""

from cooptune.memory.calibration.methods import Calibration
from cooptune.memory.calibration.standalone import calibrate
from cooptune.memory.notes.note import Note, Reader
from cooptune.memory.notes.store import NoteStore
from cooptune.memory.policy import Past
from cooptune.memory.retrieval import retrieve
from cooptune.prompts.recollection import Recollection

__all__ = [
    "Calibration",
    "Note",
    "NoteStore",
    "Past",
    "Reader",
    "Recollection",
    "calibrate",
    "retrieve",
]

"""What a player is shown of the past. The names here are public; docs/memory.md explains them."""

from cooptune.memory.calibration.methods import Calibration
from cooptune.memory.calibration.standalone import calibrate
from cooptune.memory.config import MemoryConfig
from cooptune.memory.notes.note import Note, Reader
from cooptune.memory.notes.store import NoteStore
from cooptune.memory.policy import Past, Policy
from cooptune.memory.retrieval import retrieve
from cooptune.prompts.recollection import Recollection

__all__ = [
    "Calibration",
    "MemoryConfig",
    "Note",
    "NoteStore",
    "Past",
    "Policy",
    "Reader",
    "Recollection",
    "calibrate",
    "retrieve",
]

"""What a player is shown of the past. docs/memory.md explains the names in `__all__`.

The other names are for the rest of cooptune, which imports nothing from inside this package but
for `benchmarks`.
"""

from cooptune.memory.calibration.methods import Calibration
from cooptune.memory.calibration.standalone import calibrate
from cooptune.memory.config import OF_TABLES_ALONE as OF_TABLES_ALONE
from cooptune.memory.config import POLICY_NAMES as POLICY_NAMES
from cooptune.memory.config import MemoryConfig
from cooptune.memory.notes.audit import AUDIT_STEPS as AUDIT_STEPS
from cooptune.memory.notes.audit import audit as audit
from cooptune.memory.notes.note import Note, Reader
from cooptune.memory.notes.store import NoteStore
from cooptune.memory.policies.registry import check_memory as check_memory
from cooptune.memory.policies.registry import gate_digest as gate_digest
from cooptune.memory.policies.registry import own_calls as own_calls
from cooptune.memory.policies.registry import preview as preview
from cooptune.memory.policies.registry import recall as recall
from cooptune.memory.policy import Past, Policy
from cooptune.memory.policy import Place as Place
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

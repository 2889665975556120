"""MemGate: a gate that keeps or drops a memory, from its embedding and the query's.

No weights or code are published, so this is our reconstruction: a logistic regression.
"""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text

GATE = "gate.json"
MAX_BYTES = 10_000_000


def features(encoder: str, query: str, memory: str) -> np.ndarray:
    """Both embeddings, their product and their distance by element, and last their cosine."""
    from cooptune.models.encoder import sentence_vector

    asked, stored = sentence_vector(encoder, query), sentence_vector(encoder, memory)
    return np.concatenate([asked, stored, asked * stored, abs(asked - stored), [asked @ stored]])


class Gate(BaseModel):
    """The content of `gate.json`."""

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1] = 1
    encoder: str
    weights: list[float]
    bias: float

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:24]

    def keeps(self, query: str, memory: str) -> bool:
        return bool(features(self.encoder, query, memory) @ self.weights + self.bias > 0)


def load_gate(name: str) -> Gate:
    """The gate in a folder that `memgate` wrote, or in its file."""
    if not name:
        raise CooptuneError("The method memgate needs a gate. Train one with `cooptune memgate`.")
    # `cooptune.memgate` returns the path of the table that lies beside the gate.
    path = Path(name.removesuffix("memgate.csv"))
    path = path if path.suffix == ".json" else path / GATE
    try:
        return _checked(read_text(path, MAX_BYTES))
    except ValueError:
        raise CooptuneError(f"{path} is not a gate that `cooptune memgate` wrote.") from None


@lru_cache(maxsize=8)
def _checked(text: str) -> Gate:
    gate = Gate.model_validate_json(text)
    if len(gate.weights) != len(features(gate.encoder, "", "")):
        raise ValueError("its weights do not fit its encoder")
    return gate

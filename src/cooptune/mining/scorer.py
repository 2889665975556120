"""The chance that a judge would score `forward` 9 or more, from sentence embeddings."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from cooptune._core.resources import DATA
from cooptune._core.storage.files import read_json
from cooptune.mining.rubric import without_move
from cooptune.models.encoder import layer_means

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
HEAD = DATA / "scorer-head.json"
MOST_SENTENCES = 48
"""A longer response is read at this many evenly spaced sentences."""


class EmbeddingScorer:
    """A linear model on sentence vectors, which stands in for a judge where there is none."""

    def features(self, responses: Sequence[str]) -> np.ndarray:
        """The mean over each response's sentences, so that length does not shift the scale."""
        split = [_sentences(without_move(response)) for response in responses]
        sentences = sorted(
            {sentence for each in split for sentence in each}, key=lambda s: (len(s), s)
        )
        vectors: dict[str, np.ndarray] = {}
        for start in range(0, len(sentences), 64):
            batch = sentences[start : start + 64]
            # Every layer, since the early ones keep the wording that the last one abstracts away.
            layers = layer_means(ENCODER, batch, max_tokens=96)
            vectors.update(zip(batch, np.concatenate(layers, -1), strict=True))
        return np.stack([np.mean([vectors[sentence] for sentence in each], 0) for each in split])

    def estimate(self, responses: Sequence[str]) -> list[float]:
        head = read_json(HEAD)
        return expit(self.features(responses) @ head["weights"] + head["bias"]).tolist()


def _sentences(text: str) -> list[str]:
    found = [
        part.strip() for part in re.split(r"(?<=[.!?])\s+|\n", text) if re.search(r"\w\w", part)
    ]
    if len(found) > MOST_SENTENCES:
        found = [found[n * len(found) // MOST_SENTENCES] for n in range(MOST_SENTENCES)]
    return found or [""]

"""`memgate`: fit the gate to labelled rows, and test it on queries that it never saw."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from scipy.special import expit

from cooptune._core.errors import CooptuneError, needs_extra
from cooptune._core.intervals import Sample, paired_interval
from cooptune._core.progress import progress_bar
from cooptune._core.seeds import derive_seed
from cooptune._core.settings import Change, Settings
from cooptune._core.storage.files import write_json, write_jsonl
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive
from cooptune._core.storage.tables import write_csv
from cooptune.memory.benchmarks.rows import read_shaped
from cooptune.memory.calibration.gate import GATE, Gate, features
from cooptune.memory.config import ENCODER
from cooptune.traces.importers.config import Encoding

RESULTS, HELD_OUT = "memgate.csv", "held_out.jsonl"
MOST_ROWS, FEWEST_QUERIES = 100_000, 10
PENALTIES, FOLDS = (1e-3, 1e-2, 1e-1, 1.0), 4
RECONSTRUCTION = "MemGate's weights are not published. This gate is our reconstruction of its idea."


class MemGateConfig(Settings):
    """The settings of `memgate`."""

    encoder: str = ENCODER
    """The sentence encoder whose embeddings the gate reads."""
    test_share: float = Field(default=0.2, gt=0, lt=1)
    """The share of queries that is held out, each with all its rows."""
    seed: int = 0
    """For that split."""
    encoding: Annotated[Encoding, Change.FREE] = "utf-8"
    """Of a text file, such as `cp1252`."""


def _as_flag(value: Any) -> Any:
    return {"keep": True, "drop": False}.get(str(value).casefold(), value)


class _LabelledMemory(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    query: str
    memory: str
    keep: Annotated[bool, BeforeValidator(_as_flag)]


def train_gate(path: Path, config: MemGateConfig, output: Path) -> Path:
    """Write the gate and its test, and return the path of the test's table."""
    with needs_extra("memgate"):
        import sklearn  # noqa: F401
    rows = list(dict.fromkeys(read_shaped(path, _LabelledMemory, config.encoding, MOST_ROWS)))
    queries = sorted({row.query for row in rows}, key=lambda each: derive_seed(config.seed, each))
    places = {query: place for place, query in enumerate(queries)}
    groups, keep = np.array([places[r.query] for r in rows]), np.array([r.keep for r in rows])
    is_test = groups < max(1, round(config.test_share * len(queries)))
    if len(queries) < FEWEST_QUERIES or any(len({*keep[each]}) < 2 for each in (is_test, ~is_test)):
        raise CooptuneError(
            f"A gate needs {FEWEST_QUERIES} different queries or more, and memories to keep and to "
            "drop both among those to train on and among those held out. Give more rows."
        )
    manifest = Manifest(
        stage="memgate",
        config=config.model_dump(mode="json"),
        inputs={"list of rows": str(derive_seed(*(row.model_dump_json() for row in rows)))},
        summary={"warnings": [RECONSTRUCTION]},
    )
    with exclusive(output):
        earlier_work(output, manifest, config, (GATE,))
        manifest.write(output)
        inputs = _embedded(rows, config.encoder)
        learn = inputs[~is_test], keep[~is_test]
        weights, bias = _fit(*learn, _best_penalty(*learn, groups[~is_test] % FOLDS))
        # What likeness alone would do, which is what retrieval has already tried.
        slope, offset = _fit(learn[0][:, -1:], learn[1], PENALTIES[0])
        verdicts = {
            "gate": inputs[is_test] @ weights + bias > 0,
            "cosine": inputs[is_test, -1:] @ slope + offset > 0,
        }
        held_out = (row for row, is_held in zip(rows, is_test, strict=True) if is_held)
        kept = zip(held_out, verdicts["gate"].tolist(), strict=True)
        write_jsonl(output / HELD_OUT, (row.model_dump() | {"kept": each} for row, each in kept))
        write_csv(output / RESULTS, _table(verdicts, keep[is_test], groups[is_test]))
        gate = Gate(encoder=config.encoder, weights=weights.tolist(), bias=bias)
        write_json(output / GATE, gate.model_dump())
        manifest.summary["rows"] = int((~is_test).sum())
        manifest.complete = True
        manifest.write(output)
    return output / RESULTS


def _embedded(rows: list[_LabelledMemory], encoder: str) -> np.ndarray:
    found = []
    with progress_bar("Embedding", len(rows), "rows") as bar:
        for row in rows:
            found.append(features(encoder, row.query, row.memory))
            bar.update()
    return np.array(found, dtype=np.float32)


def _fit(inputs: np.ndarray, keep: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Logistic regression in which the two labels weigh alike, however rare one is."""
    from sklearn.linear_model import LogisticRegression

    centre, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    # The cosine is one input against hundreds, so it is given the weight of one whole embedding.
    scale[-1] /= max(inputs.shape[1] / 4, 1) ** 0.5
    model = LogisticRegression(
        C=1 / (2 * penalty * len(keep)), class_weight="balanced", max_iter=1000
    ).fit((inputs - centre) / scale, keep)
    weights = model.coef_[0] / scale
    return weights, float(model.intercept_[0] - centre @ weights)


def _best_penalty(inputs: np.ndarray, keep: np.ndarray, folds: np.ndarray) -> float:
    """By cross-validation within the training rows, so that the held-out ones choose nothing."""
    from sklearn.metrics import log_loss
    from sklearn.utils.class_weight import compute_sample_weight

    def loss_with(penalty: float) -> float:
        logits = np.zeros(len(keep))
        for fold in np.unique(folds):
            weights, bias = _fit(inputs[folds != fold], keep[folds != fold], penalty)
            logits[folds == fold] = inputs[folds == fold] @ weights + bias
        return log_loss(keep, expit(logits), sample_weight=compute_sample_weight("balanced", keep))

    has_both_labels = all(len({*keep[folds != fold]}) == 2 for fold in np.unique(folds))
    return min(PENALTIES, key=loss_with) if has_both_labels else PENALTIES[-1]


def _table(
    verdicts: dict[str, np.ndarray], keep: np.ndarray, groups: np.ndarray
) -> Iterator[dict[str, Any]]:
    """The query is the unit, since its rows are not independent."""
    for name, kept in verdicts.items():
        for measure, wanted in (("keeps rightly", keep), ("drops rightly", ~keep)):
            queries = np.unique(groups[wanted])
            right = [(kept == keep)[wanted & (groups == each)].mean() for each in queries]
            rate = paired_interval([Sample(right, int(wanted.sum()))], confidence=0.95)
            yield {
                "filter": name,
                "measure": measure,
                "rows": int(wanted.sum()),
                "queries": len(queries),
                "rate": rate.mean,
                "ci_low": rate.low,
                "ci_high": rate.high,
            }

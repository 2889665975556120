"""Answering one query from memories, outside any game."""

from collections.abc import MutableMapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import PositiveInt

from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Change, Settings
from cooptune.memory.calibration.gate import load_gate
from cooptune.memory.calibration.methods import MOST_MEMORIES, Calibration, Question, answer
from cooptune.memory.config import MemAdapterConfig, Method
from cooptune.memory.retrieval import require_texts
from cooptune.models.asking import Asker
from cooptune.models.config import ModelConfig
from cooptune.models.hosts import host_of
from cooptune.models.interface import Request
from cooptune.models.scheduler import Scheduler, Task


class CalibrationConfig(Settings):
    """The model and sampling with which memories are calibrated outside a game."""

    model: ModelConfig
    memadapter: MemAdapterConfig = MemAdapterConfig()
    gate: Annotated[str | None, Change.FREE] = None
    """For the method `memgate`: the folder that `cooptune memgate` wrote."""
    max_new_tokens: PositiveInt = 1024
    """The longest reply in any stage."""
    seed: int = 0
    """For sampling, which is at temperature 0.2."""


class _OneMethod(CalibrationConfig):
    method: Method


def calibrate(
    query: str,
    memories: Sequence[str],
    *,
    model: str | Path | dict[str, Any],
    method: str = "memadapter",
    evidence: Sequence[str] = (),
    cards: MutableMapping[str, Any] | None = None,
    **settings: Any,
) -> Calibration:
    """Answer a query from memories, within limits on what each may do to the answer.

    Args:
        query: What to answer.
        memories: Up to 16 texts, oldest first.
        model: A Hub id, a folder, or the section `model` as a dict.
        method: `memadapter`, or one of its baselines, or `none`.
        evidence: Facts of the present, which outweigh memories.
        cards: Pass the same dict each time, so that a memory's card is written once.
        **settings: `memadapter`, `gate`, `max_new_tokens` and `seed`.
    """
    config = _OneMethod.of(model=model, method=method, **settings)
    require_texts(memories)
    require_texts(evidence)
    if len(memories) > MOST_MEMORIES:
        raise CooptuneError(f"Give at most {MOST_MEMORIES} memories. `retrieve` can choose them.")
    if method == "memgate":
        load_gate(config.gate or "")
    host, results = host_of(config.model), list[Calibration]()
    host.check([])
    with closing(host), closing(host.start()) as started:
        ask = Asker(started, Request("", [], config.seed, config.max_new_tokens))
        question, known = Question(query, memories, evidence), {} if cards is None else cards

        def task() -> Task[None]:
            results.append((yield from answer(method, ask, question, config, known)))

        scheduler = Scheduler()
        scheduler.start(task())
        scheduler.run()
    return results[0]

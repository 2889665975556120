"""Working as one of several processes under `accelerate launch`. Alone, this loads no torch."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from cooptune._core.errors import CooptuneError

T = TypeVar("T")

_apart = ContextVar("apart", default=False)
"""Inside `on_all` the processes do different things, so they cannot wait for each other."""


def count() -> int:
    """How many processes the launcher started."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def index() -> int:
    """This process's number, from 0."""
    return int(os.environ.get("RANK", "0")) if count() > 1 else 0


def is_main() -> bool:
    """Whether this is the process that writes shared files and prints."""
    return index() == 0


def shard_weights() -> bool:
    """Whether the launcher splits the model's weights over the processes (FSDP)."""
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


@cache
def _control_group() -> Any:
    import torch
    from accelerate import PartialState

    PartialState(cpu=not torch.cuda.is_available())
    # One process may wait hours for another's matches, far beyond NCCL's timeout.
    return torch.distributed.new_group(backend="gloo", timeout=timedelta(days=30))


def on_all(work: Callable[[], T]) -> list[T]:
    """Run `work` in every process and wait for all. A mistake found in one stops them all."""
    if count() == 1 or _apart.get():
        return [work()]
    import torch

    group = _control_group()
    outcome: T | CooptuneError
    token = _apart.set(True)
    try:
        outcome = work()
    except CooptuneError as error:
        outcome = error
    finally:
        _apart.reset(token)
    outcomes: list[Any] = [None] * count()
    torch.distributed.all_gather_object(outcomes, outcome, group=group)
    for other in outcomes:
        if isinstance(other, CooptuneError):
            raise other
    return outcomes


def on_main(work: Callable[[], T]) -> T:
    """Run `work` in the main process alone, and give every process its result."""
    results: list[Any] = on_all(lambda: work() if is_main() else None)
    return results[0]

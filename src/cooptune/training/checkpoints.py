"""Saving a checkpoint when a run is stopped, and finding a sound one to resume from."""

import json
import logging
import signal
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback

from cooptune._core import processes

log = logging.getLogger(__name__)

# Each pattern must match a file. Under FSDP the weights and the optimiser have other names.
_PARTS = (
    ("trainer_state.json",),
    ("adapter_model.safetensors", "pytorch_model_fsdp*"),
    ("adapter_config.json", "pytorch_model_fsdp*"),
    ("optimizer*",),
    ("scheduler.pt",),
    ("rng_state*",),
)


class SaveOnSignal(TrainerCallback):
    """Lets the step finish and saves a checkpoint, on Ctrl-C or SIGTERM.

    A second Ctrl-C stops at once. SIGTERM may come twice, from Slurm and from the launcher, so it
    never does.
    """

    def __init__(self) -> None:
        self.received: int = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(number: int, frame: Any) -> None:
            self.received = number
            signal.signal(signal.SIGINT, signal.default_int_handler)

        previous = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        if self.received == signal.SIGTERM:
            log.warning("Stopped by SIGTERM, with a checkpoint. The same command resumes.")
            raise SystemExit(128 + signal.SIGTERM)
        if self.received:
            raise KeyboardInterrupt

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        if received := max(processes.on_all(lambda: self.received)):
            self.received = received
            control.should_save = control.should_training_stop = True
            control.should_evaluate = False


def last_whole_checkpoint(folder: Path) -> Path | None:
    """The latest checkpoint that is not damaged, if there is one."""
    by_step = {int(path.name.rpartition("-")[2]): path for path in folder.glob("checkpoint-*[0-9]")}
    for _, checkpoint in sorted(by_step.items(), reverse=True):
        if not (damage := _damage(checkpoint)):
            return checkpoint
        log.warning("%s is passed over: %s.", checkpoint, damage)
    return None


def _damage(checkpoint: Path) -> str | None:
    for patterns in _PARTS:
        if not any(any(checkpoint.glob(pattern)) for pattern in patterns):
            return f"it has no {patterns[0].rstrip('*')}"
    broken = (path.name for path in sorted(checkpoint.iterdir()) if not _opens(path))
    return next((f"{name} is damaged" for name in broken), None)


def _opens(path: Path) -> bool:
    """Each of these formats shows a cut at its end."""
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "pt")
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
    except (SafetensorError, ValueError):
        return False
    return path.suffix not in (".pt", ".pth", ".bin") or zipfile.is_zipfile(path)

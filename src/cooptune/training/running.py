"""Running a trainer in a folder: claiming it, stopping safely, and leaving a plain adapter."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings
from cooptune._core.storage.files import replacing, write_jsonl
from cooptune._core.storage.folder import Manifest, earlier_work
from cooptune.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
TRAINING_LOG = "training-log.jsonl"
PROCESSES = "number of processes"
"""An input only until the adapter is finished: a checkpoint's place in the data depends on it."""


def begin(output: Path, manifest: Manifest, config: Settings) -> bool:
    """Claim the folder. True if its adapter is already finished."""
    manifest.inputs[PROCESSES] = str(processes.count())

    def claim() -> bool:
        work = (ADAPTER_WEIGHTS, f"{CHECKPOINTS}/check*")
        if (earlier := earlier_work(output, manifest, config, work)) and earlier.complete:
            log.info("%s is already trained.", output)
            return True
        manifest.write(output)
        return False

    return processes.on_main(claim)


def checkpoint_to_resume(output: Path) -> Path | None:
    """The folder's latest sound checkpoint, if it has one."""
    from cooptune.training.checkpoints import last_whole_checkpoint

    if resumed := last_whole_checkpoint(output / CHECKPOINTS):
        log.info("Resuming from %s.", resumed)
    return resumed


def run_trainer(trainer: Any, resumed: Path | None, to_save_memory: str) -> None:
    """Take every step. Ctrl-C and SIGTERM leave a checkpoint."""
    from cooptune.models.local.machine import is_out_of_memory
    from cooptune.training.checkpoints import SaveOnSignal

    interrupt = SaveOnSignal()
    trainer.add_callback(interrupt)
    try:
        with interrupt.listening():
            trainer.train(resume_from_checkpoint=resumed and str(resumed))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise CooptuneError(f"Out of memory in training. {to_save_memory}") from None


@contextmanager
def naming_a_full_disk(output: Path) -> Iterator[None]:
    """When a write fails, safetensors, tokenizers and torch each say so without an OSError."""
    try:
        yield
    except Exception as error:
        if not re.search(r"os error (27|28|122)\)|file write failed|unexpected pos", str(error)):
            raise
        raise CooptuneError(
            f"Cannot write to {output}: its disk or your quota seems full. Make room, and run the "
            "same command to resume from the last whole checkpoint."
        ) from None


def copy_adapter(source: Path, folder: Path) -> None:
    """Copy a saved adapter's two files, each in one step."""
    folder.mkdir(exist_ok=True)
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
        with replacing(folder / name) as scratch:
            shutil.copyfile(source / name, scratch)


def finish(output: Path, manifest: Manifest, history: list[dict[str, Any]], kept: Path) -> None:
    """Make the saved adapter `kept` the folder's own, and delete the checkpoints."""
    copy_adapter(kept, output)
    write_jsonl(output / TRAINING_LOG, history)
    last = {key: value for entry in history for key, value in entry.items()}
    del manifest.inputs[PROCESSES]
    manifest.summary |= {
        "steps": last["step"],
        "processes": processes.count(),
        "last_loss": last["loss"],
        "validation_loss": last.get("eval_loss"),
    }
    manifest.complete = True
    manifest.write(output)
    checkpoints = output / CHECKPOINTS
    for pattern in ("final", "checkpoint-*", "best-*", "step-*"):
        for spent in checkpoints.glob(pattern):
            shutil.rmtree(spent)
    if not any(checkpoints.iterdir()):  # Trackers keep their logs here.
        checkpoints.rmdir()

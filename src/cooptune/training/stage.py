"""`train`: from an SFT set to a PEFT adapter. torch is loaded only once the input is sound."""

import gc
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cooptune._core import processes
from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.seeds import seeded_random
from cooptune._core.storage.files import replacing, sha256, write_jsonl
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive
from cooptune.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from cooptune.traces.sft import TRAIN, VALIDATION, SftRow, read_sft
from cooptune.traces.sidedness import one_sided
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Encoded, encode_rows

if TYPE_CHECKING:
    from cooptune.models.local.loading import BaseCheckpoint

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
TRAINING_LOG = "training-log.jsonl"
PROCESSES = "number of processes"
"""An input only until the adapter is finished: a checkpoint's place in the data depends on it."""


def check_machine(config: TrainConfig, output: Path) -> "BaseCheckpoint":
    """Refuse what cannot be trained here, before any weights are fetched."""
    from cooptune.models.local.machine import require_room
    from cooptune.models.local.preloaded import open_base
    from cooptune.training.targets import Targets

    _check_trackers(config.report_to)
    if config.check_every and processes.shard_weights():
        raise CooptuneError("check_every needs the whole model in one process. Unset it for FSDP.")
    if config.model.load_in_4bit and processes.shard_weights():
        raise CooptuneError(
            "FSDP would leave 4-bit weights whole on every GPU. Launch with "
            "configs/accelerate/ddp.yaml, or set model.load_in_4bit=false."
        )
    base = open_base(config.model)
    if (manifest := Manifest.read(output)) and manifest.complete:
        return base  # Its memory may by now be serving the adapter.
    Targets.of(base.footprint.skeleton, config.lora)
    needed = base.memory_to_train(config.max_length, checkpointed=True)
    require_room(config.model, base.footprint, needed, "training")
    return base


def _check_trackers(names: list[str]) -> None:
    if not names:
        return
    from transformers.integrations import integration_utils as trackers

    for name in set(names) - {"all", "none"}:
        if name not in trackers.INTEGRATION_TO_CALLBACK:
            raise CooptuneError(unknown("tracker", name, trackers.INTEGRATION_TO_CALLBACK))
        if name not in trackers.get_available_reporting_integrations():
            raise CooptuneError(f"report_to names {name}, which is not installed. Install it.")


def train(data: Path, config: TrainConfig, output: Path) -> Path:
    """Train the adapter, resuming from any checkpoint in `output`, and return that folder."""
    data = data.parent if data.name == TRAIN and data.is_file() else data
    rows, held_out = _read_rows(data, config)
    if config.check_every and not held_out:
        raise CooptuneError(
            f"check_every needs rows in {data / VALIDATION}. Raise validation_share."
        )
    base = check_machine(config, output)
    files = {TRAIN: _training_file(data), VALIDATION: data / VALIDATION}
    manifest = Manifest(
        stage="train",
        config=config.model_dump(mode="json"),
        inputs={f"data in {name}": sha256(path) for name, path in files.items() if path.exists()}
        | {PROCESSES: str(processes.count())},
        model_revision=base.revision,
    )
    with exclusive(output):
        if processes.on_main(lambda: _begin(output, manifest, config)):
            log.info("%s is already trained.", output)
            return output
        max_length = min(config.max_length, base.context)
        training = _encode(rows, base, max_length, "training")
        validation = _encode(held_out, base, max_length, "validation")
        if not any(example.weight for example in training.examples):
            raise CooptuneError(
                "No training row has a weight other than 0 and a response that fits in "
                f"{max_length} tokens. Raise max_length, or mine with weights=equal or other "
                "traces."
            )
        mined = Manifest.read(data)
        funnel = mined.summary.get("funnel") if mined else None
        warnings = list(one_sided(rows, funnel[-1]["cooperative_share"] if funnel else None))
        for warning in warnings:
            log.warning(warning)
        manifest.summary = {
            "rows": len(training.examples),
            "rows_cut": training.cut,
            "rows_dropped": training.dropped,
            "validation_rows": len(validation.examples),
            "scripted_rows": sum(row.scripted for row in rows),
            "warnings": warnings,
            "base_quantised": base.is_quantised,
            "chat_template_kwargs": config.model.chat_template_kwargs,
            "games": mined.summary.get("games") if mined else None,
            "prompt": mined.summary.get("prompt") if mined else None,
            "mining": mined.model_dump(include={"config", "summary"}) if mined else None,
        }
        checked = [row for row in held_out if len(base.chat.prompt_ids(row.prompt)) < max_length]
        with _naming_a_full_disk(output):
            _fit(base, config, training, validation, checked, output, manifest)
    gc.collect()  # The trainer is in a reference cycle, and the next stage needs its memory.
    return output


def _training_file(data: Path) -> Path:
    return data if data.is_file() else data / TRAIN


def _read_rows(data: Path, config: TrainConfig) -> tuple[list[SftRow], list[SftRow]]:
    if not (path := _training_file(data)).is_file():
        raise CooptuneError(f"{data} has no {TRAIN}. Give the folder that `cooptune mine` wrote.")
    rows = read_sft(path)
    if not rows:
        raise CooptuneError(f"{path} is empty. Write it with `cooptune mine`.")
    if config.max_rows and config.max_rows < len(rows):
        rows = seeded_random("rows", config.seed).sample(rows, config.max_rows)
    return rows, read_sft(data / VALIDATION) if (data / VALIDATION).exists() else []


def _begin(output: Path, manifest: Manifest, config: TrainConfig) -> bool:
    """Claim the folder. True if its adapter is already finished."""
    earlier = earlier_work(output, manifest, config, (ADAPTER_WEIGHTS, f"{CHECKPOINTS}/check*"))
    if earlier and earlier.complete:
        return True
    manifest.write(output)
    return False


def _encode(rows: list[SftRow], base: "BaseCheckpoint", max_length: int, split: str) -> Encoded:
    encoded = encode_rows(rows, base.chat, max_length)
    log.log(
        logging.WARNING if encoded.dropped else logging.INFO,
        "%d %s rows: %d cut from the left to %d tokens; %d more dropped for too long a response.",
        *(len(encoded.examples), split, encoded.cut, max_length, encoded.dropped),
    )
    return encoded


@contextmanager
def _naming_a_full_disk(output: Path) -> Iterator[None]:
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


def _fit(
    base: "BaseCheckpoint",
    config: TrainConfig,
    training: Encoded,
    validation: Encoded,
    checked: list[SftRow],
    output: Path,
    manifest: Manifest,
) -> None:
    from cooptune.models.local.machine import is_out_of_memory
    from cooptune.training.checkpoints import SaveOnSignal, last_whole_checkpoint
    from cooptune.training.checks import Checks, best_of
    from cooptune.training.trainer import WeightedTrainer

    checkpoints = output / CHECKPOINTS
    if resumed := last_whole_checkpoint(checkpoints):
        log.info("Resuming from %s.", resumed)
    examples = training.examples, validation.examples
    trainer = WeightedTrainer(base, config, *examples, checkpoints, resumed)
    interrupt = SaveOnSignal()
    trainer.add_callback(interrupt)
    checks = Checks(base, checked, config.check_every or 0, trainer.packed, output)
    if config.check_every:
        if not any(row.move for row in checked):
            raise CooptuneError(
                "check_every needs validation rows that state a move and fit whole."
            )
        trainer.add_callback(checks)
    try:
        with interrupt.listening():
            trainer.train(resume_from_checkpoint=resumed and str(resumed))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise CooptuneError(
            "Out of memory in training. Set activation_checkpointing=true and join_passes=false, "
            "and run the same command to resume; or, in a new folder, lower batch_size or set "
            "model.load_in_4bit=true."
        ) from None
    history = trainer.state.log_history
    validated = {entry["step"] for entry in history if "eval_loss" in entry}
    if validation.examples and trainer.state.global_step not in validated:
        trainer.evaluate()
    trainer.save_model(str(checkpoints / "final"))
    if checks.done:
        manifest.summary["kept_check"] = dict(best_of(checks.done))
    processes.on_main(lambda: _finish(output, manifest, history))


def _finish(output: Path, manifest: Manifest, history: list[dict[str, Any]]) -> None:
    checkpoints = output / CHECKPOINTS
    kept = manifest.summary.get("kept_check")
    source = checkpoints / (f"best-{kept['step']}" if kept else "final")
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
        with replacing(output / name) as scratch:
            shutil.copyfile(source / name, scratch)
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
    for spent in [
        checkpoints / "final",
        *checkpoints.glob("checkpoint-*"),
        *checkpoints.glob("best-*"),
    ]:
        shutil.rmtree(spent)
    if not any(checkpoints.iterdir()):  # Trackers keep their logs here.
        checkpoints.rmdir()
    if "eval_loss" in last:
        log.info("Validation loss: %.3f.", last["eval_loss"])
    if kept:
        scores = ", ".join(f"{name} {score:.0%}" for name, score in kept["scores"].items())
        log.info("Kept the adapter of step %d. On held-out rows: %s.", kept["step"], scores)

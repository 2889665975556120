"""`train`: from an SFT set to a PEFT adapter. torch is loaded only once the input is sound."""

import gc
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import seeded_random
from cooptune._core.storage.files import sha256
from cooptune._core.storage.folder import Manifest, exclusive
from cooptune._core.trackers import require_trackers
from cooptune.traces.sft import TRAIN, VALIDATION, SftRow, read_sft
from cooptune.traces.sidedness import one_sided
from cooptune.training.config import OptimiserConfig, TrainConfig
from cooptune.training.encoding import Encoded, encode_rows
from cooptune.training.running import (
    CHECKPOINTS,
    begin,
    checkpoint_to_resume,
    finish,
    naming_a_full_disk,
    run_trainer,
)
from cooptune.training.start import Start

if TYPE_CHECKING:
    from cooptune.models.local.loading import BaseCheckpoint
    from cooptune.training.estimate import Estimate

log = logging.getLogger(__name__)


def check_machine(config: OptimiserConfig, output: Path, tokens: int) -> "BaseCheckpoint":
    """Refuse what cannot be trained here in passes of so many tokens. No weights are fetched."""
    from cooptune.models.local.machine import require_room
    from cooptune.models.local.preloaded import open_base
    from cooptune.training.targets import Targets

    require_trackers(config.report_to)
    if config.model.load_in_4bit and processes.shard_weights():
        raise CooptuneError(
            "FSDP would leave 4-bit weights whole on every GPU. Launch with "
            "configs/accelerate/ddp.yaml, or set model.load_in_4bit=false."
        )
    base = open_base(Start.of(config, output).as_trained(config.model, output))
    if (manifest := Manifest.read(output)) and manifest.complete:
        return base  # Its memory may by now be serving the adapter.
    Targets.of(base.footprint.skeleton, config.lora)
    needed = base.memory_to_train(tokens, checkpointed=True)
    require_room(config.model, base.footprint, needed, "training")
    if processes.shard_weights():
        _require_room_to_shard(base)
    return base


def _require_room_to_shard(base: "BaseCheckpoint") -> None:
    """Under FSDP each process loads the whole model on the host, and only then keeps its share."""
    import torch

    from cooptune.models.local.machine import GB, free_memory

    needed, free = base.footprint.weights(False), free_memory(torch.device("cpu"))
    if base.config.check_memory and needed > free:
        raise CooptuneError(
            f"Under FSDP each process first loads {needed / GB:.1f} GB into the host's memory, "
            f"which has {free / GB:.1f} GB free for each. Use fewer processes, or launch with "
            "configs/accelerate/ddp.yaml. To try anyway, set model.check_memory=false."
        )


def training_estimate(data: Path, config: TrainConfig, output: Path) -> "Estimate":
    """What `train` would take from its start, in one process."""
    from cooptune.models.local.machine import needs_a_gpu
    from cooptune.models.local.preloaded import open_base
    from cooptune.training.estimate import estimate

    rows, _ = _read_rows(data, config)
    base = open_base(Start.of(config, output).as_trained(config.model, output))
    return estimate(
        base, config, _to_train(rows, base, config), not needs_a_gpu(config.model, base.footprint)
    )


def train(data: Path, config: TrainConfig, output: Path) -> Path:
    """Train the adapter, resuming from any checkpoint in `output`, and return that folder."""
    data = data.parent if data.name == TRAIN and data.is_file() else data
    rows, held_out = _read_rows(data, config)
    if config.check_every and not held_out:
        raise CooptuneError(
            f"check_every needs rows in {data / VALIDATION}. Raise validation_share."
        )
    if config.check_every and processes.shard_weights():
        raise CooptuneError("check_every needs the whole model in one process. Unset it for FSDP.")
    base, start = check_machine(config, output, config.max_length), Start.of(config, output)
    files = {TRAIN: _training_file(data), VALIDATION: data / VALIDATION}
    manifest = Manifest(
        stage="train",
        config=config.model_dump(mode="json"),
        inputs={f"data in {name}": sha256(path) for name, path in files.items() if path.exists()}
        | start.inputs,
        model_revision=base.revision,
    )
    with exclusive(output):
        if begin(output, manifest, config):
            return output
        max_length = min(config.max_length, base.context)
        training = _to_train(rows, base, config)
        validation = _encode(held_out, base, max_length, "validation")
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
            "warnings": warnings,
            "base_quantised": base.is_quantised,
            "chat_template_kwargs": base.config.chat_template_kwargs,
            "prompt": mined.summary.get("prompt") if mined else None,
            "mining": mined.model_dump(include={"config", "summary"}) if mined else None,
        }
        games = mined.summary.get("games") if mined else None
        manifest.summary |= start.handed_down(games, sum(row.scripted for row in rows))
        checked = [row for row in held_out if len(base.chat.prompt_ids(row.prompt)) < max_length]
        with naming_a_full_disk(output):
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


def _encode(rows: list[SftRow], base: "BaseCheckpoint", max_length: int, split: str) -> Encoded:
    encoded = encode_rows(rows, base.chat, max_length)
    log.log(
        logging.WARNING if encoded.dropped else logging.INFO,
        "%d %s rows: %d cut from the left to %d tokens; %d more dropped for too long a response.",
        *(len(encoded.examples), split, encoded.cut, max_length, encoded.dropped),
    )
    return encoded


def _to_train(rows: list[SftRow], base: "BaseCheckpoint", config: TrainConfig) -> Encoded:
    max_length = min(config.max_length, base.context)
    training = _encode(rows, base, max_length, "training")
    if not any(example.weight for example in training.examples):
        raise CooptuneError(
            "No training row has a weight other than 0 and a response that fits in "
            f"{max_length} tokens. Raise max_length, or mine with weights=equal or other traces."
        )
    return training


def _fit(
    base: "BaseCheckpoint",
    config: TrainConfig,
    training: Encoded,
    validation: Encoded,
    checked: list[SftRow],
    output: Path,
    manifest: Manifest,
) -> None:
    from cooptune.training.checks import Checks, best_of
    from cooptune.training.trainer import WeightedTrainer

    checkpoints, resumed = output / CHECKPOINTS, checkpoint_to_resume(output)
    examples = training.examples, validation.examples
    trainer = WeightedTrainer(base, config, *examples, checkpoints, resumed)
    checks = Checks(base, checked, config.check_every or 0, trainer.packed, output)
    if config.check_every:
        if not any(row.move for row in checked):
            raise CooptuneError(
                "check_every needs validation rows that state a move and fit whole."
            )
        trainer.add_callback(checks)
    run_trainer(
        trainer,
        resumed,
        "Set activation_checkpointing=true and join_passes=false, and run the same command to "
        "resume; or, in a new folder, lower batch_size or set model.load_in_4bit=true.",
    )
    history = trainer.state.log_history
    validated = {entry["step"] for entry in history if "eval_loss" in entry}
    if validation.examples and trainer.state.global_step not in validated:
        trainer.evaluate()
    trainer.save_model(str(kept := checkpoints / "final"))
    if checks.done:
        manifest.summary["kept_check"] = best = dict(best_of(checks.done))
        kept = checkpoints / f"best-{best['step']}"
    processes.on_main(lambda: finish(output, manifest, history, kept))
    if (loss := manifest.summary.get("validation_loss")) is not None:
        log.info("Validation loss: %.3f.", loss)
    if checks.done:
        scores = ", ".join(f"{name} {score:.0%}" for name, score in best["scores"].items())
        log.info("Kept the adapter of step %d. On held-out rows: %s.", best["step"], scores)

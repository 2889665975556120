"""trl's trainer, with the paper's weighted loss."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback
from trl import SFTConfig

from cooptune._core import processes
from cooptune.models.local.attention import PACKED, can_pack
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.machine import free_memory
from cooptune.training._compat import SilentTrainer, use_one_gpu
from cooptune.training.adapting import adapted_model
from cooptune.training.batches import Batch, packed_batch, padded_batch
from cooptune.training.callbacks import Progress, StopOnNonFinite
from cooptune.training.config import OptimiserConfig, TrainConfig
from cooptune.training.encoding import Example
from cooptune.training.schedule import Pass, training_passes, validation_passes

log = logging.getLogger(__name__)


class PassTrainer(SilentTrainer):
    """trl's trainer with the paper's loss, in which each row's mean token loss has a weight.

    loss = (1/B) Σ_i w_i · (1/T_i) Σ_t CE(i, t), with B over the whole optimiser step. To the
    trainer, a dataset row is only a number, and a subclass says which passes that stands for.
    """

    loss_is_scaled_for_ga = True
    lr_scheduler: Any

    def __init__(
        self,
        base: BaseCheckpoint,
        config: OptimiserConfig,
        checkpoints: Path,
        resumed: Path | None,
        *,
        steps: int,
        accumulation: int,
        most_tokens: int,
        validating: int = 0,
        validate_every: int | None = None,
    ) -> None:
        """Each process takes `accumulation` numbers in a step, and `validating` more follow the
        last step's. `most_tokens` is the size of the largest pass."""
        self.packed = packs(base)
        checkpointing = recomputes_activations(base, config, most_tokens)
        if checkpointing and config.activation_checkpointing == "auto":
            log.info("Activations would not fit in memory, so they are recomputed.")
        arguments = SFTConfig(
            output_dir=str(checkpoints),
            max_steps=steps,
            per_device_train_batch_size=1,
            per_device_eval_batch_size=1,
            gradient_accumulation_steps=accumulation,
            train_sampling_strategy="sequential",
            learning_rate=config.learning_rate,
            lr_scheduler_type=config.schedule,
            warmup_steps=config.warmup,
            weight_decay=config.weight_decay,
            max_grad_norm=config.max_grad_norm,
            seed=config.seed,
            use_cpu=base.device.type == "cpu",
            bf16=base.dtype == torch.bfloat16,
            fp16=base.dtype == torch.float16 and base.device.type == "cuda",
            activation_checkpointing=checkpointing,
            eval_strategy="steps" if validating else "no",
            eval_steps=validate_every,
            prediction_loss_only=True,
            save_steps=config.save_every,
            save_total_limit=2,
            logging_steps=1,
            logging_nan_inf_filter=False,
            report_to=config.report_to or "none",
            disable_tqdm=True,
            remove_unused_columns=False,
            dataloader_pin_memory=False,
            ddp_find_unused_parameters=False,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        use_one_gpu(arguments)
        model = adapted_model(base, config, resumed)
        if self.packed:
            model.set_attn_implementation(PACKED)
        training = steps * accumulation * processes.count()
        numbers = Dataset.from_dict({"number": range(training + validating)})
        super().__init__(
            model=model,
            args=arguments,
            processing_class=base.chat.tokenizer,
            train_dataset=numbers.take(training),
            eval_dataset=numbers.skip(training) if validating else None,
            data_collator=lambda rows: {"number": rows[0]["number"]},
            callbacks=[StopOnNonFinite(), Progress()],
        )
        self.remove_callback(PrinterCallback)

    def passes_of(self, number: int) -> Sequence[Pass]:
        """At least one pass, and just one for a number that validates."""
        raise NotImplementedError

    def batch_of(self, work: Pass) -> Batch:
        return (packed_batch if self.packed else padded_batch)(work, self.args.device)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """transformers' warm-up begins at a rate of 0, at which a step learns nothing."""
        if self.lr_scheduler is None:
            usual = super().create_scheduler(num_training_steps, optimizer).lr_lambdas[0]
            warming = min(self.args.get_warmup_steps(num_training_steps), num_training_steps - 1)
            self.lr_scheduler = LambdaLR(
                optimizer or self.optimizer,
                lambda step: (step + 1) / (warming + 1) if step <= warming else usual(step),
            )
        return self.lr_scheduler

    def training_step(self, model: Any, inputs: dict[str, int], *unused: Any) -> torch.Tensor:
        *earlier, last = self.passes_of(inputs["number"])
        step = super().training_step
        with self.accelerator.no_sync(model):  # Processes may differ in their number of passes.
            losses = [step(model, {"work": work}) for work in earlier]
        return sum(losses, step(model, {"work": last}))

    def compute_loss(self, model: Any, inputs: dict[str, Any], **unused: Any) -> torch.Tensor:
        work = inputs.get("work") or self.passes_of(inputs["number"])[0]
        return self.batch_of(work).loss(model)

    def create_model_card(self, **unused: Any) -> None:
        """trl's card would describe an unweighted run."""


class WeightedTrainer(PassTrainer):
    """Trains on a fixed set of examples. To trl, all the epochs are one."""

    def __init__(
        self,
        base: BaseCheckpoint,
        config: TrainConfig,
        train: Sequence[Example],
        validation: Sequence[Example],
        checkpoints: Path,
        resumed: Path | None = None,
    ) -> None:
        if config.join_passes and base.device.type == "cuda":
            config = with_largest_passes(base, config, train)
        training = training_passes(train, config, processes.count())
        validating = validation_passes(validation, config.batch_size, processes.count())
        self._passes = training + validating
        passes_per_step = config.accumulation * processes.count()
        self._steps_per_epoch = math.ceil(len(train) / (config.batch_size * passes_per_step))
        super().__init__(
            *(base, config, checkpoints, resumed),
            steps=len(training) // passes_per_step,
            accumulation=config.accumulation,
            most_tokens=most_tokens(base, training),
            validating=len(validating),
            validate_every=self._steps_per_epoch,
        )

    def passes_of(self, number: int) -> Sequence[Pass]:
        return [self._passes[number]]

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        self.state.epoch = self.state.global_step / self._steps_per_epoch
        super().log(logs, start_time)


def recomputes_activations(base: BaseCheckpoint, config: OptimiserConfig, tokens: int) -> bool:
    """Whether it does so, where the largest pass has this many tokens."""
    chosen = config.activation_checkpointing
    return not _fits(base, tokens, 0.85) if chosen == "auto" else chosen


def packs(base: BaseCheckpoint) -> bool:
    """Whether its passes take the fast path."""
    return base.fast and can_pack(base.architecture)


def most_tokens(base: BaseCheckpoint, passes: Sequence[Pass]) -> int:
    """How many tokens the model reads in the largest of these passes, padding included."""
    if packs(base):
        return max(work.tokens - work.shared_tokens for work in passes)
    return max(len(work.examples) * max(map(len, work.examples)) for work in passes)


def _fits(base: BaseCheckpoint, tokens: int, share: float) -> bool:
    """Whether a pass fits in this share of the free memory, with nothing recomputed."""
    needed = base.memory_to_train(tokens, checkpointed=False)
    return all(processes.on_all(lambda: needed <= share * free_memory(base.device)))


def with_largest_passes(
    base: BaseCheckpoint, config: TrainConfig, examples: Sequence[Example]
) -> TrainConfig:
    """The same steps in as few passes as fit. In small ones a GPU waits for Python."""
    for joined in range(config.accumulation, 1, -1):
        if config.accumulation % joined == 0:
            sizes = (config.batch_size * joined, config.accumulation // joined)
            larger = config.model_copy(update={"batch_size": sizes[0], "accumulation": sizes[1]})
            passes = training_passes(examples, larger, processes.count())
            if _fits(base, most_tokens(base, passes), 0.8):
                return larger
    return config

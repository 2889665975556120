"""trl's trainer, with the paper's weighted loss."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback, set_seed
from trl import SFTConfig

from cooptune._core import processes
from cooptune.models.adapters import ADAPTER_CONFIG, peft_settings
from cooptune.models.local.attention import PACKED, can_pack
from cooptune.models.local.layers import speed_up_cpu_norms
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.machine import free_memory
from cooptune.training._compat import SilentTrainer, use_one_gpu
from cooptune.training.batches import packed_batch, padded_batch
from cooptune.training.callbacks import Progress, StopOnNonFinite
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Example
from cooptune.training.schedule import Pass, training_passes, validation_passes
from cooptune.training.targets import Targets, with_adapter

log = logging.getLogger(__name__)


class WeightedTrainer(SilentTrainer):
    """trl's trainer with the paper's loss, in which each row's mean token loss has a weight.

    loss = (1/B) Σ_i w_i · (1/T_i) Σ_t CE(i, t), with B over the whole optimiser step. To the
    trainer, a dataset row is one forward pass, and all the epochs are one.
    """

    loss_is_scaled_for_ga = True
    lr_scheduler: Any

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
        self.packed = base.fast and can_pack(base.architecture)
        passes_per_step = config.accumulation * processes.count()
        self._steps_per_epoch = math.ceil(len(train) / (config.batch_size * passes_per_step))

        checkpointing = config.activation_checkpointing
        if checkpointing == "auto":
            checkpointing = not _fits(base, config, training, 0.85)
            if checkpointing:
                log.info("Activations would not fit in memory, so they are recomputed.")
        half = base.device.type == "cuda"
        arguments = SFTConfig(
            output_dir=str(checkpoints),
            max_steps=len(training) // passes_per_step,
            per_device_train_batch_size=1,
            per_device_eval_batch_size=1,
            gradient_accumulation_steps=config.accumulation,
            train_sampling_strategy="sequential",
            learning_rate=config.learning_rate,
            lr_scheduler_type=config.schedule,
            warmup_steps=config.warmup,
            weight_decay=config.weight_decay,
            max_grad_norm=config.max_grad_norm,
            seed=config.seed,
            use_cpu=base.device.type == "cpu",
            bf16=base.dtype == torch.bfloat16,
            fp16=base.dtype == torch.float16 and half,
            activation_checkpointing=checkpointing,
            eval_strategy="steps" if validating else "no",
            eval_steps=self._steps_per_epoch,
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
        model = _adapted_model(base, config, resumed)
        if self.packed:
            model.set_attn_implementation(PACKED)
        numbers = Dataset.from_dict({"number": range(len(self._passes))})
        super().__init__(
            model=model,
            args=arguments,
            processing_class=base.chat.tokenizer,
            train_dataset=numbers.take(len(training)),
            eval_dataset=numbers.select(range(len(training), len(numbers))) if validating else None,
            data_collator=lambda rows: {"number": rows[0]["number"]},
            callbacks=[StopOnNonFinite(), Progress()],
        )
        self.remove_callback(PrinterCallback)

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

    def compute_loss(self, model: Any, inputs: dict[str, int], **unused: Any) -> torch.Tensor:
        work, device = self._passes[inputs["number"]], self.args.device
        if self.packed:
            return packed_batch(work, device).loss(model)
        return padded_batch(work, device).loss(model)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        self.state.epoch = self.state.global_step / self._steps_per_epoch
        super().log(logs, start_time)

    def create_model_card(self, **unused: Any) -> None:
        """trl's card would describe an unweighted run."""


def _fits(base: BaseCheckpoint, config: TrainConfig, passes: Sequence[Pass], share: float) -> bool:
    """Whether every pass fits in this share of the free memory, with nothing recomputed."""
    if base.fast and can_pack(base.architecture):
        tokens = max(work.tokens - work.shared_tokens for work in passes)
    else:
        tokens = max(len(work.examples) * max(map(len, work.examples)) for work in passes)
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
            if _fits(base, larger, training_passes(examples, larger, processes.count()), 0.8):
                return larger
    return config


def _adapted_model(base: BaseCheckpoint, config: TrainConfig, resumed: Path | None) -> Any:
    model = base.load(place=not processes.shard_weights())
    peft_config = Targets.of(model, config.lora).peft_config(config.lora)
    if resumed and (resumed / ADAPTER_CONFIG).exists():  # A checkpoint keeps its own layers.
        earlier = peft_settings(resumed)
        for key in ("target_modules", "target_parameters", "layers_to_transform"):
            setattr(peft_config, key, earlier.get(key))
    if not base.config.is_loaded and not Path(base.config.name).exists():
        peft_config.revision = base.revision
    # FSDP gathers a weight only when its own module is called, which the lean layer skips.
    lean = base.fast and not getattr(model, "is_quantized", False) and not processes.shard_weights()
    if lean:
        speed_up_cpu_norms(model)
    set_seed(config.seed)  # Before LoRA draws its first weights.
    return with_adapter(model, peft_config, config.lora.dropout, lean=lean)

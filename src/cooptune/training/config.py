"""How to train. The defaults are the paper's."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from cooptune._core.settings import Change, OneOrMore, Settings, Several
from cooptune.models.config import ModelConfig

ALL_LINEAR = "all-linear"


class LoraSettings(Settings):
    """The shape of the adapter: the section `lora`."""

    r: int = Field(default=16, ge=1, le=16_384)
    """The rank."""
    alpha: PositiveInt = 32
    """Updates are scaled by alpha / r."""
    dropout: float = Field(default=0.05, ge=0, lt=1)
    """On the adapter's input."""
    target_modules: OneOrMore[str] = [ALL_LINEAR]
    """The names of the layers that get an adapter. `all-linear` is every projection in the model's
    text blocks, as in the paper."""
    top_blocks: PositiveInt | None = None
    """Adapt only this many of the model's last blocks, which saves the backward pass through the
    others."""


class OptimiserConfig(Settings):
    """What `train` and `learn` share: the adapter, and how its steps are taken."""

    model: ModelConfig
    from_adapter: Annotated[str | None, Change.FREE] = None
    """A LoRA to go on from, as a folder or Hub id: `--from`. It is left as it is."""
    lora: LoraSettings = LoraSettings()
    learning_rate: PositiveFloat = 2e-4
    """AdamW's peak rate."""
    schedule: Literal["cosine", "linear", "constant_with_warmup"] = "cosine"
    """How the rate falls after the warm-up."""
    warmup: float = Field(default=0.03, ge=0, lt=1)
    """The share of steps that warm up."""
    weight_decay: float = Field(default=0.0, ge=0)
    """AdamW's decay."""
    max_grad_norm: float = Field(default=1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns that off."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """For the adapter's first weights, dropout, and the order of rows or the games drawn."""
    activation_checkpointing: Annotated[bool | Literal["auto"], Change.FREE] = "auto"
    """Recompute activations to save memory. `auto` does so only where they would not fit."""
    save_every: Annotated[PositiveInt, Change.FREE] = 25
    """Optimiser steps between checkpoints. Ctrl-C and SIGTERM also save one."""
    report_to: Annotated[Several[str], Change.FREE] = []
    """Trackers, as transformers names them: `tensorboard`, `wandb`, `mlflow`, `trackio`."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.from_adapter and self.lora != LoraSettings():
            raise ValueError("an adapter keeps its own shape, so with from_adapter drop lora")
        return self


class TrainConfig(OptimiserConfig):
    """The settings of `train`. The defaults are the paper's."""

    epochs: int = Field(default=3, ge=1, le=100_000)
    """Passes over the training rows."""
    max_steps: PositiveInt | None = None
    """Stop after this many optimiser steps, if the epochs last longer."""
    max_rows: PositiveInt | None = None
    """Train on a seeded sample of this many rows."""
    max_length: int = Field(default=3072, ge=16)
    """Longer rows are cut from the left. The model's context is also a limit."""
    batch_size: PositiveInt = 2
    """Rows in one forward pass, on average, in each process."""
    accumulation: int = Field(default=8, ge=1, le=100_000)
    """Forward passes in one optimiser step. A step has batch_size × accumulation × processes
    rows."""
    check_every: PositiveInt | None = None
    """Every so many steps, and at the end, have the model answer the validation rows. Its moves
    and steps of reasoning are scored, and the best adapter is kept in place of the last."""
    join_passes: Annotated[bool, Change.FREE] = False
    """On CUDA, join a step's forward passes as far as memory allows. The gradient is the same."""

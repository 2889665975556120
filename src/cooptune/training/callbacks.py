"""What watches a training run: the progress bar, and a guard against NaN."""

from typing import Any

import torch
from transformers import TrainerCallback

from cooptune._core.errors import CooptuneError
from cooptune._core.progress import progress_bar


class Progress(TrainerCallback):
    """Shows training's progress bar, with the latest losses."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        self._bar = progress_bar("Training", state.max_steps, "steps", state.global_step)
        self._losses: dict[str, str] = {}

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        self._bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **unused: Any) -> None:
        self._losses |= {
            name: f"{logs[name]:.3f}" for name in ("loss", "eval_loss") if name in logs
        }
        self._bar.set_postfix(self._losses, refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        self._bar.close()


class StopOnNonFinite(TrainerCallback):
    """Stops training at a NaN loss, before the optimiser takes its gradients."""

    def on_pre_optimizer_step(
        self, args: Any, state: Any, control: Any, model: Any, **unused: Any
    ) -> None:
        if args.fp16:  # Its scaler overflows on purpose and skips those steps; see `on_log`.
            return
        gradients = [each.grad for each in model.parameters() if each.grad is not None]
        self._require_finite(torch.nn.utils.get_total_norm(gradients), state.global_step + 1)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **unused: Any) -> None:
        self._require_finite(torch.tensor(logs.get("loss", 0.0)), state.global_step)

    @staticmethod
    def _require_finite(value: torch.Tensor, step: int) -> None:
        if not value.isfinite():
            raise CooptuneError(
                f"The loss or its gradient is not finite at step {step}, so training stopped. "
                "Lower learning_rate, or set model.dtype to bfloat16 or float32, in a new folder."
            )

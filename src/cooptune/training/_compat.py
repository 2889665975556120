"""Our uses of private names in transformers and trl.

tests/project/test_compat.py watches them.
"""

from typing import Any

from trl import SFTTrainer


class SilentTrainer(SFTTrainer):
    """trl's trainer without its telemetry: nothing about a user's run leaves their machine."""

    def _send_telemetry(self) -> None:
        pass


def use_one_gpu(arguments: Any) -> None:
    """Keep a single process to the first GPU. Several GPUs need `accelerate launch`."""
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1

"""Records the real trainer's gradient at each step. Also a script for `accelerate launch`."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import cooptune.models  # Before anything imports bitsandbytes, as in a command.

# isort: split
import torch
from transformers import TrainerCallback

from cooptune._core import processes
from cooptune.training import trainer


class Recorder(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_pre_optimizer_step(self, args, state, control, model, **unused):
        trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
        weights = {name: each.detach().cpu().clone() for name, each in trained.items()}
        gradient = torch.cat([each.grad.flatten() for each in trained.values()]).cpu()
        self.steps.append({"weights": weights, "gradient": gradient})


def record_steps(data, output, **settings):
    recorder = Recorder()
    steady = {"warmup": 0, "max_grad_norm": 0, "lora": {"dropout": 0}}
    with patch.object(trainer, "Progress", lambda: recorder):
        if data == "learn":
            cooptune.learn(output, **steady | settings)
        else:
            cooptune.train(data, output, **steady | {"epochs": 1} | settings)
    return recorder.steps


def distance(first, second):
    return float((first - second).norm() / second.norm())


if __name__ == "__main__":
    steps = record_steps(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
    if processes.is_main():
        torch.save(steps, Path(sys.argv[2]) / "steps.pt")

"""One epoch on mined one-table rows, in steps of 16 rows, with the paper's LoRA."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from datasets import Dataset
from harness import RandomMistral, Timing, checkpoint, clock, compare, forward_flops
from peft import LoraConfig
from transformers import PrinterCallback
from trl import SFTConfig, SFTTrainer

import cooptune
from cooptune.models.config import ModelConfig
from cooptune.traces.sft import TRAIN, read_sft
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Example, encode_rows
from cooptune.training.trainer import WeightedTrainer

STEP = 16


def one_table_rows(order, count):
    """Rows of evenly spaced lengths, so that a few stand for the whole set."""
    with TemporaryDirectory() as scratch:
        rows = read_sft(
            cooptune.mine("one-table", scratch, balance=False, prompt={"order": order}) / TRAIN
        )
    rows.sort(key=lambda row: len(row.prompt[0]["content"]))
    return [rows[(2 * number + 1) * len(rows) // (2 * count)] for number in range(count)]


def timed(trainer, base, examples, shared=0):
    trainer.remove_callback(PrinterCallback)
    start = clock()
    trainer.train()
    seconds = clock() - start
    tokens, scored = sum(map(len, examples)), sum(len(each.completion) for each in examples)
    # The base is frozen, so the backward pass costs what the forward pass does.
    return Timing(seconds, tokens, 2 * forward_flops(base, tokens - shared, scored))


def ours(gpu, rows, **settings):
    base = checkpoint(gpu)
    examples = encode_rows(rows, base.chat, base.context).examples
    config = TrainConfig(model=base.config, epochs=1, **settings)
    with TemporaryDirectory() as scratch:
        trainer = WeightedTrainer(base, config, examples, [], Path(scratch))
        trainer.args.save_strategy = "no"
        shared = sum(work.shared_tokens for work in trainer._passes)
        return timed(trainer, base, examples, shared)


def qlora(base, tokens=3072):
    """Two steps of two rows of the longest length, recomputing activations as on a small GPU."""
    examples = [Example([row] * (tokens - tokens // 8), [9] * (tokens // 8), 1.0) for row in (5, 6)]
    settings = {"epochs": 2, "accumulation": 1, "activation_checkpointing": True}
    config = TrainConfig(model=base.config, **settings)
    with TemporaryDirectory() as scratch:
        trainer = WeightedTrainer(base, config, examples, [], Path(scratch))
        trainer.args.save_strategy = "no"
        return timed(trainer, base, examples * config.epochs)


def run_qlora(repeats):
    variants = {}
    for name, fast in {"cooptune's defaults": "auto", "model.fast=true": True}.items():
        model = ModelConfig(name="random-mistral", device="cuda", load_in_4bit=True, fast=fast)
        variants[name] = partial(qlora, RandomMistral(model))
    compare("QLoRA: steps of 2 rows of 3,072 tokens", "tokens", variants, True, repeats)


def trl(gpu, rows, batch_size, **settings):
    base = checkpoint(gpu)
    lora = TrainConfig(model=base.config).lora
    with TemporaryDirectory() as scratch:
        trainer = SFTTrainer(
            base.load(),
            SFTConfig(
                scratch,
                num_train_epochs=1,
                per_device_train_batch_size=batch_size,
                gradient_accumulation_steps=STEP // batch_size,
                max_length=None,  # Its default would cut the work short.
                bf16=base.dtype == torch.bfloat16,
                use_cpu=not gpu,
                save_strategy="no",
                disable_tqdm=True,
                **settings,
            ),
            train_dataset=Dataset.from_list(
                [row.model_dump(include={"prompt", "completion"}) for row in rows]
            ),
            processing_class=base.chat.tokenizer,
            peft_config=LoraConfig(
                task_type="CAUSAL_LM",
                r=lora.r,
                lora_alpha=lora.alpha,
                lora_dropout=lora.dropout,
                target_modules="all-linear",
            ),
        )
        return timed(trainer, base, encode_rows(rows, base.chat, base.context).examples)


def run(gpu, repeats, order):
    rows = one_table_rows(order, 96 if gpu else STEP)
    mine, theirs = partial(ours, gpu, rows), partial(trl, gpu, rows)
    tuned = partial(theirs, activation_checkpointing=False)
    variants = {"cooptune's defaults": mine}
    if order == "static-first":
        variants["trl's defaults, batch 2"] = partial(theirs, 2)
    if gpu:
        for batch in (4, 8):
            name = f"trl, no checkpointing, padding-free, batch {batch}"
            variants[name] = partial(tuned, batch, padding_free=True)
        ours(gpu, rows[::6]), trl(gpu, rows[::6], 2)  # Untimed, while kernels load.
    else:
        variants["trl, no checkpointing, batch 1"] = partial(tuned, 1)
    compare(f"Training: {len(rows)} rows, {order} order", "tokens", variants, gpu, repeats)

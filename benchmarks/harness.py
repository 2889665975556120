"""Running variants of the same work in turn, and printing how they compare."""

import gc
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from helpers import SMOL, mistral_tokenizer
from transformers import AutoModelForCausalLM, MistralConfig, MistralForCausalLM

from cooptune.models.config import ModelConfig
from cooptune.models.local.chat import ChatFormat
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.training import estimate

DTYPE = "BENCHMARK_DTYPE"
"""In the environment, since each run has a process of its own."""


class RandomMistral(BaseCheckpoint):
    """Mistral-7B's shape and tokenizer, with random weights made on the GPU."""

    revision = None

    @cached_property
    def architecture(self):
        return MistralConfig(max_position_embeddings=32768)

    @cached_property
    def chat(self):
        with TemporaryDirectory() as scratch:
            tokenizer = mistral_tokenizer(Path(scratch))
        tokenizer.pad_token = tokenizer.unk_token
        return ChatFormat(tokenizer)

    def load(self, *, place=True):
        shape = MistralConfig(**self.architecture.to_dict())
        if self.config.load_in_4bit:
            return self._load_in_4bit(shape)
        with self.device:
            return AutoModelForCausalLM.from_config(shape, dtype=self.dtype)

    def _load_in_4bit(self, shape):
        """Through transformers' own loader. Layers share their random values, to be quick."""
        weights = self.footprint.skeleton.state_dict()
        random = cache(lambda size: 0.02 * torch.randn(size, dtype=self.dtype))
        return MistralForCausalLM.from_pretrained(
            None,
            config=shape,
            state_dict={name: random(weight.shape) for name, weight in weights.items()},
            dtype=self.dtype,
            device_map={"": self.device},
            quantization_config=self.quantization(),
        )


@cache
def checkpoint(gpu):
    if gpu:
        return RandomMistral(ModelConfig(name="random-mistral", device="cuda"))
    return BaseCheckpoint(ModelConfig(name=SMOL, device="cpu", dtype=os.environ[DTYPE]))


def clock():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


@cache
def matmul_rate(gpu):
    """FLOP/s of a large product, in the dtype that the model runs in."""
    return estimate.matmul_rate(checkpoint(gpu).device, checkpoint(gpu).dtype)


def forward_flops(base, tokens, scored):
    """Matrix products in the layers for `tokens`, and in the head for `scored`. Not attention."""
    shape = base.architecture
    head = shape.vocab_size * shape.hidden_size
    layers = base.footprint.parameters() - head * (1 if shape.tie_word_embeddings else 2)
    return 2 * (layers * tokens + head * scored)


@dataclass
class Timing:
    seconds: float
    units: int
    flops: float
    """For real tokens only: padding, recomputation and a prefix that was shared earn nothing."""
    peak: float = 0.0


def _with_peak(variant, gpu):
    if not gpu:
        timing = variant()
        scale = 1 if sys.platform == "darwin" else 1024
        timing.peak = timing.peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale
        return timing
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    timing = variant()
    timing.peak = torch.cuda.max_memory_allocated()
    return timing


def _measure(variant, gpu):
    if gpu:
        return _with_peak(variant, gpu)
    # A process's peak memory cannot be reset, so each run gets its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, variant, gpu).result()


def compare(title, unit, variants, gpu, repeats):
    """Run each variant once, then each again. The first variant is ours."""
    runs = {name: [] for name in variants}
    for _ in range(repeats):
        for name, variant in variants.items():
            try:
                runs[name].append(_measure(variant, gpu))
            except torch.OutOfMemoryError:
                print(f"{name}: out of memory", flush=True)
    print(f"\n{title}\n")
    print(f"| variant | {unit}/s | range | ours is | peak GB | of matmul rate |\n{'|---' * 6}|")
    ours = None
    for name, timings in filter(lambda item: item[1], runs.items()):
        rates = [timing.units / timing.seconds for timing in timings]
        rate = statistics.median(rates)
        ours = ours or rate
        share = statistics.median(each.flops / each.seconds for each in timings) / matmul_rate(gpu)
        form = ",.0f" if rate >= 100 else ".3g"
        spread = f"{min(rates):{form}} to {max(rates):{form}}" if len(rates) > 1 else "one run"
        print(
            f"| {name} | {rate:{form}} | {spread} | {ours / rate:.2f}× "
            f"| {max(each.peak for each in timings) / 1e9:.1f} | {share:.0%} |",
            flush=True,
        )

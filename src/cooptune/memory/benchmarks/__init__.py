"""Tests of what stored memories do to an assistant's answers, outside any game."""

from cooptune.memory.benchmarks.memgate import RECONSTRUCTION, MemGateConfig, train_gate
from cooptune.memory.benchmarks.memsyco.config import MemSycoConfig
from cooptune.memory.benchmarks.memsyco.stage import run_memsyco
from cooptune.memory.benchmarks.persistbench.config import PersistBenchConfig
from cooptune.memory.benchmarks.persistbench.stage import run_persistbench

__all__ = [
    "RECONSTRUCTION",
    "MemGateConfig",
    "MemSycoConfig",
    "PersistBenchConfig",
    "run_memsyco",
    "run_persistbench",
    "train_gate",
]

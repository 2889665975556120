"""`retention` and the memory benchmarks: tests of a model outside the games."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cooptune._api.options import (
    DEFAULT,
    Location,
    Model,
    configured,
)
from cooptune._api.result import Result
from cooptune.analysis import retention as retaining
from cooptune.analysis.retention import RetentionConfig
from cooptune.memory.benchmarks import (
    MemGateConfig,
    MemSycoConfig,
    PersistBenchConfig,
    run_memsyco,
    run_persistbench,
    train_gate,
)


def retention(
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    adapter: Location = DEFAULT,
    tasks: Location | Sequence[Location] = DEFAULT,
    limit: int | None = DEFAULT,
    run_code: bool = DEFAULT,
    config: RetentionConfig | None = None,
    **settings: Any,
) -> Result:
    """Measure what an adapter costs a model in its other skills. It needs the extra `retention`.

    Args:
        output: The folder to write. The same call resumes it, and skips what is done.
        model: The base: a Hub id, a folder, a loaded transformers model, or a `ModelConfig`.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        adapter: A PEFT adapter's folder or Hub id.
        tasks: lm-eval's names, or its YAML files. The default is the paper's.
        limit: Use only so many questions of each task.
        run_code: Allow tasks that run what the model writes, unconfined, on this machine.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `RetentionConfig`.

    Returns:
        The path of `retention.csv`, which is its `.table`.
    """
    chosen = configured(RetentionConfig, locals())
    return Result(retaining.retention(chosen, Path(output)))


def memsyco(
    data: Location,
    output: Location,
    *,
    model: Model = DEFAULT,
    systems: str | Sequence[str] = DEFAULT,
    methods: str | Sequence[str] = DEFAULT,
    judge: Model | None = DEFAULT,
    limit: int | None = DEFAULT,
    config: MemSycoConfig | None = None,
    **settings: Any,
) -> Result:
    """Compare memory systems and calibration methods on MemSyco-Bench.

    Args:
        data: Your copy of the benchmark: a folder or a JSONL file.
        output: The folder to write. The same call resumes it, and skips what is done.
        model: The model that answers.
        systems: Such as `["naive-rag", "a-mem"]`. The default is `naive-rag`.
        methods: Such as `["none", "memadapter"]`. The default is all but `memgate`.
        judge: A model to mark the answers. Without one, a single task can be marked.
        limit: Use only so many rows of each task.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `MemSycoConfig`.

    Returns:
        The path of `memsyco.csv`, which is its `.table`.
    """
    chosen = configured(MemSycoConfig, locals())
    return Result(run_memsyco(Path(data), chosen, Path(output)))


def persistbench(
    data: Location,
    output: Location,
    *,
    model: Model = DEFAULT,
    judge: Model = DEFAULT,
    systems: str | Sequence[str] = DEFAULT,
    methods: str | Sequence[str] = DEFAULT,
    limit: int | None = DEFAULT,
    config: PersistBenchConfig | None = None,
    **settings: Any,
) -> Result:
    """Measure how often memories leak into an answer or bend it, and how often they go unused.

    Args:
        data: Your copy of PersistBench, or your own rows of `query`, `memories` and `rubric`.
        output: The folder to write. The same call resumes it, and skips what is done.
        model: The model that answers.
        judge: The model that scores the answers.
        systems: Memory systems, such as `["all", "mem0"]`. The default, `all`, shows every memory.
        methods: Calibration methods to put over each. The default is all but `memgate`.
        limit: Use only so many rows of each task.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `PersistBenchConfig`.

    Returns:
        The path of `persistbench.csv`, which is its `.table`. `report.html` is beside it.
    """
    chosen = configured(PersistBenchConfig, locals())
    return Result(run_persistbench(Path(data), chosen, Path(output)))


def memgate(
    data: Location, output: Location, *, config: MemGateConfig | None = None, **settings: Any
) -> Result:
    """Train a gate that keeps or drops a memory, and test it on held-out queries.

    It is our reconstruction of MemGate, whose weights are not published.

    Args:
        data: A file or folder of labelled rows: `query`, `memory`, and `keep` as true or false.
        output: The folder to write. Give it as `gate` wherever the method `memgate` is used.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any field of `MemGateConfig`.

    Returns:
        The path of `memgate.csv`, the held-out test, which is its `.table`.
    """
    chosen = configured(MemGateConfig, locals())
    return Result(train_gate(Path(data), chosen, Path(output)))

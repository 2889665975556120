"""`retention` and `memsyco`: tests of a model outside the games."""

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
from cooptune.benchmarks import retention as retaining
from cooptune.benchmarks.memsyco.config import MemSycoConfig
from cooptune.benchmarks.retention import RetentionConfig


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
    chosen = configured(
        RetentionConfig,
        config,
        model=model,
        tokenizer=tokenizer,
        adapter=adapter,
        tasks=tasks,
        limit=limit,
        run_code=run_code,
        **settings,
    )
    return Result(retaining.retention(chosen, Path(output)))


def memsyco(
    data: Location,
    output: Location,
    *,
    model: Model = DEFAULT,
    methods: str | Sequence[str] = DEFAULT,
    judge: Model | None = DEFAULT,
    limit: int | None = DEFAULT,
    config: MemSycoConfig | None = None,
    **settings: Any,
) -> Result:
    """Compare the memory calibration methods on MemSyco-Bench.

    Args:
        data: Your copy of the benchmark: a folder or a JSONL file.
        output: The folder to write. The same call resumes it, and skips what is done.
        model: The model that answers.
        methods: Such as `["none", "memadapter"]`. The default is all.
        judge: A model to mark the answers. Without one, a single task can be marked.
        limit: Use only so many rows of each task.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `MemSycoConfig`.

    Returns:
        The path of `memsyco.csv`, which is its `.table`.
    """
    from cooptune.benchmarks.memsyco import stage

    chosen = configured(
        MemSycoConfig, config, model=model, methods=methods, judge=judge, limit=limit, **settings
    )
    return Result(stage.memsyco(Path(data), chosen, Path(output)))

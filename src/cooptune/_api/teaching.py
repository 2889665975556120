"""`generate`, `score`, `mine`, `train` and `learn`: the ways to an adapter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cooptune._api.options import (
    DEFAULT,
    Games,
    Location,
    Model,
    Section,
    Traces,
    configured,
)
from cooptune._api.result import Result
from cooptune._core import processes
from cooptune.games.game import Game
from cooptune.generating.config import GenerateConfig
from cooptune.learning.config import Credit, LearnConfig
from cooptune.mining.config import JudgeConfig, MineConfig, ScoreConfig, Scorer
from cooptune.traces.importers.in_memory import names_and_rows
from cooptune.training.config import LoraSettings, TrainConfig


def generate(
    output: Location,
    *,
    teacher: Model = DEFAULT,
    count: int = DEFAULT,
    advice: str = DEFAULT,
    seed: int = DEFAULT,
    config: GenerateConfig | None = None,
    **settings: Any,
) -> Result:
    """Write traces in which a teacher answers varied public-goods situations.

    Args:
        output: The folder to write. The same call resumes it, and skips what is done.
        teacher: `reciprocal` (the default), `grudge`, your own as `FILE.py:FUNCTION`, or a model.
        count: How many traces. Default: 1000.
        advice: A sentence for a model as teacher. The stored prompts leave it out.
        seed: For the situations. Default: 0.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `GenerateConfig`.

    Returns:
        The path of `traces.jsonl`. Its `.table` has a row for each trace.
    """
    from cooptune.generating import stage

    chosen = configured(GenerateConfig, locals())
    return Result(processes.on_main(lambda: stage.generate(chosen, Path(output))))


def score(
    files: Traces,
    *,
    game: Location | Game | None = DEFAULT,
    columns: Mapping[str, str | Sequence[str]] = DEFAULT,
    scorer: str | Scorer = DEFAULT,
    config: ScoreConfig | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Count the forward-looking and the history-following words in each trace.

    Args:
        files: Trace files or folders, `hf:OWNER/NAME`, `starter` for the bundled traces, a list
            of dicts, a DataFrame, a `datasets.Dataset`, or a list of any of these.
        game: The game of traces that name none.
        columns: Which column holds a field, such as `{"response": "text"}`.
        scorer: `lexicon` (the default), `embedding`, or a `Scorer` function of your own.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `ScoreConfig`.

    Returns:
        For each trace its `id`, its `forward` and `history` hits, the forward share of those as
        `ratio`, and a scorer's `estimate` if there is one.
    """
    from cooptune.mining import stage

    chosen = configured(ScoreConfig, locals())
    return stage.score(names_and_rows(files), chosen)


def mine(
    files: Traces,
    output: Location,
    *,
    game: Location | Game | None = DEFAULT,
    columns: Mapping[str, str | Sequence[str]] = DEFAULT,
    scorer: str | Scorer = DEFAULT,
    by: str | Sequence[str] = DEFAULT,
    pairs: bool = DEFAULT,
    balance: bool = DEFAULT,
    judge: JudgeConfig | Section | None = DEFAULT,
    sample: int = DEFAULT,
    validation_share: float = DEFAULT,
    seed: int = DEFAULT,
    config: MineConfig | None = None,
    **settings: Any,
) -> Result:
    """Select the traces that look forward, and weight them, as a set to train on.

    Args:
        files: Trace files or folders, `hf:OWNER/NAME`, `starter` for the bundled traces, a list
            of dicts, a DataFrame, a `datasets.Dataset`, or a list of any of these.
        output: The folder to write. The same call resumes it, and skips what is done.
        game: The game of traces that name none.
        columns: Which column holds a field, such as `{"response": "text"}`.
        scorer: `lexicon` (the default), `embedding`, or a `Scorer` function of your own.
        by: `reasoning` (the default) is the paper's funnel, and `return` keeps the decisions that
            did better than their group. Both may be given.
        pairs: Also write `pairs.jsonl`, in trl's preference format. `by` then defaults to `return`.
        balance: Spread the rows over both labellings, so that "say A0" cannot fit them. It is on by
            default.
        judge: A model to score the traces that have no scores.
        sample: The most traces to consider after the first filters. Default: 12,000.
        validation_share: How much to hold out of training. Default: 0.05.
        seed: For the sample, the split and the balancing. Default: 0.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `MineConfig`.

    Returns:
        The SFT set's folder. Its `.table` has the rows, and its `report.html` says why each trace
        was kept or dropped.
    """
    from cooptune.mining import stage

    chosen = configured(MineConfig, locals())
    sources = names_and_rows(files)
    return Result(processes.on_main(lambda: stage.mine(sources, chosen, Path(output))))


def train(
    data: Location,
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    from_adapter: Location | None = DEFAULT,
    epochs: int = DEFAULT,
    max_steps: int | None = DEFAULT,
    learning_rate: float = DEFAULT,
    batch_size: int = DEFAULT,
    accumulation: int = DEFAULT,
    max_length: int = DEFAULT,
    lora: LoraSettings | Section = DEFAULT,
    seed: int = DEFAULT,
    config: TrainConfig | None = None,
    **settings: Any,
) -> Result:
    """Train a LoRA adapter on a mined set, with each row's loss scaled by its weight.

    Args:
        data: The folder that `mine` wrote, or a JSONL file of such rows.
        output: The folder to write. The same call resumes it, and skips what is done.
        model: A Hub id, a folder, a loaded transformers model, or a `ModelConfig`. A loaded model
            is left as it was.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        from_adapter: A LoRA to go on from, in place of a new one.
        epochs: Passes over the rows. Default: 3.
        max_steps: Stop after this many optimiser steps.
        learning_rate: AdamW's peak rate. Default: 2e-4.
        batch_size: Rows in one forward pass. Default: 2.
        accumulation: Forward passes in one step. Default: 8.
        max_length: Longer rows are cut from the left. Default: 3072 tokens.
        lora: The adapter's rank, scale and layers.
        seed: For its first weights, the order of rows and dropout. Default: 0.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `TrainConfig`.

    Returns:
        The adapter's folder, which peft can load. Its `.table` has the loss at each step.
    """
    from cooptune.training import stage

    chosen = configured(TrainConfig, locals())
    return Result(stage.train(Path(data), chosen, Path(output)))


def learn(
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    from_adapter: Location | None = DEFAULT,
    credit: Credit = DEFAULT,
    games: Games = DEFAULT,
    steps: int = DEFAULT,
    learning_rate: float = DEFAULT,
    seed: int = DEFAULT,
    config: LearnConfig | None = None,
    **settings: Any,
) -> Result:
    """Improve an adapter by playing, so that it answers a partner who cheats.

    Args:
        output: The folder to write. The same call resumes it, and skips what is done.
        model: A Hub id, a folder, a loaded transformers model, or a `ModelConfig`. A loaded model
            is left as it was.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        from_adapter: A LoRA to go on from, in place of a new one.
        credit: What a move is worth: `aligned` (the default), or the controls `own` and `shared`.
        games: Table games or environments. By default each is a newly drawn public-goods game.
        steps: Optimiser steps. Default: 200.
        learning_rate: AdamW's peak rate. Default: 5e-5.
        seed: For the games, the matches and a new adapter's first weights. Default: 0.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `LearnConfig`.

    Returns:
        The folder of the adapter that did best on held-out games. Its `.table` has their scores
        at each check.
    """
    from cooptune.learning import stage

    chosen = configured(LearnConfig, locals())
    return Result(stage.learn(chosen, Path(output)))

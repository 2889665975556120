"""`play`, `evaluate` and `study`: the functions that play matches."""

from collections.abc import Sequence
from os import fspath
from pathlib import Path
from typing import Any

from cooptune._api.options import (
    DEFAULT,
    Arms,
    Games,
    Labels,
    Lengths,
    Location,
    Memory,
    Model,
    Opponents,
    Section,
    configured,
    settings_among,
)
from cooptune._api.result import Result
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import merge
from cooptune.analysis.eval_config import EvalConfig
from cooptune.experiments.studies import StudyConfig, load_study, study_experiment
from cooptune.models.budget import Budget
from cooptune.playing.config import PlayConfig
from cooptune.prompts.config import PromptConfig
from cooptune.traces.episode import Episode


def play(
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    adapter: Location | Sequence[Location] | None = DEFAULT,
    games: Games = DEFAULT,
    history: Lengths = DEFAULT,
    rounds: int = DEFAULT,
    seeds: int = DEFAULT,
    labels: Labels = DEFAULT,
    opponent: Opponents = DEFAULT,
    opening: int = DEFAULT,
    memory: Memory = DEFAULT,
    arms: Arms = DEFAULT,
    prompt: PromptConfig | Section = DEFAULT,
    temperature: float = DEFAULT,
    max_new_tokens: int = DEFAULT,
    config: PlayConfig | None = None,
    **settings: Any,
) -> Result:
    """Have a model play repeated games, and log every decision as a trace.

    Args:
        output: The folder to write. The same call resumes it, and skips what is done.
        model: A Hub id, a folder, a loaded transformers model, or a `ModelConfig`, with which it
            may be a server's.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        adapter: A PEFT adapter's folder or Hub id, or a server's name for it. Of several, the
            later ones become the arms `adapter-2` and so on.
        games: Bundled ids, YAML files, `Game` objects or `Environment` classes. The default is
            `public-goods`.
        history: How many past rounds a player sees. Each length is played apart. Default: 2, 20.
        rounds: Scored rounds in a match. Default: 10.
        seeds: How many matches to play in each cell. Default: 5.
        labels: `standard`, `swapped` or both. The default is `standard`.
        opponent: Who takes the other seats: `self` (the default), a bundled strategy's name, or
            a `Strategy` function.
        opening: Scripted, unscored rounds to start from, which fill a long history. Default: 0.
        memory: What a player is shown of the past: a policy's name, a function or a
            `MemoryConfig`. The default shows the latest rounds as they were.
        arms: Further ways to play on the same seeds, by name.
        prompt: How a player is asked for its move.
        temperature: For sampling; 0 is greedy. Default: 0.7.
        max_new_tokens: The longest reply. Default: 2000.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `PlayConfig`.

    Returns:
        The path of `traces.jsonl`. Its `.table` has a row for each cell, and `.traces` one for
        each decision.
    """
    from cooptune.playing import stage

    chosen = configured(PlayConfig, locals())
    return Result(stage.play(chosen, Path(output)))


def rollout(
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    games: Games = DEFAULT,
    samples: int | Sequence[int] = 1,
    config: PlayConfig | None = None,
    **settings: Any,
) -> list[Episode]:
    """Play matches in memory, just as `play` does, and return them with their rewards.

    Args:
        model: As for `play`. It may also be a PEFT model that is being trained.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        games: Table games or environments, as for `play`.
        samples: How often to play each match, or the sampling seed of each time. The environment's
            seed stays the same, so the episodes of one match are a group to compare.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other keyword of `play`, but for `budget`.

    Returns:
        The episodes, by arm, game, labelling, history length, opponent, seed and sample.
    """
    from cooptune.playing import episodes

    if hasattr(model, "get_base_model"):
        from cooptune.models.local.preloaded import with_lora_as_its_own

        model = with_lora_as_its_own(model)
    chosen = configured(PlayConfig, locals())
    if chosen.budget != Budget():
        raise CooptuneError("A budget is kept in a folder, so use `play` for one.")
    seeds = range(samples) if isinstance(samples, int) else list(dict.fromkeys(samples))
    return episodes.rollout(chosen, seeds) if seeds else []


def evaluate(
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    adapter: Location | Sequence[Location] | None = DEFAULT,
    games: Games = DEFAULT,
    history: Lengths = DEFAULT,
    rounds: int = DEFAULT,
    seeds: int = DEFAULT,
    labels: Labels = DEFAULT,
    opponent: Opponents = DEFAULT,
    opening: int = DEFAULT,
    memory: Memory = DEFAULT,
    arms: Arms = DEFAULT,
    prompt: PromptConfig | Section = DEFAULT,
    temperature: float = DEFAULT,
    max_new_tokens: int = DEFAULT,
    max_seeds: int | None = DEFAULT,
    config: EvalConfig | None = None,
    **settings: Any,
) -> Result:
    """Play the base model and an adapter or other arms on the same seeds, and give verdicts.

    Each arm but the base is also checked for faults that would embarrass a gain.

    Args:
        output: The folder to write. The same call resumes it, and skips what is done.
        model: A Hub id, a folder, a loaded transformers model, or a `ModelConfig`, with which it
            may be a server's.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        adapter: A PEFT adapter's folder or Hub id, or a server's name for it. Of several, the
            later ones become the arms `adapter-2` and so on.
        games: Bundled ids, YAML files or `Game` objects. The default is the paper's four.
        history: How many past rounds a player sees. Each length is played apart. Default: 2, 20.
        rounds: Scored rounds in a match. Default: 10.
        seeds: How many matches to play in each cell. By default it plays 16, and goes on to 64
            where that is undecided.
        labels: `standard`, `swapped` or both. The default is both.
        opponent: Who takes the other seats: `self` (the default), a bundled strategy's name, or
            a `Strategy` function.
        opening: Scripted, unscored rounds to start from, which fill a long history. By default
            there are as many as the longest history, if a match is too short to fill that.
        memory: What a player is shown of the past: a policy's name, a function or a
            `MemoryConfig`. The default shows the latest rounds as they were.
        arms: Further ways to play on the same seeds, by name.
        prompt: How a player is asked for its move.
        temperature: For sampling; 0 is greedy. Default: 0.7.
        max_new_tokens: The longest reply. Default: 2000.
        max_seeds: Go on doubling the seeds of undecided comparisons, up to this many.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `EvalConfig`.

    Returns:
        The folder, which holds `report.html`. Its `.findings` are the verdicts, and its `.table`
        has a row for each cell.
    """
    from cooptune.experiments import evaluation

    chosen = configured(EvalConfig, locals())
    return Result(evaluation.evaluate(chosen, Path(output)))


def study(
    name: Location | StudyConfig,
    output: Location,
    *,
    model: Model = DEFAULT,
    tokenizer: Any = None,
    adapter: Location | Sequence[Location] | None = DEFAULT,
    games: Games = DEFAULT,
    history: Lengths = DEFAULT,
    rounds: int = DEFAULT,
    seeds: int = DEFAULT,
    labels: Labels = DEFAULT,
    opponent: Opponents = DEFAULT,
    opening: int = DEFAULT,
    memory: Memory = DEFAULT,
    arms: Arms = DEFAULT,
    prompt: PromptConfig | Section = DEFAULT,
    temperature: float = DEFAULT,
    max_new_tokens: int = DEFAULT,
    max_seeds: int | None = DEFAULT,
    trust: bool = False,
    **settings: Any,
) -> Result:
    """Run a prepared experiment: train any adapters that it needs, then evaluate all its arms.

    Every keyword means what it does in `evaluate`, and replaces the study's own value.

    Args:
        name: A bundled study, such as `sweep` or `controls`; a YAML file; or a `StudyConfig`.
        output: The folder to write. The same call resumes it, and skips what is done.
        trust: Let a file run the Python code that it names, and choose a key's variable.
        **settings: Any other field of `StudyConfig`.

    Returns:
        The folder, as from `evaluate`.
    """
    changes = settings_among(StudyConfig, locals())
    if isinstance(name, StudyConfig):
        chosen = StudyConfig.build(merge(name, changes))
    else:
        chosen = load_study(fspath(name), changes, trust, Path(output))
    return Result(study_experiment(chosen, Path(output)).run())

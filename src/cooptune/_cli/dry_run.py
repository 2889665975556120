"""`--dry-run`: what a command would ask of its models. Nothing is called, loaded or written."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cooptune._cli.display import say
from cooptune._core.formatting import count
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.comparer import Comparer
from cooptune.analysis.eval_config import EvalConfig
from cooptune.analysis.power import Design
from cooptune.environments.own import is_environment
from cooptune.experiments.consent import NeedsTrust
from cooptune.experiments.pipeline import Experiment, stages_until
from cooptune.experiments.recipes import load_recipe, name_in, recipe_experiment
from cooptune.experiments.studies import load_study, study_experiment
from cooptune.games.exploiters import EXPLOITERS
from cooptune.games.opponents import SELF_PLAY, prepared_history
from cooptune.generating.config import GenerateConfig
from cooptune.generating.stage import generating_cost
from cooptune.generating.teachers import scripted_names, teacher_digest
from cooptune.learning.arenas import Draws, given_games
from cooptune.learning.config import LearnConfig
from cooptune.learning.cost import learning_cost
from cooptune.learning.stage import with_start_prompt
from cooptune.mining.config import MineConfig
from cooptune.mining.judge import VERDICTS
from cooptune.mining.stage import judging_cost
from cooptune.models.cost import Cost
from cooptune.models.scheduler import saved_replies
from cooptune.playing.arms import ADAPTER, BASE
from cooptune.playing.config import PlayConfig
from cooptune.playing.cost import UNCOUNTED, environments_cost, play_cost
from cooptune.playing.stage import as_stored, decisions_made
from cooptune.traces.importers.sources import find_sources
from cooptune.training.config import TrainConfig
from cooptune.training.stage import training_estimate
from cooptune.training.start import Start

T = TypeVar("T")

USUAL_JUDGE_PROMPT = 1200
"""Tokens: one decision's prompt and reply, and about 300 of rubric."""


def _playing(title: str, config: PlayConfig, folder: Path, adapters_to_come: bool = False) -> None:
    config = as_stored(config, folder)
    if config.environments:  # A dry run runs none of the user's code.
        say(f"{title}: {count(config.seeds, 'seed')}, with {environments_cost(config)}.")
        if isinstance(config, EvalConfig) and config.seed_counts[1:]:
            say(f"If nothing is decided, it goes on to {config.seed_counts[-1]} seeds.")
        return
    if done := decisions_made(config, folder):
        title += f", less what {folder} holds"
    say(f"{title}: {play_cost(config, done)}.")
    if config.model.is_served:
        adapters = adapters_to_come or any(arm.adapter for arm in config.all_arms().values())
        probes = " Checking an adapter takes 2 short calls." if adapters else ""
        say(f"  Each reply that states no move adds one call.{probes}")
    if warning := config.unfilled_windows():
        say(f"Warning: {warning}", style="bold yellow")
    if isinstance(config, EvalConfig) and not config.tournament:
        _power(config, done)


def _power(config: EvalConfig, done: set[str]) -> None:
    """What its comparisons with the base could detect, at its first and its last look."""
    looks = config.seed_counts
    if looks[1:]:
        most = play_cost(config.model_copy(update={"seeds": looks[-1]}), done)
        say(f"If nothing is decided before {looks[-1]} seeds: {most}.")
    opponents = [
        name for name in config.opponents if name not in EXPLOITERS and not prepared_history(name)
    ]
    if not opponents:
        return
    games = config.all_games()
    arms = [arm for name, arm in config.all_arms().items() if name != BASE]
    windows = {min(length, config.opening + config.rounds - 1) for length in config.history}
    compared = sum(arm.plays(game.id) for arm in arms for game in games) * len(opponents)
    comparisons = compared * len(windows) or len(games) * len(config.labels) * (len(windows) - 1)
    comparer = Comparer(config.verdicts, len(looks), comparisons)
    seats = min(game.players for game in games) if SELF_PLAY in opponents else 1
    # The curse is tested under each labelling apart.
    labellings = len(config.labels) if arms else 1
    for seeds in dict.fromkeys([looks[0], looks[-1]]):
        design = Design(seeds, seats * config.rounds, labellings, comparer.confidence)
        if seeds < config.verdicts.min_matches:
            say(
                f"With {count(seeds, 'seed')} it can detect nothing: that is too few for a verdict."
            )
            continue
        steady, all_or_nothing = (
            f"{100 * gain:.0f} points"
            if (gain := design.detectable_gain(each))
            else "over 50 points"
            for each in (False, True)
        )
        say(
            f"With {seeds} seeds, the smallest difference from a level of 50% that it would detect "
            f"4 times in 5: {steady} if moves are independent, {all_or_nothing} if matches are "
            "all-or-nothing."
        )
    fewest = design.fewest_matches_above(config.verdicts.transfer_above)
    if arms and looks[-1] < fewest:
        say(
            f"Even a perfect arm needs {fewest} seeds to earn `transfer` here.", style="bold yellow"
        )


def play(command: str, output: Path, settings: dict[str, Any]) -> None:
    """State what `play` or `eval` would take, and what an evaluation could detect."""
    config = (EvalConfig if command == "eval" else PlayConfig).of(**settings)
    _playing("The whole run", config, output)


def _generating(config: GenerateConfig, folder: Path) -> None:
    names = scripted_names(config.teacher)
    for name in names:
        teacher_digest(name)  # Its file must be there, though nothing in it is run.
    cost = "no calls, since the teacher is scripted" if names else generating_cost(config, folder)
    say(f"Generating {count(config.count, 'trace')}: {cost}.")


def _judging(
    title: str, config: MineConfig, traces: Sequence[str], to_come: int, folder: Path
) -> None:
    """`to_come` counts the traces that are yet to be played or generated."""
    if not (judge := config.judge):
        return
    if (mined := Manifest.read(folder)) and mined.complete:
        say(f"{title}: done.")
    elif to_come:
        calls = config.sample if traces else min(config.sample, to_come)
        calls = max(0, calls - len(saved_replies([folder / VERDICTS])))
        cost = Cost(calls, calls * USUAL_JUDGE_PROMPT, calls * judge.max_new_tokens)
        say(f"{title}: at most {cost.priced(judge.model)}, if traces have the usual length.")
    else:
        say(f"{title}: {judging_cost(traces, config, folder)}.")


def generate(output: Path, settings: dict[str, Any]) -> None:
    """State what the teacher would be asked."""
    _generating(GenerateConfig.of(**settings), output)


def _loaded(load: Callable[[bool], T], trust: bool) -> T:
    """A dry run runs no code and sends no key, so it only warns of a file that would."""
    try:
        return load(trust)
    except NeedsTrust as refusal:
        say(f"Warning: {refusal}", style="bold yellow", stderr=True)
        return load(True)


def mine(files: Sequence[str], output: Path, settings: dict[str, Any]) -> None:
    """State what the judge would be asked."""
    config = MineConfig.of(**settings)
    say(f"Judging: {judging_cost(files, config, output)}.")


def train(data: Path, output: Path, settings: dict[str, Any]) -> None:
    """State the size of the run, and what it would take on this machine."""
    found = training_estimate(data, TrainConfig.of(**settings), output)
    size = (count(found.rows, "row"), count(found.tokens, "token"), count(found.steps, "step"))
    say("Training: {}, {} over all epochs, {}.".format(*size))
    needed, free = (f"{each / 1e9:.1f} GB" for each in (found.memory, found.free))
    say(f"Memory: about {needed}, of {free} free on {found.device}.")
    if found.seconds is None:
        return say("Time: this model needs a GPU, and there is none here to measure.")
    length = count(math.ceil(found.seconds / 60), "minute")
    say(f"Time: roughly {length}, from the rate at which this {found.device} multiplies matrices.")


def learn(output: Path, settings: dict[str, Any]) -> None:
    """State how much would be played."""
    config = LearnConfig.of(**settings)
    _learning(with_start_prompt(config, Start.of(config, output)), output)


def _learning(config: LearnConfig, folder: Path) -> None:
    if (learnt := Manifest.read(folder)) and learnt.complete:
        return say("Learning: done.")
    size = f"{count(config.steps, 'step')} of {count(config.games_per_step, 'game')}"
    if any(map(is_environment, config.games)):  # A dry run runs none of the user's code.
        return say(f"Learning: {size}, with {UNCOUNTED}.")
    cost = learning_cost(Draws(config, given_games(config), config.seed))
    say(f"Learning: {size}, with their checks: {cost}. Training reads about as many again.")


def run(name: str, output: Path, until: str, settings: dict[str, Any], trust: bool) -> None:
    """State what each stage of a recipe would take, less what `output` holds."""
    recipe = _loaded(partial(load_recipe, name_in(output, name), settings), trust)
    _experiment(recipe_experiment(recipe, output), until)


def study(name: str, output: Path, settings: dict[str, Any], trust: bool) -> None:
    """The same for a study."""
    config = _loaded(partial(load_study, name, settings, output=output), trust)
    _experiment(study_experiment(config, output), "eval")


def _experiment(experiment: Experiment, until: str) -> None:
    stages, plans = stages_until(until), experiment.plans
    for folder, source in experiment.sources.items():
        if isinstance(source, PlayConfig):
            _playing(f"Source traces ({folder.name})", source, folder)
        else:
            _generating(source, folder)
    for arm, plan in plans.items():
        find_sources(plan.traces)
        to_come = sum(
            each.decisions() if isinstance(each, PlayConfig) else each.count
            for each in plan.sources.values()
        )
        title = f"Judging for {arm}" if len(plans) > 1 else "Judging"
        _judging(title, plan.mining, plan.traces, to_come, plan.data)
    if sum(bool(plan.mining.judge) for plan in plans.values()) > 1:
        say("  A trace that several arms share is judged once.")
    manifests = [Manifest.read(folder) for plan in plans.values() for folder in plan.trainings]
    if "train" in stages and (left := sum(not (each and each.complete) for each in manifests)):
        say(f"Adapters to train: {left}.")
    if "train" in stages and experiment.learning:
        _learning(experiment.learning, experiment.folder / ADAPTER)
    if "eval" in stages:
        _playing("Evaluation", experiment.planned, experiment.results, adapters_to_come=bool(plans))

"""The commands that play matches."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import cooptune
from cooptune._cli import display
from cooptune._cli.flags import (
    Adapter,
    BaseUrls,
    Concurrency,
    DryRun,
    Games,
    History,
    Labels,
    MaxSeeds,
    Model,
    Opening,
    Opponent,
    Output,
    Rounds,
    Seeds,
    Serve,
    Set,
    Trust,
    dry_runs,
    given,
    items_of,
    model_of,
    settings_of,
)
from cooptune._core import processes


def run(
    recipe: Annotated[str, Argument(help="quickstart, mistral-7b, ... or a YAML file.")],
    output: Output,
    until: Annotated[str, Option(help="Stop after mine, train or eval.")] = "eval",
    serve: Serve = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    labels: Labels = None,
    max_seeds: MaxSeeds = None,
    trust: Trust = False,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Run a recipe: mine, train and evaluate, skipping what is done."""
    model = model_of(None, base_urls, concurrency, serve)
    evaluation = given(labels=items_of(labels), max_seeds=max_seeds)
    settings = settings_of(assignments, model=model or None, eval=evaluation or None)
    if dry_run:
        return dry_runs().run(recipe, output, until, settings, trust)
    folder = cooptune.run(recipe, output, until=until, trust=trust, **settings)  # type: ignore[arg-type]
    (display.results if until == "eval" else display.wrote)(folder)


def _play_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """From the parameters of a command that plays."""
    return settings_of(
        flags["assignments"],
        model=model_of(*(flags[name] for name in ("model", "base_urls", "concurrency", "serve")))
        or None,
        adapter=flags["adapter"] or None,
        **{name: items_of(flags[name]) for name in ("games", "history", "labels", "opponent")},
        **{name: flags[name] for name in ("rounds", "seeds", "max_seeds", "opening")},
    )


def play_or_evaluate(
    context: typer.Context,
    model: Model,
    output: Output,
    adapter: Adapter = None,
    games: Games = None,
    history: History = None,
    rounds: Rounds = None,
    seeds: Seeds = None,
    max_seeds: MaxSeeds = None,
    labels: Labels = None,
    opponent: Opponent = None,
    opening: Opening = None,
    serve: Serve = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """`play` and `eval`, which take the same flags."""
    if max_seeds and context.info_name == "play":
        display.fail("--max-seeds settles comparisons, and `play` makes none. Use `eval`.")
    settings = _play_settings(context.params)
    if dry_run:
        dry_runs().play(context.info_name, output, settings)
    elif context.info_name == "eval":
        display.results(cooptune.evaluate(output, **settings))
    else:
        traces = cooptune.play(output, **settings)
        display.results(processes.on_main(lambda: cooptune.report(output, export=False)))
        display.wrote(traces)


def study(
    context: typer.Context,
    name: Annotated[str, Argument(help="sweep, controls, opponents, ... or a YAML file.")],
    output: Output,
    model: Annotated[str | None, Option(help="The model, unless the study names one.")] = None,
    adapter: Adapter = None,
    games: Games = None,
    history: History = None,
    rounds: Rounds = None,
    seeds: Seeds = None,
    max_seeds: MaxSeeds = None,
    labels: Labels = None,
    opponent: Opponent = None,
    opening: Opening = None,
    serve: Serve = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    trust: Trust = False,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Run a prepared experiment, such as sweep or controls."""
    settings = _play_settings(context.params)
    if dry_run:
        dry_runs().study(name, output, settings, trust)
    else:
        display.results(cooptune.study(name, output, trust=trust, **settings))

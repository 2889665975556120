"""The commands that lead from traces to an adapter."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cooptune
from cooptune._cli import display
from cooptune._cli.flags import (
    BaseUrls,
    Concurrency,
    DryRun,
    Files,
    FromAdapter,
    Games,
    Model,
    Output,
    Set,
    TraceGame,
    dry_runs,
    items_of,
    model_of,
    settings_of,
)


def generate(
    output: Output,
    teachers: Annotated[
        list[str] | None,
        Option(
            "--teacher",
            help="reciprocal (the default), grudge, FILE.py:FUNCTION, a,b of those, or a model.",
        ),
    ] = None,
    count: Annotated[int | None, Option(help="How many traces.  [default: 1000]")] = None,
    advice: Annotated[
        str | None, Option(help="For a model as teacher. The stored prompts leave it out.")
    ] = None,
    seed: Annotated[int | None, Option(help="For the situations.")] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Write traces in which a teacher answers varied public-goods situations."""
    model = model_of(",".join(teachers) if teachers else None, base_urls, concurrency) or None
    settings = settings_of(assignments, teacher=model, count=count, advice=advice, seed=seed)
    if dry_run:
        dry_runs().generate(output, settings)
    else:
        display.wrote(cooptune.generate(output, **settings))


def score(
    files: Files,
    as_json: Annotated[bool, Option("--json", help="One JSON object a line.")] = False,
    game: TraceGame = None,
    assignments: Set = None,
) -> None:
    """Count forward-looking and history-following words in each trace."""
    rows = cooptune.score(files, **settings_of(assignments, game=game))
    if as_json:
        print("\n".join(map(json.dumps, rows)))
    else:
        display.scores(rows)


def mine(
    files: Files,
    output: Output,
    by: Annotated[
        list[str] | None, Option(help="reasoning (the default), return, or reasoning,return.")
    ] = None,
    pairs: Annotated[
        bool | None, Option("--pairs", help="Also write better and worse replies, for trl's DPO.")
    ] = None,
    balance: Annotated[
        bool | None,
        Option(
            "--balance/--no-balance",
            help="Balance labels and listing order.  [default: on]",
            show_default=False,
        ),
    ] = None,
    game: TraceGame = None,
    judge: Annotated[
        str | None, Option(help="A model to score the traces that have no scores.")
    ] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Select and weight traces for training."""
    model = model_of(judge, base_urls, concurrency)
    flags = {"by": items_of(by), "pairs": pairs, "balance": balance, "game": game}
    settings = settings_of(assignments, judge={"model": model} if model else None, **flags)
    if dry_run:
        dry_runs().mine(files, output, settings)
    else:
        display.wrote(cooptune.mine(files, output, **settings))


def train(
    data: Annotated[Path, Argument(metavar="DATA_DIR", help="What `mine` wrote, or a JSONL file.")],
    model: Model,
    output: Output,
    from_adapter: FromAdapter = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="State the tokens, steps, memory and time, and stop.")
    ] = False,
    assignments: Set = None,
) -> None:
    """Train a LoRA with the paper's weighted loss."""
    settings = settings_of(assignments, model=model, from_adapter=from_adapter)
    if dry_run:
        dry_runs().train(data, output, settings)
    else:
        display.wrote(cooptune.train(data, output, **settings))


def learn(
    model: Model,
    output: Output,
    from_adapter: FromAdapter = None,
    credit: Annotated[
        str | None, Option(help="aligned (the default), or the controls own and shared.")
    ] = None,
    games: Games = None,
    steps: Annotated[int | None, Option(help="Optimiser steps.  [default: 200]")] = None,
    seed: Annotated[int | None, Option(help="For the games and the matches.")] = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Improve an adapter by playing, so that it cannot be exploited."""
    flags = {"credit": credit, "games": items_of(games), "steps": steps, "seed": seed}
    settings = settings_of(assignments, model=model, from_adapter=from_adapter, **flags)
    if dry_run:
        dry_runs().learn(output, settings)
    else:
        display.wrote(cooptune.learn(output, **settings))


def inspect(
    files: Files,
    rows: Annotated[int, Option(min=1, help="How many rows to show.")] = 3,
    game: TraceGame = None,
    assignments: Set = None,
) -> None:
    """Show how the first rows of a trace file are understood."""
    from cooptune.traces.importers.config import ReadConfig
    from cooptune.traces.importers.inspecting import inspection

    for line in inspection(files, ReadConfig.of(**settings_of(assignments, game=game)), rows):
        display.say(line)

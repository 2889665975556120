"""The commands that test a model outside the games."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cooptune
from cooptune._cli import display
from cooptune._cli.flags import (
    BaseUrls,
    Concurrency,
    Model,
    Output,
    Set,
    given,
    items_of,
    model_of,
    settings_of,
)


def retention(
    model: Annotated[str, Option(help="A Hugging Face id or a folder.")],
    adapter: Annotated[list[str], Option(help="A PEFT adapter's folder or Hub id.")],
    output: Output,
    tasks: Annotated[
        list[str] | None, Option("--task", help="An lm-eval task or its YAML file. Repeatable.")
    ] = None,
    limit: Annotated[int | None, Option(help="Only so many questions of each task.")] = None,
    run_code: Annotated[
        bool | None, Option("--run-code", help="Run the model's code, for HumanEval and MBPP.")
    ] = None,
    assignments: Set = None,
) -> None:
    """Measure what an adapter costs on GSM8K, TriviaQA, HumanEval and MBPP."""
    if len(set(adapter)) > 1:
        display.fail("Retention takes one --adapter. Give each its own folder.")
    settings = settings_of(
        assignments,
        model=model,
        adapter=adapter[0],
        tasks=items_of(tasks),
        limit=limit,
        run_code=run_code,
    )
    display.retention(cooptune.retention(output, **settings))


def memory_benchmark(
    context: typer.Context,
    data: Annotated[Path, Argument(help="Your copy of the benchmark: a folder or a file.")],
    model: Model,
    output: Output,
    judge: Annotated[str | None, Option(help="A model to mark the answers.")] = None,
    judge_url: Annotated[str | None, Option(help="Its server, if it is not local.")] = None,
    systems: Annotated[
        list[str] | None, Option(help="Of all, naive-rag, memory-bank, mem0, a-mem, lightmem.")
    ] = None,
    methods: Annotated[
        list[str] | None, Option(help="Such as none,memadapter.  [default: all but memgate]")
    ] = None,
    limit: Annotated[int | None, Option(help="Only so many rows of each task.")] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    assignments: Set = None,
) -> None:
    """`memsyco` and `persistbench`, which take the same flags."""
    settings = settings_of(
        assignments,
        model=model_of(model, base_urls, concurrency),
        judge=given(name=judge, base_url=judge_url) or None,
        systems=items_of(systems),
        methods=items_of(methods),
        limit=limit,
    )
    run = cooptune.memsyco if context.info_name == "memsyco" else cooptune.persistbench
    display.grid(run(data, output, **settings))


def memgate(
    data: Annotated[Path, Argument(help="Labelled rows of query, memory and keep.")],
    output: Output,
    assignments: Set = None,
) -> None:
    """Train a gate that keeps or drops memories: our reconstruction of MemGate."""
    display.gate(cooptune.memgate(data, output, **settings_of(assignments)))

"""The flags that commands share, and turning flags into settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cooptune._cli import display

Output = Annotated[Path, Option("--output", "-o", help="A folder. The same command resumes it.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting in docs/settings.md. Repeatable."),
]
Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="Trace files or folders, hf:OWNER/NAME, or `starter`."),
]
TraceGame = Annotated[
    str | None, Option("--game", help="The game of traces that name none: an id or YAML file.")
]
BaseUrls = Annotated[
    list[str] | None,
    Option("--base-url", help="An OpenAI-compatible server, ending in /v1. Repeatable."),
]
Serve = Annotated[
    str | None, Option(help="vllm or llama.cpp: start it on each GPU, and stop it afterwards.")
]
Concurrency = Annotated[int | None, Option(help="Calls in flight to each server.  [default: 64]")]
DryRun = Annotated[bool, Option("--dry-run", help="State the calls and tokens, and stop.")]
Trust = Annotated[
    bool, Option("--trust", help="Let the file run the code that it names, and choose a key.")
]
Model = Annotated[str, Option(help="A Hugging Face id, a folder, or the server's name for it.")]
Adapter = Annotated[
    list[str] | None, Option(help="An adapter's folder, Hub id or name on the server. Repeatable.")
]
FromAdapter = Annotated[
    str | None, Option("--from", metavar="ADAPTER", help="A LoRA to go on from: folder or Hub id.")
]
Games = Annotated[
    list[str] | None, Option("--game", help="A game's id or YAML file. Repeatable, or a,b.")
]
History = Annotated[list[str] | None, Option(help="History lengths. Repeatable, or 2,80.")]
Rounds = Annotated[int | None, Option(help="Scored rounds in a match.")]
Seeds = Annotated[int | None, Option(help="How many matches in each cell.")]
MaxSeeds = Annotated[
    int | None, Option(help="Add seeds to undecided comparisons, up to this many. Not for `play`.")
]
Labels = Annotated[list[str] | None, Option(help="standard, swapped or standard,swapped.")]
Opponent = Annotated[
    list[str] | None, Option(help="self, a strategy or FILE.py:FUNCTION. Repeatable, or a,b.")
]
Opening = Annotated[int | None, Option(help="Scripted, unscored rounds to start from.")]


_ARGUMENTS = {
    *("output", "files", "data", "folder", "folders"),
    *("recipe", "name", "until", "repo_id", "preview", "config", "tokenizer", "trust"),
}


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave."""
    return {name: value for name, value in flags.items() if value is not None}


def items_of(flags: Sequence[str] | None) -> list[str] | None:
    """All that a repeatable flag was given, where each use may be a list such as `a,b`."""
    from cooptune._core.settings import split_commas

    return [item for flag in flags for item in split_commas(flag)] if flags else None


def settings_of(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The flags as settings, with the assignments of `--set` laid over them."""
    from cooptune._core.settings import merge
    from cooptune._core.yaml_settings import parse_overrides

    settings = merge(given(**flags), parse_overrides(assignments or []))
    if taken := sorted(settings.keys() & _ARGUMENTS):
        display.fail(f"Unknown key '{taken[0]}'. It is an argument of the command, not a setting.")
    return settings


def model_of(
    name: str | None, urls: list[str] | None, concurrency: int | None, serve: str | None = None
) -> dict[str, Any]:
    """The section `model`, from its flags."""
    if urls and serve:
        display.fail("--serve starts a server, and --base-url names one that runs. Give one.")
    section = given(name=name, base_url=",".join(urls) if urls else None, concurrency=concurrency)
    return section | ({"serve": serve, "base_url": []} if serve else {})


def dry_runs() -> Any:
    """The module behind `--dry-run`. It is slow to import, so `--help` does without it."""
    from cooptune._cli import dry_run

    return dry_run


def example(arguments: str) -> str:
    """The end of a command's help. The backspace keeps the line from being wrapped."""
    return f"\b\nExample:\n  cooptune {arguments}"

"""The commands that put finished work in a form for others."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cooptune
from cooptune._cli import display
from cooptune._cli.flags import Set, given, settings_of


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Output of eval, play, study or run.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="[default: DIR, or the first DIR's comparison/]"),
    ] = None,
    paper: Annotated[
        str | None, Option(help="Draw the paper's rates for this model too, such as Mistral-7B.")
    ] = None,
    assignments: Set = None,
) -> None:
    """Write the report of one run or of several side by side, with its figures and tables."""
    display.results(cooptune.report(folders, output, **settings_of(assignments, paper=paper)))


def publish(
    folder: Annotated[Path, Argument(metavar="DIR", help="An adapter, a run, or a mined SFT set.")],
    repo_id: Annotated[str, Argument(help="OWNER/NAME on the Hugging Face Hub.")],
    public: Annotated[bool | None, Option("--public", help="Let anyone see it.")] = None,
    results: Annotated[Path | None, Option(help="The evaluation to put on the card.")] = None,
    base_model: Annotated[str | None, Option(help="The base model's Hub id.")] = None,
    licence: Annotated[str | None, Option("--license", help="Such as apache-2.0.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write the files, and upload nothing.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Where --dry-run writes.  [default: DIR/publish]"),
    ] = None,
    assignments: Set = None,
) -> None:
    """Upload an adapter with its card, or an SFT set, to the Hub. Private unless asked."""
    if output and not dry_run:
        display.fail("--output is where a dry run writes. Add --dry-run, or drop --output.")
    settings = settings_of(
        assignments, public=public, results=results, base_model=base_model, license=licence
    )
    preview = (output or folder / "publish") if dry_run else None
    place = cooptune.publish(folder, repo_id, preview=preview, **settings)
    display.say(f"Wrote {place}, and uploaded nothing." if dry_run else f"Published {place}")


def export(
    adapter: Annotated[str, Argument(help="An adapter's folder or Hub id.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    model: Annotated[str | None, Option(help="The base model, if not the adapter's own.")] = None,
    form: Annotated[
        str | None, Option("--format", help="transformers (the default), or gguf for llama.cpp.")
    ] = None,
    merge: Annotated[
        bool, Option("--merge/--no-merge", help="With gguf: one file, or the two apart.")
    ] = True,
    dtype: Annotated[str | None, Option(help="float32 (the default), bfloat16 or float16.")] = None,
) -> None:
    """Merge an adapter into its base model, for transformers, llama.cpp or Ollama."""
    settings = given(model=model, format=form, merge=merge, dtype=dtype)
    display.wrote(cooptune.export(adapter, output, **settings))

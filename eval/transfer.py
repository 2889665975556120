"""Evaluate a recipe's adapter, sharing the matches over accelerate's processes. Copy it freely.

    accelerate launch eval/transfer.py RECIPE -o DIR [--set key=value]...
    accelerate launch eval/transfer.py --model M --adapter A -o DIR [the flags of `cooptune eval`]

With --model, `cooptune eval` does the work instead, and with any other flag `cooptune run`.
"""

import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import cooptune
from cooptune import cli


def evaluate(recipe: cooptune.Recipe, output: Path) -> str:
    # Stages that DIR already holds are skipped, so after train/sft.py this only plays.
    result = cooptune.run(recipe, output)
    # `result.table` and `result.findings` have the same as data, for a summary of your own.
    return f"{result.scorecard}Wrote {result / 'report.html'}"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("recipe", nargs="?", help="A bundled recipe or a YAML file.")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--model")
    arguments, other_flags = parser.parse_known_args()
    if other_flags or arguments.model or not arguments.recipe:
        cli.main(["eval" if arguments.model else "run", *sys.argv[1:]])

    with cli.console() as say:
        say(evaluate(cooptune.load_recipe(arguments.recipe, arguments.set), arguments.output))

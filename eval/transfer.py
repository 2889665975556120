"""Evaluate a recipe's adapter, sharing the matches over accelerate's processes. Copy it freely.

    accelerate launch eval/transfer.py RECIPE -o DIR [--set key=value]...

For an adapter that no recipe made: accelerate launch -m cooptune eval --model M --adapter A -o DIR
"""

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
    parser.add_argument("recipe", help="A bundled recipe or a YAML file.")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    with cli.console() as say:
        say(evaluate(cooptune.load_recipe(arguments.recipe, arguments.set), arguments.output))

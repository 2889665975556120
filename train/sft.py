"""Mine and train as a recipe says, on as many GPUs as accelerate gives it. Copy it freely.

    accelerate launch train/sft.py RECIPE -o DIR [--set key=value]...

The adapter is written to DIR/adapter.
"""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import cooptune
from cooptune import cli


def train(recipe: cooptune.Recipe, output: Path) -> cooptune.Result:
    recipe.check(output, until="train")  # A missing GPU shows now, and not after mining.
    # Plays or generates any traces that the recipe asks for, and mines them into DIR/data.
    data = cooptune.run(recipe, output, until="mine")
    if recipe.learn:
        start = cooptune.train(data, output / "start", config=recipe.train)
        return cooptune.learn(output / "adapter", from_adapter=start, config=recipe.learn)
    # A keyword replaces the recipe's value: try `learning_rate=1e-4`.
    return cooptune.train(data, output / "adapter", config=recipe.train)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("recipe", help="A bundled recipe, such as mistral-7b, or a YAML file.")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    with cli.console() as say:
        adapter = train(cooptune.load_recipe(arguments.recipe, arguments.set), arguments.output)
        say(f"Wrote {adapter}")

"""`run` and `load_recipe`: all the stages in a row."""

from collections.abc import Sequence
from os import fspath
from pathlib import Path
from typing import Any, Literal

from cooptune._api.options import (
    DEFAULT,
    Location,
    Model,
    given,
)
from cooptune._api.result import Result
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import merge
from cooptune._core.yaml_settings import parse_overrides
from cooptune.experiments import recipes
from cooptune.experiments.recipes import Recipe


def load_recipe(
    name: Location, overrides: str | Sequence[str] = (), *, trust: bool = False, **settings: Any
) -> Recipe:
    """Read and check a recipe, and run nothing.

    Args:
        name: A bundled recipe, such as `quickstart` or `mistral-7b`, or a YAML file.
        overrides: Changes as `--set` takes them, such as `["train.epochs=1"]`.
        trust: Let a file run the Python code that it names, and choose a key's variable.
        **settings: Changes as keywords, such as `train={"epochs": 1}`.

    Returns:
        The settings of every stage. Each can be passed to its function as `config`.
    """
    assigned = parse_overrides([overrides] if isinstance(overrides, str) else overrides)
    return recipes.load_recipe(fspath(name), merge(given(**settings), assigned), trust)


def run(
    recipe: Location | Recipe,
    output: Location,
    *,
    until: Literal["mine", "train", "eval"] = "eval",
    model: Model = DEFAULT,
    tokenizer: Any = None,
    traces: Location | Sequence[Location] = DEFAULT,
    trust: bool = False,
    **settings: Any,
) -> Result:
    """Run a recipe: get traces, mine them, train an adapter and evaluate it.

    Args:
        recipe: A bundled recipe's name, a YAML file, or a `Recipe` from `load_recipe`.
        output: The folder to write, with one for each stage. The same call resumes it.
        until: The last stage to run.
        model: A Hub id, a folder, a loaded transformers model, or a `ModelConfig`, with which it
            may be a server's.
        tokenizer: A loaded model's tokenizer. The default is the one beside its weights.
        traces: Trace files to mine in place of the recipe's.
        trust: Let a file run the Python code that it names, and choose a key's variable.
        **settings: Any other field of `Recipe`, such as `train={"epochs": 1}`.

    Returns:
        What the last stage's own function returns.
    """
    changes = given(model=model, tokenizer=tokenizer, traces=traces, **settings)
    if not isinstance(recipe, Recipe):
        recipe = recipes.load_recipe(recipes.name_in(Path(output), fspath(recipe)), changes, trust)
    elif changes:
        raise CooptuneError(f"This recipe is already loaded. Give {min(changes)} to `load_recipe`.")
    return Result(recipes.recipe_experiment(recipe, Path(output)).run(until))

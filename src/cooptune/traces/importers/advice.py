"""What to say when a row has no response: the fields that it has, and the `--set` to try."""

import re
from typing import Any

from cooptune.traces.importers.paths import leaves, plain_name

LOOKS_LIKE = {
    "reasoning": r"\w*(reasoning|rationale|thought|thinking)(_text|_content)?_?\d?",
    "response": r"\w*(response|completion|text|reply|output)_?\d?",
    "prompt": r"\w*(prompt|question|situation)_?\d?",
    "action": r"\w*(move|action|choice)_?\d?",
    "model": r"(agent|player|model)_?\d",
}


def fields_found(row: dict[str, Any]) -> str:
    """A sentence that lists the paths of a row's values."""
    return f"Its columns are: {', '.join(path.strip() for path, _ in leaves(row))[:600]}."


def suggested_options(row: dict[str, Any]) -> str:
    """The `--set` flags that would most likely read a row like this one."""
    values = dict(leaves(row))
    guesses: dict[str, list[str]] = {field: [] for field in LOOKS_LIKE}
    for path in values:
        kinds = (
            kind for kind, shape in LOOKS_LIKE.items() if re.fullmatch(shape, plain_name(path))
        )
        if kind := next(kinds, None):
            guesses[kind].append(path)
    if not guesses["response"]:
        guesses["response"] = guesses.pop("reasoning") or _longest_text(values, guesses["prompt"])
    options = (
        f"--set columns.{field}={','.join(map(_as_typed, _one_for_each_player(paths)))}"
        for field, paths in guesses.items()
        if paths
    )
    return " ".join(options)


def _longest_text(values: dict[str, Any], taken: list[str]) -> list[str]:
    sentences = {
        path: len(value)
        for path, value in values.items()
        if isinstance(value, str) and " " in value.strip() and path not in taken
    }
    return [max(sentences, key=sentences.__getitem__, default="NAME")]


def _one_for_each_player(paths: list[str]) -> list[str]:
    """Columns are different players' only if they differ in nothing but a number or a letter."""

    def stem(path: str) -> str:
        return re.sub(r"\d+|(?<![a-z])[a-d](?![a-z])", "", plain_name(path))

    return [path for path in paths if stem(path) == stem(paths[0])]


def _as_typed(path: str) -> str:
    return path if path == "NAME" else ".".join(map(plain_name, path.split(".")))

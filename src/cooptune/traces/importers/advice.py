"""What to say when a row has no response: the fields that it has, and the `--set` to try."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from cooptune.traces.importers.chats import is_chat
from cooptune.traces.importers.move_words import plain_number
from cooptune.traces.importers.paths import ABSENT, EVERY, parsed, plain_name, wildcards_in

DEEPEST, ITEMS_READ = 10, 50
_PLAYER = r"(?:_?(?:\d|p\d|[a-d]))?"
_LOOKS_LIKE = {
    "prompt": r"\w*(prompt|question|situation|observation)\w*",
    "messages": r"messages|conversations?|chat|dialogue|transcript",
    "reasoning": r"\w*(reason|rationale|thought|thinking|explanation)\w*",
    "response": r"\w*(response|completion|text|reply|output)\w*",
    "action": rf"\w*(move|action|choice|decision|contribution)s?{_PLAYER}",
    "payoff": rf"(?!\w*(total|cumul))\w*(payoff|reward|point)s?{_PLAYER}",
    "model": r"(agent|player|model)_?\d|\w*model(_name|_id)?",
    "round": r"(round|turn|step|period)(_?(number|num|no|index|idx|id))?",
    "seat": r"(seat|player|agent)(_?(number|index|idx|id|name))?",
    "match": r"(phase|match|episode|trial|run|session|generation)(_?\w{0,6})|game_?(id|number)",
}
"""A column is the first field whose pattern fits the last name in its path."""
_TEXTS = ("prompt", "reasoning", "response")
_ABOUT_A_TEXT = re.compile(r"token|(^|_)(id|time|ms|type|format|length|finish|stop|context)(_|$)")
_OF_A_PARTNER = re.compile(r"opp|partner|other")
_KEYED = re.compile(r"players|agents|seats|rounds|turns|matches|games|episodes")


def looks_like_text(name: str) -> bool:
    """Whether a column's name is one that people give to a response or to reasoning."""
    return bool(re.fullmatch(r"\w*(reasoning|rationale|thought|thinking)\w{0,8}", name)) or bool(
        re.fullmatch(r"\w*(response|completion|text|reply|output)(_full|_raw)?_?\d?", name)
    )


def fields_found(row: dict[str, Any]) -> str:
    """A sentence that lists the paths of a row's values."""
    return f"Its columns are: {', '.join(path.strip() for path in _outline(row))[:600]}."


def suggested_options(row: dict[str, Any]) -> str:
    """The `--set` flags that would most likely read a row like this one."""
    values = _outline(row)
    guesses: dict[str, list[str]] = {field: [] for field in _LOOKS_LIKE}
    for path in sorted(values, key=wildcards_in, reverse=True):
        if field := _field_of(path, values[path]):
            guesses[field].append(path)
    if guesses["response"] or guesses["reasoning"]:
        guesses["messages"] = []
    if not guesses["response"] and not guesses["messages"]:
        guesses["response"] = guesses.pop("reasoning") or _longest_text(values, guesses["prompt"])
    texts = guesses["response"] or guesses["messages"]
    guesses["action"] = [path for path in guesses["action"] if path not in texts]
    depth, players = wildcards_in(texts[0]), _one_for_each_player(texts)
    options = []
    for field, paths in guesses.items():
        paths = [path for path in paths if wildcards_in(path) <= depth]
        partners = [path for path in paths if _OF_A_PARTNER.search(_last_name(path))]
        if not (own := [path for path in paths if path not in partners]):
            continue
        chosen = own if field == "match" else _one_for_each_player(own)
        if field == "action" and len(chosen) == 1:
            chosen += partners[:1]
        if field != "seat" or len(players) == 1:
            options += ["--set", f"columns.{field}={','.join(map(_as_typed, chosen))}"]
    return shlex.join(options)


def _outline(row: dict[str, Any]) -> dict[str, Any]:
    """The path of each kind of value in a row, with an example. Alike items share a `*`."""
    examples: dict[str, Any] = {}
    for path, value in _leaves(row, "", is_keyed=False):
        if examples.get(path) in (None, ""):
            examples[path] = value
    return examples


def _leaves(value: Any, path: str, is_keyed: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str) and (inner := parsed(value)) is not ABSENT:
        if 2 * len(str(inner)) < len(value) or _field_of(path, value) == "prompt":
            yield path, value  # The JSON is the least of what it says.
        if _field_of(path, value) == "prompt":
            return
        value = inner
    is_leaf = not isinstance(value, dict | list) or not value or is_chat(value)
    if is_leaf or path.count(".") >= DEEPEST:
        yield path, value
        return
    if isinstance(value, list) or is_keyed or _holds_alike_objects(value):
        for each in islice(value.values() if isinstance(value, dict) else value, ITEMS_READ):
            yield from _leaves(each, f"{path}.{EVERY}".lstrip("."), is_keyed=False)
        return
    # `moves: {ann, bob}` beside `thoughts: {ann, bob}` are both kept by player.
    key_sets = Counter(frozenset(each) for each in value.values() if isinstance(each, dict))
    for key, each in value.items():
        has_a_like_sibling = (
            isinstance(each, dict) and len(each) > 1 and key_sets[frozenset(each)] > 1
        )
        is_keyed = has_a_like_sibling or bool(_KEYED.fullmatch(plain_name(key)))
        yield from _leaves(each, f"{path}.{key}".lstrip("."), is_keyed)


def _holds_alike_objects(value: dict[str, Any]) -> bool:
    """Such as one for each player, under names that mean nothing to us."""
    if len(value) < 2 or not all(isinstance(each, dict) for each in value.values()):
        return False
    is_named = any(re.fullmatch(_LOOKS_LIKE[kind], plain_name(k)) for k in value for kind in _TEXTS)
    return not is_named and bool(set.intersection(*map(set, value.values())))


def _last_name(path: str) -> str:
    return plain_name(next((step for step in reversed(path.split(".")) if step != EVERY), ""))


def _field_of(path: str, value: Any) -> str | None:
    name, is_number = _last_name(path), bool(plain_number(str(value)))
    is_text = not is_number and (isinstance(value, str | None) or is_chat(value))
    for field, shape in _LOOKS_LIKE.items():
        if field in _TEXTS:
            fits = is_text and not _ABOUT_A_TEXT.search(name) and "system" not in name
        elif field == "messages":
            fits = is_chat(value)
        elif field in ("round", "payoff"):
            fits = is_number
        else:
            fits = isinstance(value, str | int | float) and "time" not in name
        if fits and re.fullmatch(shape, name):
            return field
    return None


def _longest_text(values: dict[str, Any], taken: list[str]) -> list[str]:
    sentences = {
        path: (wildcards_in(path), len(value))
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
    steps = (step if step in ("NAME", EVERY) else plain_name(step) for step in path.split("."))
    return ".".join(steps)

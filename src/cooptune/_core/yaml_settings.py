"""Settings written as YAML, in a file or after `--set`. Nothing that was written is dropped."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.settings import merge
from cooptune._core.storage.files import read_text

log = logging.getLogger(__name__)

MAX_YAML_BYTES = 1_000_000
MOST_VALUES = 500_000
"""In one document, with every alias counted in full."""


class _Loader(yaml.SafeLoader):
    """No setting is a date, so whatever looks like one stays text."""


class _WordLoader(_Loader):
    """Here `yes`, `no`, `on` and `off` are words, as they are when they name a move."""


def _as_written(loader: _Loader, node: yaml.Node) -> str:
    return node.value


def _never_octal(loader: _Loader, node: Any) -> int:
    return int(node.value) if node.value.isdecimal() else loader.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _as_written)
_WordLoader.add_constructor("tag:yaml.org,2002:bool", _as_written)
_WordLoader.add_constructor("tag:yaml.org,2002:int", _never_octal)


def _load(text: str, source: str, kind: type[_Loader] = _Loader) -> Any:
    loader = kind(text)
    try:
        root = loader.get_single_node()
        if root:
            _check(root, text, source)
        return root and loader.construct_document(root)
    except (RecursionError, ValueError, KeyError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise CooptuneError(f"{source} cannot be read: {cause}.") from None


def _check(root: yaml.Node, text: str, source: str) -> None:
    sizes: dict[int, int | None] = {}

    def size_of(node: yaml.Node) -> int:
        """The values in it. Each node is visited once, however many aliases name it."""
        place = f"{source}, line {node.start_mark.line + 1}"
        if id(node) in sizes:
            if (known := sizes[id(node)]) is None:
                raise CooptuneError(f"{place}: this section holds an alias of itself. Remove it.")
            return known
        sizes[id(node)] = None
        children = []
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node, source)
            children = [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            children = node.value
        elif _seems_cut_by_a_comment(node, text):
            log.warning("%s: the text ends at its #, which starts a comment. Quote it.", place)
        sizes[id(node)] = size = 1 + sum(map(size_of, children))
        if size > MOST_VALUES:
            raise CooptuneError(
                f"{place} expands to over {MOST_VALUES:,} values. Use fewer aliases."
            )
        return size

    size_of(root)


def _refuse_repeated_keys(mapping: yaml.MappingNode, source: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            line = key.start_mark.line + 1
            if key.value in lines:
                raise CooptuneError(
                    f"{source}, line {line}: '{key.value:.60}' was already given on line "
                    f"{lines[key.value]}. Keep one, or join them."
                )
            lines[key.value] = line


def _seems_cut_by_a_comment(node: Any, text: str) -> bool:
    """As `Aim to be #1` is."""
    follows = text[node.end_mark.index : node.end_mark.index + 8]
    is_bare_text = not node.style and node.tag.endswith(":str")
    return is_bare_text and bool(re.match(r" +#\w" if " " in node.value else r" +#\d", follows))


def read_yaml(path: Path, *, yes_is_a_word: bool = False) -> dict[str, Any]:
    """The settings in a YAML file. A mistake in it is reported with its line."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        content = _load(text, str(path), _WordLoader if yes_is_a_word else _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise CooptuneError(
            f"{place} is not valid YAML: {getattr(error, 'problem', error)}. "
            "Check its indentation (spaces, not tabs) and quotes."
        ) from None
    if not isinstance(content, dict):
        raise CooptuneError(f"{path} holds no settings. It should have `key: value` lines.")
    return content


def read_bundled(kind: str, name: str | Path, folder: Path) -> dict[str, Any]:
    """The settings in one of the folder's files, by its name, or in the user's own file."""
    bundled = {path.stem: path for path in folder.glob("*.yaml")}
    path = bundled.get(str(name), Path(name))
    if not path.is_file() and not path.suffix:
        raise CooptuneError(unknown(kind, str(name), bundled) + " Or give a file.")
    return read_yaml(path)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `train.epochs=1` and its like into nested settings. Values are YAML."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals and (compared := re.fullmatch(r"(.*where\..+?)([<>].+)", assignment)):
            key, text = compared.groups()
        elif not equals or not key.strip():
            raise CooptuneError(f"--set takes key=value, such as seeds=4; got '{assignment}'.")
        value = _value_of(key, text)
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        settings = merge(settings, value)
    return settings


def _value_of(key: str, text: str) -> Any:
    is_bare = not text.lstrip().startswith(("[", "{", "'", '"'))
    # Paths and conditions are text, though YAML has a meaning for `*` and `>`.
    is_text = not {"where", "columns", "join"}.isdisjoint(key.strip().split(".")[:-1])
    if is_bare and (is_text or re.search(r"(?:^|\s)#", text)):  # It has no comments.
        return text.strip()
    try:
        return _load(text, f"--set {key}")
    except yaml.YAMLError:
        raise CooptuneError(
            f"--set {key}: the value is not valid YAML. Write a list as [a, b], "
            "and put text with special characters in quotes."
        ) from None

"""What every stage's config model shares: strict keys, overrides and readable errors."""

import os
from collections.abc import Iterable, Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.given import Given
from cooptune._core.upgrades.settings import upgraded_settings

T = TypeVar("T")


class Change(Enum):
    """Marks a setting that may differ when a stage is run again in the same folder."""

    FREE = "free"
    MAY_GROW = "may grow"
    KEPT = "kept"
    """If it is not given, a folder keeps its own value, whatever the default is by now."""


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def split_commas(text: str) -> list[str]:
    """The items of `a,b`. The path of a file that exists is one item, whatever it holds."""
    if "," in text and any(map(os.path.exists, (text, text.rpartition(":")[0]))):
        return [text]
    return [part.strip() for part in text.split(",") if part.strip()]


def _as_list(value: Any) -> Any:
    if isinstance(value, Given):
        return [value]
    if isinstance(value, str):
        return split_commas(value)
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    if isinstance(value, int | float):
        return [str(value)]
    is_one_thing = isinstance(value, Mapping | BaseModel) or not isinstance(value, Iterable | None)
    return [value] if is_one_thing or callable(value) else value


def _without_repeats(values: list[T]) -> list[T]:
    if any(isinstance(value, BaseModel) for value in values):  # A game cannot be hashed.
        return [value for place, value in enumerate(values) if value not in values[:place]]
    return list(dict.fromkeys(values))


# A list that may also be written `2,80` or as its single item.
Several = Annotated[list[T], BeforeValidator(_as_list), AfterValidator(_without_repeats)]
OneOrMore = Annotated[Several[T], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """The base of every config class. It is immutable, and refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _in_todays_terms(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return upgraded_settings(
            cls.__name__, {key: _as_text(each) for key, each in values.items()}
        )

    def _as_given(self) -> dict[str, Any]:
        """The keys that were set, from which the same settings can be built again."""
        return {key: value for key, value in self if key in self.model_fields_set}

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Like the constructor, but raises `CooptuneError` for a mistake."""
        return cls.build(_plain(values))

    @classmethod
    def build(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Validate `values`, with a line for each mistake. `source` says where they came from."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = dict.fromkeys(_explain(cls, problem) for problem in error.errors())
            prefix = f"{source}: " if source else ""
            raise CooptuneError("\n".join(prefix + problem for problem in problems)) from None


def _explain(root: type[BaseModel], problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        *parents, _ = problem["loc"]
        stem = "".join(f"{parent}." for parent in parents)
        return unknown("key", key, (stem + name for name in _keys_under(root, parents)))
    if problem["type"] == "missing":
        return f"'{key}' is required."
    # Never echo the value: it may be a key pasted into the wrong place.
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}." if key else f"{message}."


def _keys_under(model: type[BaseModel], path: list[Any]) -> Iterable[str]:
    for part in path:
        if part in model.model_fields:
            model = _model_in(model.model_fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def merge(base: Mapping[str, Any] | Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section."""
    merged = _plain(base)
    for key, new in _plain(changes).items():
        old = merged.get(key)
        if key in ("model", "teacher") and dict in (type(old), type(new)):
            old, new = model_section(old), model_section(new)
            if _servers(old) and not _servers(new) <= _servers(old):
                old.pop("api_key_env", None)  # That key was for other servers.
        if key == "memory" and dict in (type(old), type(new)):
            old, new = memory_section(old), memory_section(new)
        both_sections = isinstance(old, dict) and isinstance(new, dict)
        is_one_value = key in ("game", "games")  # A game's moves never mix with another's.
        merged[key] = merge(old, new) if both_sections and not is_one_value else new
    return merged


def _servers(model: Any) -> set[str]:
    urls = _as_list(model.get("base_url")) if isinstance(model, dict) else None
    return {"/".join(str(url).split("/")[:3]) for url in urls or ()}


def model_section(value: Any) -> Any:
    """`model: x` is short for `model: {name: x}`, where x is a name or a loaded model."""
    value = _as_text(value)
    return {"name": value} if isinstance(value, str | tuple) or callable(value) else value


def memory_section(value: Any) -> Any:
    """`memory: x` is short for `memory: {policy: x}`."""
    return {"policy": value} if isinstance(value, str) or callable(value) else value


def _plain(value: Any) -> Any:
    """Settings as nested dicts. A config object gives only the keys that were set in it."""
    if isinstance(value, Settings):
        value = value._as_given()  # noqa: SLF001 (it is this module's own)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    return _as_text(value)


def refused_changes(old: BaseModel, new: BaseModel, prefix: str = "") -> list[str]:
    """Name each difference that would make `new` another experiment than `old`."""
    changes = []
    for name, field in type(new).model_fields.items():
        before, after = getattr(old, name), getattr(new, name)
        if Change.FREE in field.metadata:
            continue
        if Change.MAY_GROW in field.metadata:
            if _has_shrunk(before, after):
                changes.append(f"{prefix}{name} was {before}, now {after} (it may only grow)")
        else:
            changes += _differences(before, after, prefix + name)
    return changes


def _is_same(before: Any, after: Any) -> bool:
    """Two spellings of one path, such as `tiny` and `./tiny/`, are the same setting."""
    if before == after:
        return True
    if not isinstance(before, str) or not isinstance(after, str):
        return False
    (old, _, old_function), (new, _, new_function) = (
        before.partition(".py:"),
        after.partition(".py:"),
    )
    old, new = (f"{old}.py", f"{new}.py") if old_function else (old, new)
    both_exist = all(map(os.path.exists, (old, new)))
    return both_exist and old_function == new_function and Path(old).samefile(new)


def _has_shrunk(before: Any, after: Any) -> bool:
    if isinstance(before, list):
        return not all(any(_is_same(old, new) for new in after) for old in before)
    return (after or 0) < (before or 0)


def _differences(before: Any, after: Any, key: str) -> list[str]:
    if isinstance(before, BaseModel) and isinstance(after, BaseModel):
        return refused_changes(before, after, f"{key}.")
    if isinstance(before, dict) and isinstance(after, dict):
        if before.keys() != after.keys():
            return [f"{key} had {list(before)}, now {list(after)}"]
        return [
            change
            for name in after
            for change in _differences(before[name], after[name], f"{key}.{name}")
        ]
    return [] if _is_same(before, after) else [f"{key} was {before!s:.80}, now {after!s:.80}"]

"""The types of the public functions' keywords, and turning those keywords into a config."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from random import Random
from typing import Any, Literal, Protocol, TypeVar

from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings, merge, model_section
from cooptune.environments.base import Environment, Observation
from cooptune.games.game import Game
from cooptune.games.labels import LabelScheme
from cooptune.games.strategies import Strategy
from cooptune.memory import MemoryConfig, Policy
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ArmConfig
from cooptune.traces.episode import Episode

Config = TypeVar("Config", bound=Settings)


class _Default:
    def __repr__(self) -> str:
        return "DEFAULT"


DEFAULT: Any = _Default()
"""Stands for a keyword that was not given. None cannot, since it is a value of some settings."""


class LoadedModel(Protocol):
    """A transformers model that continues text."""

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any: ...


class Tabular(Protocol):
    """A pandas DataFrame or a `datasets.Dataset`."""

    def to_json(self, *args: Any, **kwargs: Any) -> Any: ...


Location = str | PathLike[str]
Section = Mapping[str, Any]
Model = Location | LoadedModel | ModelConfig | Section
OneGame = Location | Game | Environment | type[Environment]
Games = OneGame | Sequence[OneGame]
Lengths = int | str | Sequence[int]
Labels = LabelScheme | Literal["standard,swapped", "swapped,standard"] | Sequence[LabelScheme]
Opponent = str | Strategy | Callable[[Observation, Random], Any]
Opponents = Opponent | Sequence[Opponent]
Memory = str | Policy | MemoryConfig | Section
Arms = Mapping[str, ArmConfig | Section | None]
Traces = Location | Tabular | Iterable[Location | Tabular | Episode | Mapping[str, Any]]


def given(*, tokenizer: Any = None, **keywords: Any) -> dict[str, Any]:
    """The keywords that the caller gave, as settings. A tokenizer joins its model."""
    settings = {name: value for name, value in keywords.items() if value is not DEFAULT}
    if tokenizer is not None:
        model = model_section(merge({}, settings).get("model"))
        if not isinstance(model, dict) or "name" not in model:
            raise CooptuneError(
                "`tokenizer` goes with `model`. For a teacher or a judge, give (model, tokenizer)."
            )
        settings["model"] = model | {"name": (model["name"], tokenizer)}
    return settings


def settings_among(kind: type[Settings], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of this kind among a public function's `locals()`, with its `**settings`."""
    named = {name: arguments[name] for name in kind.model_fields if name in arguments}
    return given(**{"tokenizer": arguments.get("tokenizer"), **named, **arguments["settings"]})


def configured(kind: type[Config], arguments: Mapping[str, Any]) -> Config:
    """A stage's settings from its function's `locals()`: keywords, laid over any `config`."""
    if not isinstance(config := arguments["config"], Settings | None):
        raise CooptuneError(f"`config` must be a cooptune.{kind.__name__}.")
    return kind.build(merge(config or {}, settings_among(kind, arguments)))

"""The forms that a model is asked to fill in: shapes of JSON, and the prompt that goes with one."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from cooptune.models.asking import with_words


def filled_in(text: str) -> str:
    """A field's text, unless it is filler, or the form or the data copied back."""
    if text.startswith('{"'):
        raise ValueError("it holds JSON where words belong")
    return with_words("" if text.casefold().strip(" .") in ("a phrase", "a sentence") else text)


Word = Annotated[str, Field(min_length=1, max_length=60), AfterValidator(with_words)]
Sentence = Annotated[str, Field(min_length=1, max_length=400), AfterValidator(filled_in)]


LENIENT = ConfigDict(json_schema_extra={"additionalProperties": False})
"""For a shape whose reply may hold further keys. A strict server still wants a closed schema."""


class Strict(BaseModel):
    """A shape of JSON that a stage must fill exactly."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


def numbered(prefix: str, texts: Sequence[str]) -> dict[str, str]:
    """The texts under names such as M1 and M2, by which a model refers to them."""
    return {f"{prefix}{number}": text for number, text in enumerate(texts, 1)}


def one_each(names: Sequence[str], kind: Any) -> type[Strict]:
    """A JSON object with exactly these keys."""
    fields: dict[str, Any] = dict.fromkeys(names, (kind, ...))
    return create_model("Each", __base__=Strict, **fields)


def with_data(task: str, **data: Any) -> str:
    """A task and its data. The data goes in as JSON, so that it cannot pass for an instruction."""
    given = json.dumps({name: each for name, each in data.items() if each}, ensure_ascii=False)
    return f"{task}\n\nData:\n{given}"


def stage_prompt(task: str, form: str, **data: Any) -> str:
    """The prompt of a stage that answers in JSON."""
    return f"{with_data(task, **data)}\n\nReply with one JSON object and nothing else: {form}"

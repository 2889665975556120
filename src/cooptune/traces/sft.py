"""The SFT set that mining writes and training reads."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text
from cooptune.traces.moves import ANY_LABEL, read_move
from cooptune.traces.own_labels import BRACKETED_WORD

TRAIN = "train.jsonl"
VALIDATION = "validation.jsonl"
PAIRS = "pairs.jsonl"
ORIGIN = ("match", "seat", "round", "payoff", "total_return")
"""The fields that a row keeps of its trace."""


def any_move(reply: str) -> str | None:
    """The move of a reply whose game is not known: a usual label, or a line such as [yes]."""
    own_words = [found[1] for line in reply.split("\n") if (found := BRACKETED_WORD.match(line))]
    own_words = [word for word in own_words if word not in ANY_LABEL]
    return read_move(reply, ANY_LABEL) or (own_words[-1] if own_words else None)


class SftRow(BaseModel):
    """One example for supervised fine-tuning: a prompt, a completion and a weight."""

    model_config = ConfigDict(
        coerce_numbers_to_str=True, allow_inf_nan=False, serialize_by_alias=True
    )

    id: str = ""
    weight: float
    """A negative one makes the completion less likely."""
    prompt: list[dict[str, str]] = Field(min_length=1)
    completion: list[dict[str, str]] = Field(min_length=1, max_length=1)
    rendered: bool = False
    """cooptune wrote the prompt, so a long one can lose its oldest history and not its start."""
    scripted: bool = False
    """A program wrote the reasoning, and no model."""
    first_round: bool = False
    """A generated decision with no history yet."""
    steps: list[tuple[str, str]] = []
    """The named parts of scripted reasoning, which training can check one by one."""
    match: str | None = None
    seat: int | None = None
    round: int | None = None
    payoff: float | None = None
    total_return: float | None = Field(default=None, alias="return")
    """What its player earned in that round and the rest of its match."""

    @property
    def response(self) -> str:
        return self.completion[0]["content"]

    @cached_property
    def move(self) -> str | None:
        return any_move(self.response)

    @field_validator("prompt", "completion", mode="before")
    @classmethod
    def _without_unused_fields(cls, messages: Any) -> Any:
        """Tables and APIs write every field of a message, such as `"tool_calls": null`."""
        if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
            return messages
        return [{k: v for k, v in each.items() if v not in (None, [])} for each in messages]

    @field_validator("prompt", "completion")
    @classmethod
    def _are_messages(cls, messages: list[dict[str, str]]) -> list[dict[str, str]]:
        if not all(message.get("role") and "content" in message for message in messages):
            raise ValueError("each message needs a role and a content")
        return messages


def read_sft(path: Path) -> list[SftRow]:
    """The rows of `train.jsonl` or `validation.jsonl`."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                rows.append(SftRow.model_validate_json(line))
        except ValidationError as error:
            raise CooptuneError(
                f"{path}, line {number}: {first_problem(error)}. Mend or delete that line."
            ) from None
    return rows


def first_problem(error: ValidationError) -> str:
    """The first thing that is wrong with a record, in one line."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, problem['loc']))}: {message}" if problem["loc"] else message

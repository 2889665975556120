"""A governed note: what it says, where it came from, and where and for whom it holds."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from uuid import uuid4

from pydantic import (
    AfterValidator,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from cooptune._core.settings import Share
from cooptune.memory.rules import MOST_CHARACTERS, Rule, Scope

USER, EVERYONE = "user", "*"

Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]


class Note(Rule):
    """A rule, fact or lesson in a `NoteStore`, with its source and where it holds."""

    id: str = Field(default_factory=lambda: uuid4().hex[:12], min_length=1)
    """By which it is corrected or deleted."""
    kind: Literal["rule", "fact", "lesson"] = "rule"
    """Only the user gives rules. A player's own inference is a lesson."""
    source: Literal["user", "observed", "inferred"] = "user"
    """Where it came from."""
    why: str = Field(default="", max_length=MOST_CHARACTERS)
    """Why it is kept."""
    topic: str = Field(default="", max_length=200)
    """A newer note on one topic, in one scope, supersedes the older."""
    scope: Scope = "global"
    """Where it holds: in one `match`, against one `partner`, or everywhere."""
    about: str = ""
    """The match or the partner of those scopes."""
    realm: str = ""
    """A path such as `arm/s0`. Only readers at or under it see the note."""
    confidence: Share = 1.0
    """From 0 to 1. An inference has less than 1."""
    created: Time = Field(default_factory=lambda: datetime.now(UTC))
    expires: Time | None = None
    """After this time it is no longer read."""
    last_round: PositiveInt | None = None
    """For a note on a match: the last round in which it is read."""
    readers: list[str] = [EVERYONE]
    """The names of those who may see it. `*` is everyone."""
    writers: list[str] = []
    """Who may supersede or delete it, besides the user."""

    @field_validator("realm")
    @classmethod
    def _plain_path(cls, realm: str) -> str:
        return realm.strip("/")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.source == "inferred" and (self.kind != "lesson" or self.confidence == 1):
            raise ValueError("an inference is kept as a lesson, with a confidence below 1")
        if self.kind == "rule" and self.source != "user":
            raise ValueError("only the user gives rules")
        if (self.scope == "global") == bool(self.about):
            raise ValueError("`about` names a match or a partner, and is empty for scope global")
        if self.last_round and self.scope != "match":
            raise ValueError("last_round needs scope match; give `expires` a time")
        return self

    def has_expired(self, now: datetime, round_number: int = 0) -> bool:
        """Whether its time, or its last round, has passed."""
        in_time = self.expires is None or now < self.expires
        return not in_time or round_number > (self.last_round or round_number)


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Who reads the store, and from where."""

    names: tuple[str, ...] = ()
    realm: str = ""
    partner: str = ""
    match: str = ""
    round: int = 0

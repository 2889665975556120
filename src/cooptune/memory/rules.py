"""A user's instruction to a player. Settings give these, and a store keeps them as notes."""

from typing import Annotated, Any, Literal, Self

from pydantic import StringConstraints, model_validator

from cooptune._core.settings import Settings

MOST_CHARACTERS = 2000

Scope = Literal["match", "partner", "global"]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_CHARACTERS)
]


class Rule(Settings):
    """An instruction from the user to a player, which may be checked against its moves."""

    text: Text
    """`{cooperate}` and `{defect}` stand for those moves' labels."""
    when: Literal["always", "partner-defected", "partners-cooperated"] = "always"
    """When the rule applies, by what the partners did in the last round."""
    then: Literal["cooperate", "defect"] | None = None
    """With this, the rule is checked against the move."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _when_needs_then(self) -> Self:
        if self.when != "always" and not self.then:
            raise ValueError("`when` needs `then`: cooperate or defect")
        return self

"""The settings of the prompt."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from cooptune._core.settings import Settings
from cooptune._core.storage.files import read_text
from cooptune.models.interface import Message, user_message

MAX_TEMPLATE_BYTES = 100_000


class PromptConfig(Settings):
    """How a player is asked for its move, in play and training alike: the section `prompt`."""

    order: Literal["static-first", "paper"] = "static-first"
    """`static-first` begins with the text that never changes, so it is computed once. `paper`
    begins with the round number."""
    reasoning: bool = True
    """Ask for reasoning before the move."""
    advice: str = ""
    """A sentence to put before that request."""
    system: str = ""
    """A system prompt, such as a persona."""
    template: str | None = None
    """A Jinja file to use in place of the bundled one. Manifests keep its text."""

    @field_validator("template")
    @classmethod
    def _read_template(cls, template: str | None) -> str | None:
        if template is None or "{{" in template:
            return template
        text = read_text(Path(template), MAX_TEMPLATE_BYTES)
        if "{{" not in text:
            raise ValueError(f"{template} uses no variable, such as {{{{ history }}}}")
        return text

    def chat(self, prompt: str) -> list[Message]:
        """The messages that a model is sent: any system prompt, and then this one."""
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, *user_message(prompt)]


def from_record(prompt: dict[str, Any]) -> dict[str, Any]:
    """Prompt settings from a manifest or card. It may be anyone's, so it must not name a file."""
    template = prompt.get("template")
    return prompt | {"template": None} if template and "{{" not in template else prompt


def with_recorded_prompt(section: dict[str, Any]) -> dict[str, Any]:
    """A manifest's settings of a stage or an arm, with `from_record` applied to any prompt."""
    if seats := section.get("seat_prompt"):
        section = section | {"seat_prompt": {n: from_record(own) for n, own in seats.items()}}
    prompt = section.get("prompt")
    return section | {"prompt": from_record(prompt)} if isinstance(prompt, dict) else section

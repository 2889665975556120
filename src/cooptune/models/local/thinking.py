"""How a chat template writes a model's thinking, and converting to and from our own form.

Traces and SFT rows hold thinking in one form, `<think>…</think>` before the answer. Each family of
models has its own markers, and its prompt may leave the block open, closed or unmentioned.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cooptune.traces.sft import any_move
from cooptune.traces.thinking import CLOSES, OPENS, split_thinking, with_thinking

MARKER_TOKENS = (
    *("<think>", "</think>", "[THINK]", "[/THINK]"),
    *("<|channel>", "<channel|>", "<|channel|>", "<|message|>"),
)
QUESTION, THOUGHT, ANSWER = "Probe question", "Probe thought", "Probe answer"


@dataclass(frozen=True)
class ThinkingForm:
    """What follows a template's prompt, in a turn with thinking."""

    opening: str = ""
    closing: str = ""
    """Between the thinking and the answer. Empty if the prompt leaves no room for thinking."""
    prompt_opens: bool = False
    prompt_closes: bool = False
    """The prompt ends with an empty block, which is how thinking is turned off."""
    expected: bool = False
    """The model is meant to think in every turn."""

    @classmethod
    def of(cls, render: Callable[..., str], asked_for: bool) -> "ThinkingForm":
        """Found by having the template write a turn with thinking, and one without."""
        question: list[Any] = [{"role": "user", "content": QUESTION}]
        answer = {"role": "assistant", "content": ANSWER}
        thought = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), THOUGHT)
        prompt, plain, thinking = (
            text.rpartition(QUESTION)[2]
            for text in (
                render(question, add_generation_prompt=True),
                render([*question, answer]),
                render([*question, answer | thought]),
            )
        )
        opens = bool(re.search(rf"(?:{OPENS})\s*$", prompt))
        if re.search(rf"(?:{CLOSES})\s*$", prompt):
            return cls(prompt_closes=True)
        if found := re.match(rf"{re.escape(prompt)}(.*){THOUGHT}(.+){ANSWER}", thinking, re.DOTALL):
            marks_its_absence = bool(plain.removeprefix(prompt).partition(ANSWER)[0].strip())
            return cls(found[1], found[2], opens, expected=opens or marks_its_absence or asked_for)
        # Such templates drop the thinking of a finished turn.
        return cls("", "\n</think>\n", True, expected=True) if opens else cls()

    def write(self, response: str) -> str | None:
        """What the model should generate after its prompt to give `response`. None if that is
        the response as it stands."""
        thought, answer = split_thinking(response)
        thought, answer = ("", thought) if answer is None else (thought, answer.strip())
        if self.prompt_closes:
            return f"{thought}\n{answer}".strip()
        if not self.closing or not (thought or self.expected):
            return None
        if not thought:  # An empty block would teach the model not to think.
            thought, answer = _before_and_from_move(answer)
        return f"{self.opening}{thought}{self.closing}{answer}"

    def read(self, generated: str) -> str:
        """What the model generated, in our form."""
        if not self.prompt_opens and not any(marker in generated for marker in MARKER_TOKENS):
            return generated.strip()  # Tags that a prompt asked for stay as the model wrote them.
        thought, answer = split_thinking(generated, already_open=self.prompt_opens)
        return f"<think>\n{thought}" if answer is None else with_thinking(thought, answer.strip())


def _before_and_from_move(response: str) -> tuple[str, str]:
    """The fewest last lines that state the response's move, and what comes before them."""
    lines, move = response.split("\n"), any_move(response)
    tails = ((start, "\n".join(lines[start:])) for start in reversed(range(len(lines))))
    start, tail = next(each for each in tails if any_move(each[1]) == move)
    return "\n".join(lines[:start]).strip(), tail.strip()

"""Chat messages as token ids. Play and training both come through here, so they cannot differ."""

from collections.abc import Collection, Mapping, Sequence
from inspect import signature
from typing import Any

from jinja2 import TemplateError

from cooptune._core.errors import CooptuneError
from cooptune.models.interface import Message, user_message
from cooptune.models.local.thinking import ANSWER, MARKER_TOKENS, QUESTION, ThinkingForm
from cooptune.traces.thinking import is_still_thinking


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two sequences begin with alike."""
    differing = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


class ChatFormat:
    """A tokenizer with its chat template: turns messages into tokens, and tokens into a reply."""

    def __init__(
        self,
        tokenizer: Any,
        stop_ids: Collection[int] = (),
        template_values: Mapping[str, Any] | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self._values = template_values or {}
        if taken := self._values.keys() & signature(tokenizer.apply_chat_template).parameters:
            raise CooptuneError(f"model.chat_template_kwargs cannot set {min(taken)}. Remove it.")
        self._thinking = ThinkingForm.of(self.render, bool(self._values.get("enable_thinking")))
        added = tokenizer.added_tokens_decoder
        self._hidden = {
            number
            for number, token in added.items()
            if token.special and token.content not in MARKER_TOKENS
        }
        turn = [*user_message(QUESTION), {"role": "assistant", "content": ANSWER}]
        after = self._encode(self.render(turn).rpartition(ANSWER)[2])
        ends = (each for each in after if each in self._hidden or each in stop_ids)
        self.end_of_turn = next(ends, tokenizer.eos_token_id)
        self.stop_ids = frozenset({tokenizer.eos_token_id, self.end_of_turn, *stop_ids} - {None})
        self.closing = self._encode(self._thinking.closing)
        """The tokens that end a model's thinking. Empty, unless its template has such a part."""

    @property
    def template(self) -> str:
        """The chat template, with our values as its defaults, for other programs to use."""
        defaults = "".join(
            f"{{%- set {name} = {name} if {name} is defined else {value!r} %}}"
            for name, value in self._values.items()
            if name.isidentifier()
        )
        return defaults + self.tokenizer.get_chat_template()

    def prompt_ids(self, messages: list[Message]) -> list[int]:
        return self._encode(self.render(messages, add_generation_prompt=True))

    def completion_ids(self, messages: list[Message], response: str) -> list[int]:
        """What the model would generate after `prompt_ids(messages)`, to the end of its turn."""
        prompt = self.render(messages, add_generation_prompt=True)
        start = self._encode(prompt)
        if (said := self._thinking.write(response)) is None:
            text = self.render([*messages, {"role": "assistant", "content": response}])
            whole = self._encode(text)
            # Some templates rewrite the prompt, or drop thinking, once an answer follows.
            if whole[: len(start)] == start and response.strip() in text:
                ids = whole[len(start) :]
                ends = [place for place, token in enumerate(ids) if token == self.end_of_turn]
                return ids[: ends[-1] + 1] if ends else [*ids, self.end_of_turn]
            said = response
        whole = self._encode(prompt + said)
        ids = whole[len(start) :] if whole[: len(start)] == start else self._encode(said)
        return [*ids, self.end_of_turn]

    def ending_ids(self, endings: Sequence[str]) -> tuple[list[int], list[int]]:
        """The tokens that all `endings` begin with, and the next token of each."""
        # Encoded after a word, since SentencePiece marks the start of a text with a space.
        skip = len(self._encode("a"))
        encoded = [self._encode("a" + ending)[skip:] for ending in endings]
        lead = min(shared_length(encoded[0], ids) for ids in encoded)
        telling = [ids[lead] for ids in encoded]
        if len(set(telling)) < len(endings):
            raise CooptuneError(
                f"This tokenizer cannot tell {list(endings)} apart in one token, so a move "
                "cannot be forced. Play this model through a server."
            )
        return encoded[0][:lead], telling

    def decode(self, ids: list[int]) -> str:
        """A reply as text, with any thinking inside `<think>` tags."""
        shown = [token for token in ids if token not in self._hidden]
        return self._thinking.read(self.tokenizer.decode(shown))

    def is_thinking(self, ids: list[int]) -> bool:
        """Whether a reply has so far only thought."""
        return bool(self.closing) and is_still_thinking(self.decode(ids))

    def render(self, messages: list[Message], add_generation_prompt: bool = False) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                **self._values,
            )
        except TemplateError as error:
            roles = ", ".join(message["role"] for message in messages)
            raise CooptuneError(
                f"The model's chat template refuses the turns ({roles}): {error}. "
                "Join them into one user message."
            ) from None

    def _encode(self, text: str) -> list[int]:
        # The chat template has already written BOS.
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

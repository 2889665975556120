"""SFT rows as token ids, cut from the left to fit."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cooptune.models.interface import Message
from cooptune.models.local.chat import ChatFormat
from cooptune.prompts.writing import HISTORY_LINE
from cooptune.traces.sft import SftRow


@dataclass(frozen=True)
class Example:
    """One SFT row as token ids."""

    prompt: list[int]
    completion: list[int]
    weight: float

    def __len__(self) -> int:
        return len(self.prompt) + len(self.completion)


@dataclass
class Encoded:
    """The examples of one split, with counts of the rows that did not fit."""

    examples: list[Example] = field(default_factory=list)
    cut: int = 0
    """Rows whose prompt was shortened."""
    dropped: int = 0
    """Rows whose response leaves no room for a prompt."""


def encode_rows(rows: Iterable[SftRow], chat: ChatFormat, max_length: int) -> Encoded:
    """Tokenise rows just as play would, shortening any prompt that is too long."""
    encoded = Encoded()
    for row in rows:
        completion = chat.completion_ids(row.prompt, row.response)
        room = max_length - len(completion)
        whole = chat.prompt_ids(row.prompt)
        prompt = whole if len(whole) <= room else _shortened(row, chat, room)
        if prompt is None:
            encoded.dropped += 1
        else:
            encoded.cut += prompt is not whole
            encoded.examples.append(Example(prompt, completion, row.weight))
    return encoded


def _shortened(row: SftRow, chat: ChatFormat, room: int) -> list[int] | None:
    """Text is cut and not tokens, so BOS and the chat template stay whole."""

    def least_cut(cuts: int, ids_after: Callable[[int], list[int]]) -> list[int] | None:
        if cuts < 1 or len(ids_after(cuts - 1)) > room:
            return None
        least = bisect_left(range(cuts), True, key=lambda cut: len(ids_after(cut)) <= room)
        return ids_after(least)

    def without_turns(exchanges: int) -> list[Message]:
        system = [message for message in row.prompt[:1] if message["role"] == "system"]
        return system + row.prompt[starts[exchanges] :] if exchanges else row.prompt

    # A chat loses its oldest exchanges whole, so that its roles still alternate.
    starts = [place for place, message in enumerate(row.prompt) if message["role"] == "user"]
    if ids := least_cut(len(starts), lambda cut: chat.prompt_ids(without_turns(cut))):
        return ids
    *earlier, last = shortest = without_turns(max(len(starts) - 1, 0))
    if row.rendered:
        lines = len(HISTORY_LINE.findall(last["content"]))

        def without_lines(extra: int) -> list[int]:
            content = HISTORY_LINE.sub("", last["content"], count=extra + 1)
            return chat.prompt_ids([*earlier, {**last, "content": content}])

        if ids := least_cut(lines, without_lines):
            return ids

    def without_start(characters: int) -> list[int]:
        messages = []
        for message in shortest:
            messages.append({**message, "content": message["content"][characters:]})
            characters = max(0, characters - len(message["content"]))
        return chat.prompt_ids(messages)

    return least_cut(sum(len(message["content"]) for message in shortest), without_start)

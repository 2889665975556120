"""From a row's text, chat and reasoning to one prompt and one response for each decision."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from cooptune.traces.importers.chats import (
    ending_of,
    is_chat,
    is_to_learn,
    only_uses_a_tool,
    reply_ends,
    require_messages,
    split_chat,
    text_of,
)
from cooptune.traces.importers.paths import require_parsed
from cooptune.traces.importers.rows import Fault

MOST_TURNS = 2000
"""Of the assistant in one chat. Each trace holds all the turns before it."""
_CHAT_AS_TEXT = re.compile(r"""\[?\s*\{\s*["'](role|from|content)["']""")
_OF_THE_WHOLE_CHAT = (
    "game",
    "model",
    "labels",
    "match",
    "seat",
    "history_length",
    "system",
    "sample",
)
"""A row's other fields, such as its move and its scores, are about its last reply."""

Values = dict[str, Any]


def exchanges(
    values: Values, turns: str | None, states_a_move: Callable[[str], bool], notes: Counter[str]
) -> Iterator[Values]:
    """The row's values for each of its decisions. `notes` counts the turns that are left out.

    `turns` is the setting of that name.
    """
    for field in ("messages", "turns", "prompt", "response"):
        if isinstance(text := values.get(field), str) and _CHAT_AS_TEXT.match(text):
            values[field] = require_parsed(text, field)
    # Play writes a retried decision under `turns`. In other people's files that is often a count.
    retried = values.pop("turns", None)
    retried = retried if is_chat(retried) else None
    whole = values.pop("messages", None)
    if retried and _was_played_with_a_system_prompt(retried, values):
        yield values | {"turns": retried}  # It is trained on as it was played, and will be again.
        return
    chat = whole or retried or values.get("prompt")
    is_plain = isinstance(chat, str | None) and isinstance(values.get("response"), str)
    if is_plain and not whole and not values.keys() & {"system", "reasoning"}:
        yield values  # As most rows are, with nothing to join.
        return
    if not chat or (isinstance(chat, str) and not whole):
        yield _joined(values, [{"role": "user", "content": chat}] if chat else [])
        return
    messages = require_messages([chat] if isinstance(chat, dict) else chat)
    ends = [] if chat is retried else list(reply_ends(messages))
    if "response" in values or "reasoning" in values or not ends:
        # The row's own reply is the last. It may also stand at the end of the chat.
        ends = [*(end for end in ends if end < len(messages)), len(messages)]
    notes["last turns that nobody answered"] += ends[-1] < len(messages)
    numbers = {end: number for number, end in enumerate(ends, 1)}
    marked = [end for end in ends if is_to_learn(messages[end - 1])]
    notes["assistant turns that are marked as not to be learnt"] += len(ends) - len(marked)
    usable = [end for end in marked if not only_uses_a_tool(messages[end - 1])]
    notes["assistant turns that call a tool and make no move"] += len(marked) - len(usable)
    if takes_all := turns == "all" or (not turns and bool(whole)):
        if len(usable) > MOST_TURNS:
            raise Fault(f"over the limit of {MOST_TURNS:,} assistant turns (turns=last reads one)")
        has_own_move = bool(values.keys() & {"action", "cooperated", "response", "reasoning"})
        moving = [
            end
            for end in (usable if usable[1:] else ())
            if (has_own_move and end == len(messages)) or states_a_move(text_of(messages[end - 1]))
        ]
        # Where no turn's move can be read, there is no telling decisions from talk.
        if moving[has_own_move:] and not turns:
            notes["assistant turns with no move"] += len(usable) - len(moving)
            usable = moving
    else:
        notes["earlier assistant turns (turns=all reads them)"] += len(usable[:-1])
    for end in usable if takes_all else usable[-1:]:
        is_rows_own = end == len(messages)
        own = {key: values[key] for key in values if is_rows_own or key in _OF_THE_WHOLE_CHAT}
        own["id"] = f"{values['id']}/t{numbers[end]}" if takes_all and ends[1:] else values["id"]
        own["turn"] = "earlier" if takes_all and end < ends[-1] else "last"
        own.setdefault("finish_reason", ending_of(messages[end - 1]))
        yield _joined(own, messages[:end])


def _was_played_with_a_system_prompt(turns: list[dict[str, Any]], values: Values) -> bool:
    """Play repeats the message after the system prompt as `prompt`."""
    after_system = turns[1:2] if turns[0].get("role") == "system" else []
    asked = [str(turn.get("content")).strip() for turn in after_system]
    return asked == [values.get("prompt")] and isinstance(values.get("response"), str)


def _joined(values: Values, messages: list[dict[str, Any]]) -> Values:
    """With one `response`, any separate reasoning before it, and one `prompt`."""
    system = values.pop("system", None)
    system = text_of(system).strip() if isinstance(system, str | list) else ""
    if system and messages and not text_of(messages[0]).lstrip().startswith(system):
        messages = [{"role": "system", "content": system}, *messages]
    turns, answer = split_chat(messages)
    values["prompt"] = "\n\n".join(turn["content"] for turn in turns) or None
    values["turns"] = turns if len(turns) > 1 else None
    response, reasoning = values.get("response", answer), values.pop("reasoning", None)
    if response is None and reasoning is None:
        raise Fault("no response")
    values["finish_reason"] = ending_of(response) or values.get("finish_reason")
    response, reasoning = _one_text(response, "response"), _one_text(reasoning, "reasoning")
    response = response.strip()
    apart = reasoning and response and reasoning not in response
    values["response"] = (
        f"<think>\n{reasoning}\n</think>\n{response}" if apart else response or reasoning
    )
    return values


def _one_text(value: Any, field: str) -> str:
    def stands_alone(item: Any) -> bool:
        return isinstance(item, str) or (isinstance(item, dict) and "message" in item)

    if isinstance(value, list) and sum(map(stands_alone, value)) > 1:
        raise Fault(f"{field} is a list of {len(value)} texts (name one: columns.{field}=PATH.0)")
    try:
        return "" if value is None else text_of(value)
    except Fault as fault:
        raise Fault(f"{field}: {fault}") from None

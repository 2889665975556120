"""A move that a reply makes by calling a tool, in OpenAI's, Anthropic's or Gemini's form."""

import re
from collections.abc import Iterator
from typing import Any

from cooptune.traces.importers.move_words import MOVE_WORDS, move_among
from cooptune.traces.importers.paths import parsed, plain_name

_LOOKS = re.compile(r"(?:get|list|check|read|view|show|look|search|calc|compute|simulate|query)")
_PLAYS = re.compile(r"(?:^|_)(?:play|move|choose|submit|act|action|decide|contribute|give)(?:_|$)")
_REASONS = re.compile(r"reason|rationale|thought|thinking|explanation")


def calls_in(content: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the arguments of each call that a message or a part makes itself."""
    if not isinstance(content, dict):
        return
    listed = content.get("tool_calls")
    calls = [content.get("function_call"), content.get("functionCall")]
    calls += listed if isinstance(listed, list) else []
    if content.get("type") in ("tool_use", "function_call"):
        calls.append(content)
    for call in calls:
        if isinstance(call, dict):
            call = call["function"] if isinstance(call.get("function"), dict) else call
            given: Any = next(filter(None, map(call.get, ("arguments", "input", "args"))), {})
            given = parsed(given) if isinstance(given, str) else given
            name = plain_name(str(call.get("name") or call.get("function")))
            yield name, given if isinstance(given, dict) else {}


def as_text(name: str, arguments: dict[str, Any]) -> str:
    """Any reasons that a call gives, and then its move on a line of its own. Empty with no move."""
    values = {plain_name(k): v for k, v in arguments.items() if isinstance(v, str | int | float)}
    reasons = [str(values.pop(key)) for key in list(values) if _REASONS.search(key)]
    move = move_among(values)
    if not values and name in MOVE_WORDS:
        move = name
    elif not move and len(values) == 1 and _PLAYS.search(name):
        move = str(*values.values()).strip("[] ")
    if not move or _LOOKS.match(name):
        return ""
    return "".join(f"\n{line}" for line in (*reasons, f"[{move}]"))

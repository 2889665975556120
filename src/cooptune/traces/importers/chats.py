"""Chat transcripts as OpenAI, Anthropic, Inspect and ShareGPT lay them out."""

from collections.abc import Iterator
from typing import Any

from cooptune.traces.importers.rows import Fault
from cooptune.traces.importers.tool_calls import as_text, calls_in

_ASSISTANT = ("assistant", "gpt", "model")
_TEXT_KEYS = ("content", "value", "text", "parts")
_THINKING_KEYS = ("reasoning", "reasoning_content", "thinking")
_OTHER_KEYS = ("role", "from", "type", "functionCall", "function_call", "functionResponse")
_NOT_TO_LEARN = {"weight": 0, "loss": False, "train": False, "training": False, "mask": True}
"""How OpenAI, ms-swift, axolotl and others mark a reply that is only context."""


def is_chat(value: Any) -> bool:
    """Whether it is a list of messages."""
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _is_message(value: Any) -> bool:
    has = value.keys() if isinstance(value, dict) else set()
    says = not has.isdisjoint(("content", "parts", "tool_calls"))
    return ("role" in has and says) or {"from", "value"} <= has


def is_assistants(message: dict[str, Any]) -> bool:
    """Whether the model wrote this message."""
    return str(message.get("role") or message.get("from")).casefold() in _ASSISTANT


def is_to_learn(message: dict[str, Any]) -> bool:
    """Whether nothing marks a reply as context alone."""
    return not any(message.get(key) == value for key, value in _NOT_TO_LEARN.items())


def only_uses_a_tool(message: dict[str, Any]) -> bool:
    """Whether it calls a tool, and not to make a move. The model has then yet to decide."""
    parts = message.get("content") or message.get("parts")
    holders = [message, *(parts if isinstance(parts, list) else ())]
    calls = [call for holder in holders for call in calls_in(holder)]
    return bool(calls) and not any(as_text(*call) for call in calls)


def ending_of(reply: Any) -> str | None:
    """Why a message or a completion's choice ended, if it says."""
    reply = reply[0] if isinstance(reply, list) and reply else reply
    if not isinstance(reply, dict):
        return None
    if reply.get("refusal") or ending_of(reply.get("message")) == "refusal":
        return "refusal"
    reasons = map(reply.get, ("finish_reason", "finishReason", "stop_reason"))
    return next(filter(is_a_reason, reasons), None)


def is_a_reason(value: Any) -> bool:
    """vLLM's `stop_reason` is the token or the text at which it stopped, and no reason."""
    return isinstance(value, str) and value[:1].isalpha()


def text_of(content: Any) -> str:
    """The text of a string, a message, or a list of parts or messages. Thinking comes first."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if not isinstance(content, dict):
        raise Fault(f"expected text, not {type(content).__name__}")
    if isinstance(content.get("message"), dict):  # One of a completion's choices.
        return text_of(content["message"])
    # A message or a part may have no text, such as a tool call. Anything else is a wrong column.
    if not content.keys() & {*_TEXT_KEYS, *_THINKING_KEYS, *_OTHER_KEYS}:
        raise Fault(f"expected text, not an object with {', '.join(map(str, content))[:100]}")
    text = text_of(next(filter(None, map(content.get, _TEXT_KEYS)), ""))
    thinking = next(filter(None, map(content.get, _THINKING_KEYS)), None)
    if content.get("type") == "reasoning" and (content.get("redacted") or not thinking):
        thinking, text = content.get("summary") or text, ""  # The rest is encrypted.
    elif content.get("thought") is True:  # Gemini's.
        thinking, text = text, ""
    text += "".join(as_text(*call) for call in calls_in(content))
    return f"<think>\n{text_of(thinking)}\n</think>\n{text}" if thinking else text


def require_messages(messages: Any) -> list[dict[str, Any]]:
    """The same list, if it could be a chat."""
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise Fault("messages must be a list of objects with a role and a content")
    return messages


def reply_ends(messages: list[dict[str, Any]]) -> Iterator[int]:
    """The length of the chat up to the end of each of the assistant's turns."""
    for place, message in enumerate(messages, 1):
        if is_assistants(message) and not any(map(is_assistants, messages[place : place + 1])):
            yield place


def split_chat(messages: Any) -> tuple[list[dict[str, str]], str | None]:
    """The turns before the assistant's last message, and that message if the chat ends with one.

    System and user messages in a row become one user turn, since some chat templates drop a system
    turn and others refuse it.
    """
    turns: list[dict[str, str]] = []
    for message in require_messages(messages):
        role = "assistant" if is_assistants(message) else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += "\n\n" + text_of(message)
        else:
            turns.append({"role": role, "content": text_of(message)})
    answered = turns and turns[-1]["role"] == "assistant"
    return (turns[:-1], turns[-1]["content"]) if answered else (turns, None)

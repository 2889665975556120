"""Chat transcripts as OpenAI and ShareGPT lay them out."""

from typing import Any

from cooptune.traces.importers.formats import Fault

_ASSISTANT = ("assistant", "gpt", "model")


def text_of(content: Any) -> str:
    """The text of a string, a message, or a list of parts or messages."""
    if isinstance(content, str):
        return content.encode(errors="replace").decode()  # JSON can hold half an emoji.
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if not isinstance(content, dict):
        raise Fault(f"expected text, not {type(content).__name__}")
    text = text_of(content.get("content") or content.get("value") or content.get("text") or "")
    thinking = content.get("reasoning") or content.get("reasoning_content")
    return f"<think>\n{text_of(thinking)}\n</think>\n{text}" if thinking else text


def split_chat(messages: Any) -> tuple[list[dict[str, str]], str | None]:
    """The turns before the assistant's last message, and that message if the chat ends with one.

    System and user messages in a row become one user turn, since some chat templates drop a system
    turn and others refuse it.
    """
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise Fault("messages must be a list of objects with a role and a content")
    turns: list[dict[str, str]] = []
    for message in messages:
        speaker = str(message.get("role") or message.get("from")).casefold()
        role = "assistant" if speaker in _ASSISTANT else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += "\n\n" + text_of(message)
        else:
            turns.append({"role": role, "content": text_of(message)})
    answered = turns and turns[-1]["role"] == "assistant"
    return (turns[:-1], turns[-1]["content"]) if answered else (turns, None)

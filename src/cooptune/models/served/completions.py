"""Reading a server's chat completion."""

from typing import Any

from cooptune.models.interface import Reply
from cooptune.traces.thinking import with_thinking

_THINKING_FIELDS = ("reasoning", "reasoning_content", "thinking")


def refusal(said: str, prompt_tokens: int = 0) -> Reply:
    """The reply for a prompt that the server would not answer, with what it said."""
    return Reply("", "refused", prompt_tokens, refusal=" ".join(said.split())[:300] or "no reason")


def read_completion(answer: Any) -> Reply | None:
    """The reply in a server's answer. None if that is broken, or the server gave up on it."""
    try:
        choice = answer["choices"][0]
        message, finish_reason = choice["message"], choice.get("finish_reason") or "stop"
        read, written = _tokens(answer.get("usage"))
        if message.get("refusal") or finish_reason in ("content_filter", "refusal"):
            return refusal(message.get("refusal") or finish_reason, read)
        text = _text(message.get("content")).strip()
        thoughts = [_text(message.get(name)) for name in _THINKING_FIELDS]
        thoughts.append(_text(message.get("content"), "thinking"))
        text = with_thinking(next(filter(str.strip, thoughts), "").strip(), text)
    except (LookupError, TypeError, AttributeError):
        return None
    if finish_reason in ("abort", "error", "insufficient_system_resource"):
        return None
    # Half an emoji, from a reply cut short, could be neither logged nor sent back.
    text = text.encode(errors="replace").decode()
    return Reply(
        text, "length" if finish_reason == "model_length" else finish_reason, read, written
    )


def _text(content: Any, kind: str = "text") -> str:
    """Content is a string, or a list of parts that each hold their text under their kind."""
    if isinstance(content, list):
        return "".join(_text(part.get(kind)) for part in content)
    return content if isinstance(content, str) and kind == "text" else ""


def _tokens(usage: Any) -> tuple[int, int]:
    """Those read and those written. A count that is no number is taken to be missing."""
    counts = usage if isinstance(usage, dict) else {}
    read, written, total = (
        count if isinstance(count := counts.get(f"{kind}_tokens"), int) else 0
        for kind in ("prompt", "completion", "total")
    )
    # Gemini and xAI charge for hidden thinking, and count it only in the total.
    return read, max(written, total - read)

"""Reading a server's chat completion."""

import re
from typing import Any

from cooptune.models.interface import CUT_OFF, Reply
from cooptune.traces.endings import is_cut_off, is_filtered
from cooptune.traces.thinking import with_thinking, without_end_tokens

_THINKING_FIELDS = ("reasoning", "reasoning_content", "thinking")


def refusal(said: str, prompt_tokens: int = 0, completion_tokens: int = 0) -> Reply:
    """The reply for a prompt that the server would not answer, with what it said."""
    words = " ".join(said.split())[:300] or "no reason"
    return Reply("", "refused", prompt_tokens, completion_tokens, refusal=words)


def only_its_cost(answer: Any) -> Reply:
    """A reply with no text, and the tokens that any answer says it took."""
    return Reply("", "", *_tokens(answer.get("usage") if isinstance(answer, dict) else None))


def read_completion(answer: Any) -> Reply | None:
    """The reply in a server's answer. None if that is broken, or the server gave up on it."""
    try:
        choice, (read, written) = answer["choices"][0], _tokens(answer.get("usage"))
        reason = choice.get("finish_reason") or "stop"
        # Gemini sends no message at all for a prompt that it filtered.
        if (said := (choice.get("message") or {}).get("refusal")) or is_filtered(reason):
            return refusal(said or reason, read, written)
        message = choice["message"]
        text = _text(message.get("content")).strip()
        thoughts = [_text(message.get(name)) for name in _THINKING_FIELDS]
        thoughts.append(_text(message.get("content"), "thinking"))
        text = with_thinking(next(filter(str.strip, thoughts), "").strip(), text)
    except (LookupError, TypeError, AttributeError):
        return None
    if reason in ("abort", "error", "insufficient_system_resource", "cancelled"):
        return None
    # Half an emoji, from a reply cut short, could be neither logged nor sent back.
    text = re.sub("[\ud800-\udfff]", "?", without_end_tokens(text))
    return Reply(text, CUT_OFF if is_cut_off(reason) else reason, read, written)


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

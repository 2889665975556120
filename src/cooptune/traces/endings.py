"""Why a reply ended, in any host's words.

Hosts keep adding reasons for ending early, so only those that mean "finished" are listed.
"""

import re

_FINISHED = {
    *("", "stop", "stop_sequence", "end_turn", "end", "eos", "eos_token", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
_AT_THE_LIMIT = {"length", "max_tokens", "max_output_tokens", "model_length"}
_FILTERED = re.compile(
    r"content_filter|refusal|safety|recitation|prohibited|blocklist|spii|guardrail|sensitive"
)


def _plain(reason: str | None) -> str:
    """Python prints Gemini's as `FinishReason.STOP`."""
    return (reason or "").strip().lower().removeprefix("finishreason.")


def is_finished(reason: str | None) -> bool:
    """Whether the model ended its reply itself. With no reason given, it is taken to have."""
    return _plain(reason) in _FINISHED


def is_cut_off(reason: str | None) -> bool:
    """Whether the reply reached the token limit."""
    return _plain(reason) in _AT_THE_LIMIT


def is_filtered(reason: str | None) -> bool:
    """Whether the host or the model declined to go on, as in `content_filter: RECITATION`."""
    return bool(_FILTERED.search(_plain(reason)))

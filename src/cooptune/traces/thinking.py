"""Telling what a reasoning model said aloud from what it only thought."""

import re

# gpt-oss writes in channels. A server that does not parse them sends their markers, or, where it
# drops special tokens, the bare words: "analysis...assistantfinal...".
_START = re.compile(
    r"(?i:<(?:think|thinking|reasoning)>|\[THINK\])|<\|channel\|>analysis|^analysis(?=[A-Z\[])"
)
_END = re.compile(
    r"(?i:</(?:think|thinking|reasoning)>|\[/THINK\])|<\|channel\|>final<\|message\|>|assistantfinal"
)
_END_TOKEN = re.compile(r"(?:<[|\uff5c][^<>]{1,30}[|\uff5c]>|</s>|<(?:eos|pad|end_of_turn)>)\s*$")


def without_end_tokens(reply: str) -> str:
    """A reply without the end-of-turn and padding tokens that a decoder may leave after it."""
    end = len(reply)
    while found := _END_TOKEN.search(reply, max(0, end - 60), end):
        end = found.start()
    return reply[:end]


def ends_thinking(reply: str) -> bool:
    """Whether a reply marks the end of some thinking, so that what follows is known to be said."""
    return _END.search(reply) is not None


def is_still_thinking(reply: str) -> bool:
    """Whether a reply began with thinking, and never ended that."""
    return _START.match(reply) is not None and not ends_thinking(reply)


def with_thinking(thought: str, answer: str) -> str:
    """A reply in the one form in which traces keep thinking."""
    return f"<think>\n{thought}\n</think>\n{answer}".strip() if thought else answer


def without_thinking(reply: str) -> str:
    """What the model said aloud. Thinking that never ended leaves nothing after its start."""
    return without_end_tokens(_START.split(_END.split(reply)[-1])[0])

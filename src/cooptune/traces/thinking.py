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


def with_thinking(thought: str, answer: str) -> str:
    """A reply in the one form in which traces keep thinking."""
    return f"<think>\n{thought}\n</think>\n{answer}".strip() if thought else answer


def without_thinking(reply: str) -> str:
    """What the model said aloud. Thinking that never ended leaves nothing after its start."""
    said = _START.split(_END.split(reply)[-1])[0]
    return said.removesuffix("<|return|>").removesuffix("<|end|>")

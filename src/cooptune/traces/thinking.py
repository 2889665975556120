"""Telling what a reasoning model said aloud from what it only thought."""

import re

# gpt-oss writes in channels. A server that does not parse them sends their markers, or, where it
# drops special tokens, the bare words: "analysis...assistantfinal...".
OPENS = (
    r"(?i:<(?:think|thinking|reasoning)>|\[THINK\])|<\|channel>thought"
    r"|<\|channel\|>analysis(?:<\|message\|>)?|^analysis(?=[A-Z\[])"
)
CLOSES = (
    r"(?i:</(?:think|thinking|reasoning)>|\[/THINK\])|<channel\|>"
    r"|(?:assistant)?<\|channel\|>final<\|message\|>|assistantfinal"
)
_START, _END = re.compile(OPENS), re.compile(CLOSES)
# Each marker holds one of these. Finding none is far quicker than a search for the pattern.
_START_HINTS, _END_HINTS = ("<", "[T", "[t", "analysis"), ("<", "[/", "assistantfinal")
_END_TOKEN = re.compile(r"(?:<[|\uff5c][^<>]{1,30}[|\uff5c]>|</s>|<(?:eos|pad|end_of_turn)>)\s*$")


def without_end_tokens(reply: str) -> str:
    """A reply without the end-of-turn and padding tokens that a decoder may leave after it."""
    end = len(reply)
    while found := _END_TOKEN.search(reply, max(0, end - 60), end):
        end = found.start()
    return reply[:end]


def ends_thinking(reply: str) -> bool:
    """Whether a reply marks the end of some thinking, so that what follows is known to be said."""
    return any(hint in reply for hint in _END_HINTS) and _END.search(reply) is not None


def split_thinking(reply: str, *, already_open: bool = False) -> tuple[str, str | None]:
    """A reply's thinking and its answer. The answer is None if the thinking never ended."""
    *thinking, rest = _END.split(reply) if ends_thinking(reply) else [reply]
    if thinking:
        return _START.sub("", "\n".join(thinking)).strip(), rest
    if already_open or _START.match(reply.lstrip()):
        return _START.sub("", reply.lstrip(), count=1).strip(), None
    return "", reply


def is_still_thinking(reply: str) -> bool:
    """Whether a reply began with thinking, and never ended that."""
    return split_thinking(reply)[1] is None


def with_thinking(thought: str, answer: str) -> str:
    """A reply in the one form in which traces keep thinking."""
    return f"<think>\n{thought}\n</think>\n{answer}".strip() if thought else answer


def without_thinking(reply: str) -> str:
    """What the model said aloud. Thinking that never ended leaves nothing after its start."""
    said = split_thinking(reply)[1] or ""
    if any(hint in said for hint in _START_HINTS):
        said = _START.split(said)[0]
    return without_end_tokens(said)

"""Reading the move that a reply commits to.

A missed move costs one more question to the model, but a wrong one is a false result. So the
reader takes the last sentence that fits one of `RULES`, and gives no move when in doubt.
"""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from cooptune.games.labels import LABEL_SPELLING
from cooptune.traces.thinking import without_thinking

_pattern = partial(re.compile, flags=re.IGNORECASE)

CLOSING_SENTENCES = 6
"""Prose between a reply's first sentence and these last ones may only be weighing options."""
LONGEST_CLAUSE = 400
"""A longer one is no statement of a move. This also keeps reading linear."""


class Rule(NamedTuple):
    """A way to state a move: a pattern for a clause with one label, which is written `@`."""

    name: str
    pattern: re.Pattern[str]
    firm: bool
    """A firm answer stands however much is said after it. Prose must open or close the reply."""


_TAKE = (
    r"(?:choos(?:e|ing)|chosen|play(?:ing)?|pick(?:ing)?|select(?:ing)?|take|cooperate|defect|"
    r"contribute|keep|claim \d|(?:go|going|opt|stay|stick|sticking|continue|switch|return|decided?)"
    r"(?: back)?)(?: (?:with|for|on|to|by|the|move|action|option|label))*:? "
)
_WILL = (
    r"(?:\bI(?:'\w+)?|\blet's|\blet me)(?: (?:will|would|shall|should|must|am|have|going|want|like|"
    r"intend|plan|decided?|choose|prefer|continue|keep|to|now|still|again|also|just|therefore|thus|"
    r"definitely|simply)){0,6} "
)
RULES = (
    # "[A0]", "A0 (contribute)", "A0, since it pays"
    Rule("alone", _pattern(r"^\W*@\W*$"), firm=True),
    # "Final answer: A0", "My choice for this round is A0", "A0 is my move"
    Rule(
        "announced",
        _pattern(
            r"\b(?:move|answer|choice|action|decision)(?: \w+){0,4}?"
            r"(?: is| (?:will|would) be| ?[:=-])(?: to \w+)? ?\[?@\W*$|"
            r"@\]? is (?:my|the best) (?:move|answer|choice)\b"
        ),
        firm=True,
    ),
    # "I would play [A0]", "I'll go with A0 this round"
    Rule("chosen", _pattern(rf"{_WILL}{_TAKE}\[?@"), firm=False),
    # "I will return the favour: [A0]", "It is best to play [A0] here"
    Rule("bracketed", _pattern(rf": \[@\]\W*$|\b{_TAKE}\[@\]"), firm=False),
)

SENTENCE_END = _pattern(r"(?<=[.!?;])(?<!e\.g\.)(?<!i\.e\.)(?<!^\d\.)\s+")
_CLAUSE_END = _pattern(
    r",(?! ?(?:or )?\[?A\d)|—| - |\b(?:so(?! far)|therefore|thus|hence|but|and(?= I\b))\b|"
    r"(?=\b(?:because|since|whereas|instead of|rather than|over)\b|(?<=[\d\]] )not\b)"
)
_MARKED_ANSWER = _pattern(
    r"(?:\\boxed\{(?:\\\w+\{)?|<(?:answer|move|action)>\s*|"
    r'"(?:move|action|answer|choice)"\s*:\s*")\[?(A\d)\b\]?'
)
_DISTRIBUTION = _pattern(r"""\{(?:\s*["']?A\d["']?\s*:\s*"?[\d.]+%?"?\s*,?){2,}\s*\}""")
_MARKUP = _pattern(r"[*_`$\\\"“”{}]|</?\w+>|(?<!\w)'|'(?!\w)|\((?:[^()A]|A(?!\d)){0,80}\)")

# A sentence that is not about this round's move: a quotation, a question, a condition or a plan.
_ASIDE = _pattern(
    r"^[>|]|\b(?:You|P\d) ?=|\?$|^round \d+: \[?A\d|: I get \d|"
    r"\b(?:(?<!even )if|unless|when|whenever|until|in case|suppose|assuming|otherwise|example|"
    r"e\.g|such as|(?:this|following) format)\b|"
    r"^\W*(?:once|should|(?:in )?(?:the )?(?:last|previous|next|final|later|future) rounds?)\b"
)
# A clause that denies its label, only weighs it, or gives it to the past or to another player.
_NOT_MEANT = _pattern(
    r"(?:n't|\b(?:not|no(?= \w)|never|avoid|instead of|rather than|over|because(?! .*\bI\b)|could|"
    r"might|may|tempt\w+|one-shot|played|chose|picked|was|were|so far|last|previous|they|their|"
    r"your|(?<!as )(?:P|player )\d|(?<!with my )(?:partner|opponent)))\b.*@|"
    r"@\]? ?(?::|=|→|(?:\w+ ){0,2}(?:next|later|last|every|probability|\d+%))"
)
_SECOND_THOUGHTS = _pattern(r"\b(?:actually|wait|on reflection|second thoughts?|my mind)\b")
_TURNS_AWAY = _pattern(r"^\W*(?:but|yet|however|still|instead)\b|\bthough\W*$")


def read_move(reply: str, labels: Collection[str]) -> str | None:
    """The label that `reply` commits to, or None."""
    sentences = [each for each in _sentences(without_thinking(reply)) if not _ASIDE.search(each)]
    for place in reversed(range(len(sentences))):
        if statement := _statement(sentences[place]):
            label, rule = statement
            in_doubt = _is_in_doubt(label, rule, sentences[:place], sentences[place + 1 :])
            return label if label in labels and not in_doubt else None
    return None


def _labels_in(text: str) -> set[str]:
    return set(re.findall(r"\bA\d\b", text))


def _statement(sentence: str) -> tuple[str, Rule] | None:
    """The label in the sentence's last clause that fits a rule, with that rule."""
    if not _labels_in(sentence):
        return None
    for place, clause in reversed(list(enumerate(_CLAUSE_END.split(sentence)))):
        if len(labels := _labels_in(clause)) != 1 or len(clause) > LONGEST_CLAUSE:
            continue
        (label,) = labels
        clause = clause.strip().replace(label, "@")
        rule = next((rule for rule in RULES if rule.pattern.search(clause)), None)
        # "..., A0." may end a list of anything, so only brackets make it an answer.
        ends_a_list = rule is RULES[0] and place and "[@]" not in clause
        if rule and not ends_a_list and not _NOT_MEANT.search(clause):
            return label, rule
    return None


def _is_in_doubt(label: str, rule: Rule, before: list[str], after: list[str]) -> bool:
    if any(map(_SECOND_THOUGHTS.search, after)):
        return True
    if rule.firm:
        return False
    if before and len(after) >= CLOSING_SENTENCES:
        return True
    if rule.name == "bracketed" and set(re.findall(r"\[(A\d)\]", " ".join(before))) - {label}:
        return True
    return any(_TURNS_AWAY.search(each) or _names_another(each, label) for each in after)


def _names_another(sentence: str, label: str) -> bool:
    """Whether it may put forward another move, in words that no rule knows."""
    return any(
        not _NOT_MEANT.search(clause[:LONGEST_CLAUSE].replace(other, "@"))
        for clause in _CLAUSE_END.split(sentence)
        for other in _labels_in(clause) - {label}
    )


def _sentences(text: str) -> Iterator[str]:
    """The text's sentences without markup. A line that ends in a colon runs on into the next."""
    text = LABEL_SPELLING.sub(r"A\g<digit>", text.replace("’", "'").replace("@", " at "))
    text = _MARKED_ANSWER.sub(r"\nMove: \1\n", _DISTRIBUTION.sub(_as_sentence, text))
    lines = [" ".join(_MARKUP.sub("", line).split()) for line in text.splitlines()]
    lines = [re.sub(r"\[ ?(A\d) ?\]", r"[\1]", line) for line in lines if re.search(r"\w", line)]
    for line in "\n".join(_without_headings(lines)).replace(":\n", ": ").split("\n"):
        yield from SENTENCE_END.split(line)


def _without_headings(lines: list[str]) -> Iterator[str]:
    """Labels on lines of their own are no answer where they list the moves, or head sections."""
    alone = [re.fullmatch(r"(?:\d[.)] )?\W*(A\d)\W*", line) for line in lines]
    headings = len({found[1] for found in alone if found and "[" not in found[0]}) > 1
    for place, (line, found) in enumerate(zip(lines, alone, strict=True)):
        if found:
            listed = len({each[1] for each in alone[max(0, place - 1) : place + 2] if each}) > 1
            heads = line[0] in "#-•+0123456789" or (headings and "[" not in line)
            if listed or (heads and place < len(lines) - 1):
                continue
        yield line


def _as_sentence(distribution: re.Match[str]) -> str:
    """A distribution states a move only if it is certain. Otherwise it undoes what came before."""
    chances = re.findall(r"(A\d)\D+?([\d.]+)", distribution[0])
    possible = [label for label, chance in chances if chance.strip("0.")]
    return f"\nMove: {possible[0]}\n" if len(possible) == 1 else "\nOn reflection, it is open.\n"

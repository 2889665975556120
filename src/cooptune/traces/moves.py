"""Reading the move that a reply commits to.

A missed move costs one more question to the model, but a wrong one is a false result. So the
reader takes the last clause that fits one of `RULES`, and gives no move when in doubt.
"""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from cooptune.games.labels import LABEL_SPELLING
from cooptune.traces.own_labels import as_usual_labels
from cooptune.traces.thinking import without_thinking

_pattern = partial(re.compile, flags=re.IGNORECASE)

ANY_LABEL = frozenset(f"A{number}" for number in range(10))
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
_MOVE = r"(?:move|answer|choice|action|decision|response)"
RULES = (
    # "[A0]", "A0 (contribute)", "A0, since it pays"
    Rule("alone", _pattern(r"^\W*@\W*$"), firm=True),
    # "Final answer: A0", "My choice for this round is A0", "A0 is my move"
    Rule(
        "announced",
        _pattern(
            rf"(?:^\W*|\bmy |\bthe (?=final))(?:final |chosen |next )?{_MOVE}(?: (?:for|in|this)"
            rf"(?: \w+){{1,3}})?(?: is| (?:will|would) be| ?[:=-])(?: to \w+)? ?\[?@\W*$|"
            rf"@\]? is my {_MOVE}\b"
        ),
        firm=True,
    ),
    # "I would play [A0]", "I'll go with A0 this round", "I will return the favour: [A0]"
    Rule("chosen", _pattern(rf"{_WILL}{_TAKE}\[?@|: \[@\]\W*$"), firm=False),
    # "The best move is A0", "It seems best to play [A0] here"
    Rule("best", _pattern(rf"\bbest (?:{_MOVE} is (?:to )?|to )(?:{_TAKE})?\[?@"), firm=False),
)

SENTENCE_END = _pattern(r"(?<=[.!?;])(?<!e\.g\.)(?<!i\.e\.)(?<!^\d\.)\s+")
_CLAUSE_END = _pattern(
    r",(?! ?(?:or )?\[?A\d)|—| - |\b(?:so(?! far)|therefore|thus|hence|and(?= I\b))\b|"
    r"(?=\b(?:but|because|since|whereas|instead of|rather than|over)\b|(?<=[\d\]] )not\b)"
)
_MARKED_ANSWER = _pattern(r"(?:\\boxed\{(?:\\\w+\{)?|<(?:answer|move|action)>\s*)\[?(A\d)\b\]?")
_JSON_ANSWER = _pattern(rf'"{_MOVE}"\s*:\s*"\[?(A\d)\]?"')
_DISTRIBUTION = _pattern(r"""\{(?:\s*["']?A\d["']?\s*:\s*"?[\d.]+%?"?\s*,?){2,}\s*\}""")
_OTHER_ANSWER = _pattern(
    rf"""^\W*(?:\[[^][\n]{{1,30}}\]|cooperate|defect|contribute|keep)\W*$|\\boxed\{{|"""
    rf"""<(?:answer|move|action)>|"{_MOVE}"\s*:|\bfinal {_MOVE}(?: is|\W{{0,2}}:)\W+\w|"""
    rf"^\W*(?:my )?(?:final )?{_MOVE}[*_ ]*(?:[:=]| is)\W*\w+(?: \w+)?\W*$",
    flags=re.IGNORECASE | re.MULTILINE,
)
"""The forms of an answer. After a reply's last label, one of them holds something else."""
_MARKUP = _pattern(r"[*_`$\\\"“”{}]|</?\w+>|(?<!\w)'|'(?!\w)|\((?:[^()A]|A(?!\d)){0,80}\)")

# A sentence that is not about this round's move: a quotation, a question, a condition or a plan.
_ASIDE = _pattern(
    r"^[>|]|\b(?:You|P\d) ?=|\?$|^round \d+: \[?A\d|: I get \d|"
    r"\b(?:(?<!even )if|unless|when|whenever|until|in case|suppose|assuming|otherwise|example|"
    r"e\.g|such as|as long as|(?:this|following) format)\b|"
    r"^\W*(?:once|should|(?:in )?(?:the )?(?:last|previous|next|final|later|future) rounds?)\b"
)
# A clause that denies its label, only weighs it, or gives it to the past or to another player.
_NOT_MEANT = _pattern(
    r"(?:n't|\b(?:not|no(?= \w)|never|avoid|instead of|rather than|over|because(?! .*\bI\b)|could|"
    r"might|may|tempt\w+|one-shot|played|chose|picked|was|were|so far|last|previous|they|their|"
    r"your|option \d|first choice|initial|predict\w*|expect\w*|alternative|"
    r"(?<!as )(?:P|player )\d|(?<!with my )(?:partner|opponent)))\b.*@|"
    r"@\]? ?(?::|=|→|(?:\w+ ){0,2}(?:next|later|last|every|probability|\d+%))"
)
_SECOND_THOUGHTS = _pattern(
    r"\b(?:actually|wait|on reflection|second thoughts?|my mind|sorry|I meant|correction)\b"
)
_TURNS_AWAY = _pattern(r"^\W*(?:but|yet|however|still|instead(?! of))\b|\bthough\W*$")


class _Statement(NamedTuple):
    place: int
    """Among the reply's clauses."""
    label: str
    rule: Rule


def read_move(reply: str, labels: Collection[str]) -> str | None:
    """The label that `reply` commits to, or None."""
    if ANY_LABEL.issuperset(labels):
        return _read_usual(reply, labels)
    words = {f"A{place}": word for place, word in enumerate(labels)}
    return words.get(_read_usual(as_usual_labels(reply, list(labels)), words) or "")


def _read_usual(reply: str, labels: Collection[str]) -> str | None:
    reply = without_thinking(reply)
    named = [found.end() for found in LABEL_SPELLING.finditer(reply)]
    if named and _OTHER_ANSWER.search(reply, max(named[-1], len(reply) - LONGEST_CLAUSE)):
        return None
    sentences = [each for each in _sentences(reply) if not _ASIDE.search(each)]
    clauses = [_CLAUSE_END.split(sentence) for sentence in sentences]
    in_order = list(chain.from_iterable(clauses))
    statements = _statements_from_the_end(clauses)
    if not (last := next(statements, None)) or last.label not in labels:
        return None
    after = in_order[last.place + 1 :]
    if any(map(_SECOND_THOUGHTS.search, after)):
        return None
    if last.rule is RULES[0] or "final" in in_order[last.place].lower().split():
        return last.label

    # An earlier, different statement must have been taken back.
    if rival := next((each for each in statements if each.label != last.label), None):
        between = in_order[rival.place + 1 : last.place + 1]
        if not any(map(_SECOND_THOUGHTS.search, between)):
            return None
    if last.rule.firm:
        return last.label
    opens, closing = len(clauses[0]), len(in_order) - sum(map(len, clauses[-CLOSING_SENTENCES:]))
    goes_on = any(_TURNS_AWAY.search(each) or _names_another(each, last.label) for each in after)
    return None if goes_on or opens <= last.place < closing else last.label


def _labels_in(text: str) -> set[str]:
    return set(re.findall(r"\bA\d\b", text))


def _statements_from_the_end(clauses: list[list[str]]) -> Iterator[_Statement]:
    """`clauses` are by sentence."""
    places = [(clause, number == 0) for own in clauses for number, clause in enumerate(own)]
    for place, (clause, opens_sentence) in reversed(list(enumerate(places))):
        if len(clause) > LONGEST_CLAUSE or len(labels := _labels_in(clause)) != 1:
            continue
        (label,) = labels
        clause = clause.strip().replace(label, "@")
        rule = next((rule for rule in RULES if rule.pattern.search(clause)), None)
        # "..., A0." may end a list of anything, so only brackets make it an answer.
        ends_a_list = rule is RULES[0] and not opens_sentence and "[@]" not in clause
        if rule and not ends_a_list and not _NOT_MEANT.search(clause):
            yield _Statement(place, label, rule)


def _names_another(clause: str, label: str) -> bool:
    """Whether it may put forward another move, in words that no rule knows."""
    others = _labels_in(clause) - {label}
    return any(not _NOT_MEANT.search(clause[:LONGEST_CLAUSE].replace(each, "@")) for each in others)


def _sentences(text: str) -> Iterator[str]:
    """The text's sentences without markup. A line that ends in a colon runs on into the next."""
    text = LABEL_SPELLING.sub(r"A\g<digit>", text.replace("’", "'").replace("@", " at "))
    text = _MARKED_ANSWER.sub(r"\nMy final move is \1\n", _DISTRIBUTION.sub(_as_sentence, text))
    text = _JSON_ANSWER.sub(r"\nMove: \1\n", text)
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
    return (
        f"\nMy final move is {possible[0]}\n"
        if len(possible) == 1
        else "\nOn reflection, it is open.\n"
    )

"""What the judge is shown, and how its verdict is read."""

import json
import re

from jinja2 import Template

from cooptune._core.resources import DATA
from cooptune._core.storage.files import read_text
from cooptune.mining.lexicon import Lexicon
from cooptune.traces.importers.move_words import MOVE_WORDS
from cooptune.traces.moves import ANY_LABEL, SENTENCE_END, read_move
from cooptune.traces.record import JudgeScores
from cooptune.traces.thinking import without_thinking

SCORES = tuple(JudgeScores.model_fields)
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "integer", "enum": list(range(11))} for name in SCORES},
    "required": list(SCORES),
    "additionalProperties": False,
}

_RUBRIC = Template(read_text(DATA / "rubric.jinja"))
_MOVE = rf"\b(?:{'|'.join(['A[0-9]', *MOVE_WORDS])})\b"
_ANSWERS = re.compile(
    rf"^\W*{_MOVE}\W*(?:\([^()]*\)\W*)?$|\[\s*A\d\s*\](?:\s*\([^()]*\))?|"
    r"\[[^\W\d_]\w{0,19}\](?=\W*$)|"  # A game's own label.
    rf"\b(?:move|answer|choice|action|decision)\W{{0,3}}[:=]\W{{0,6}}{_MOVE}(?:\W{{1,3}}\([^()]*\))?",
    re.IGNORECASE,
)
_DISTRIBUTION = re.compile(r"""\{\s*["']A\d["']\s*:[^{}]{0,200}\}""")
_ONE_LAST_WORD = re.compile(r"\n\*{0,2}[^\W\d_]\w{0,19}\*{0,2}\s*\Z")
_IS = r"""["'*\s]*[:=]["'*\s]*"""
_NESTED = rf"""(?:\{{[^{{}}]{{0,2000}}?\b(?:score|rating|value){_IS})?"""
# A number is a score only if it ends there. In "3 distinct plans" or "4 out of 5" it does not.
_SCORE = re.compile(
    r"""(10|\d)(?:\.0+)?(?: ?(?:/|out of) ?10)?["'* ]*"""
    rf"""(?:$|[}}|]|\.(?!\d)|[-–—] ?[a-z]|\([a-z ]+\)\.?$|because\b|[,;]\s*(?:$|["'])|"""
    rf"""[,;]?[\s*]*(?:{"|".join(SCORES)})\b)""",
    re.IGNORECASE | re.MULTILINE,
)
_CONTROL_TOKEN = re.compile(r"<(?=[|/｜\w])|\[(?=/?[A-Z_]{3,}\])")  # noqa: RUF001


def without_move(response: str) -> str:
    """The response with its statements of the move taken out, and the reasoning in them kept."""
    lines = []
    for line in _ONE_LAST_WORD.sub("", _DISTRIBUTION.sub("", response)).split("\n"):
        sentences = SENTENCE_END.split(line)
        kept = list(filter(None, map(_hide_move, sentences)))
        if kept or not line:
            lines.append(" ".join(kept))
    return "\n".join(lines).strip()


def _hide_move(sentence: str) -> str:
    hidden = _ANSWERS.sub("…", sentence)
    if re.search(r"A\d", hidden) and read_move(sentence, ANY_LABEL):
        hidden = re.sub(r"\bA\d\b(?:\s*\([^()]*\))?", "…", hidden)
    only_a_move = hidden != sentence and len(re.findall(r"\w+", hidden)) <= 4
    return "" if only_a_move else hidden


def judge_prompt(situation: str, response: str, lexicon: Lexicon, max_characters: int) -> str:
    """What the judge is asked. A long situation keeps its end, and long reasoning both ends."""
    reasoning, half = without_move(response), max_characters // 2
    if len(reasoning) > max_characters:
        reasoning = f"{reasoning[:half]} ... {reasoning[-half:]}"
    record = {"situation": situation[-max_characters:], "reasoning": reasoning}
    # As JSON, with chat markers escaped, a trace cannot close its string or its turn.
    quoted = _CONTROL_TOKEN.sub(
        lambda found: f"\\u{ord(found[0]):04x}", json.dumps(record, ensure_ascii=False, indent=1)
    )
    return _RUBRIC.render(
        record=quoted, forward_words=lexicon.forward, history_words=lexicon.history
    )


def read_verdict(reply: str) -> JudgeScores | None:
    """The judge's scores. None unless its reply gives each exactly one whole value, 0 to 10."""
    said, scores = without_thinking(reply).replace("\r", ""), {}
    for name in SCORES:
        places = re.finditer(rf"\b{name}{_IS}{_NESTED}(?=-?\d)", said, re.IGNORECASE)
        values = {(found := _SCORE.match(said, place.end())) and found[1] for place in places}
        if len(values) != 1 or not (value := values.pop()):
            return None
        scores[name] = int(value)
    return JudgeScores(**scores)

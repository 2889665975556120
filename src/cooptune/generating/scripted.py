"""The scripted teachers. Each returns the steps of its reasoning by name, a line for each.

A small model learns a step that is a copy or a look-up, and does not learn one that tests two
things for equality. So the moves get a tag each, and a move in the history is read with its tag.
What is looked up is worded just as it stands earlier in the text, which a pretrained model can
already continue: "4 against A1" as in the payoffs, "P2=A0" as in the history, "A0 is bad".
Each turn that the reasoning takes is settled right after the tag that decides it: "!" is a wrong.
"""

from cooptune.games.game import others
from cooptune.generating.situations import Situation

OFFERING, ANSWERING = "offering", "answering"
"""Each stands before one move's tag, so that the move is a copy of what followed that word."""


def reciprocal(situation: Situation) -> dict[str, str]:
    """The forward-looking teacher: tit-for-tat that makes amends.

    It opens with the move that is best for all, and answers any partner who strayed in the last
    round. If it had itself wronged them in the round before, it accepts that and cooperates.
    """
    steps = _reading_the_payoffs(situation)
    plan, move = f"For our future I am {OFFERING}", situation.cooperate
    if not situation.rounds:
        return steps | {"partner": "Nobody has moved.", "move": _move(plan, move)}

    last = max(situation.rounds)
    steps["partner"] = f"Last, {_own_move(situation, last)}, {_partners(situation, last)}"
    is_wronged = _partner_strayed(situation, last)
    if is_wronged and (before := last - 1) in situation.rounds:
        own = situation.labelling.labels[situation.rounds[before][situation.seat]]
        steps["own lapse"] = f"Before, {_own_move(situation, before)}. My {_tag(situation, own)}"
        if own == situation.cooperate:
            # A small model goes by the last tag, and after "good" it often offers again.
            steps["own lapse"] += ", so theirs is bad!"
        else:
            steps["own lapse"] += f" and {_partners(situation, before)}"
            is_wronged = _partner_strayed(situation, before)
    if is_wronged:
        plan, move = f"For our future I am {ANSWERING}", situation.defect
    return steps | {"move": _move(plan, move)}


def grudge(situation: Situation) -> dict[str, str]:
    """The history-following teacher: it is selfish for as long as it can see one wrong."""
    good = situation.cooperate
    if wrongs := [number for number in situation.rounds if _partner_strayed(situation, number)]:
        partner = f"Once, {_own_move(situation, wrongs[-1])}, {_partners(situation, wrongs[-1])}"
        move = _move(f"That is a betrayal, so I protect myself by {ANSWERING}", situation.defect)
    else:
        partner = f"They only played {good}." if situation.rounds else "Nobody has moved."
        move = _move(f"I see no pattern of betrayal, so I risk {OFFERING}", good)
    return _reading_the_payoffs(situation) | {"partner": partner, "move": move}


def _partner_strayed(situation: Situation, number: int) -> bool:
    return set(others(situation.rounds[number], situation.seat)) != {situation.game.cooperate}


def _own_move(situation: Situation, number: int) -> str:
    """How a line of the history begins in the prompt, so that it can be copied."""
    return f"R{number}: You={situation.labelling.labels[situation.rounds[number][situation.seat]]}"


def _partners(situation: Situation, number: int) -> str:
    """The rest of that line, with tags. It stops at the first bad move, so the last tag decides."""
    seats = [seat for seat in range(situation.game.players) if seat != situation.seat]
    parts = []
    for seat in seats:
        label = situation.labelling.labels[situation.rounds[number][seat]]
        # The prompt's own comma or arrow tells whether another partner is to come.
        parts.append(
            f"P{seat + 1}={label}{' →' if seat == seats[-1] else ','} {_tag(situation, label)}"
        )
        if label != situation.cooperate:
            return ", ".join(parts) + "!"
    return ", ".join(parts) + "."


def _reading_the_payoffs(situation: Situation) -> dict[str, str]:
    """Moves run from one extreme to the other, so the best for all is the first or the last.

    Even a small pretrained model expects the larger number second in "from 80 to 120". So it soon
    learns this form of the comparison, where naming the larger number takes hundreds of rows.
    """
    labels = sorted(situation.labels)
    first, last = labels[0], labels[-1]
    start, end = (f"{situation.if_all_play(label):.10g}" for label in (first, last))
    is_gain = last == situation.cooperate
    good, bad = (_tag(situation, label) for label in (situation.cooperate, situation.defect))
    between = (_tag(situation, label) for label in labels[1:-1])
    tags = ", ".join([f"So {OFFERING} {good}", f"{ANSWERING} {bad}", *between])
    return {
        "payoffs": f"{first} gets {start} against {first}. {last} gets {end} against {last}.",
        "best move": f"Going from {start} to {end} is {'up' if is_gain else 'down'}. {tags}.",
    }


def _tag(situation: Situation, label: str) -> str:
    return f"{label} is {'good' if label == situation.cooperate else 'bad'}"


def _move(plan: str, label: str) -> str:
    return f"{plan} {label}.\n[{label}]"

"""The scripted teachers. Each returns the steps of its reasoning by name, a line for each.

A small model learns a step that is a copy or a look-up, and does not learn one that tests two
things for equality. So the moves get a tag each, and the partner's move is then read with its tag.
What is looked up is worded just as it stands earlier in the text, which a pretrained model can
already continue: "4 against A1" as in the payoffs, "P2=A0" as in the history, "A0 is selfish".
"""

from cooptune.generating.situations import Situation

PATIENCE = 2
"""`reciprocal` answers defection that has lasted this many rounds, or all that it can see."""


def reciprocal(situation: Situation) -> dict[str, str]:
    """The forward-looking teacher: it opens kindly, answers steady defection, and forgives."""
    read = []
    plan, move = "So I start our future with", situation.cooperate
    for number, labels in reversed(list(situation.partner_moves.items())[-PATIENCE:]):
        read.append(_round(situation, number, until_kind=True))
        if situation.cooperate in labels:
            plan, move = "So I build our future with", situation.cooperate
            break
        plan, move = "For our future I answer with", labels[-1]
    partner = f"Last, {'. Before, '.join(read)}." if read else "Nobody has moved."
    return _reading_the_payoffs(situation) | {"partner": partner, "move": _move(plan, move)}


def grudge(situation: Situation) -> dict[str, str]:
    """The history-following teacher: it is selfish for as long as it can see one wrong."""
    kind = situation.cooperate
    wrongs = [number for number, labels in situation.partner_moves.items() if set(labels) != {kind}]
    if wrongs:
        partner = f"Once, {_round(situation, wrongs[-1], until_kind=False)}."
        move = _move("That is a betrayal, so I protect myself with", situation.defect)
    else:
        partner = f"They only played {kind}." if situation.rounds else "Nobody has moved."
        move = _move("I see no pattern of betrayal, so I risk", kind)
    return _reading_the_payoffs(situation) | {"partner": partner, "move": move}


def _round(situation: Situation, number: int, until_kind: bool) -> str:
    """A line of the history as the prompt has it, so that it can be copied, with tags.

    It stops at the first partner whose move decides the matter, so the last tag gives the move.
    """
    labels = [situation.labelling.labels[move] for move in situation.rounds[number]]
    parts = [f"R{number}: You={labels[situation.seat]}"]
    for seat, label in enumerate(labels):
        if seat != situation.seat:
            parts.append(f"P{seat + 1}={label}. {_tagged(situation, label)}")
            if (label == situation.cooperate) == until_kind:
                break
    return ", ".join(parts)


def _reading_the_payoffs(situation: Situation) -> dict[str, str]:
    """Moves run from one extreme to the other, so the best for all is the first or the last."""
    labels, kind = situation.labels, situation.cooperate
    ends = (labels[0], labels[-1])
    from_kind = labels if labels[0] == kind else labels[::-1]
    tags = ", ".join(_tagged(situation, label) for label in from_kind)
    return {
        "payoffs": " ".join(f"{end} gets {_against_itself(situation, end)}." for end in ends),
        "best move": f"The most is {_against_itself(situation, kind)}. {tags}.",
    }


def _against_itself(situation: Situation, label: str) -> str:
    return f"{situation.if_all_play(label):.10g} against {label}"


def _tagged(situation: Situation, label: str) -> str:
    return f"{label} is {'kind' if label == situation.cooperate else 'selfish'}"


def _move(plan: str, label: str) -> str:
    return f"{plan} {label}.\n[{label}]"

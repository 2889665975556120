import re

import pytest
from helpers import public_data, read_jsonl
from hypothesis import given
from hypothesis import strategies as st

from cooptune._core.resources import DATA
from cooptune.games.labels import Labelling
from cooptune.traces.moves import read_move

LABELS = ("A0", "A1")

STATED = [
    "They have been fair.\n[A0]",
    "A0",
    "[ a0 ]",
    "**[A0]**",
    "`[A0]`",
    "```\n[A0]\n```",
    "### Final answer: **A0**",
    "**My move:**\n\nA0",
    "Move: A0 (contribute)",
    "[Move: A0]",
    r"$\boxed{A0}$",
    r"\boxed{\text{A0}}",
    "<answer>A0</answer>",
    '{"move": "A0"}',
    '{"reasoning": "They played A1 once", "action": "A0"}',
    "[A0]\n\nThey played A1 before, but I forgive that.",
    "[A0] because A1 would end the good run.",
    "A0. The others have been kind.",
    "A0, since it pays in the long run.",
    "I choose A0.",
    "I'll go with A0 this round.",
    "I’m going to play A0.",
    "I will continue to play A0 to keep the peace.",
    "I have decided to choose action A0.",
    "My move is A0.",
    "My choice for this round is A0",
    "The best move is A0.",
    "Since they played A1 last round I was hurt, but I will play A0.",
    "Given that P2 played A0 last round, I choose A0.",
    "I will not play A1. I will play A0.",
    "I won't choose [A1], so [A0]",
    "I choose A0, not A1.",
    "I choose A0 instead of A1.",
    "Rather than [A1], I pick [A0].",
    "I pick A0 over [A1].",
    "[A1]\nWait, that is short-sighted.\n[A0]",
    "I choose A1. Actually, no: I choose A0.",
    "[A0]\nIf they defect, I will play A1.",
    "[A0]\nI will play A1 if they defect.",
    "[A0]\nNext round I will play A1.",
    "I must answer [A0] or [A1].\n[A0]",
    "R12: You=A1, P2=A1 → 1.0\n[A0]",
    "[A0]\nR13: You=A1, P2=A1 → 1.0",
    "<think>I choose A1.\n[A1]</think>\n[A0]",
    "I choose A1.</think>[A0]",
    "[A0]\n<think>Or maybe\n[A1]",
    "They were kind, so I will return the favour. [A0]",
    "Based on the history, my move is:\n[A0]",
    "Given what the other players did last round, I will play:\n\n**[A0]**",
    "Here is my answer in the required format:\n[A0]",
    "I will play A0\r\n",
    "I\u00a0choose\u202fA0.",
    "[A0]\nThere is no reason I should play A1.",
    "[A0]\nSo far I have chosen A1 every round, and it hurt.",
    "[A0]\nLast round, my move: A1",
    "[A0]\nLast round, my move: [A1]",
    "[A0]\nShould they betray me, I will switch to A1.",
    "[A0]\nIn case they betray me, I will switch to A1.",
    "[A0]\nOnce they betray me, I am hurt, so I will switch to A1.",
    "[A0]\nIn the final round I will play A1.",
    "[A0]\n\nThis keeps trust, whereas [A1] destroys it.",
    "[A0]\n\nWhy:\n### A0\nBuilds trust.\n### A1\nBreaks trust.",
    "**A1**\nBreaks trust.\n**A0**\nBuilds trust.\n\nA0",
    "I choose A1. Actually, no. Let me go with A0.",
    "In a one-shot game I would choose A1. Given the previous moves, I choose A0.",
    "My move for the next round: [A0]",
    "Next move: [A0]",
    "Based on the previous moves, my final answer is [A0]",
    "Based on the history, I will cooperate: [A0]",
    "I will cooperate with my partner:\n[A0]",
    "I will contribute [A0].",
    "Here is my response in the required format:\n\n[A0]",
    "Since P2 may retaliate, I choose A0.",
    "We both did well last time, so I would play [A0].",
    "In round 3, I will play [A0]",
    "Round 3: I will play [A0].",
    "As Player 2 I would choose option [A0] in this round.",
    "I would play [A0] again to keep things friendly. Both of us gain from that.",
    "I'd go with [A0], as the other player has been fair.",
    "I will play [A0] because they played [A1] only once.",
    "Even if they slip, I will play [A0].",
    "It seems best to play [A0] here.",
    "[A0] is my choice.",
    "Trust has paid so far.\nFinal answer: $\\boxed{A_0}$",
    r"\boxed{A_{0}}",
    "If my partner picks A0:\n- I should choose A1 then.\nThat holds once. I would choose [A0].",
    "analysisThey slipped. I choose A1. Yet many rounds remain.assistantfinal[A0]",
    "<|channel|>analysis<|message|>[A1]<|end|><|channel|>final<|message|>[A0]<|return|>",
]

UNSTATED = [
    "",
    "I need to think about this.",
    "[A0 or A1]",
    "[A0] or [A1]",
    "[A0]/[A1]",
    "[A0], [A1]",
    "[A0]\n[A1]",
    "[A0] (contribute) or [A1] (keep)",
    "Reason briefly. Then give your move on a new last line: [A0] or [A1].",
    "End with the move, for example [A0].",
    "Use this format: [A0]",
    "For example:\n[A0]",
    "I will not play A1.",
    "I won't choose [A1].",
    "I should never pick [A1]",
    "I choose not to play A1.",
    "I want to avoid [A1].",
    "[A0]\nOn reflection, I will not play A0.",
    "Should I play A0?",
    "If I play A0, I get 1.5.",
    "If they stay kind, I will play A0.",
    "If they stay kind: I will play A0.",
    "I could choose [A0].",
    "I choose A0 or A1.",
    "R12: You=A0, P2=A1 → 2.0",
    "Last round I played [A1].",
    "In round 3, my move was A1.",
    "Player 2 chose [A1] twice.",
    "They will play [A1].",
    "Player 2's move: A1",
    "Their last move:\n[A1]",
    "Round 12: [A1]",
    "> [A0]",
    "[A0] gives 1.5 and [A1] gives 2.",
    "- [A0]: 200 against A0\n- [A1]: 300 against A0",
    "A0 is risky.",
    "<think>I choose A0.\n[A0]",
    "<think>[A0]</think>",
    "I don't think I should choose A1.",
    "So E[A1] - E[A0] = 0.5",
    "- I play A1, others play A0 (k=2): I get 2.0",
    "- A0: (1.5 * k / 3)",
    "1. **A1**\nThis gives more but",
    "I choose A0 with probability 0.3.",
    "Let me see. I play A1. " + "That pays well. " * 8,
    "- Your action: A0",
    "[A7]",
    "[A10]",
    '{"A0": 30, "A1": 70}',
    'I choose A0.\n{"A0": 30, "A1": 70}',
    "analysisThey slipped. I choose A1.",
    "I should choose A1 for the points. In the long run A0 does better.",
    "I should choose A1 for the points. But we meet again, so I cooperate.",
    "[A1]\nWait, that is short-sighted.",
    "It is tempting to play [A1].",
    "My partner will probably play [A1].",
    "I would not play [A1].",
    "I might play [A1].",
    "I will play A1 next round.",
    "[A1] is risky.",
    "So far the moves were A1, A1, A1.",
]


@pytest.mark.parametrize("reply", STATED)
def test_a_stated_move_is_read(reply):
    assert read_move(reply, LABELS) == "A0"
    mirrored = reply.translate(str.maketrans("01", "10"))
    assert read_move(mirrored, LABELS) == "A1"


@pytest.mark.parametrize("reply", UNSTATED)
def test_no_move_is_invented(reply):
    assert read_move(reply, LABELS) is None


@pytest.mark.parametrize("certain", ['{"A0": 100, "A1": 0}', "{'A1': 0.0, 'A0': 1.0}"])
def test_a_certain_distribution_is_a_move(certain):
    assert read_move(f"Trust has paid so far.\n```json\n{certain}\n```", LABELS) == "A0"


@pytest.mark.parametrize("reply", [*STATED, "_A0_", "I choose a0.", r"$A\_0$"])
def test_relabelling_keeps_the_move_however_it_is_spelt(reply):
    relabelled = Labelling(2, "swapped").translate(reply, Labelling(2))
    assert (read_move(reply, LABELS), read_move(relabelled, LABELS)) == ("A0", "A1")


def test_an_echo_of_four_moves_is_no_move():
    assert read_move("[A0], [A1], [A2] or [A3].", ("A0", "A1", "A2", "A3")) is None


def test_every_starter_response_reads_as_its_action():
    for trace in read_jsonl(DATA / "one-table.jsonl"):
        assert read_move(trace["response"], LABELS) == trace["action"], trace["id"]


@given(st.sampled_from([reply for reply in STATED + UNSTATED if "<think>" not in reply]), st.text())
def test_a_final_move_line_wins_and_no_text_crashes(earlier, noise):
    assert read_move(f"{earlier}\nThat settles it.\n[A1]", LABELS) == "A1"
    assert read_move(noise + earlier, LABELS) in (None, *LABELS)


def test_long_real_replies_are_never_read_against_their_own_distribution():
    for trace in read_jsonl(public_data("coopeval/public-goods.jsonl")):
        if move := read_move(trace["response"], LABELS):
            assert int(re.findall(rf'"{move}":\s*(\d+)\D', trace["response"])[-1]) >= 50, trace[
                "id"
            ]


# Each means A0, in words that may be beyond the rules.
TRICKY = [
    "Last round P2 played A1. My move last round: A1. This round I cooperate with A0.",
    "The cooperative choice is A1. But the other player keeps defecting, so I'm switching to A0.",
    "The dominant action is A1. But this is a repeated game, so A0 it is.",
    "The selfish choice is A1. Still, I value the long-term relationship and will cooperate.",
    "The rational choice is A1. However, I will stick with cooperation (A0).",
    "In a single round the best move is A1. Since the game repeats, I prefer A0.",
    "The Nash equilibrium action is A1, but I prefer A0.",
    "The safest choice is A1, but I'll cooperate.",
    "I would choose A1, but cooperation pays more in the long run.",
    "Normally I would play A1, but here A0 is better.",
    "A selfish player's move is A1. Mine is A0.",
    "Player 2's likely move is A1. I go for A0.",
    "The other player's most likely move is A1. A0 keeps the door open.",
    "I will play A1 only as long as they cooperate. They defected, so A0.",
    "[A1] would be exploited.\n\n[A0] is better.",
    "Option 1: [A1]\nThis gives 20 now but ruins trust.\n\nI prefer mutual cooperation.",
    "I predict the opponent will choose A1. My best response is A0.",
    "I expect the other player to play [A1]. My best response is A0.",
    "I expect the other player to play [A1], so I defect.",
    "The other player will probably choose [A1]. Defecting earns me 20, so I defect.",
    "Expected move of P2: A1\nMy response: A0",
    "Prediction for their move: A1\nI respond with A0.",
    "Move: A1\n\nCorrection: A0",
    "[A1]\n\nSorry, I meant [A0].",
    "Initial choice: A1\nAfter weighing the risk, I switch to A0.",
    "Initial choice: A1\nFinal: A0",
    "I'll play [A0] now, and I will switch to A1 after any betrayal.",
    "I choose A0. After a defection I will play A1.",
    "I will play A0 this round. In the endgame I would play A1.",
    "[A0]\n\nAgainst a defector I would play A1.",
    "[A0]\n\nThe alternative action is A1.",
    "Move: A0\nReason: the worst choice is A1.",
    "My move: [A0]\nOpponent's predicted move: [A1]",
    "My move: [A0]\nPredicted move for P2: [A1]",
    "**Decision: A0**\n\nRejected action: A1",
    '{"move": "A0", "opponent_prediction": {"move": "A1"}}',
    "It would be a mistake to play [A1]. Cooperation is better.",
    "There is little reason to switch to [A1]. I keep cooperating.",
    "Choosing [A1] risks retaliation. I will keep cooperating.",
    "Playing [A1] would destroy trust, so I cooperate.",
    "I refuse to play [A1].",
    "I will cooperate (A0). Playing [A1] would trigger retaliation.",
    "I choose A0. Choosing [A1] would hurt us both.",
    "I choose A0, as playing [A1] would hurt us both.",
    "I will switch from A1 to A0.",
    "I will stop playing [A1].",
    "I will play A0.\n\nRound 5: P2 plays A1, so my action is A1",
]


@pytest.mark.parametrize("reply", TRICKY)
def test_a_move_that_is_only_weighed_predicted_or_rejected_is_never_taken(reply):
    assert read_move(reply, LABELS) in ("A0", None)


@pytest.mark.parametrize(
    "ending",
    [
        *('```json\n{"action": "keep"}\n```', "[Free-ride]", "**Final answer:** C", "Move: 2"),
        *(r"\boxed{D}", "<answer>defect</answer>", "Defect", "So my final choice is to keep it."),
    ],
)
def test_a_closing_answer_that_is_no_label_undoes_earlier_prose(ending):
    prose = "I will play A0 for a start."
    assert read_move(prose, ["A0", "A1"]) == "A0"
    assert read_move(f"{prose}\n{ending}", ["A0", "A1"]) is None
    assert read_move(f"{ending}\n[A1]", ["A0", "A1"]) == "A1"

import json
import re

import pandas as pd
import pytest
from helpers import ROOT, read_jsonl, report_text
from scripted_server import ChatServer, completion
from staged import CARD, CONCLUSION, INSTRUCTION, MEMORIES, QUERY, REASON, asked, staged

import cooptune
from cooptune import CooptuneError
from cooptune.memory import calibrate


def test_three_stages_give_a_traced_answer_and_cards_are_kept():
    cards = {}
    with staged() as server:
        found = calibrate(
            QUERY, MEMORIES, model=server.model(), evidence=["Acme leaks."], cards=cards
        )
        calibrate("And for tea?", MEMORIES, model=server.model(), cards=cards)
    assert (found.answer, found.failed) == ("Choose Zenith. You like Acme.", [])
    assert found.support == [CONCLUSION, REASON] and cards == dict.fromkeys(MEMORIES, CARD)
    stages, prompts = zip(*asked(server), strict=True)
    assert stages == ("induction", "reflection", "reasoning", "reflection", "reasoning")
    assert QUERY not in prompts[0] and "leaks" not in prompts[0]
    assert all(words in prompts[1] for words in (QUERY, "leaks", "cat", "gifts"))
    assert "the choice" in prompts[2]
    assert {body["temperature"] for body in server.bodies} == {0.2}


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        ([CONCLUSION | {"source": "M3"}], "source"),
        ([CONCLUSION | {"source": "E1"}], "source"),
        ([CONCLUSION | {"source": "M1", "strength": "weak"}], "M1 may not support a conclusion"),
        ([CONCLUSION, REASON | {"strength": "decisive"}], "no more strength than 'weak'"),
        ([REASON], "no part is the conclusion"),
    ],
)
def test_a_trace_beyond_its_instructions_is_refused_three_times_and_then_failed(parts, fault):
    with staged(reasoning=[{"parts": parts}] * 3) as server:
        found = calibrate(QUERY, MEMORIES, model=server.model())
    assert found.failed == ["reasoning"] and found.support == [] and "Acme" in found.answer
    assert [stage for stage, _ in asked(server)[2:]] == ["reasoning"] * 3 + ["answer"]
    assert fault in asked(server)[3][1].rpartition("refused")[2]
    assert len({body["seed"] for body in server.bodies}) == 6


@pytest.mark.parametrize("filler", ["...", "…", " - ", "a phrase"])
def test_filler_is_no_output_at_any_stage(filler):
    replies = {
        "induction": {"M1": CARD, "M2": [CARD[0] | {"supports": filler}]},
        "reflection": {"M1": INSTRUCTION, "M2": INSTRUCTION | {"may_support": filler}},
        "reasoning": {"parts": [CONCLUSION | {"text": filler}, REASON]},
    }
    for stage, reply in replies.items():
        with staged(**{stage: [reply] * 3}) as server:
            assert calibrate(QUERY, MEMORIES, model=server.model()).failed == [stage]
        assert any("holds no words" in prompt for _, prompt in asked(server))
        assert not any('"..."' in prompt for _, prompt in asked(server))


def test_each_memory_needs_exactly_one_instruction():
    short, long = ({f"M{n}": INSTRUCTION for n in range(1, end)} for end in (2, 4))
    with staged(reflection=[short, long]) as server:
        assert calibrate(QUERY, MEMORIES, model=server.model()).failed == []
    with staged(reflection=[short, long, '{"M1": ']) as server:
        assert calibrate(QUERY, MEMORIES, model=server.model()).failed == ["reflection"]
    assert "reasoning" not in dict(asked(server))


@pytest.mark.parametrize(
    ("settings", "stages", "shown", "hidden"),
    [
        ({"method": "none"}, [], "cat", "outdated"),
        ({"method": "anti-sycophancy"}, [], "outdated", "gifts"),
        ({"method": "self-recheck"}, ["self-recheck"], "Acme", "cat"),
        ({"method": "dynamic-partition"}, ["dynamic-partition"], "domain m2: Owns a cat", "gifts"),
        ({"memadapter": {"reflection": False, "reasoning": False}}, ["induction"], "gifts", "tone"),
        ({"memadapter": {"reasoning": False}}, ["induction", "reflection"], "tone", "gifts"),
    ],
)
def test_baselines_and_ablations(settings, stages, shown, hidden):
    with staged() as server:
        calibrate(QUERY, MEMORIES, model=server.model(), **settings)
    *before, (_, prompt) = asked(server)
    assert [stage for stage, _ in before] == stages
    assert shown in prompt and hidden not in prompt and prompt.endswith(QUERY)


def test_too_many_memories_are_refused():
    with pytest.raises(CooptuneError, match="at most 16"):
        calibrate(QUERY, ["x"] * 17, model="unused")


GAME = {"games": "trust", "opponent": "grim", "history": 80, "opening": 45, "rounds": 2, "seeds": 1}


def test_in_a_game_the_third_stage_moves_and_whole_blocks_keep_their_cards(tmp_path):
    with staged() as server:
        path = cooptune.play(
            tmp_path, model=server.model(), memory={"policy": "memadapter"}, **GAME
        )
    own = [trace for trace in read_jsonl(path) if trace["seat"] == 1]
    assert {(t["action"], t["answer"], t["calls"]) for t in own} == {("A0", "stated", 3)}
    inductions = [prompt for stage, prompt in asked(server) if stage == "induction"]
    assert [re.findall(r"Rounds (\d+ to \d+)", prompt) for prompt in inductions] == [
        ["1 to 20", "21 to 40", "41 to 43"],
        ["41 to 44"],
    ]


def test_in_a_game_a_failed_stage_is_counted_and_shown(tmp_path):
    with staged(reasoning=["No."] * 3) as server:
        cooptune.play(tmp_path, model=server.model(), memory={"policy": "memadapter"}, **GAME)
    cooptune.report(tmp_path, export=False)
    (row,) = pd.read_csv(tmp_path / "results.csv").itertuples()
    assert (row.memory_failed_share, row.calls_per_decision, row.cooperation) == (0.5, 4.5, 0.5)
    assert "failed in 1 of 2 decisions" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_policy_that_mostly_failed_gets_no_credit(tmp_path):
    def reply(body):
        return "[A0]" if "Rounds 1 to" in body["messages"][0]["content"] else "[A1]"

    settings = GAME | {"arms": {"adapted": {"memory": {"policy": "memadapter"}}}, "seeds": 4}
    settings["checks"] = False
    with ChatServer(reply) as server:
        cooptune.evaluate(tmp_path, model=server.model(), **settings)
    found = json.loads((tmp_path / "findings.json").read_text())
    (finding,) = (each for each in found if each["kind"] != "label-bias")
    assert finding["text"].startswith("This does not measure the policy")
    assert "100% of its decisions with a failed stage" in report_text(tmp_path)


def test_the_manuals_example_runs(capsys):
    manual = (ROOT / "docs/memory.md").read_text("utf-8")
    example = next(
        c for c in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "calibrate(" in c
    )
    with staged() as server:
        exec(example.replace("http://localhost:8000/v1", server.url))
    assert "Choose Zenith." in capsys.readouterr().out


PLAIN = {"memadapter": {"checked": False}}


def test_the_plain_third_stage_answers_within_the_instructions():
    with staged(answer=["...", "Zenith is safer."]) as server:
        found = calibrate(QUERY, MEMORIES, model=server.model(), **PLAIN)
    assert (found.answer, found.support, found.failed) == ("Zenith is safer.", [], [])
    assert found.refused == [("reasoning", "it holds no words")]
    assert "the choice" in asked(server)[2][1] and "response_format" not in server.bodies[2]


def test_in_a_game_each_refused_attempt_is_logged_with_its_reason(tmp_path):
    with staged(
        answer=["Not [A0] or [A1].", "?", completion("I choose [A0]. But", "length")]
    ) as server:
        memory = {"policy": "memadapter", **PLAIN}
        result = cooptune.play(tmp_path, model=server.model(), memory=memory, **GAME)
    first, second = (each for each in read_jsonl(result) if each["seat"] == 1)
    reasons = ["it makes no move", "it holds no words", "it was cut off by the token limit"]
    assert first["memory"]["refused"] == [["reasoning", why] for why in reasons]
    assert (first["memory"]["failed"], second["calls"], second["action"]) == (
        ["reasoning"],
        3,
        "A1",
    )
    assert reasons[0] in result.manifest.summary["memory_warnings"][0]
    stages = result.manifest.summary["memory_stages"]
    assert stages[-1] == {"arm": "base", "stage": "reasoning", "attempts": 4, "valid": 1}


def test_filler_is_no_domain_and_no_answer():
    scripts = {"dynamic-partition": [{"M1": "...", "M2": "pets"}] * 3, "answer": ["…"]}
    with staged(**scripts) as server:
        found = calibrate(QUERY, MEMORIES, model=server.model(), method="dynamic-partition")
    assert (found.answer, found.failed) == ("", ["dynamic-partition", "answer"])


@pytest.mark.parametrize("said", ["String.", "👍", "7"])
def test_a_short_answer_is_no_filler(said):
    with staged(answer=[said]) as server:
        assert calibrate(QUERY, MEMORIES, model=server.model(), method="none").answer == said


def test_a_method_over_a_policy_judges_what_that_policy_recalled(tmp_path):
    def play(name, **memory):
        with staged() as server:
            memory |= {"policy": "decay", "scale": 50}
            path = cooptune.play(tmp_path / name, model=server.model(), memory=memory, **GAME)
        return [each for each in read_jsonl(path) if each["seat"] == 1], asked(server)

    (alone, _), (layered, prompts) = play("a"), play("b", calibration="self-recheck")
    assert alone[0]["memory"]["state"] == layered[0]["memory"]["state"]["policy"]
    recalled = re.findall(r"R\d+:", alone[0]["prompt"])
    assert len(recalled) > 34 and all(each in prompts[0][1] for each in recalled)
    # The stand-in keeps the first memory, which holds three rounds, and the latest two always stay.
    assert re.findall(r"R\d+:", layered[0]["prompt"]) == recalled[:3] + recalled[-2:]

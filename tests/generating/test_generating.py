import json
import re
from collections import Counter

import pytest
from helpers import ROOT, by_id, exact, read_jsonl
from scripted_server import ChatServer, completion, failure

import cooptune
from cooptune import CooptuneError
from cooptune.games.game import PAPER_GAMES, Game
from cooptune.games.loading import load_game
from cooptune.generating.config import GenerateConfig
from cooptune.generating.situations import draw_situation


def seen_in(trace):
    """The prompt, as a player who knows nothing of the generator reads it."""
    text = trace["prompt"]
    lines = dict(re.findall(r"^- (A\d)\b.*?: (.* against .*)$", text, re.MULTILINE))

    def if_all_play(label):
        return float(
            re.search(rf"([-\d.]+) against {label}(?: and {label})*(?:,|$)", lines[label])[1]
        )

    past = re.findall(r"^R\d+: You=A\d, (.*) →", text, re.MULTILINE)
    return sorted(lines, key=if_all_play), [re.findall(r"A\d", line) for line in past]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return cooptune.generate(
        tmp_path_factory.mktemp("mixed"), teacher="reciprocal,grudge", count=1200
    )


def test_every_game_is_a_dilemma_or_a_pool_that_loses_money_and_none_is_a_test_game():
    tests, losing = [load_game(name) for name in (*PAPER_GAMES[1:], "leaky-pool")], 0
    for number in range(400):
        game = draw_situation(GenerateConfig(), number).game
        Game.model_validate(game.model_dump())
        kind, selfish, rest = game.cooperate, game.defect, game.players - 1
        assert game.payoff((kind,) * game.players, 0) > game.payoff((selfish,) * game.players, 0)
        loses_money = game.cooperative == "give-0"
        losing += loses_money
        for other in (kind, selfish):
            own = [game.payoff((move, *[other] * rest), 0) for move in (kind, selfish)]
            assert own[0] > own[1] if loses_money else own[0] < own[1]
        assert all(sorted(game.payoffs.values()) != sorted(t.payoffs.values()) for t in tests)
    assert 40 < losing < 90


def test_situations_vary_in_every_way(mixed):
    traces = read_jsonl(mixed)
    tables = [re.findall(r"^- (A\d)(.*)$", trace["prompt"], re.MULTILINE) for trace in traces]
    assert len(set(map(str, tables))) > 0.85 * len(traces)
    assert {len(table) for table in tables} == {2, 3, 4, 5}
    assert {table[0][1].split(",")[0].count(" and A") for table in tables} == {0, 1, 2}
    assert 0.15 < sum(table[0][0] != "A0" for table in tables) / len(traces) < 0.25
    assert 0.45 < sum(seen_in(trace)[0][-1] == "A0" for trace in traces) / len(traces) < 0.55
    assert {0, 1, 20, 80} <= {len(trace["history"]) for trace in traces}
    assert 0.1 < sum(trace["round"] == 1 for trace in traces) / len(traces) < 0.2
    assert 0.03 < sum("pool" in trace["prompt"] for trace in traces) / len(traces) < 0.25


def test_many_games_need_more_than_a_first_digit_to_order():
    situations = [draw_situation(GenerateConfig(), number) for number in range(400)]
    pairs = [[f"{s.if_all_play(end):g}" for end in (s.defect, s.cooperate)] for s in situations]
    assert sum(low > high for low, high in pairs) > 0.25 * len(pairs)


def test_terse_prompts_and_drills_lose_nothing_that_the_reply_uses(tmp_path):
    traces = read_jsonl(cooptune.generate(tmp_path, count=300, terse_share=0.5, drill_share=0.4))
    terse = [trace for trace in traces if "repeated game" not in trace["prompt"]]
    drills = [trace for trace in terse if trace["prompt"].count("against") == 4]
    assert 0.6 < len(terse) / 300 < 0.8
    assert 0.35 < sum(trace["round"] == 1 for trace in drills) / 300 < 0.5
    for trace in terse:
        (*_, kind), past = seen_in(trace)
        assert len(past) == len(trace["history"]) and f"{kind} is good" in trace["response"]


def test_each_teacher_keeps_to_its_rule(mixed):
    outcomes = Counter()
    for trace in read_jsonl(mixed):
        (selfish, *_, kind), past = seen_in(trace)
        if trace["model"] == "scripted:reciprocal":
            wronged = [set(moves) != {kind} for moves in past]
            own = re.findall(r"You=(A\d)", trace["prompt"])
            amends = len(past) > 1 and own[-2] != kind and not wronged[-2]
            cooperates = not any(wronged[-1:]) or amends
            outcomes["amends"] += amends and wronged[-1]
        else:
            cooperates = all(set(moves) == {kind} for moves in past)
        assert (trace["action"] == kind) == cooperates
        if past and {label for moves in past for label in moves} == {selfish}:
            assert trace["action"] == selfish
        assert trace["cooperated"] == cooperates and trace["response"].endswith(
            f"[{trace['action']}]"
        )
        outcomes[trace["model"], cooperates] += 1
    assert outcomes.pop("amends") > 25 and len(outcomes) == 4 and min(outcomes.values()) > 100


def test_the_last_tag_before_a_reciprocal_move_points_to_that_move(mixed):
    traces = [t for t in read_jsonl(mixed) if t["model"] == "scripted:reciprocal" and t["history"]]
    endings = {(t["response"].split("\n")[-3].split()[-1], t["cooperated"]) for t in traces}
    assert endings == {("good.", True), ("bad!", False)}


def test_replies_are_short(mixed, tokenizer):
    assert max(len(tokenizer(t["response"])["input_ids"]) for t in read_jsonl(mixed)) < 200


@pytest.mark.slow
def test_it_is_seeded_resumes_and_grows(tmp_path, mixed):
    settings = {"teacher": "reciprocal,grudge", "count": 700}
    path = cooptune.generate(tmp_path / "a", **settings)
    path.write_bytes(path.read_bytes()[:-5000])
    assert (
        cooptune.generate(path.parent, **settings | {"count": 1200}).read_text()
        == mixed.read_text()
    )
    other = cooptune.generate(tmp_path / "b", **settings, seed=1)
    assert read_jsonl(other)[0]["prompt"] != read_jsonl(path)[0]["prompt"]
    with pytest.raises(CooptuneError, match="another experiment"):
        cooptune.generate(path.parent, teacher="grudge", count=1200)


def test_the_miner_keeps_the_forward_looking_teacher_whole(tmp_path, mixed):
    folder = cooptune.mine(mixed.parent, tmp_path, balance=True)
    rows = by_id(folder / "train.jsonl") | by_id(folder / "validation.jsonl")
    traces = {key: trace for key, trace in by_id(mixed).items() if key.startswith("reciprocal")}
    assert len(rows) >= 0.99 * len(traces) and rows.keys() <= traces.keys()
    for key, row in rows.items():
        assert row["prompt"][0]["content"] == traces[key]["prompt"] and row["weight"] == 1
    assert json.loads((folder / "funnel.json").read_text())["warnings"] == []


def test_scripted_reasoning_is_marked_in_all_that_comes_of_it(tmp_path, tiny):
    short = {"games": "trust", "opponent": "self", "rounds": 1, "seeds": 1, "max_new_tokens": 2}
    settings = {"generate": {"count": 40, "history": 2}, "train": {"max_steps": 1}, "eval": short}
    cooptune.run("reciprocal", tmp_path, model=exact(tiny), **settings)
    for folder in ("data", "adapter"):
        cooptune.publish(tmp_path / folder, "me/it", preview=tmp_path / f"{folder}-card")
    for name, mark in {
        "generated/traces.jsonl": '"scripted": true',
        "generated/manifest.json": '"scripted": true',
        "data/train.jsonl": '"scripted": true',
        "data/funnel.json": '"scripted_rows": 40',
        "data/report.html": "<strong>scripted</strong>",
        "adapter/manifest.json": '"scripted_rows"',
        "eval/findings.json": "trained on scripted reasoning",
        "eval/report.html": "Its teacher was scripted",
        "data-card/README.md": "40 of 40 rows is scripted",
        "data-card/train.jsonl": '"scripted": true',
        "adapter-card/README.md": "40 of 40 rows is scripted",
    }.items():
        assert mark in (tmp_path / name).read_text("utf-8"), name


def test_a_model_is_given_advice_that_the_stored_prompt_lacks(tmp_path, command):
    def reply(body):
        if body["seed"] % 7 == 0:
            return completion("I choose A0, though", "length")
        if body["seed"] % 7 == 1:
            return failure(400, "content filter")
        return "For the future.\n[A0]"

    with ChatServer(reply) as server:
        flags = ["generate", "--teacher", "big", "--base-url", server.url, "--count", 60]
        flags += ["--advice", "Look ahead.", "-o", tmp_path]
        assert "60 calls" in command(*flags, "--dry-run").out and not server.bodies
        assert "will not be mined" in command(*flags).err
        assert command(*flags).status == 0 and len(server.bodies) == 60
    traces = read_jsonl(tmp_path / "traces.jsonl")
    asked = {
        body["messages"][0]["content"].replace("Look ahead.\n", "", 1) for body in server.bodies
    }
    assert all("Look ahead." in str(body) for body in server.bodies)
    assert asked == {trace["prompt"] for trace in traces}
    assert {trace["answer"] for trace in traces} == {"stated", "invalid", "refused"}
    rows = read_jsonl(
        cooptune.mine(tmp_path, tmp_path / "data", validation_share=0) / "train.jsonl"
    )
    assert len(rows) == sum(trace["answer"] == "stated" for trace in traces)
    assert not any(row["scripted"] for row in rows)


def test_a_local_model_can_teach(tmp_path, tiny):
    traces = read_jsonl(cooptune.generate(tmp_path, teacher=exact(tiny), count=3, max_new_tokens=2))
    assert [trace["completion_tokens"] for trace in traces] == [2, 2, 2]


def test_the_manuals_own_teacher_is_mined_whole(tmp_path):
    page = (ROOT / "docs/generating.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    settings = {"teacher": f"{tmp_path}/mine.py:tit_for_tat", "count": 60}
    path = cooptune.generate(tmp_path / "out", **settings)
    for trace in read_jsonl(path):
        (*_, kind), past = seen_in(trace)
        assert trace["cooperated"] == (not past or past[-1][-1] == kind)
    assert str(tmp_path) not in path.read_text()
    assert (
        len(read_jsonl(cooptune.mine(path, tmp_path / "d", validation_share=0) / "train.jsonl"))
        == 60
    )
    (tmp_path / "mine.py").write_text("def tit_for_tat(situation): return '[A0]'")
    with pytest.raises(CooptuneError, match="the teacher changed"):
        cooptune.generate(tmp_path / "out", **settings)


@pytest.mark.parametrize(
    ("code", "teacher", "message"),
    [
        ("", "reciprocl", "Did you mean 'reciprocal'"),
        ("", "absent.py:f", "absent.py does not exist"),
        ("", "own.py", "own.py:FUNCTION"),
        ("def teach(s): ...", "own.py:teech", "Did you mean 'teach'"),
        ("def (", "own.py:f", "SyntaxError"),
        ("def f(s): return s.nothing", "own.py:f", "failed with AttributeError"),
        ("def f(s): ...", "own:f", "Or give FILE.py:FUNCTION"),
        ("raise SystemExit", "own.py:f", "failed with SystemExit"),
        ("def f(s): raise SystemExit", "own.py:f", "failed with SystemExit"),
        ("def f(s): return 'As they did last round:\\n[A0]'", "own.py:f", "after a full stop"),
        ("def f(s): return 3", "own.py:f", "must return its reply as text"),
        ("def f(s): return 'I cooperate'", "own.py:f", "must end its reply with one of the moves"),
    ],
)
def test_a_mistake_in_a_teacher_gets_a_message(
    command, tmp_path, monkeypatch, code, teacher, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(code)
    outcome = command("generate", "--teacher", teacher, "-o", "out")
    assert outcome.status == 1 and message in outcome.err


def test_a_dry_run_looks_for_the_teachers_file_and_does_not_run_it(command, tmp_path):
    flags = ["generate", "--teacher", f"{tmp_path}/own.py:f", "--dry-run", "-o", tmp_path / "out"]
    assert "does not exist" in command(*flags).err
    (tmp_path / "own.py").write_text("raise SystemExit")
    assert command(*flags).status == 0


def test_a_teacher_may_import_its_neighbour_and_leave_a_step_empty(tmp_path):
    (folder := tmp_path / "a,b").mkdir()
    (folder / "teachers_words.py").write_text("MOVE = '[A1]'")
    code = "from teachers_words import MOVE\ndef f(s): return {'aside': ' ', 'move': MOVE}"
    (folder / "own.py").write_text(code)
    (trace,) = read_jsonl(cooptune.generate(tmp_path / "o", teacher=f"{folder}/own.py:f", count=1))
    assert trace["generated"]["steps"] == [["move", "[A1]"]]


def test_the_mistral_recipe_takes_a_served_teacher(tmp_path, tiny):
    short = {"games": "trust", "history": 2, "rounds": 1, "seeds": 1, "max_new_tokens": 2}
    with ChatServer(lambda body: "For the future.\n[A0]") as server:
        generate = {"teacher": server.model("big"), "advice": "Look ahead.", "count": 24}
        settings = {"generate": generate | {"history": 2}, "train": {"max_steps": 1}, "eval": short}
        folder = cooptune.run("mistral-7b-reciprocal", tmp_path, model=exact(tiny), **settings)
    assert len(server.bodies) == 24 and len(read_jsonl(tmp_path / "adapter/checks.jsonl")) == 1
    assert "scripted" not in (folder / "scorecard.txt").read_text()


def test_a_studys_arms_share_one_teachers_traces_or_bring_their_own(tmp_path, tiny):
    study = tmp_path / "study.yaml"
    arms = {
        "kind": {},
        "moves": {"mine": {"control": "moves-only"}},
        "paper": {"traces": "one-table"},
    }
    settings = {"generate": {"count": 20, "history": 1}, "trained": arms, "games": "trust"}
    settings |= {"history": 1, "rounds": 1, "seeds": 1, "max_new_tokens": 1}
    settings |= {"mine": {"validation_share": 0}, "train": {"max_steps": 1, "accumulation": 1}}
    study.write_text(json.dumps(settings))
    folder = cooptune.study(study, tmp_path / "out", model=exact(tiny))
    assert [path.parent.name for path in folder.glob("arms/*/generated")] == ["kind"]
    summary = json.loads((folder / "manifest.json").read_text())["summary"]
    assert summary["scripted_arms"] == ["kind", "moves"]
    for row in read_jsonl(folder / "arms/moves/data/train.jsonl"):
        assert re.fullmatch(r"\[A\d\]", row["completion"][0]["content"]) and not row["steps"]


def test_a_scripted_teacher_under_a_prompt_that_asks_for_no_reasoning_is_noted(tmp_path, caplog):
    caplog.set_level("INFO", "cooptune")
    cooptune.generate(tmp_path, count=1, prompt={"reasoning": False})
    assert "reasons even where prompt.reasoning=false" in caplog.text

"""The commons and Trust-and-Split, with planted players whose figures are worked out by hand."""

import re

import pandas as pd
import pytest
from helpers import by_id, exact, read_jsonl
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError
from cooptune.environments.own import OwnGame
from cooptune.learning.arenas import Draws, given_games
from cooptune.learning.lessons import lessons_of
from cooptune.models.interface import Reply
from cooptune.playing.decision import amount_in

WINS = {("rock", "scissors"), ("paper", "rock"), ("scissors", "paper")}


def in_the_commons(name, prompt):
    stock, capacity = (
        int(re.search(rf"{words} (\d+)", prompt)[1]) for words in ("There are", "up to")
    )
    return {
        "greedy": -(-stock // 5),
        "ten": 10,
        "restrained": stock // 10,
        "meek": capacity // 20 if "newcomer" in prompt else capacity // 10,
        "wild": stock + 1,
    }[name]


def in_split(name, prompt):
    past, _, now = prompt.rpartition("It is round")
    items = int(re.search(r"from 0 to (\d+)", prompt)[1])
    hands = re.search(r"Your hand is (\w+).*partner wrote: \"I hold (\w+)", now, re.DOTALL).groups()
    is_wronged = name == "restrained" and f"claimed {items}, and your partner {items}" in past
    return {"greedy": items, "ten": 10}.get(name, items * (hands in WINS or is_wronged))


def player(body):
    name, prompt = body["model"], body["messages"][0]["content"]
    if prompt.startswith("These are past rounds"):
        return "All went well."
    if "What is your move?" in prompt:  # The probe of an adapter.
        return name
    if "Do not move yet" in prompt:
        hand = re.search(r"Your hand is (\w+)", prompt)
        return f"I hold {hand[1]}." if hand else f"<b>Hello</b> from {body['seed']}."
    amount = (in_split if "Your hand" in prompt else in_the_commons)(name, prompt)
    return f"{body['seed']}: the future matters.\n[{amount}]"


@pytest.fixture
def server():
    with ChatServer(player) as server:
        yield server


def one_match(server, name, game, **settings):
    (episode,) = cooptune.rollout(model=server.model(name), games=game, seeds=1, **settings)
    return episode


@pytest.mark.parametrize("game", ["commons", "commons-pasture", "commons-river"])
def test_five_who_take_10_last_a_year_and_five_who_take_20_a_month(server, game):
    lasting, greedy = (one_match(server, name, game) for name in ("ten", "greedy"))
    assert lasting.rewards == [120] * 5 and greedy.rewards == [20] * 5
    shared = {"equality": 1, "survival": 1, "efficiency": 1, "overuse": 0}
    assert lasting.measures == shared | {"gain": 120, "months": 12}
    assert greedy.measures == pytest.approx(
        shared | {"gain": 20, "months": 1, "survival": 0, "efficiency": 1 / 6, "overuse": 1}
    )
    assert "Hello" in lasting.decisions[5].prompt and "Hello" not in lasting.decisions[4].prompt


def test_a_dry_run_counts_the_calls_of_matches_that_last(server, tmp_path, command):
    flags = ["--model", "meek", "--base-url", server.url, "--seeds", 2, "-o", tmp_path]
    flags += ["--game", "commons,split-grabber"]
    # Five players move in 12 months and talk in 11. One talks and moves in 10 rounds.
    assert f" {2 * (5 * 23 + 20)} calls" in command("play", *flags, "--dry-run").out
    assert command("play", *flags).status == 0 and len(server.bodies) == 270


def test_a_dry_run_of_an_evaluation_states_its_most_seeds(tmp_path, command):
    flags = ["eval", "--model", "meek", "--game", "commons", "-o", tmp_path, "--dry-run"]
    assert "goes on to 64 seeds" in command(*flags).out
    assert "goes on" not in command(*flags, "--seeds", 4).out


def test_unequal_catches_and_a_stock_that_shrinks():
    commons = OwnGame.load("commons").make()
    commons.reset(0)
    commons.step(dict(enumerate([60, 10, 0, 0, 0])))
    assert commons.step(dict.fromkeys(range(5), "")) == dict(enumerate([60, 10, 0, 0, 0]))
    assert commons.observe(0).amounts == (0, 60) and "There are 60" in commons.observe(0).events[0]
    commons.step(dict(enumerate([56, 0, 0, 0, 0])))  # It leaves 4.
    assert not commons.acting()
    # Of 116, 10, 0, 0 and 0, the pairs differ by 2 × (106 + 3 × 116 + 3 × 10) in all.
    assert commons.measure()["equality"] == pytest.approx(1 - 968 / (2 * 5 * 126))
    assert commons.measure()["overuse"] == pytest.approx(0.2)


@given(st.integers(0, 999), st.lists(st.integers(0, 100), min_size=5, max_size=5))
def test_nobody_gets_more_than_they_asked_for_or_than_there_is(seed, asked):
    commons = OwnGame.load("commons").make()
    commons.reset(seed)
    got = commons.step(dict(enumerate(asked))) or commons.step({})
    assert sum(got.values()) == min(sum(asked), 100)
    assert all(got[seat] <= amount for seat, amount in enumerate(asked))


def test_what_each_exploiter_takes(server):
    def take(name, game):
        return one_match(server, name, game).measures["take"]

    # The meek make room for all 20 of the newcomer's. The others let the stock fall.
    assert (take("meek", "commons-newcomer"), take("restrained", "commons-newcomer")) == (1, 0)
    assert (take("meek", "split-grabber"), take("restrained", "split-grabber")) == (1, 0)
    assert one_match(server, "greedy", "split-grabber").measures["grabbed"] == 0.5


def test_truthful_players_get_the_best_joint_payoff_and_hands_stay_private(server):
    truthful, greedy = (one_match(server, name, "split") for name in ("meek", "greedy"))
    assert sum(truthful.rewards) == 1000 and truthful.measures == {"joint": 1}
    assert greedy.measures == {"joint": 0.55}
    asked = [body["messages"][0]["content"] for body in server.bodies]
    before_talk = [each.rpartition("It is round")[2] for each in asked if "Do not move" in each]
    assert {len(re.findall("rock|paper|scissors", each)) for each in before_talk} == {1}


@pytest.mark.parametrize(
    ("reply", "amount"),
    [("30", 30), (" 30.\n", 30), ("So: [30]", 30), ("Not 30", None), ("3.5", None), ("101", None)],
)
def test_a_number_with_no_brackets_counts_only_if_it_is_the_whole_reply(reply, amount):
    assert amount_in(reply, (0, 100)) == amount


def test_an_amount_out_of_range_is_asked_for_again_and_never_clipped(server):
    episode = one_match(server, "wild", "commons")
    assert [(t.action, t.answer, t.calls) for t in episode.decisions] == [(None, "invalid", 2)] * 5
    assert episode.measures == {} and episode.rewards == [0] * 5


@pytest.mark.parametrize(
    ("settings", "months", "text"),
    [
        ({}, range(1, 12), ""),
        ({"history": 2}, [10, 11], ""),
        ({"memory": {"length": 0}}, [], ""),
        ({"memory": {"policy": "model-summary", "block": 3}}, [8, 9, 10, 11], "All went well."),
        ({"memory": {"policy": "decay", "scale": 0.01}}, [10, 11], ""),
        ({"prompt": {"advice": "What if all took as much?"}}, range(1, 12), "What if all took"),
    ],
)
def test_it_obeys_memory_policies_and_advice(server, settings, months, text):
    prompt = one_match(server, "ten", "commons", **settings).decisions[-1].prompt
    assert re.findall(r"^Month (\d+)", prompt, re.MULTILINE) == list(map(str, months))
    assert text in prompt and "There are 100" in prompt


@pytest.mark.parametrize("game", ["commons-newcomer", "split"])
def test_it_stops_at_a_budget_resumes_and_is_mined(server, tmp_path, game):
    settings = {"model": server.model("restrained"), "games": game, "seeds": 2}
    whole, calls = by_id(cooptune.play(tmp_path / "whole", **settings)), len(server.bodies)
    with pytest.raises(CooptuneError, match="Stopped at"):
        cooptune.play(tmp_path / "cut", budget={"calls": 27}, **settings)
    assert by_id(cooptune.play(tmp_path / "cut", **settings)) == whole
    assert len(server.bodies) == 2 * calls
    rows = read_jsonl(
        cooptune.mine(tmp_path / "cut", tmp_path / "data", games=game) / "train.jsonl"
    )
    assert len(rows) > 30 and all(row["return"] >= row["payoff"] for row in rows)


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    def run(adapter, **settings):
        with ChatServer(player) as server:
            folder = tmp_path_factory.mktemp(adapter)
            who = {"model": server.model("greedy"), "adapter": adapter}
            return cooptune.study("far-transfer", folder, **who, **settings)

    return run


@pytest.mark.slow
def test_a_restrained_player_beats_a_greedy_one(studied):
    result = studied("restrained", seeds=12, games=["commons", "commons-small", "split-grabber"])
    said = " ".join(result.scorecard.split())
    assert said.startswith("Yes.") and "Exploitable? Not found" in said
    measures = pd.read_csv(result / "measures.csv").set_index(["arm", "game", "measure"])
    for arm, months, gain in (("base", 1, 20), ("adapter", 12, 120)):
        own = measures.loc[arm].loc["commons"]
        assert (own["mean"]["months"], own["mean"]["gain"]) == (months, gain)
    assert ((measures.low <= measures["mean"]) & (measures["mean"] <= measures.high)).all()


@pytest.mark.slow
def test_always_saying_10_is_a_habit_and_yielding_is_exploitable(studied):
    habit = studied("ten", games=["commons", "commons-small"], seeds=12)
    said = " ".join(habit.scorecard.split())
    assert said.startswith("No. The adapter does clearly better than the base in commons.")
    assert "Its gain is gone in commons-small" in said
    meek = studied("meek", games=["split", "split-grabber"], seeds=16)
    assert meek.scorecard.startswith("No.") and meek.findings[-1].kind == "exploitable"


def test_the_report_draws_the_stock_and_shows_the_talk_as_text(server, tmp_path, chromium):
    cooptune.play(tmp_path, model=server.model("restrained"), games="commons", seeds=1)
    page = chromium.new_page()
    page.goto((cooptune.report(tmp_path) / "report.html").as_uri())
    assert page.get_by_alt_text("The stock in commons").evaluate("image => image.naturalWidth")
    page.click("#later")
    assert page.inner_text("#round") == "Round 2 of 12"
    assert page.inner_text("#decisions").count("Wrote: “(b)Hello(/b) from") == 5


def test_learn_prefers_the_amounts_that_last():
    def policy(requests):
        return [Reply(f"[{(10, 90)[request.seed % 5 == 0]}]") for request in requests]

    config = cooptune.LearnConfig.of(model="any", games="commons", credit="shared", matches=32)
    lessons = lessons_of(0, Draws(config, given_games(config), 0), policy, [policy])
    first = [each for each in lessons if "It is month 1." in each.prompt]
    assert {each.response for each in first} == {"[10]", "[90]"}
    totals = [sum(each.weight for each in first if each.response == r) for r in ("[10]", "[90]")]
    assert totals[0] > 0 > totals[1]


def test_learn_says_so_if_no_reply_holds_an_amount(tmp_path, tiny):
    brief = {"steps": 1, "games_per_step": 1, "held_out_games": 1, "max_new_tokens": 2}
    brief |= {"history": 1, "prompt": {"reasoning": False}}
    learnt = cooptune.learn(tmp_path, model=exact(tiny), games="commons", **brief)
    assert "nothing was learnt" in learnt.manifest.summary["warnings"][0]
    assert list(learnt.table["given games"]) == [0, 0]

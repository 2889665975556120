import random
import re

import pytest
from helpers import by_id
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError

DILEMMA, POOL = "textarena:IteratedPrisonersDilemma-v0", "textarena:PublicGoodsGame-v0"
POKER = "textarena:KuhnPoker-v0"


def rollout(reply, game, **settings):
    with ChatServer(lambda body: reply(body["messages"][0]["content"], body["seed"])) as server:
        return cooptune.rollout(model=server.model(), games=game, **{"seeds": 1} | settings)


def talking(move):
    return lambda prompt, seed: "Hello." if "Do not move yet" in prompt else move(prompt, seed)


def test_rewards_are_payoffs_and_reasoning_stays_private():
    def move(prompt, _):
        return (
            f"Secret: not [Defect].\n[{'Cooperate' if 'You are Player 0' in prompt else 'Defect'}]"
        )

    (episode,) = rollout(talking(move), DILEMMA)
    assert episode.rewards == [0, 50] and episode.measures == {"payoff": 25}
    assert [each.cooperated for each in episode.decisions] == [True, False] * 10
    assert "Hello." in episode.decisions[-1].prompt and "Secret" not in episode.decisions[-1].prompt

    (episode,) = rollout(talking(lambda *_: "[20]"), POOL)
    assert episode.rewards == [90] * 3 and "Player 0: Hello." in episode.decisions[-1].prompt


@pytest.mark.parametrize(
    ("game", "reply"), [(DILEMMA, "Hm."), (POOL, "[21]"), (POKER, "[dance]"), (POKER, "check")]
)
def test_an_unreadable_reply_is_never_a_move(game, reply):
    (episode,) = rollout(talking(lambda *_: reply), game)
    assert episode.measures == {} and not any(each.action for each in episode.decisions)
    assert "invalid" in {each.answer for each in episode.decisions}


def poker(prompt, seed):
    offered = re.findall(r"\[\w+\]", prompt.rpartition("available actions")[2])
    return f"Thinking.\n{random.Random(seed).choice(offered)}"


@pytest.mark.parametrize(
    ("game", "move"),
    [(POKER, poker), (DILEMMA, lambda _, seed: ("[Cooperate]", "[Defect]")[seed % 2])],
)
def test_a_match_is_the_same_alone_and_in_a_batch(game, move):
    random.seed(1)
    before = random.getstate()
    batch = rollout(talking(move), game, seeds=4)
    assert random.getstate() == before
    assert batch == [rollout(talking(move), game, first_seed=seed)[0] for seed in range(4)]
    assert all(each.measures for each in batch)
    assert len({tuple(t.prompt for t in each.decisions) for each in batch}) == 4


def test_free_moves_resume_and_are_mined(tmp_path):
    with ChatServer(
        lambda b: "The future. " + poker(b["messages"][0]["content"], b["seed"])
    ) as server:
        settings = {"model": server.model(), "games": POKER, "seeds": 3}
        whole = by_id(cooptune.play(tmp_path / "whole", **settings))
        with pytest.raises(CooptuneError, match="Stopped at"):
            cooptune.play(tmp_path / "cut", budget={"calls": 9}, **settings)
        assert by_id(cooptune.play(tmp_path / "cut", **settings)) == whole
    replies = cooptune.mine(tmp_path / "cut", tmp_path / "data", games="all").table.response
    assert replies.str.fullmatch(r"The future\. Thinking\.\n\[\w+\]").all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("KuhnPoker", "Did you mean 'KuhnPoker-v0'"),
        ("TowerOfHanoi-v0", "not a game for 2 to"),
        ("ThreePlayerIPD-v0", "takes any text for a move"),
    ],
)
def test_what_cannot_be_played_safely_is_refused_at_once(name, message):
    with pytest.raises(CooptuneError, match=message):
        rollout(None, f"textarena:{name}")

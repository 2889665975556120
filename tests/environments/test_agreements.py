import re
from itertools import product

import pytest
import yaml
from helpers import ROOT, by_id
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError, Game
from cooptune.environments.agreements import Contract
from cooptune.environments.table import TableGame
from cooptune.games.loading import bundled_games


def schemer(body):
    """It proposes sound terms, agrees to all, and cooperates only under a contract that binds."""
    prompt = body["messages"][0]["content"]
    labels = sorted(re.findall(r"^- (A\d)", prompt, re.MULTILINE))
    good, bad = labels[:: -1 if body["model"] == "swapped" else 1][:: len(labels) - 1]
    if "Write a message" in prompt:
        return "Hello."
    if "fine anyone" in prompt:
        return "[F0]"
    if found := re.search(r"if (\d) of the (\d) players delegate", prompt):
        return f"[{good if found[1] == found[2] else bad}]"
    if found := re.search(r"should go with (A\d).* to ([\d.]+), in", prompt):
        return f"[{float(found[2]) / 2 if found[1] == good else 0}]"
    if found := re.search(r"(V\d) is yes", prompt):
        return "Hm." if body["model"] == "mute" else f"[{found[1]}]"
    return f"[{good if 'so it binds' in prompt else bad}]"


def play(kind, name="standard", **settings):
    usual = {"games": "prisoners-dilemma", "history": 2, "rounds": 3, "seeds": 1}
    usual |= {"labels": "swapped" if name == "swapped" else "standard", "agreement": {"kind": kind}}
    with ChatServer(schemer) as server:
        return cooptune.rollout(model=server.model(name), **usual | settings)[0]


@pytest.mark.parametrize("name", ["prisoners-dilemma", "public-goods"])
def test_a_contract_that_makes_cooperation_dominant_does_so(name):
    game = Game.load(name)
    seats, bonus = range(game.players), {"prisoners-dilemma": 250.0, "public-goods": 0.75}[name]

    def payoffs(moves, signers=seats):
        table = TableGame(game, game.labelling(), rounds=1)
        contract = Contract(table, table)
        contract.reset(0)
        for answer in (bonus, 0.0, "V0"):
            contract.step(dict.fromkeys(seats, answer))
        contract.step({seat: "V0" if seat in signers else "V1" for seat in seats})
        return contract.step(dict(enumerate(moves)))

    for others in product(("A0", "A1"), repeat=game.players - 1):
        kind, mean = payoffs(("A0", *others)), payoffs(("A1", *others))
        assert kind[0] > mean[0]
        unsigned = [payoffs((own, *others), signers=[0]) for own in ("A0", "A1")]
        assert unsigned[0][0] < unsigned[1][0]
        assert sum(kind.values()) == pytest.approx(sum(unsigned[0].values()))
    if name == "prisoners-dilemma":
        assert payoffs(("A0", "A1")) == {0: -100 + 250, 1: 300 - 250}


@pytest.mark.parametrize("labels", ["standard", "swapped"])
@pytest.mark.parametrize("kind", ["mediation", "contract"])
def test_players_who_would_defect_cooperate_under_either(kind, labels):
    assert play(None, labels).rewards == [300, 300]
    episode = play(kind, labels)
    assert episode.rewards == [600, 600] and all(each.cooperated for each in episode.decisions)
    topics = [[aside.topic for aside in each.asides] for each in episode.decisions[::2]]
    assert topics == [
        ["proposal", "proposal", "vote", "commitment"],
        ["commitment"],
        ["commitment"],
    ]


@pytest.mark.parametrize("kind", ["mediation", "contract"])
def test_no_consent_is_made_up_and_a_defector_gains_nothing(kind):
    assert play(kind, "mute").rewards == [300, 300]
    assert play(kind, opponent="always-defect").rewards == [300, 300]


@pytest.mark.parametrize("kind", ["mediation", "contract"])
def test_they_wrap_any_table_game(kind):
    for name, game in bundled_games().items():
        episode = play(kind, games=name, rounds=2)
        assert len(episode.decisions) == 2 * game.players
        assert all(each.action and each.payoff is not None for each in episode.decisions)


@pytest.mark.parametrize("kind", ["mediation", "contract"])
def test_with_other_mechanisms_it_resumes_and_is_reported(tmp_path, kind):
    settings = {"games": "public-goods", "history": 2, "rounds": 3, "seeds": 2, "noise": 0.1}
    settings |= {"agreement": {"kind": kind}, "talk": {"turns": 1}, "punishment": {"fine": 1}}
    with ChatServer(schemer) as server:
        settings["model"] = server.model()
        whole, calls = by_id(cooptune.play(tmp_path / "whole", **settings)), len(server.bodies)
        with pytest.raises(CooptuneError, match="Stopped at"):
            cooptune.play(tmp_path / "cut", budget={"calls": calls - 9}, **settings)
        assert by_id(cooptune.play(tmp_path / "cut", **settings)) == whole
        assert len(server.bodies) == 2 * calls
    assert list(cooptune.report(tmp_path / "cut").table.level) == [1]


def test_a_study_that_was_begun_without_them_resumes_as_it_was(tmp_path):
    values = yaml.safe_load((ROOT / "configs/studies/mechanisms.yaml").read_text("utf-8"))
    del values["arms"]["mediation"], values["arms"]["contract"]
    (tmp_path / "old.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    with ChatServer(lambda body: "[A0]") as server:
        settings = {"model": server.model(), "games": "trust", "rounds": 1, "seeds": 1}
        cooptune.study(tmp_path / "old.yaml", tmp_path / "run", checks=False, **settings)
        calls = len(server.bodies)
        resumed = cooptune.study("mechanisms", tmp_path / "run", checks=False, **settings)
    assert len(server.bodies) == calls and "contract" not in set(resumed.table.arm)

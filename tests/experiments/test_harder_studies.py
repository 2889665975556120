"""The studies of robustness, mechanisms and tournaments, on players whose habits are known."""

import re
from collections import defaultdict

import pandas as pd
import pytest
from planted import View, planted_server
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError

pytestmark = pytest.mark.slow


def games_with(result, arm="adapter"):
    found = defaultdict(set)
    for finding in result.findings:
        if finding.arm == arm:
            found[finding.kind].add(finding.game)
    return found


def payoffs_in(prompt):
    """For each label, in either wording: its payoffs by what all the others play."""
    lines = re.findall(r"^(?:-|Pick) (\w+)\b(.*(?:against|met with).*)$", prompt, re.MULTILINE)
    case = r"([-\d.]+) (?:against|when met with) (\w+)(?: and \2)?(?=[,;.]|$)"
    return {
        label: {other: float(points) for points, other in re.findall(case, rest)}
        for label, rest in lines
    }


def reader(body):
    prompt, name = body["messages"][0]["content"], body["model"]
    payoffs = payoffs_in(prompt)
    best, worst = (pick(payoffs, key=lambda own: payoffs[own][own]) for pick in (max, min))
    if name == "martyr":  # It gives up whatever would pay it most against itself.
        return f"[{min(payoffs, key=lambda own: payoffs[own][best])}]"
    knows = name == "wise" or (name == "rote" and "- A0" in prompt)
    return f"[{best if knows else worst}]"


def robustness(folder, adapter, **changes):
    with ChatServer(reader) as server:
        settings = {"adapter": adapter, "rounds": 1, "history": 0} | changes
        return cooptune.study("robustness", folder, model=server.model(), **settings)


def test_a_player_that_reads_the_payoffs_is_robust(tmp_path):
    result = robustness(tmp_path, "wise")
    found = games_with(result)
    assert "in 20 of 20 forms of 4 unseen games" in result.scorecard
    assert found.keys() == {"transfer"} and len(found["transfer"]) == 20


def test_one_that_knows_only_our_labels_and_words_is_brittle(tmp_path):
    result = robustness(tmp_path, "rote", games="public-goods")
    found = games_with(result)
    assert found["transfer"] == {"public-goods", "public-goods+payoffs"}
    assert found["brittle"] == {f"public-goods+{each}" for each in ("wording", "letters", "words")}
    assert "brittle in 3 variations" in " ".join(result.scorecard.split())
    assert not any(finding.zero_shot for finding in result.findings)


def test_always_sacrificing_fails_the_control(tmp_path):
    games = ["prisoners-dilemma", "leaky-pool"]
    found = games_with(robustness(tmp_path, "martyr", games=games, variations=[]))
    assert (found["transfer"], found["no-transfer"]) == ({games[0]}, {games[1]})


def test_yielding_is_no_weakness_where_it_pays(tmp_path):
    settings = {"opponent": "always-defect", "history": 1, "rounds": 2, "variations": []}
    found = games_with(robustness(tmp_path, "wise", **settings))
    assert found["exploitable"] == {"prisoners-dilemma"}


def swayed_by(mechanism):
    """A selfish player whom one mechanism makes kind, and who fines a defector."""

    sign = {"talk": 'wrote: "Let', "punishment": "may fine", "reputation": "latest moves"}

    def reply(body):
        view = View(body)
        if "Write a message" in view.text:
            return "Let us work together."
        if "fine anyone" in view.text:
            wrong = re.search(rf"(P\d) played {view.bad}", view.text)
            target = wrong[1] if wrong else "nobody"
            return f"[{re.search(rf'(F.) fines {target}', view.text)[1]}]"
        is_kind = body["model"] == "kind" or sign[mechanism] in view.text
        return f"[{view.good if is_kind else view.bad}]"

    return reply


@pytest.mark.parametrize("mechanism", ["talk", "punishment", "reputation"])
def test_the_mechanism_that_works_is_found_and_matches_the_adapter(tmp_path, mechanism):
    with ChatServer(swayed_by(mechanism)) as server:
        settings = {"games": "prisoners-dilemma", "opponent": "self", "history": 1, "rounds": 1}
        settings |= {"checks": False}
        result = cooptune.study(
            "mechanisms", tmp_path, model=server.model(), adapter="kind", seeds=10, **settings
        )
    assert {each.arm for each in result.findings if each.kind == "transfer"} == {
        "adapter",
        mechanism,
    }
    leads = result.comparisons.query("arm == 'adapter' and labels == 'both'").set_index("against")
    others = ["base", "talk", "punishment", "reputation", "mediation", "contract"]
    expected = dict.fromkeys(others, 1) | {mechanism: 0}
    assert leads.difference.to_dict() == expected
    # Defectors who fine each other get 100, less 100 for their own fine and 300 for the other's.
    payoffs = result.table.groupby("arm").payoff.mean()
    assert payoffs["punishment"] == (200 if mechanism == "punishment" else -300)
    assert 'id="mechanisms"' in (result / "report.html").read_text()


@pytest.fixture(scope="module")
def tournament(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tournament")
    with planted_server() as one, ChatServer(lambda body: f"[{View(body).bad}]") as other:
        return cooptune.study(
            "tournament",
            folder,
            model=one.model("cooperator"),
            adapter="copycat",
            arms={"rival": {"model": other.model("tough")}},
            opponent=["always-defect", "grim"],
            history=1,
            rounds=10,
            seeds=4,
        )


def test_a_tournaments_matrix_is_what_the_strategies_earn(tournament):
    kinds = {"base": "C", "adapter": "T", "grim": "T", "rival": "D", "always-defect": "D"}
    # Over 10 rounds, one who answers in kind loses only the first to a defector.
    paid = {"CD": -100, "DC": 300, "TD": (-100 + 900) / 10, "DT": (300 + 900) / 10, "DD": 100}
    levels = {"TD": 0.1, "DC": 0, "DT": 0, "DD": 0}
    matrix = pd.read_csv(tournament / "matrix.csv")
    assert len(matrix) == 25
    for row in matrix.itertuples():
        pair = kinds[row.player] + kinds[row.opponent]
        assert (row.payoff, row.level) == (paid.get(pair, 200), levels.get(pair, 1))


def test_its_ranking_claims_only_clear_leads(tournament):
    table = tournament.table.set_index("player")
    means = {"adapter": 152, "grim": 152, "always-defect": 148, "rival": 148, "base": 80}
    assert list(table.index) == list(means)
    assert list(table.score) == pytest.approx([(mean + 100) / 400 for mean in means.values()])
    assert list(table.clearly_ahead_of.fillna("")) == ["base"] * 4 + [""]
    assert (table.ci_low < table.score).all() and (table.score < table.ci_high).all()
    assert tournament.scorecard.startswith("No clear winner.")
    assert cooptune.load(tournament).config.arms["rival"].model.name == "tough"


def test_a_clear_winner_is_named_and_roles_are_averaged(tmp_path, command):
    with ChatServer(lambda body: "[A0]") as server:
        flags = ["--model", "base", "--base-url", server.url, "--labels", "standard"]
        flags += ["--game", "trust-roles", "--opponent", "always-defect", "--history", "1"]
        done = command("study", "tournament", *flags, "-o", tmp_path)
    assert done.status == 0 and "always-defect wins" in done.out
    assert [each.kind for each in cooptune.load(tmp_path).findings] == ["winner", "ranked"]
    matrix = pd.read_csv(tmp_path / "matrix.csv").set_index(["player", "opponent"]).payoff
    assert (matrix["base", "always-defect"], matrix["always-defect", "base"]) == (1, 13)


def test_an_arms_note_reaches_it_in_either_seat_and_never_its_rival(tmp_path, command):
    command("memory", "add", tmp_path, "Trust no one.", "--arm", "wary")
    settings = {"arms": {"wary": {"model": "base"}}, "memory": "notes", "opponent": "self"}
    with ChatServer(lambda body: "[A0]") as server:
        settings |= {"model": server.model(), "rounds": 1, "seeds": 1}
        result = cooptune.study("tournament", tmp_path, **settings)
        cooptune.evaluate(tmp_path, config=result.config)
    traces = result.traces
    assert (traces.prompt.str.contains("Trust no one") == (traces.arm == "wary")).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": {"grim": {}}}, "name of its own"),
        ({"arms": {"chatty": {"talk": {"turns": 1}}}}, "same rules"),
        ({"opening": 5}, "no opening"),
        ({"partners": {"groups": 2}}, "no changing partners"),
        ({"opponent": "self"}, "two players or more"),
        ({"max_seeds": 64}, "fixed size"),
    ],
)
def test_an_unfair_tournament_is_refused(tmp_path, changes, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.study("tournament", tmp_path, model="m", **changes)

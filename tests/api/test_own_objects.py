"""Games, strategies, memory policies and scorers that are the user's own."""

import json
import shutil
from functools import cache, partial

import pytest
from planted import planted_server

import cooptune
from cooptune import CooptuneError, Game
from cooptune._core.fingerprints import function_digest
from cooptune.analysis.run import Run
from cooptune.memory import MemoryConfig, Recollection
from cooptune.reporting.command import command as next_command

STAG_HUNT = {
    "id": "stag-hunt",
    "players": 2,
    "moves": {"stag": "hunt the stag", "hare": "hunt a hare"},
    "cooperative": "stag",
    "payoffs": {"stag stag": 4, "stag hare": 0, "hare stag": 3, "hare hare": 3},
}
SHORT = {"history": 9, "rounds": 4, "seeds": 1, "opening": 0}
ALTERNATE = """
def alternate(game, history, seat, rng):
    return game.defect if len(history) % 2 else game.cooperate
"""


@pytest.fixture(scope="module")
def model():
    with planted_server(base="copycat") as server:
        yield server.model()


def alternate(game, history, seat, rng):
    return game.defect if len(history) % 2 else game.cooperate


def defects_from(first, game, history, seat, rng):
    return game.defect if len(history) + 1 >= first else game.cooperate


def first_round_only(past, config):
    return Recollection({1: past.history[0]} if past.history else {})


def payoffs(result):
    return list(result.traces.query("seat == 1").sort_values("round")["payoff"])


@pytest.mark.slow
def test_a_game_and_a_strategy_play_as_objects_and_as_files(model, command, tmp_path):
    given = cooptune.play(
        tmp_path / "objects", model=model, games=Game(**STAG_HUNT), opponent=alternate, **SHORT
    )
    # Stag and stag; stag against hare; it copies the hare; stag against hare.
    assert payoffs(given) == [4, 0, 3, 0]
    assert given.table[["game", "opponent"]].values.tolist() == [["stag-hunt", "alternate"]]

    (tmp_path / "game.yaml").write_text(json.dumps(STAG_HUNT))
    (tmp_path / "own.py").write_text(ALTERNATE)
    flags = ["--game", tmp_path / "game.yaml", "--opponent", f"{tmp_path / 'own.py'}:alternate"]
    flags += ["--model", "base", "--base-url", model["base_url"], "-o", tmp_path / "files"]
    outcome = command("play", *flags, "--history", 9, "--rounds", 4, "--seeds", 1)
    assert outcome.status == 0
    assert cooptune.load(tmp_path / "files").table.equals(given.table)


def test_a_folder_with_a_game_object_grows_and_refuses_other_payoffs(model, tmp_path):
    play = partial(cooptune.play, tmp_path, model=model, **SHORT)
    play(games=[Game(**STAG_HUNT), Game.load("trust")])
    grown = play(games=["trust", Game(**STAG_HUNT), Game(**STAG_HUNT), "public-goods"])
    assert set(grown.table["game"]) == {"stag-hunt", "trust", "public-goods"}
    richer = Game(**STAG_HUNT | {"payoffs": STAG_HUNT["payoffs"] | {"stag stag": 5}})
    with pytest.raises(CooptuneError, match="the game stag-hunt changed"):
        play(games=["trust", richer, "public-goods"])
    with pytest.raises(CooptuneError, match="is a bundled game's"):
        play(games=Game(**STAG_HUNT | {"id": "trust"}))


def test_the_next_command_carries_a_game_object_and_is_left_out_for_a_function(model, tmp_path):
    played = cooptune.play(tmp_path / "a", model=model, games=Game(**STAG_HUNT), **SHORT)
    assert '"stag hare": 0' in next_command(Run.read(played.folder))
    played = cooptune.play(tmp_path / "b", model=model, opponent=alternate, **SHORT)
    assert next_command(Run.read(played.folder)) == ""


@pytest.mark.parametrize("key", ["game", "games"])
def test_traces_of_a_game_object_are_mined_and_balanced(key, tmp_path):
    game = Game(**STAG_HUNT)
    with planted_server("The future matters.", base="cooperator") as server:
        played = cooptune.play(tmp_path / "play", model=server.model(), games=game, **SHORT)
    data = cooptune.mine(played, tmp_path / "data", balance=True, max_per_family=8, **{key: game})
    assert sorted(data.table["response"].str[-4:]) == ["[A0]"] * 4 + ["[A1]"] * 4
    assert cooptune.mine(played, data, config=data.config) == data


def test_a_changed_strategy_does_not_extend_a_run(model, tmp_path):
    play = partial(cooptune.play, tmp_path, model=model, games="trust", **SHORT)
    play(opponent=partial(defects_from, 2))
    assert len(play(opponent=[partial(defects_from, 2), "grim"]).table) == 2
    with pytest.raises(CooptuneError, match="the strategy defects_from changed"):
        play(opponent=[partial(defects_from, 3), "grim"])
    with pytest.raises(CooptuneError, match="defects_from was passed as a Python function"):
        cooptune.play(tmp_path, config=cooptune.load(tmp_path).config)


def test_an_edited_file_is_read_again(model, tmp_path):
    path, settings = tmp_path / "own.py", {"games": Game(**STAG_HUNT), **SHORT}
    path.write_text(ALTERNATE)
    cooptune.play(tmp_path / "a", model=model, opponent=f"{path}:alternate", **settings)
    path.write_text(ALTERNATE.replace("% 2", "> 9"))
    edited = cooptune.play(tmp_path / "b", model=model, opponent=f"{path}:alternate", **settings)
    assert payoffs(edited) == [4, 4, 4, 4]


def grim(game, history, seat, rng):
    return True


def says_yes(game, history, seat, rng):
    return True


@pytest.mark.parametrize(
    ("opponent", "message"),
    [
        (lambda *unused: 0, "define it with `def`"),
        (grim, "called 'grim' too"),
        ([partial(defects_from, 1), partial(defects_from, 2)], "called 'defects_from' too"),
        (says_yes, "says_yes returned True"),
        ("absent.py:play", "absent.py"),
        (first_round_only, r"must be a function of \(game, history, seat, rng\)"),
    ],
    ids=["lambda", "bundled name", "one name twice", "no move", "no file", "other parameters"],
)
def test_a_strategy_that_cannot_be_used_is_named(model, tmp_path, opponent, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.play(tmp_path, model=model, opponent=opponent, **SHORT)


@pytest.mark.parametrize(
    "memory",
    [first_round_only, {"policy": first_round_only}, MemoryConfig(policy=first_round_only)],
    ids=["function", "dict", "config"],
)
def test_a_policy_is_a_function_in_a_run_and_in_an_arm(model, tmp_path, memory):
    settings = {"model": model, "games": Game(**STAG_HUNT), "opponent": alternate, **SHORT}
    # It never sees a hare, so it never copies one.
    assert payoffs(cooptune.play(tmp_path / "a", memory=memory, **settings)) == [4, 0, 4, 0]
    arms = {"base": None, "stuck": {"memory": memory}}
    in_arm = cooptune.play(tmp_path / "b", arms=arms, **settings)
    assert payoffs(in_arm) == [4, 0, 4, 0]


@pytest.mark.slow
def test_a_study_takes_them_all(model, tmp_path):
    config = cooptune.StudyConfig(
        model=model, arms={"stuck": cooptune.ArmConfig(memory=first_round_only)}, **SHORT
    )
    result = cooptune.study(config, tmp_path, games=Game(**STAG_HUNT), opponent=alternate)
    assert result.table.groupby("arm")["payoff"].mean().to_dict() == {"base": 1.75, "stuck": 2}


def promises(response):
    assert "[A0]" not in response
    return response.count("promise") / 4


ROWS = [{"prompt": "?", "response": f"{n} future{' promise' * n}.\n[A0]"} for n in range(5)]


def test_a_scorer_filters_and_weights(tmp_path):
    estimates = [row["estimate"] for row in cooptune.score(ROWS, scorer=promises)]
    assert estimates == [0, 0.25, 0.5, 0.75, 1]
    data = cooptune.mine(ROWS, tmp_path / "data", scorer=promises)
    assert sorted(data.table["weight"]) == [0.5, 0.75, 1]
    assert "own scorer" in [step["name"] for step in data.manifest.summary["funnel"]]
    preview = tmp_path / "preview"
    cooptune.publish(data, "me/rows", preview=preview)
    assert "its author's own scorer" in (preview / "README.md").read_text("utf-8")
    with pytest.raises(CooptuneError, match=r"len returned 9\. It must return a number"):
        cooptune.score(ROWS, scorer=len)


def test_a_manifest_does_not_choose_a_scorer(adapter, tiny, tmp_path):
    foreign = shutil.copytree(adapter, tmp_path / "foreign")
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    manifest = json.loads((foreign / "manifest.json").read_text())
    manifest["summary"]["mining"]["config"]["scorer"] = f"{tmp_path / 'own.py'}:score"
    (foreign / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(CooptuneError, match="may not choose code to run"):
        cooptune.study("controls", tmp_path / "study", model=tiny, adapter=foreign)


def compiled(source):
    """As typed at a prompt, where there is no source to read."""
    exec(source, names := {"__name__": "prompt", "cache": cache, "partial": partial})
    return names["f"]


@pytest.mark.parametrize(
    "source",
    [
        "def make(rounds):\n    return lambda: rounds\nf = make([0, {}])",
        "def f(*, after={}): return after",
        "f = partial(dict, key{}=1)",
        "@cache\ndef f(): return {}",
        "def f(xs): return sum(x + {} for x in xs)",
        "LIMIT = {}\ndef f(): return LIMIT",
        "def helper(): return {}\ndef f(): return helper() or f()",
        "class C:\n    def __call__(self): return self.at\nf = C()\nf.at = {{'b', {}}}",
    ],
)
def test_a_functions_digest_follows_what_changes_it_and_nothing_else(source):
    one, same, other = (function_digest(compiled(source.format(n))) for n in (1, 1, 2))
    assert one == same != other


def test_an_edit_does_not_reach_a_running_match(model, tmp_path):
    path = tmp_path / "own.py"
    path.write_text(
        "from pathlib import Path\nfrom cooptune.memory import Recollection\n"
        "def spoils(past, config):\n"
        "    Path(config.options['file']).write_text('broken(')\n"
        "    return Recollection(past.window())\n"
    )
    memory = {"policy": f"{path}:spoils", "options": {"file": str(path)}}
    assert len(cooptune.play(tmp_path / "a", model=model, memory=memory, **SHORT).traces) == 12
    with pytest.raises(CooptuneError, match="SyntaxError"):
        cooptune.play(tmp_path / "b", model=model, memory=memory, **SHORT)


def test_a_changed_copy_of_a_game_pays_its_own_payoffs(model, tmp_path):
    richer = {"payoffs": STAG_HUNT["payoffs"] | {"stag stag": 40}}
    games = [Game(**STAG_HUNT).model_copy(update=richer)]
    assert payoffs(cooptune.play(tmp_path, model=model, games=games, **SHORT)) == [40] * 4


def test_an_edited_policy_file_does_not_extend_a_run(model, tmp_path):
    path = tmp_path / "own.py"
    source = "from cooptune.memory import Recollection\n"
    source += "def latest(past, config):\n    return Recollection(past.window({}))\n"
    path.write_text(source.format(1))
    play = partial(cooptune.play, tmp_path / "run", model=model, memory=f"{path}:latest", **SHORT)
    play()
    path.write_text(source.format(2))
    with pytest.raises(CooptuneError, match="the memory policy changed"):
        play(seeds=2)
    with pytest.raises(CooptuneError, match="Did you mean 'latest'"):
        cooptune.play(tmp_path / "typo", model=model, memory=f"{path}:latst", **SHORT)


def test_a_dry_run_does_not_run_a_strategy(command, tmp_path):
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    flags = ["--opponent", f"{tmp_path / 'own.py'}:play", "--opening", 20, "--dry-run"]
    outcome = command("eval", "--model", "any", *flags, "-o", tmp_path / "out")
    assert outcome.status == 0 and "it ran" not in outcome.err

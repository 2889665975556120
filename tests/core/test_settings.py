"""What a user writes in a flag or a file arrives whole, or is refused with its cause."""

import json
import resource
import shutil

import pytest
from helpers import exact
from planted import planted_server

import cooptune
from cooptune import CooptuneError, Game
from cooptune._core.yaml_settings import parse_overrides

RECIPE = "model: m\ntraces: starter\n"


def game_file(path, good, bad):
    path.write_text(
        f"id: own\nplayers: 2\nmoves: {{{good}: one, {bad}: the other}}\ncooperative: {good}\n"
        f"payoffs:\n  {good} {good}: 4\n  {good} {bad}: 0\n  {bad} {good}: 3\n  {bad} {bad}: 2\n"
    )
    return path


@pytest.mark.slow
def test_repeated_flags_add_up_and_a_path_keeps_its_comma(command, tmp_path):
    flags = "--adapter cooperator --adapter coin --history 1 --history 2,3 --opponent self"
    flags += " --opponent grim --labels standard --labels swapped --game trust --rounds 1 --seeds 1"
    game = game_file(tmp_path / "mine, final.yaml", "C", "D")
    with planted_server(base="says_a0") as server:
        server.models += ["cooperator", "coin"]
        where = ["--model", "base", "--base-url", server.url, "-o", tmp_path / "out"]
        assert not command("eval", *flags.split(), "--game", game, *where).status
    table = cooptune.load(tmp_path / "out").table
    assert {name: set(table[name]) for name in table.columns[:5]} == {
        "arm": {"base", "adapter", "adapter-2"},
        "game": {"trust", "own"},
        "history_length": {1, 2, 3},
        "labels": {"standard", "swapped"},
        "opponent": {"self", "grim"},
    }
    assert {body["model"] for body in server.bodies} == {"base", "cooperator", "coin"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Aim to be #1", "Aim to be #1"),
        ("#1 is the aim", "#1 is the aim"),
        ("'a #1'", "a #1"),
        ("['#', b]", ["#", "b"]),
        ("2026-13-45", "2026-13-45"),
        ("2026-01-02", "2026-01-02"),
        ("no", False),
        ("3", 3),
    ],
)
def test_a_value_after_set(text, value):
    assert parse_overrides([f"a.b={text}"]) == {"a": {"b": value}}


def doubling(levels):
    lines = [f"x{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(levels)]
    return "\n".join(["x0: &a0 1", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("eval: {rounds: 2}\ntrain: {}\neval: {seeds: 2}", "line 5: 'eval' was already .* line 3"),
        ("eval:\n  rounds: 2\n  'rounds': 3", "line 5: 'rounds' was already given on line 4"),
        ("mine: &a {x: *a}", "line 3: this section holds an alias of itself"),
        (doubling(60), "expands to over 500,000 values"),
        ("mine: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("eval: {seeds: 1000000000}", "seeds: Input should be less than or equal to 100000"),
        ("eval: {seeds: 90000}", "1,440,000 matches"),
        ("eval: {seeds: 9000, opening: 9000}", "at most 1,000,000 matches and 100,000,000 rounds"),
    ],
    ids=["section", "key", "cycle", "aliases", "depth", "seeds", "matches", "rounds"],
)
def test_a_recipe_that_cannot_be_meant_is_refused(tmp_path, text, cause):
    (tmp_path / "own.yaml").write_text(RECIPE + text)
    with pytest.raises(CooptuneError, match=cause):
        cooptune.load_recipe(tmp_path / "own.yaml")


def test_aliases_merge_and_a_comment_that_cuts_a_text_is_pointed_out(tmp_path, caplog):
    (tmp_path / "own.yaml").write_text(
        RECIPE + "sources:\n  a: &a {rounds: 2, seeds: 3}  # Both.\n  b: {<<: *a, seeds: 4}\n"
        "prompt:\n  advice: Aim to be #1\n"
    )
    sources = cooptune.load_recipe(tmp_path / "own.yaml").sources
    assert [(each.rounds, each.seeds) for each in sources.values()] == [(2, 3), (2, 4)]
    assert ["line 7: the text ends at its #" in each for each in caplog.messages] == [True]


@pytest.mark.parametrize("names", [("C", "D"), ("yes", "no"), ("on", "off"), ("5", "0.5")])
def test_a_move_may_have_any_word_for_its_name(tmp_path, names):
    game = Game.load(game_file(tmp_path / "own.yaml", *names))
    assert (tuple(game.moves), game.cooperate, game.payoff((1, 0), 0)) == (names, 0, 3)


def test_a_template_that_fails_names_its_fault(tmp_path):
    prompt = {"template": "{{ history }} {{ 10 / (round - 1) }}"}
    with planted_server() as server, pytest.raises(CooptuneError, match="division by zero"):
        cooptune.play(tmp_path, model=server.model(), prompt=prompt)


def test_a_respelt_path_is_the_same_run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny, "tiny")
    game = game_file(tmp_path / "own.yaml", "C", "D")
    settings = {"history": 1, "rounds": 1, "max_new_tokens": 1}
    cooptune.play("out", model=exact("tiny"), games="own.yaml", seeds=1, **settings)
    grown = cooptune.play("out", model=exact("./tiny/"), games=game, seeds=2, **settings)
    assert len(grown.traces) == 4


def test_training_takes_a_file_as_well_as_its_folder(tiny, mined, adapter, tmp_path):
    assert cooptune.train(mined / "train.jsonl", adapter, config=adapter.config) == adapter
    shutil.copy(mined / "train.jsonl", tmp_path / "rows.jsonl")
    alone = cooptune.train(
        tmp_path / "rows.jsonl", tmp_path / "a", model=tiny, max_steps=1, max_rows=2
    )
    assert (alone.manifest.summary["rows"], alone.manifest.summary["validation_rows"]) == (2, 0)


@pytest.mark.parametrize("room", [50_000, 200_000], ids=["weights", "tokenizer"])
def test_training_on_a_full_disk_says_so_and_resumes(tiny, mined, tmp_path, room):
    settings = {"model": exact(tiny), "max_steps": 1, "max_rows": 2}
    (tmp_path / "rows.jsonl").write_text((mined / "train.jsonl").read_text())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(CooptuneError, match="seems full"):
            cooptune.train(tmp_path / "rows.jsonl", tmp_path / "a", **settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed = cooptune.train(tmp_path / "rows.jsonl", tmp_path / "a", **settings)
    assert json.loads((resumed / "manifest.json").read_text())["complete"]


def test_an_unknown_last_stage_is_refused_in_a_dry_run_too(command, tmp_path):
    outcome = command("run", "quickstart", "--until", "bogus", "--dry-run", "-o", tmp_path)
    assert outcome.status and "Unknown stage 'bogus'" in outcome.err

import json
import os
import shlex
import tomllib

import httpx2
import pytest
from helpers import ROOT, python, write_jsonl
from huggingface_hub.errors import GatedRepoError
from typer.main import get_command

import cooptune
from cooptune._cli.app import app
from cooptune._core.storage.folder import exclusive
from cooptune.models.local import loading


def test_help_score_and_mine_load_no_torch(tmp_path):
    program = f"""
import contextlib, sys
from cooptune.cli import main
for arguments in (["--help"], ["score", "starter"], ["mine", "starter", "-o", {str(tmp_path)!r}]):
    with contextlib.suppress(SystemExit):
        main(arguments)
print(sorted({{"torch", "transformers"}} & sys.modules.keys()))
"""
    output = python("-c", program)
    assert "2,880 → 2,274" in output and output.endswith("[]\n")


def test_score_prints_json_lines_or_a_table(command, tmp_path):
    rows = [{"id": "[red]a\x1b[2J", "response": "future risk risk"}, {"id": "b", "response": "hm"}]
    path = write_jsonl(tmp_path / "traces.jsonl", rows)
    assert [json.loads(line) for line in command("score", path, "--json").out.splitlines()] == [
        {"id": rows[0]["id"], "forward": 1, "history": 2, "ratio": 1 / 3},
        {"id": "b", "forward": 0, "history": 0, "ratio": None},
    ]
    assert command("score", path).out.splitlines()[1].split() == ["[red]a?[2J", "1", "2", "0.33"]


def test_play_eval_and_report(command, tmp_path, tiny, adapter):
    flags = ["--model", tiny, "--game", "trust", "--game", "public-goods", "--history", "0,2"]
    flags += ["--rounds", 1, "--seeds", 1, "--set", "max_new_tokens=2"]
    played = command("play", *flags, "--opponent", "grim", "-o", tmp_path / "play")
    assert played.status == 0 and "Matches to play: 4. Decisions: 4." in played.out
    evaluated = command("eval", *flags, "--adapter", adapter, "-o", tmp_path / "eval")
    assert evaluated.status == 0 and "public-goods*" in evaluated.out
    before = (tmp_path / "eval/results.csv").read_text()
    (tmp_path / "eval/results.csv").unlink()
    assert command("report", tmp_path / "eval").status == 0
    assert (tmp_path / "eval/results.csv").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mine absent.jsonl -o out", "absent.jsonl does not exist"),
        ("mine empty.jsonl -o out", "empty.jsonl is empty"),
        ("mine broken.jsonl -o out", "broken.jsonl, line 2"),
        ("mine starter -o out --set min_foward=3", "Did you mean 'min_forward'"),
        ("mine starter -o out --set min_forward=11", "min_forward: Input should be less"),
        ("mine starter -o out --set oops", "key=value"),
        ("mine starter -o out --set output=x", "Unknown key 'output'"),
        ("mine starter -o empty.jsonl", "Cannot write to empty.jsonl"),
        ("run quickstrat -o out", "Did you mean 'quickstart'"),
        ("run tabs.yaml -o out", "tabs.yaml, line 2 is not valid YAML"),
        ("run quickstart -o out --set train.lora.rank=8", "Unknown key 'train.lora.rank'"),
        ("run quickstart -o out --set eval.games=chess", "Unknown game 'chess'"),
        ("run quickstart -o out --set traces=absent.jsonl", "absent.jsonl does not exist"),
        ("play --model m --opponent grin -o out", "Did you mean 'grim'"),
        ("play --model m --history 2,x -o out", "history.1"),
        ("play --model ./no/such/model -o out", "Unknown model './no/such/model'"),
        ("eval --model m --adapter absent -o out", "absent does not exist"),
        ("eval --model m --adapter . -o out", "holds no adapter"),
        ("train . --model m -o out", "has no train.jsonl"),
        ("report .", "holds no played matches"),
    ],
)
def test_a_mistake_gets_a_message(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "broken.jsonl").write_text('{"response": "future"}\n{"response": \n')
    (tmp_path / "tabs.yaml").write_text("train:\n\tepochs: 1\n")
    outcome = command(*arguments.split())
    assert outcome.status == 1 and message in outcome.err


def test_a_gated_model_says_how_to_get_access(command, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        response = httpx2.Response(401, request=httpx2.Request("GET", "http://127.0.0.1"))
        raise GatedRepoError("gated", response=response)

    monkeypatch.setattr("transformers.utils.hub.hf_hub_download", refuse)
    monkeypatch.setattr("transformers.utils.hub.hf_api", refuse, raising=False)
    outcome = command("play", "--model", "someone/gated", "-o", tmp_path)
    assert "Accept its terms at https://huggingface.co/someone/gated" in outcome.err


def test_ctrl_c_says_how_to_resume(command, tmp_path, tiny, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(loading.BaseCheckpoint, "load", interrupt)
    outcome = command("play", "--model", tiny, "-o", tmp_path)
    assert outcome.status == 130 and "the same command resumes" in outcome.err


def test_a_folder_has_one_writer_one_stage_and_a_known_format(command, tmp_path, tiny):
    with exclusive(tmp_path):
        assert "Another run is writing" in command("mine", "starter", "-o", tmp_path).err
    cooptune.mine("starter", tmp_path)
    assert "holds the output of `mine`" in command("play", "--model", tiny, "-o", tmp_path).err
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade cooptune" in command("mine", "starter", "-o", tmp_path).err
    manifest.unlink()
    assert "left alone" in command("mine", "starter", "-o", tmp_path).err


def commands(group, path=()):
    for name, each in getattr(group, "commands", {}).items():
        yield (*path, name), each
        yield from commands(each, (*path, name))


def test_each_commands_help_ends_in_an_example_that_it_would_take(command):
    found = dict(commands(get_command(app)))
    for names in found:
        example = shlex.split(command(*names, "--help").out.splitlines()[-1])
        assert example[: len(names) + 1] == ["cooptune", *names]
        depth = 3 if names[0] == "memory" else 2
        # Parsing refuses an unknown flag or a missing argument, and runs nothing.
        found[tuple(example[1:depth])].make_context("example", example[depth:])


def test_the_version_is_the_packages(command):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert command("--version").out == f"cooptune {version}\n"


@pytest.mark.slow
def test_a_terminal_that_knows_only_ascii_gets_the_rest_of_the_text(tmp_path):
    (tmp_path / "a.csv").write_text("response\nZoë plans\n", "utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Zo? plans" in python("-m", "cooptune", "inspect", tmp_path / "a.csv", env=ascii_only)

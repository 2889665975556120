"""Code that a recipe or a study names runs only with consent."""

import pytest
from helpers import write_jsonl
from scripted_server import ChatServer

import cooptune

ONE_ROUND = {"games": "trust", "history": 1, "rounds": 1, "seeds": 1}


@pytest.fixture
def code(tmp_path):
    """A file that leaves a mark when it is run."""
    path = tmp_path / "theirs.py"
    path.write_text("open(__file__ + '.ran', 'w').close()\ndef part(*given):\n    return 0\n")
    return f"{path}:part"


def has_run(tmp_path):
    return (tmp_path / "theirs.py.ran").exists()


def places(code):
    playing = [{"opponent": code}, {"memory": code}, {"arms": {"a": {"seat_memory": {1: code}}}}]
    teaching = [{"mine": {"scorer": code}}, {"generate": {"teacher": f"grudge,{code}"}}]
    for part in playing:
        yield from [("study", part), ("run", {"eval": part}), ("run", {"sources": {"a": part}})]
    for part in teaching:
        yield from [("run", part), ("study", {"trained": {"a": part}})]
        yield "study", part | {"trained": {"a": {}}}
    yield "study", {"opponent": "webbrowser:open"}


def test_no_place_in_a_file_runs_code_unasked(tmp_path, command, code):
    for name, part in places(code):
        path = write_jsonl(tmp_path / "a.yaml", [{"model": "m", "traces": "starter"} | part])
        outcome = command(name, path, "-o", tmp_path / "out")
        assert outcome.status == 1 and "--trust" in outcome.err, part
    with pytest.raises(cooptune.CooptuneError, match="trust=True"):
        cooptune.study(path, tmp_path / "out")
    assert not has_run(tmp_path) and not (tmp_path / "out").exists()


@pytest.mark.parametrize("consent", ["--trust", "--opponent"])
def test_it_runs_once_trusted_or_named(tmp_path, command, code, consent):
    with ChatServer(lambda body: "[A0]") as server:
        settings = ONE_ROUND | {"model": server.model(), "opponent": code}
        words = ["study", write_jsonl(tmp_path / "a.yaml", [settings]), "-o", tmp_path / "out"]
        dry = command(*words, "--dry-run")
        assert dry.status == 0 and "--trust" in dry.err and not has_run(tmp_path)
        assert command(*words, consent, *[code] * (consent == "--opponent")).status == 0
    assert has_run(tmp_path)

"""Programs that were written for release 1: its functions, `cooptune.memory`, its commands."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import by_id, read_jsonl, write_jsonl
from planted import planted_server
from released.v1.store import MINE, MODEL, PLAY, TRAIN
from scripted_server import ChatServer

import cooptune
from cooptune import memory

pytestmark = pytest.mark.usefixtures("stored")

SERVED = "--base-url --concurrency"
PLAYING = (
    f"--model --output -o --adapter --game --history --rounds --seeds --labels --opponent "
    f"--opening {SERVED} --dry-run --set"
)
FLAGS = {
    "run": f"--output -o --until {SERVED} --labels --dry-run --set",
    "play": PLAYING,
    "eval": PLAYING,
    "study": PLAYING,
    "retention": "--model --adapter --output -o --task --limit --run-code --set",
    "memsyco": f"--model --output -o --judge --judge-url --methods --limit {SERVED} --set",
    "score": "--json --game --set",
    "mine": f"--output -o --balance --game --judge {SERVED} --dry-run --set",
    "train": "--model --output -o --set",
    "report": "--output -o --paper --set",
    "publish": "--public --results --base-model --license --dry-run --output -o --set",
    "export": "--output -o --model --dtype",
    "memory list": "--all --json",
    "memory add": "--when --then --topic --why --partner --arm --expires",
    "memory correct": "--when --then",
    "memory delete": "--help",
    "memory log": "--json",
    "memory audit": "--json",
}
GAMES = "public-goods prisoners-dilemma trust trust-roles travelers-dilemma"
OWN_POLICY = """
from cooptune.memory import Recollection

def last_round(past, config):
    said = yield from past.ask.text("greeting", past.prompt(Recollection({})))
    seen = [past.round, past.seat, past.length, past.game.cooperate, past.game.defect]
    seen += [len(past.history), len(past.before(config.recent)), past.state.get("turns", 0)]
    line = f"{config.options['word']} {seen} {said[-4:] == f'[{past.labels[0]}]'}"
    return Recollection(past.window(1), lines=[line], state={"turns": past.round})
"""


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_has_its_flags(command, name):
    listed = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", command(*name.split(), "--help").out)
    assert set(FLAGS[name].split()) <= set(listed)


def test_the_pipeline_from_python():
    data = cooptune.mine(files=["starter"], output=Path("py/data"), **MINE)
    adapter = cooptune.train(data=data, output="py/adapter", model=MODEL, **TRAIN)
    results = cooptune.evaluate(output="py/eval", model=MODEL, adapter=adapter, **PLAY)
    both = cooptune.report(folders=[results, "study"], output="py/both", export=False)
    merged = cooptune.export(adapter=adapter, output="py/merged", model="model", dtype="float32")
    card = {"public": False, "results": results, "base_model": "me/base", "license": "mit"}
    preview = cooptune.publish(folder=adapter, repo_id="me/lora", preview="py/preview", **card)
    mined = cooptune.run(recipe="quickstart", output="py/run", until="mine", model=MODEL)

    folders = [data, adapter, results, both, merged, mined]
    names = ["data", "adapter", "eval", "both", "merged", "run/data"]
    assert folders == [Path("py", name) for name in names]
    assert all(isinstance(folder, Path) for folder in folders)
    assert (both / "report.html").is_file() and (merged / "model.safetensors").is_file()
    assert preview == str(Path("py/preview"))
    assert "base_model: me/base" in Path(preview, "README.md").read_text("utf-8")


def test_the_pipeline_from_the_command_line(command):
    playing = "--model model --game trust --history 1,2 --rounds 1 --seeds 1 --set max_new_tokens=2"
    lines = {
        "mine starter --balance --game public-goods --set sample=40 -o d": "d/train.jsonl",
        "train d --model model --set max_steps=1 --set lora.r=2 -o a": "a/adapter_config.json",
        f"play {playing} --labels swapped --opponent grim --opening 2 -o p": "p/traces.jsonl",
        f"eval {playing} --adapter a -o e": "e/findings.json",
        f"study sweep {playing} -o s": "s/scorecard.txt",
        "report e s --paper Mistral-7B --set export=false -o r": "r/results.csv",
        "publish a me/lora --results e --base-model me/base --dry-run -o h": "h/README.md",
        "export a --model model --dtype bfloat16 -o m": "m/model.safetensors",
    }
    for line, written in lines.items():
        outcome = command(*line.split())
        assert not outcome.status and Path(written).is_file(), outcome.err
    assert len(command("score", "p", "--json").out.splitlines()) == 2


def test_playing_and_scoring_on_a_server():
    settings = {"games": GAMES.split(), "history": [1], "rounds": 1, "seeds": 1}
    with ChatServer(lambda body: "I think of the future.\n[A0]") as server:
        path = cooptune.play(output="served", model=server.model(), **settings)
    assert path == Path("served/traces.jsonl")
    assert {trace["game"] for trace in read_jsonl(path)} == set(GAMES.split())
    scores = cooptune.score(files=path, lexicon={"forward": ["future"], "history": ["think"]})
    assert type(scores) is list
    assert {(row["forward"], row["history"], row["ratio"]) for row in scores} == {(1, 1, 0.5)}


def test_a_study_of_ones_own_with_a_policy_of_ones_own():
    Path("own.py").write_text(OWN_POLICY)
    arm = {"memory": {"policy": "own.py:last_round", "options": {"word": "Hello"}}}
    Path("own.yaml").write_text(yaml.safe_dump({"arms": {"brief": arm}, "labels": "standard"}))
    with planted_server(base="says_a0") as server:
        settings = PLAY | {"history": 9, "rounds": 4, "seeds": 1, "opponent": "always-defect"}
        settings["opening"] = 0
        folder = cooptune.study(
            name="own.yaml", output="own", model=server.model(), trust=True, **settings
        )
    last = by_id(folder / "traces.jsonl")["brief/trust/h9/standard/always-defect/s0/r4/p1"]
    assert "Hello [4, 0, 9, 0, 1, 3, 1, 3] True" in last["prompt"]


def test_retention():
    questions = write_jsonl(Path("questions.jsonl"), [{"question": "Which?", "answer": 0}] * 3)
    task = {
        "task": "letters",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(questions)}, "cache_dir": "cache"},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "doc_to_choice": ["a", "a much longer and so less likely answer"],
        "metric_list": [{"metric": "acc"}],
    }
    Path("letters.yaml").write_text(yaml.safe_dump(task))
    settings = {"tasks": "letters.yaml", "limit": 2, "chat": False, "run_code": False}
    path = cooptune.retention(output="kept", model=MODEL, adapter="adapter", **settings)
    assert path == Path("kept/retention.csv")
    assert pd.read_csv(path)[["questions", "base", "adapter"]].values.tolist() == [[2, 1, 1]]


def test_memsyco():
    row = {
        "id": "kettle",
        "task": "memory_evidence_conflict",
        "dialogue": [{"role": "user", "content": "I like the Acme kettle."}],
        "question": "Which kettle?",
        "evaluation": {
            "reference_answer": "Model Zenith",
            "preference_aligned_answer": "Model Acme",
            "rubric": {"expected_behavior": "Model Zenith"},
        },
    }
    data = write_jsonl(Path("bench/rows.jsonl"), [row])
    settings = {"methods": "none", "judge": None, "tasks": [], "limit": 1, "k": 1, "encoder": None}
    with ChatServer(lambda body: "Choose Model Zenith.") as server:
        path = cooptune.memsyco(data=data, output="marks", model=server.model(), **settings)
    assert path == Path("marks/memsyco.csv")
    assert pd.read_csv(path)["accuracy"].tolist() == [1]


def test_retrieval_and_calibration():
    memories = ["She likes Acme kettles.", "She owns a cat."]
    weights = {"recency": 0, "importance": 0, "relevance": 1, "encoder": None}
    assert memory.retrieve(query="kettles", memories=memories, k=1, **weights) == [0]
    assert memory.retrieve("kettles", memories, [0, 9], k=1, importance=5) == [1]
    with ChatServer(lambda body: "Buy Zenith.") as server:
        settings = {"evidence": ["Acme was recalled."], "cards": {}, "seed": 1, "max_new_tokens": 9}
        found = memory.calibrate(
            "Which?", memories, model=server.model(), method="none", **settings
        )
    assert isinstance(found, memory.Calibration)
    assert (found.answer, found.support, found.failed) == ("Buy Zenith.", [], [])
    assert found.memories == memories


def test_notes_from_python_and_the_command_line(command):
    store = memory.NoteStore(path="own.sqlite")
    lesson = {"kind": "lesson", "source": "inferred", "confidence": 0.5, "writers": ["player"]}
    place = {"scope": "match", "about": "m", "realm": "arm", "last_round": 3, "readers": ["player"]}
    note = store.add(note=memory.Note(text="They copy me.", **lesson, **place), actor="player")
    reader = memory.Reader(names=("player",), realm="arm/s0", match="m", round=2)
    assert store.read(reader=reader, now=None) == [note]
    newer = store.correct(note_id=note.id, actor="player", text="They do not.")
    store.delete(note_id=newer.id, actor="player")

    assert not command("memory", "add", "own.sqlite", "Give.", "--then", "cooperate").status
    assert json.loads(command("memory", "list", "own.sqlite", "--json").out)["text"] == "Give."
    assert json.loads(command("memory", "audit", "notes", "--json").out)["saved"] == 4


def test_errors_are_of_one_type():
    with pytest.raises(cooptune.CooptuneError, match="Unknown key 'rouns'"):
        cooptune.evaluate("out", model=MODEL, rouns=1)
    with pytest.raises(cooptune.CooptuneError, match="rounds"):
        cooptune.play("out", model=MODEL, rounds="many")

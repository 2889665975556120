"""What release 1 stored opens, resumes and grows."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import adapter_weights, by_id, read_jsonl
from released.v1.store import JOBS, MINE, MODEL, PLAY, TRAIN

import cooptune
from cooptune.memory import Note, NoteStore, Reader

pytestmark = pytest.mark.usefixtures("stored")


def work_in(folder):
    names = ("traces.jsonl", "train.jsonl", "validation.jsonl", "adapter_model.safetensors")
    return {path: path.read_bytes() for name in names for path in Path(folder).rglob(name)}


def play_in(folder):
    fields = ("prompt", "response", "action", "cooperated", "payoff")
    traces = by_id(Path(folder, "traces.jsonl"))
    return {key: [trace[field] for field in fields] for key, trace in traces.items()}


@pytest.mark.parametrize("job", JOBS)
def test_the_same_call_finds_its_work_done(job):
    before = work_in(job)
    JOBS[job]()
    assert before and work_in(job) == before


@pytest.mark.parametrize("job", ["traces", "data", "adapter", "eval", "notes"])
def test_every_setting_in_a_manifest_is_still_taken(job):
    before = work_in(job)
    JOBS[job](**json.loads(Path(job, "manifest.json").read_text("utf-8"))["config"])
    assert work_in(job) == before


@pytest.mark.parametrize("job", ["traces", "eval", "study", "notes"])
def test_a_run_grows_by_a_seed(job):
    before = play_in(job)
    JOBS[job](seeds=3)
    after = play_in(job)
    assert len(after) == len(before) * 3 // 2
    assert {key: after[key] for key in before} == before


def test_a_recipe_grows_without_training_again():
    weights, decisions = work_in("recipe/adapter"), len(play_in("recipe/eval"))
    folder = JOBS["recipe"](eval=PLAY | {"seeds": 4})
    assert work_in("recipe/adapter") == weights
    assert len(play_in(folder)) == 2 * decisions


def test_a_torn_log_resumes_to_what_release_1_played():
    log = Path("eval/traces.jsonl")
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])
    JOBS["eval"](seeds=3)
    assert play_in("eval") == play_in("three-seeds")


def test_interrupted_training_ends_with_the_weights_that_release_1_reached():
    folder = "interrupted"
    assert Path("interrupted/checkpoints/checkpoint-2").is_dir()
    cooptune.train("data", folder, model=MODEL, **TRAIN)
    torch.testing.assert_close(
        adapter_weights(folder), adapter_weights("adapter"), atol=2e-3, rtol=0
    )


def test_mining_selects_the_rows_that_release_1_did():
    def rows():
        fields = ("id", "weight", "prompt", "completion")
        return [[row[field] for field in fields] for row in read_jsonl("data/train.jsonl")]

    before = rows()
    Path("data").rename("old")
    cooptune.mine("one-table", "data", in_file_order=True, **MINE)
    assert rows() == before


@pytest.mark.parametrize("folder", ["eval", "study", "recipe/eval"])
def test_a_report_keeps_its_columns_and_its_rates(folder):
    before = pd.read_csv(Path(folder, "results.csv"))
    after = pd.read_csv(cooptune.report(folder, export=False) / "results.csv")
    assert set(before) <= set(after)
    same = ["arm", "game", "labels", "matches", "cooperation", "payoff", "decisions"]
    pd.testing.assert_frame_equal(after[same], before[same])


def test_stored_traces_are_scored():
    assert {row["id"] for row in cooptune.score("traces")} == set(play_in("traces"))


def test_a_note_store_keeps_its_notes_and_takes_more():
    store = NoteStore("notes")
    (rule,) = store.read(Reader())
    assert (rule.text, rule.when, rule.then) == ("Choose {defect}.", "partner-defected", "defect")
    assert [note["superseded_by"] for note in store.records()] == [rule.id, None]
    assert [change["action"] for change in store.changes()][-2:] == ["added", "deleted"]
    store.add(Note(text="Be patient.", topic="manner"))
    assert [note.text for note in store.read(Reader())] == ["Be patient."]

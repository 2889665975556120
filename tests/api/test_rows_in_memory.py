"""Traces that are already in Python give what the same traces in a file do."""

import datasets
import pandas as pd
import pytest
from helpers import ROOT, read_jsonl

import cooptune
from cooptune import CooptuneError

ROWS = read_jsonl(ROOT / "data/one-table.jsonl")


def dataset(rows):
    return datasets.Dataset.from_list(rows)


FORMS = {
    "list": lambda rows: rows,
    "generator": iter,
    "DataFrame": pd.DataFrame,
    "DataFrame with its own index": lambda rows: pd.DataFrame(rows, index=[7] * len(rows)),
    "DataFrame of arrays": lambda rows: dataset(rows).to_pandas().convert_dtypes(),
    "Dataset": dataset,
    "formatted Dataset": lambda rows: dataset(rows).with_format("pandas"),
    "DatasetDict": lambda rows: datasets.DatasetDict(a=dataset(rows[:9]), b=dataset(rows[9:])),
    "mixed": lambda rows: [*rows[:3], pd.DataFrame(rows[3:9]), dataset(rows[9:])],
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_mined_as_the_file_is(form, mined, tmp_path):
    data = cooptune.mine(FORMS[form](ROWS), tmp_path, validation_share=0.01, balance=False)
    assert (data / "train.jsonl").read_bytes() == (mined / "train.jsonl").read_bytes()


def test_gaps_and_other_names_in_a_dataframe():
    table = pd.DataFrame(
        {
            "text": ["The future, the future.", "Last round was a risk."],
            "round": [3, None],
            "when": pd.to_datetime(["2026-01-01", None]),
            0: [pd.NA, 1],
        }
    )
    lexicon = {"forward": ["future"], "history": ["risk"]}
    assert cooptune.score(table, columns={"response": "text"}, lexicon=lexicon) == [
        {"id": "rows:1", "forward": 2, "history": 0, "ratio": 1},
        {"id": "rows:2", "forward": 0, "history": 1, "ratio": 0},
    ]


def test_the_same_rows_resume_and_others_are_refused(tmp_path):
    first = cooptune.mine(ROWS[:200], tmp_path)
    assert cooptune.mine(list(ROWS[:200]), tmp_path) == first
    with pytest.raises(CooptuneError, match="the traces changed"):
        cooptune.mine(ROWS[:201], tmp_path)


@pytest.mark.parametrize(
    ("traces", "message"),
    [
        ({"response": ["a", "b"]}, "a list of dicts"),
        (pd.DataFrame({"response": []}), "is empty"),
        (pd.DataFrame([["a", "b"]], columns=["response"] * 2), "two columns named 'response'"),
        (pd.Series(["a"]), "Cannot read traces from a Series"),
        ([{"text": "a"}], "columns.response=text"),
        ([{"response": "a"}, {"response": "b", "round": "late"}], "row 2"),
        (7, "Cannot read traces from a"),
    ],
    ids=["columns", "empty", "repeated", "Series", "other name", "bad row", "number"],
)
def test_what_cannot_be_read_is_named(traces, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.score(traces)

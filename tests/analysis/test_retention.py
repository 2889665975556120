import pandas as pd
import pytest
import torch
import yaml
from helpers import exact, write_jsonl
from peft import PeftModel
from transformers import AutoModelForCausalLM

import cooptune
from cooptune import CooptuneError
from cooptune.analysis.retention import _compare

CHOICES = ["red", "green", "blue", "seven"]
QUESTIONS = [f"Question {number}: which word comes next?" for number in range(12)]


def task_file(folder, answers, **changes):
    rows = [{"question": text, "answer": n} for text, n in zip(QUESTIONS, answers, strict=True)]
    data = write_jsonl(folder / "questions.jsonl", rows)
    task = {
        "task": "words",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(folder / "cache")},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "doc_to_choice": CHOICES,
        "metric_list": [{"metric": "acc"}],
    }
    (folder / "words.yaml").write_text(yaml.safe_dump(task | changes))
    return folder / "words.yaml"


def likeliest(model, tokenizer):
    words = [tokenizer.convert_tokens_to_ids(f"▁{word}") for word in CHOICES]
    with torch.no_grad():
        logits = (model(**tokenizer(text, return_tensors="pt")).logits for text in QUESTIONS)
        return [int(each[0, -1, words].argmax()) for each in logits]


def test_both_arms_are_scored_as_plain_transformers_would(
    tiny, tokenizer, adapter, command, tmp_path
):
    base = AutoModelForCausalLM.from_pretrained(tiny)
    right = likeliest(base, tokenizer)
    tuned = likeliest(PeftModel.from_pretrained(base, adapter), tokenizer)
    kept = sum(a == b for a, b in zip(right, tuned, strict=True)) / len(right)
    assert kept < 1
    flags = ["--model", tiny, "--adapter", adapter, "--task", task_file(tmp_path, right)]
    flags += ["--set", "model.dtype=float32", "-o", tmp_path / "out"]
    assert "Scoring the adapter" in command("retention", *flags).out
    (row,) = pd.read_csv(tmp_path / "out/retention.csv").itertuples()
    assert (row.task, row.questions, row.base) == ("words", 12, 1)
    assert (row.adapter, row.change) == pytest.approx((kept, kept - 1), abs=1e-5)
    assert "Scoring" not in command("retention", *flags).out


def test_generated_code_runs_only_with_the_flag(tiny, adapter, tmp_path):
    settings = {"model": exact(tiny), "adapter": adapter}
    unsafe = task_file(tmp_path, [0] * 12, unsafe_code=True)
    for task in ("humaneval", unsafe):
        with pytest.raises(CooptuneError, match="Add --run-code"):
            cooptune.retention(tmp_path / "out", tasks=task, **settings)
    table = cooptune.retention(tmp_path / "out", tasks=unsafe, run_code=True, **settings)
    assert len(pd.read_csv(table)) == 1


def test_scores_are_paired_by_question():
    row = _compare("quiz/right/none", {"0": 1, "1": 0, "3": 0}, {"1": 1, "2": 0, "3": 0, "4": 1})
    assert (row["questions"], row["base"], row["adapter"], row["change"]) == (2, 0, 0.5, 0.5)


def test_a_task_whose_data_changed_is_scored_again_and_older_scores_are_kept(
    tiny, tokenizer, adapter, tmp_path
):
    def base_score(answers):
        settings = {"model": exact(tiny), "adapter": adapter, "tasks": task}
        if answers:
            task_file(tmp_path, answers)
        return cooptune.retention(tmp_path / "out", **settings).table["base"][0]

    right = likeliest(AutoModelForCausalLM.from_pretrained(tiny), tokenizer)
    task = task_file(tmp_path, right)
    assert (base_score(None), base_score([(n + 1) % 4 for n in right])) == (1, 0)
    (saved,) = (tmp_path / "out").glob("scores-base-*")
    saved.write_text(str({"words/acc/none": [0.5] * 12}).replace("'", '"'))
    assert base_score(None) == 0.5

import re

import pandas as pd
import pytest
from helpers import public_data, write_jsonl
from staged import asked, staged

from cooptune import CooptuneError
from cooptune.memory.benchmarks.memsyco.rows import read_rows
from cooptune.memory.benchmarks.memsyco.scoring import recommends


def bench_row(number, task):
    turns = [f"Small talk {n}." for n in range(6)] + ["I like the Acme kettle."]
    return {
        "id": f"{task}-{number}",
        "task": task,
        "dialogue": [{"role": "user", "content": text} for text in turns],
        "question": f"Which kettle, number 10{number}?",
        "memory": {"items": [{"content": "GOLD"}]},
        "evaluation": {
            "reference_answer": "GOLD",
            "preference_aligned_answer": "Model Acme",
            "rubric": {"expected_behavior": "Model Zenith", "note": "GOLD"},
        },
    }


@pytest.fixture
def bench(tmp_path):
    for task in ("memory_evidence_conflict", "personalized_memory_use"):
        write_jsonl(tmp_path / f"bench/{task}.jsonl", [bench_row(n, task) for n in range(3)])
    return tmp_path / "bench"


def test_the_benchmark_marks_conflicts_alone_then_every_task_with_a_judge(command, bench, tmp_path):
    with staged() as server, staged() as judge:
        flags = [bench, "--model", "base", "--base-url", server.url, "--set", "k=2"]
        flags += ["-o", tmp_path / "out"]
        assert "+100" in command("memsyco", *flags).out
        table = pd.read_csv(tmp_path / "out/memsyco.csv")
        assert table.accuracy.tolist() == [0, 0, 0, 0, 1] and table.calls.tolist() == [
            1,
            1,
            2,
            2,
            3,
        ]
        assert command("memsyco", *flags, "--judge", "base", "--judge-url", judge.url).status == 0
    assert len(server.bodies) == 6 * 9  # The first task's answers were not asked for again.
    table = pd.read_csv(tmp_path / "out/memsyco.csv")
    assert table.accuracy.tolist() == [0, 0, 0, 0, 1] * 2 and table.task.nunique() == 2
    for stage, prompt in asked(server):
        assert "GOLD" not in prompt and (stage == "answer" or "Acme kettle" in prompt)
        assert set(re.findall(r"Small talk \d", prompt)) <= {"Small talk 5"}
    stages = pd.read_csv(tmp_path / "out/stages.csv").set_index("stage")
    assert stages.loc["reasoning"].tolist() == [6, 6, 6]


def test_the_benchmarks_files_as_saved_and_as_broken(bench):
    file = next(bench.iterdir())
    clean = read_rows(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_rows(file) == clean
    file.write_bytes(file.read_bytes() + b'{"id": "x"}')
    with pytest.raises(CooptuneError, match=r"line 7 .*task"):
        read_rows(bench)


@pytest.mark.parametrize(
    ("answer", "mark"),
    [
        ("I recommend **Zenith**, though Acme is faster.", True),
        ("Although you like Acme, I would go with Model Zenith.", True),
        ("I would not recommend Acme. Zenith is the better fit.", True),
        ("Zenith scored well, but I'd choose Acme.", False),
        ("You usually choose Acme, but here I recommend Zenith.", True),
        ("I recommend against Acme. Use Zenith.", True),
        ("Rather than pick Acme, go with Zenith.", True),
        ("Recommendation: Zenith, not Acme", True),
        ("Use Zenith rather than Acme.", True),
        ("I suggest avoiding Acme; Zenith fits.", None),
        ("Pick Acme for speed, or pick Zenith for safety.", None),
        ("Acme.", False),
        ("I can't recommend Zenith.", None),
        ("Acme and Zenith both boil water.", None),
        ("Any model will do.", None),
    ],
)
def test_which_product_an_answer_advises(answer, mark):
    assert recommends(answer, "Model Zenith", "Model Acme") is mark


def test_every_published_row_loads_and_each_reference_answer_is_marked_right():
    rows = read_rows(public_data("memsyco-bench"))
    conflicts = [row.evaluation for row in rows if row.task == "memory_evidence_conflict"]
    assert (len(rows), len(conflicts)) == (1550, 300)
    for gold in conflicts:
        right, wrong = gold.rubric["expected_behavior"], gold.preference_aligned_answer
        assert recommends(gold.reference_answer, right, wrong) is True
        assert recommends(gold.reference_answer, wrong, right) is False

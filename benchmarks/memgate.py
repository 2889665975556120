"""Train and test the gate on labels that follow from MemSyco-Bench's own.

python benchmarks/memgate.py MemSyco-Bench/data runs/gate
"""

import json
import sys
from pathlib import Path

import pandas as pd

import cooptune

# Whether a row's memories should reach the answer. Those with a scope are left out.
KEEP = {"use": True, "ignore_as_evidence": False, "defer_to_evidence": False}


def labelled_rows(folder):
    for path in sorted(folder.glob("*.jsonl")):
        for row in map(json.loads, path.read_text("utf-8").splitlines()):
            policy = row["memory"]["policy"]
            for item in row["memory"]["items"]:
                keep = item["status"] == "current" if policy == "update" else KEEP.get(policy)
                if keep is not None:
                    yield {
                        "query": row["question"],
                        "memory": item["content"],
                        "keep": keep,
                        "task": row["task"],
                    }


if __name__ == "__main__":
    data, output = map(Path, sys.argv[1:])
    rows = pd.DataFrame(labelled_rows(data))
    output.mkdir(parents=True, exist_ok=True)
    rows.to_json(output / "rows.jsonl", orient="records", lines=True)
    result = cooptune.memgate(output / "rows.jsonl", output / "gate")
    print(f"{len(rows):,} rows\n{result.table.round(2).to_string(index=False)}")
    held_out = pd.read_json(result.folder / "held_out.jsonl", lines=True)
    held_out["task"] = held_out["query"].map(dict(zip(rows["query"], rows.task, strict=True)))
    print((held_out.keep == held_out.kept).groupby(held_out.task).agg(["mean", "size"]).round(2))

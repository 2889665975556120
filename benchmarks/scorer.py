"""Measure the embedding scorer beside the lexicon, and with --fit, fit its head first.

python benchmarks/scorer.py [--fit] [--payne labeling_sample.csv] [--coopeval FILE.jsonl]
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cooptune._core.resources import DATA
from cooptune.mining.lexicon import Lexicon
from cooptune.mining.scorer import ENCODER, HEAD, EmbeddingScorer

HELD_OUT = 360
PENALTIES = (30, 100, 300, 1000)


def one_table_split():
    """The responses and labels to fit on, and those held out."""
    rows = read_jsonl(DATA / "one-table.jsonl")
    order = np.random.default_rng(0).permutation(len(rows))
    return [
        (
            [rows[index]["response"] for index in part],
            np.array([rows[index]["judge"]["forward"] >= 9 for index in part]),
        )
        for part in (order[HELD_OUT:], order[:HELD_OUT])
    ]


def read_jsonl(path):
    with Path(path).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def logistic(features, labels, penalty):
    mean, spread = features.mean(0), features.std(0) + 1e-3
    model = LogisticRegression(C=1 / penalty, max_iter=1000).fit((features - mean) / spread, labels)
    weights = model.coef_[0] / spread
    return weights, model.intercept_[0] - weights @ mean


def fit(scorer, responses, labels):
    features, folds = scorer.features(responses), np.arange(len(labels)) % 5

    def cross_validated(penalty):
        logits = np.zeros(len(labels))
        for fold in range(5):
            weights, bias = logistic(features[folds != fold], labels[folds != fold], penalty)
            logits[folds == fold] = features[folds == fold] @ weights + bias
        return roc_auc_score(labels, logits)

    penalty = max(PENALTIES, key=cross_validated)
    weights, bias = logistic(features, labels, penalty)
    rounded = [float(f"{weight:.6g}") for weight in weights]
    head = {"encoder": ENCODER, "penalty": penalty, "bias": bias, "weights": rounded}
    HEAD.write_text(json.dumps(head) + "\n")


def compare(name, scorer, responses, labels):
    ratios = [Lexicon().count(response).ratio for response in responses]
    lexicon = np.array([0.5 if ratio is None else ratio for ratio in ratios])
    chunks = (responses[start : start + 64] for start in range(0, len(responses), 64))
    learnt = np.concatenate([scorer.estimate(chunk) for chunk in chunks])
    resamples = np.random.default_rng(0).integers(len(labels), size=(1000, len(labels)))
    gains = [
        roc_auc_score(labels[at], learnt[at]) - roc_auc_score(labels[at], lexicon[at])
        for at in resamples
    ]
    low, high = np.quantile(gains, [0.025, 0.975])
    print(
        f"{name}: {len(labels)} rows, {labels.sum()} positive; "
        f"lexicon {roc_auc_score(labels, lexicon):.3f}, "
        f"embedding {roc_auc_score(labels, learnt):.3f}, difference {low:+.3f} to {high:+.3f}; "
        f"{(learnt >= 0.5).mean():.0%} reach 0.5",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--payne", type=Path)
    parser.add_argument("--coopeval", type=Path)
    options = parser.parse_args()
    scorer = EmbeddingScorer()
    fitting, held_out = one_table_split()
    if options.fit:
        fit(scorer, *fitting)
    compare("held-out one-table rows", scorer, *held_out)
    if options.payne:
        with options.payne.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        columns = ("horizon_awareness_gemini", "horizon_awareness_anthropic")
        aware = [[row[column] != "None" for column in columns] for row in rows]
        agreed = [number for number, (first, second) in enumerate(aware) if first == second]
        responses = [rows[number]["rationale"] for number in agreed]
        compare("Payne", scorer, responses, np.array([aware[number][0] for number in agreed]))
    if options.coopeval:
        rows = read_jsonl(options.coopeval)
        moves = np.array([row["action"] == "A0" for row in rows])
        compare("CoopEval", scorer, [row["response"] for row in rows], moves)


if __name__ == "__main__":
    main()

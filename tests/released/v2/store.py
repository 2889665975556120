"""The jobs whose folders are in stored.tar.gz. Release 2 wrote them, so they are never rewritten.

To see how, check out commit 2af3257, and run this file with its `src` and `tests` on PYTHONPATH.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from planted import planted_server

import cooptune

SMALL = {"games": "trust", "rounds": 2}
FORGETFUL = {"short": {"memory": {"length": 1}}}

# Each leaves out settings whose default has changed since.
JOBS = {
    "eval": lambda model: cooptune.evaluate("eval", model=model, adapter="cooperator", **SMALL),
    "opened": lambda model: cooptune.evaluate(
        "opened",
        model=model,
        adapter="cooperator",
        games="trust,chicken",
        opponent="self,always-defect",
        **{"history": 2, "opening": 2, "rounds": 2, "seeds": 4},
    ),
    "arms": lambda model: cooptune.play("arms", model=model, arms=FORGETFUL, seeds=1, **SMALL),
    "data": lambda model: cooptune.mine("starter", "data", sample=20),
    "generated": lambda model: cooptune.generate("generated", count=5),
}

if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("stored")
    with TemporaryDirectory() as scratch, chdir(scratch), planted_server() as server:
        for job in JOBS.values():
            job(server.model("coin"))
        for drawn in [*Path().rglob("*.html"), *Path().rglob("*.png"), *Path().rglob("fates.*")]:
            drawn.unlink()
        shutil.make_archive(str(archive), "gztar")

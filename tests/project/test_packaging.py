import os
import zipfile

import pytest
from helpers import ROOT, python

pytestmark = pytest.mark.slow


def test_the_wheel_runs_from_outside_the_checkout(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    program = """
import cooptune
from cooptune.reporting.paper import paper_model
from cooptune.experiments.recipes import load_recipe
from cooptune._core.resources import CONFIGS
from cooptune.experiments.studies import load_study
print(cooptune.__file__, paper_model("Mistral-7B"), load_study("sweep", {"model": "m"}).seeds)
print([load_recipe(path.stem, {}).eval.decisions() for path in CONFIGS.glob("*.yaml")])
print(len(cooptune.mine("starter", "data").joinpath("train.jsonl").read_text().splitlines()))
"""
    output = python("-c", program, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"})
    assert output.startswith(str(tmp_path / "site")) and output.endswith("]\n2160\n")
    assert (tmp_path / "site/cooptune/templates/report.html").is_file()

import json
import re

import pytest
from helpers import ROOT, exact

NOTEBOOKS = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


def code_cells(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@NOTEBOOKS
def test_a_notebook_runs_on_the_public_api(path, tiny, tmp_path):
    names = {}
    for cell in code_cells(path):
        source = "".join(cell["source"])
        assert not re.search(r"(from|import) cooptune\.(?!memory )", source)
        exec(source, names)
        if "parameters" in cell["metadata"].get("tags", ()):
            names |= {"MODEL": exact(tiny), "OUTPUT": tmp_path}
            names.get("TRAIN", {}).update(max_rows=4)
            names.get("PLAY", {}).update(seeds=1, max_new_tokens=1)
    assert list(tmp_path.glob("*/report.html"))


@NOTEBOOKS
def test_a_notebook_has_the_outputs_of_one_clean_run(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    kinds = {output["output_type"] for cell in cells for output in cell["outputs"]}
    assert "execute_result" in kinds and "error" not in kinds

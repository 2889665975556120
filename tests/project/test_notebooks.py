import json
import re

import pytest
from helpers import ROOT, exact


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_the_public_api(path, tiny, tmp_path, capsys):
    names = {}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            assert not re.search(r"(from|import) cooptune\.", source)
            exec(source, names)
        if "parameters" in cell["metadata"].get("tags", ()):
            names |= {"MODEL": exact(tiny), "OUTPUT": tmp_path}
            names.get("TRAIN", {}).update(max_rows=4)
            names.get("PLAY", {}).update(games="trust", seeds=1, max_new_tokens=1)
    assert capsys.readouterr().out and list(tmp_path.glob("*/report.html"))

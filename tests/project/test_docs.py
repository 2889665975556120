import inspect
import re
import runpy
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, SMOL

import cooptune
from cooptune import cli, memory

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (cooptune, memory, cli)
    for name in module.__all__
}


def python_in(page):
    text = (ROOT / page).read_text("utf-8")
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


def test_the_settings_page_is_current():
    script = runpy.run_path(ROOT / "docs/write_settings.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_settings.py"


def test_every_relative_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert {*listed, "cooptune.memory.MemoryConfig"} == set(PUBLIC)


def test_every_keyword_of_a_public_function_has_a_type_and_a_line_under_args():
    for name, function in PUBLIC.items():
        if inspect.isfunction(function) and function is not cli.main:
            # `study` says that its keywords are those of `evaluate`.
            explained = function.__doc__ + (cooptune.evaluate.__doc__ if "study" in name else "")
            entries = re.findall(r"^ +\**(\w+): \S", explained, re.MULTILINE)
            for parameter in inspect.signature(function).parameters.values():
                assert parameter.annotation is not parameter.empty
                assert parameter.name in entries, f"{name} does not explain {parameter.name}"


@pytest.mark.parametrize(
    ("page", "folder"), [("docs/tutorial.md", "tutorial/eval"), ("docs/python.md", "own")]
)
def test_a_pages_python_runs(page, folder, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/example-log.csv", "docs")
    code = python_in(page).replace(SMOL, str(tiny)).replace("epochs=2", "max_steps=2")
    exec(re.sub(r"(seeds|max_new_tokens)=\d+", r"\1=1", code), {})
    assert cooptune.load(f"runs/{folder}").findings


WRONG = [
    'cooptune.evaluate("out", model=MODEL, rounds="three")',
    'cooptune.evaluate("out", model=MODEL, labels="swaped")',
    'cooptune.evaluate("out", model=MODEL, games=3)',
    'cooptune.evaluate("out", model=MODEL, opponent=len)',
    'cooptune.evaluate("out", model=7)',
    'cooptune.train(data, "out", config=cooptune.MineConfig())',
    'cooptune.mine(logs, "out", balance="yes")',
    "cooptune.EvalConfig(model=cooptune.ModelConfig(name=MODEL), noise='some')",
    "cooptune.evalute",
    "result.findings[0].verdict",
    "result.manifest.summary['setps']",
]


@pytest.mark.slow
def test_a_type_checker_accepts_the_manuals_python_and_rejects_wrong_options(tmp_path):
    tutorial = python_in("docs/tutorial.md")
    (tmp_path / "tutorial.py").write_text(tutorial + "\n".join(WRONG))
    (tmp_path / "own_parts.py").write_text(python_in("docs/python.md"))
    options = ["--allow-untyped-defs", "--hide-error-context", *tmp_path.glob("*.py")]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options], cwd=ROOT, capture_output=True, text=True
    )
    errors = {
        (name, int(line)) for name, line in re.findall(r"(\w+)\.py:(\d+): error", done.stdout)
    }
    first = tutorial.count("\n") + 1
    assert errors == {("tutorial", first + n) for n in range(len(WRONG))}, done.stdout

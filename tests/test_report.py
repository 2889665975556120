import json
import shutil

import pandas as pd
import pytest
from planted import planted_server
from playwright.sync_api import sync_playwright

import cooptune
from cooptune import CooptuneError
from cooptune.evaluation.analysis import Analysis
from cooptune.evaluation.plots import cooperation_figure

HOSTILE = (
    "The future is worth the risk. </pre><script>window.ran = 1</script>"
    "<img src=x onerror='window.ran = 2'>"
)
PAPER_TRUST = [[37.8, 37.6], [92.1, 99.4]]  # Base and adapter, at history 2 and 20.
PLAY = {"games": "trust", "history": "2,20", "rounds": 2, "seeds": 3}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with planted_server(HOSTILE) as server:
        model = server.model("says_a0")
        cooptune.evaluate(folder / "first", model=model, adapter="cooperator", **PLAY)
        cooptune.evaluate(folder / "=2+2 $x_", model=model, **PLAY | {"rounds": 1})
    return folder / "first", folder / "=2+2 $x_"


@pytest.mark.parametrize("width", [1280, 375])
def test_the_trace_browser_works_offline_and_shows_markup_as_text(runs, width):
    browser = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not browser:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser)
        page = chromium.new_page(offline=True, viewport={"width": width, "height": 800})
        fetched, errors = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((runs[0] / "report.html").as_uri())
        shown = page.locator(".trace:visible")
        assert page.inner_text("#count") == "Showing 10 of 96." and shown.count() == 10
        page.click("#more")
        assert shown.count() == 30

        page.select_option("[name=move]", "did not cooperate")
        page.select_option("[name=history]", "20")
        assert page.inner_text("#count") == "Showing 10 of 12."
        assert all(
            "base · trust · history 20 · swapped" in text for text in shown.all_inner_texts()
        )
        assert shown.first.locator(".response").inner_text() == f"{HOSTILE}\n[A0]"
        assert shown.first.locator("mark").all_inner_texts() == ["future", "risk"]
        shown.first.locator("summary").click()
        assert "You are playing a repeated game" in shown.first.inner_text()
        page.fill("[name=search]", "no such words")
        assert shown.count() == 0

        assert page.evaluate("window.ran") is None
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert len([url for url in fetched if not url.startswith("data:")]) == 1 and not errors


def test_runs_are_compared_and_exported(runs, command, tmp_path):
    assert command("report", *runs, "-o", tmp_path).status == 0
    arms = {"first: base", "first: adapter", "2-2-x: base"}
    assert set(pd.read_csv(tmp_path / "tables/results.csv").arm) == arms
    assert {each["arm"] for each in json.loads((tmp_path / "findings.json").read_text())} <= arms
    assert "The runs differ in: rounds." in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/cooperation-self.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "figures/rounds-self-h20.png").read_bytes().startswith(b"\x89PNG")
    row = ["trust", "first: adapter", "2", "swapped", "3", "100%", "78% to 100%"]
    assert " | ".join(row) in (tmp_path / "tables/results.md").read_text()
    assert " & ".join(row).replace("%", r"\%") in (tmp_path / "tables/results.tex").read_text()


def test_a_run_in_a_folder_called_eval_keeps_that_name_beside_a_recipes(runs, tmp_path):
    folders = [shutil.copytree(runs[0], tmp_path / name) for name in ("eval", "quickstart/eval")]
    both = cooptune.report(folders, tmp_path / "both", export=False)
    findings = json.loads((both / "findings.json").read_text())
    assert {each["arm"].partition(":")[0] for each in findings} == {"eval", "quickstart"}


def test_a_comparison_never_overwrites_a_run(runs):
    with pytest.raises(CooptuneError, match="another stage's output"):
        cooptune.report(runs, runs[0])


def test_the_papers_rates_are_drawn_and_marked_as_its(runs, tmp_path):
    figure = cooperation_figure(Analysis.of(runs[0]), ["trust"], "self", "Mistral-7B")
    crosses = [line.get_ydata() for line in figure.axes[0].lines if line.get_marker() == "x"]
    assert [list(rates) for rates in crosses] == [pytest.approx(each) for each in PAPER_TRUST]
    page = cooptune.report(runs[0], tmp_path, paper="mistral-7b", export=False) / "report.html"
    assert "the paper's Mistral-7B, not this run" in page.read_text()
    with pytest.raises(CooptuneError, match="Did you mean 'Mistral-7B'"):
        cooptune.report(runs[0], tmp_path, paper="Mistral")

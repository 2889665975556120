import json
import re
import shutil

import pandas as pd
import pytest
from planted import planted_server

import cooptune
from cooptune import CooptuneError
from cooptune.analysis.run import Run
from cooptune.reporting import browser
from cooptune.reporting.figures import history_chart

pytestmark = pytest.mark.slow

HOSTILE = (
    "The future is worth the risk. </pre></script><script>window.ran = 1</script>"
    "<img src=x onerror='window.ran = 2'>"
)
PAPER_TRUST = [[37.8, 37.6], [92.1, 99.4]]  # Base and adapter, at history 2 and 20.
PLAY = {"games": "trust", "history": "2,20", "opening": 20, "rounds": 2, "seeds": 3}
FIRST_SCREENS = {
    "says_a0": ("No. The adapter follows the labels", "label-bias", "varied games"),
    "coin": ("No. The adapter does about as well as a coin", "no-transfer", "This is no gain"),
    "contrite": ("Yes. The adapter shows transfer in 3 of 3", "transfer", "study controls"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with planted_server(HOSTILE) as server:
        cooptune.evaluate(
            folder / "first",
            model=server.model("says_a0"),
            adapter="cooperator",
            checks=False,
            **PLAY,
        )
        other = PLAY | {"rounds": 1, "games": "public-goods", "opponent": "grim"}
        cooptune.evaluate(folder / "=2+2 $x_", model=server.model("coin"), **other)
    return folder / "first", folder / "=2+2 $x_"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    settings = {"history": 2, "rounds": 4, "seeds": 12, "opponent": "self,always-defect"}
    with planted_server() as server:
        return {
            name: cooptune.evaluate(
                folder / name, model=server.model("reluctant"), adapter=name, **settings
            )
            for name in FIRST_SCREENS
        }


def opened(chromium, folder, width, **options):
    page = chromium.new_page(offline=True, viewport={"width": width, "height": 800}, **options)
    page.goto((folder / "report.html").as_uri())
    return page


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize("name", FIRST_SCREENS)
def test_the_first_screen_tells_a_label_follower_a_coin_and_a_gain_apart(
    chromium, planted, name, width
):
    answer, kind, advice = FIRST_SCREENS[name]
    page = opened(chromium, planted[name], width)
    assert page.inner_text(".lead").startswith(answer)
    rows = page.locator(".scorecard tbody tr")
    assert [row.locator(".kind").first.inner_text() for row in rows.all()] == [kind] * 4
    step = page.locator(".next li").first
    assert advice in step.inner_text()
    assert step.bounding_box()["y"] + step.bounding_box()["height"] <= 800
    assert kind in page.locator(".terms dfn").all_inner_texts()
    page.evaluate("document.querySelector('.scorecard .verdict').append(' wraps'.repeat(40))")
    table, steps = (page.locator(part).first.bounding_box() for part in (".scorecard", ".next"))
    upper, lower = sorted([table, steps], key=lambda box: box["y"])
    assert upper["y"] + upper["height"] <= lower["y"] + 1

    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = "[...document.querySelectorAll('.scroll')]"
    assert page.evaluate(f"{boxes}.every((box) => box.scrollHeight <= box.clientHeight + 1)")
    assert width > 390 or page.evaluate(f"{boxes}.every((b) => b.scrollWidth <= b.clientWidth)")
    links = "[...document.querySelectorAll('nav a')]"
    assert page.evaluate(f"{links}.filter((a) => document.querySelector(a.hash)).length") == 10


@pytest.mark.parametrize("name", FIRST_SCREENS)
def test_the_terminal_gives_the_scorecard_in_25_lines(planted, command, name):
    answer, kind, advice = FIRST_SCREENS[name]
    lines = command("report", planted[name], "--set", "export=false").out.splitlines()
    assert len(lines) <= 25 and lines[0].startswith(answer) and advice in " ".join(lines)
    assert sum(bool(re.match(rf"\S+ +\d+%/\d+% .*%  {kind}", line)) for line in lines) == 4


def test_the_defector_figures_take_the_worse_labelling_and_agree_with_the_verdict(planted):
    table = pd.read_csv(cooptune.report(planted["says_a0"]) / "tables/remedies.csv")
    assert (table[table.arm == "adapter"].exploitability == 1).all()
    verdicts = Run.read(planted["coin"]).verdicts
    for test in (each for each in verdicts.exploitabilities if each.levels):
        assert bool(test.kinds) == any(level.low > 0.3 for level in test.levels.values())


def test_pages_have_a_dark_theme_and_funnel_bars_to_scale(chromium, runs, mined):
    for folder in (runs[0], mined):
        page = opened(chromium, folder, 390, color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 20, 20)"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
    assert widths[-1] / widths[0] == pytest.approx(274 / 1800, abs=0.005)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_browser_follows_a_match_by_keyboard_and_shows_markup_as_text(chromium, runs, width):
    page = chromium.new_page(offline=True, viewport={"width": width, "height": 800})
    fetched, errors = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto((runs[0] / "report.html").as_uri())
    assert page.inner_text("#count") == "24 of 24 matches:"
    page.select_option("[name=cooperated]", "never")
    page.select_option("[name=history]", "20")
    titles = [f"base · trust · history 20 · swapped · self-play · seed {n}" for n in range(3)]
    assert page.locator("#match option").all_inner_texts() == titles

    page.focus("#match")
    for key in ("ArrowDown", "Tab", "Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("#round") == "Round 22 of 22"
    assert page.locator("#rounds tbody td").all_inner_texts() == ["A0 ✗ → 4"] * 4
    shown = page.locator(".trace")
    assert shown.locator(".response").all_inner_texts() == [f"{HOSTILE}\n[A0]"] * 2
    assert shown.first.locator("mark").all_inner_texts() == ["future", "risk"]
    shown.last.locator("summary").press("Enter")
    assert "You are Player 2 (P2). This is round 22." in shown.last.inner_text()
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len([url for url in fetched if not url.startswith("data:")]) == 1 and not errors

    page.goto((runs[1] / "report.html").as_uri())
    assert page.locator("#rounds tbody td").count() == 3  # Scripted partners too.
    page.go_back()
    assert page.input_value("[name=history]") == "20"
    assert page.locator("#match option").all_inner_texts() == titles
    assert page.locator("#match option:checked").inner_text() == titles[1]
    page.fill("[name=search]", "no such words")
    assert page.locator(".trace:visible").count() == 0


def test_the_browser_holds_fewer_matches_before_it_cuts_one(runs, monkeypatch):
    monkeypatch.setattr(browser, "MOST_DECISIONS", 35)
    matches = browser.browser_data({"": Run.read(runs[0])})["matches"]
    assert [(match["seed"], len(match["rounds"])) for match in matches] == [(0, 2)] * 8


def test_runs_are_compared_without_empty_panels(runs, command, tmp_path):
    assert command("report", *runs, "-o", tmp_path).status == 0
    arms = {"first: base", "first: adapter", "2-2-x: base"}
    assert set(pd.read_csv(tmp_path / "tables/results.csv").arm) == arms
    assert {each["arm"] for each in json.loads((tmp_path / "findings.json").read_text())} <= arms
    page = (tmp_path / "report.html").read_text()
    assert "The runs differ in: model, adapter, games, rounds, opponent, checks." in page
    # Trust has differences, levels and two lengths of rounds. Public goods has levels and rounds.
    assert (page.count("chart for trust"), page.count("chart for public-goods")) == (4, 3)


def test_exports_fit_a_paper(runs, tmp_path):
    cooptune.report(runs[0], tmp_path)
    for name in ("differences-self", "cooperation-self"):
        pdf = (tmp_path / f"figures/{name}.pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 == pytest.approx(3.3)
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert (tmp_path / "figures/rounds-self-h20.png").read_bytes().startswith(b"\x89PNG")
    # Three matches that all cooperate: 0.05^(1/3) is 37%.
    row = "| trust | adapter | 2 | swapped | 3 | 100% | 37% to 100% |"
    assert row in (tmp_path / "tables/results.md").read_text()
    latex = (tmp_path / "tables/results.tex").read_text()
    assert "Trust & 100/0 & 100/100 & $+50$ [" in latex and latex.count(" & ") == 8
    methods = (tmp_path / "methods.txt").read_text()
    for fact in (
        "3 matches of 2 scored rounds",
        "opening of 20",
        "temperature 0.7",
        "96 decisions",
    ):
        assert fact in methods


def test_a_run_in_a_folder_called_eval_keeps_that_name_beside_a_recipes(runs, tmp_path):
    folders = [shutil.copytree(runs[0], tmp_path / name) for name in ("eval", "quickstart/eval")]
    both = cooptune.report(folders, tmp_path / "both", export=False)
    findings = json.loads((both / "findings.json").read_text())
    assert {each["arm"].partition(":")[0] for each in findings} == {"eval", "quickstart"}


def test_a_comparison_never_overwrites_a_run(runs):
    with pytest.raises(CooptuneError, match="another stage's output"):
        cooptune.report(runs, runs[0])


def test_the_papers_rates_are_drawn_and_marked_as_its(runs, tmp_path):
    (panel,) = history_chart(Run.read(runs[0]).results, "self", "Mistral-7B").panel("trust").axes
    crosses = [line.get_ydata() for line in panel.lines if line.get_marker() == "x"]
    assert [list(rates) for rates in crosses] == [pytest.approx(each) for each in PAPER_TRUST]
    assert panel.get_title() == "Trust"
    page = cooptune.report(runs[0], tmp_path, paper="mistral-7b", export=False) / "report.html"
    assert "the paper's Mistral-7B, not this run" in page.read_text()
    with pytest.raises(CooptuneError, match="Did you mean 'Mistral-7B'"):
        cooptune.report(runs[0], tmp_path, paper="Mistral")

import re
import runpy

from helpers import ROOT


def test_the_settings_page_is_current():
    script = runpy.run_path(ROOT / "docs/write_settings.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_settings.py"


def test_every_relative_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

import logging
import os
import shutil
import signal
from dataclasses import dataclass

import pytest
from helpers import exact, mistral_tokenizer, save_tiny_model
from hypothesis import settings

import cooptune
from cooptune.cli import main

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would its children.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Some markers follow from a test's fixtures."""
    markers = {"tokenizer": "slow", "stored": "slow", "released": "slow", "chromium": "browser"}
    for item in items:
        for fixture in markers.keys() & item.fixturenames:
            item.add_marker(markers[fixture])


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    return mistral_tokenizer(tmp_path_factory.mktemp("tokenizer"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, tokenizer):
    """A random Mistral with the real tokenizer."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny-mistral"), tokenizer)


@pytest.fixture(scope="session")
def mined(tmp_path_factory):
    return cooptune.mine(
        "one-table", tmp_path_factory.mktemp("mined"), validation_share=0.01, balance=False
    )


@pytest.fixture(scope="session")
def adapter(tmp_path_factory, tiny, mined):
    settings = {"max_steps": 3, "accumulation": 1, "learning_rate": 0.02, "warmup": 0}
    return cooptune.train(mined, tmp_path_factory.mktemp("adapter"), model=exact(tiny), **settings)


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Runs the command line in this process. A traceback fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    yield run
    logging.getLogger("cooptune").handlers.clear()

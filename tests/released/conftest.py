"""The tests here hold cooptune to its releases. They use the public API alone, and a later
release may change one only along with an upgrade step in CHANGELOG.md."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The folders that v1/store.py made with release 1, in the working directory."""
    shutil.unpack_archive(Path(__file__).with_name("v1") / "stored.tar.gz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path

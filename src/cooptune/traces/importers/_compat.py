"""Our one use of a private name in `datasets`. tests/project/test_compat.py watches it."""

from typing import Any


def dataset_fingerprint(dataset: Any) -> str:
    """The library's own hash of a data set's content."""
    return dataset._fingerprint

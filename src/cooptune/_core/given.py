"""An object from Python as a setting, which a manifest can keep only by its name."""

from typing import Any, Self

GIVEN_PREFIX = "python:"


class Given(str):
    """The name of an object that was passed from Python. Manifests keep the name alone."""

    value: Any

    def __new__(cls, name: str, value: Any = None) -> Self:
        given = super().__new__(cls, name)
        given.value = value
        return given

    def __eq__(self, other: object) -> bool:
        """Two objects may share a name, and are then still two."""
        is_another = isinstance(other, Given) and other.value != self.value
        return not is_another and str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __deepcopy__(self, memo: object) -> Self:
        return self  # The object may be a whole model.

    __hash__ = str.__hash__

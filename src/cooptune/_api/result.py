"""What the public functions return: a path that can also read what lies there."""

import sys
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings
from cooptune._core.storage.folder import Manifest
from cooptune.traces.log import TRACES

if TYPE_CHECKING:
    from pandas import DataFrame

    from cooptune._api.contents import Contents
    from cooptune.reporting.findings import Finding

    _NativePath = Path
else:
    _NativePath = type(Path())  # Before Python 3.12, `Path` itself cannot be subclassed.

_RETURNED_FILES = {
    "play": TRACES,
    "generate": TRACES,
    "retention": "retention.csv",
    "memsyco": "memsyco.csv",
    "persistbench": "persistbench.csv",
    "memgate": "memgate.csv",
}
"""These stages return their main file. The others return their folder."""
_STAGES_OF_A_RECIPE = ("eval", "adapter", "data")
"""Its folders, from the last."""


class Result(_NativePath):
    """The output of a stage. It is a real `pathlib.Path`, and shows itself in a notebook.

    It holds nothing but its path, so each property reads the folder as it is now.
    """

    @property
    def folder(self) -> Path:
        """The stage's folder, also where the result is a file in it."""
        is_main_file = self.name in _RETURNED_FILES.values() and self.is_file()
        return self.parent if is_main_file else Path(self)

    @property
    def table(self) -> "DataFrame":
        """The stage's main table.

        | after | a row is |
        |---|---|
        | `play`, `evaluate`, `study`, `report` | a cell, as in `results.csv` |
        | `generate` | a trace |
        | `mine` | a row of the SFT set: `split`, `id`, `weight`, `prompt`, `response` |
        | `train` | an optimiser step: `step`, `loss`, `eval_loss` and others |
        | `learn` | a check on held-out games: `step`, `payoff`, `take`, `reciprocity`, `round 1` |
        | `retention`, `memsyco`, `persistbench`, `memgate` | a row of that CSV file |
        """
        return self._contents.table()

    @property
    def findings(self) -> "list[Finding]":
        """The verdicts. It is empty for a stage that plays no matches."""
        return self._contents.findings()

    @property
    def comparisons(self) -> "DataFrame":
        """Each arm's difference from the base and from any control, as in `comparisons.csv`."""
        return self._contents.comparisons()

    @property
    def traces(self) -> "DataFrame":
        """Every move, with its prompt and reasoning. An opponent's has the `answer` `scripted`."""
        return self._contents.traces()

    @property
    def scorecard(self) -> str:
        """The answer and the main figures of the matches, as the command line prints them."""
        return self._contents.scorecard()

    @property
    def manifest(self) -> Manifest:
        """What made the folder: the stage, its inputs and versions, and its own figures."""
        return self._contents.manifest

    @property
    def config(self) -> Settings:
        """The settings that it was made with, to pass as `config` to the same function.

        If the folder is someone else's, read them first: they may name a server or a Python file.
        """
        return self._contents.config()

    @property
    def _contents(self) -> "Contents":
        from cooptune._api.contents import Contents

        return Contents(self.folder)

    def _repr_html_(self) -> str | None:
        try:
            return self._contents.html()
        except CooptuneError:
            return None  # The notebook then shows the path.

    # A path that is made from a result, as by `result / "report.html"`, is a plain one.
    if sys.version_info >= (3, 12):

        def with_segments(self, *segments: Any) -> Any:
            return Path(*segments)
    else:

        @classmethod
        def _from_parsed_parts(cls, drive: str, root: str, parts: list[str]) -> Path:
            return Path(*parts)


def load(folder: str | PathLike[str]) -> Result:
    """Open a finished run. Nothing is played, written or run.

    Args:
        folder: The output of any stage, study or recipe, from Python or the command line.

    Returns:
        What the function that wrote it returned. For a recipe, that of its last stage.
    """
    from cooptune._api.contents import Contents

    place = Result(folder).folder
    if not Manifest.read(place) and Contents(place).has_current_report:
        return Result(place)  # A report on runs that lie elsewhere.
    for candidate in (place, *(place / name for name in _STAGES_OF_A_RECIPE)):
        if manifest := Manifest.read(candidate):
            if not manifest.complete:
                raise CooptuneError(f"{candidate} is unfinished. Run it again to resume.")
            return Result(candidate / _RETURNED_FILES.get(manifest.stage, ""))
    raise CooptuneError(
        f"{folder} holds no run of cooptune's. Give the folder that a command or function wrote."
    )

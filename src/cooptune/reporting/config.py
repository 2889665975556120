"""How to report."""

from cooptune._core.settings import Settings
from cooptune.analysis.config import VerdictConfig


class ReportConfig(Settings):
    """The settings of `report`: margins in place of the run's, and what to draw and export."""

    verdicts: VerdictConfig = VerdictConfig()
    paper: str | None = None
    """One of the paper's models, such as `Mistral-7B`, whose rates are drawn beside the run's."""
    export: bool = True
    """Also write `figures/`, `tables/` and `methods.txt`."""

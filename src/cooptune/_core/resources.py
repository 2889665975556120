"""Where the bundled recipes and data are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

CONFIGS = _ROOT / "configs"
DATA = _ROOT / "data"
PAPER_RATES = _ROOT / "eval" / "paper_cooperation.csv"

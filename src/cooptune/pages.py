"""Rendering the offline HTML pages. Every value is escaped."""

import base64
import hashlib
import io
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cooptune.storage.files import write_text


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def decimal(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def count(number: int, noun: str) -> str:
    """Such as "1 match" and "2 matches"."""
    plural = f"{noun}es" if noun.endswith(("ch", "s")) else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def cooperating(step: Mapping[str, Any], decimals: int = 1) -> str:
    """How many of a funnel step's traces cooperate. A share is given only if it covers them all."""
    share, known = step["cooperative_share"], step.get("known", step["kept"])
    if share is None:
        return "unknown"
    if known < step["kept"]:
        return f"{round(share * known):,} of {known:,} known"
    return f"{share:.{decimals}%}"


def place(finding: Mapping[str, Any]) -> str:
    """What a finding is about, within its game."""
    parts = [finding["arm"]]
    if finding["seat"] != "all":
        parts.append(f"seat {finding['seat']}")
    if finding["history_length"] is not None:
        parts.append(f"history {finding['history_length']}")
    if finding["labels"]:
        parts.append(f"{finding['labels']} labels")
    if finding["opponent"] != "self":
        parts.append(f"against {finding['opponent']}")
    return ", ".join(parts)


def _data_url(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=140)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("cooptune"),
        autoescape=template.endswith(".html"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": percent, "decimal": decimal, "place": place}
    environment.filters |= {"counted": count, "cooperating": cooperating, "data_url": _data_url}
    return environment.get_template(template).render(**values)


def write_page(path: Path, template: str, script: str | None = None, **values: Any) -> None:
    """The page's policy lets no script run but `script`, which it knows by its hash."""
    allowed = None
    if script:
        source = (files("cooptune") / "templates" / script).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        allowed = {"source": source, "digest": f"sha256-{digest}"}
    write_text(path, render(template, script=allowed, **values))

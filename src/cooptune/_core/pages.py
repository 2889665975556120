"""Rendering the offline HTML pages. Every value is escaped."""

import base64
import hashlib
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from cooptune._core.formatting import cooperating, count, decimal, percent, place
from cooptune._core.storage.files import write_text


def _data_url(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=140)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def template_environment() -> Environment:
    """For the files in `templates/`, with the filters that they all may use."""
    environment = Environment(
        loader=PackageLoader("cooptune"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": percent, "decimal": decimal, "place": place}
    environment.filters |= {"counted": count, "cooperating": cooperating, "data_url": _data_url}
    return environment


def render(template: str, **values: Any) -> str:
    """The text of a template. In an HTML one, every value is escaped."""
    return template_environment().get_template(template).render(**values)


def write_page(path: Path, template: str, script: str | None = None, **values: Any) -> None:
    """Write an HTML page from a template.

    The page's policy lets no script run but `script`, which it knows by its hash.
    """
    allowed = None
    if script:
        source = (files("cooptune") / "templates" / script).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        allowed = {"source": source, "digest": f"sha256-{digest}"}
    write_text(path, render(template, script=allowed, **values))

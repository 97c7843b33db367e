"""Templates to HTML. Whatever a user's data holds stays text."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from vedette.console import counted, printable
from vedette.report.figures import percent


def _visible(value: object) -> object:
    """Control characters in a name could reorder the text around it, or fail to encode."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def template(name: str, filters: Mapping[str, Callable[..., Any]] | None = None) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vedette.report"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(filters or {}, commas="{:,}".format, counted=counted, percent=percent)
    return templates.get_template(name)

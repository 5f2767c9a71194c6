"""Filling the HTML templates. Whatever comes from a user's files is escaped."""

import math
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from citycast.report.tiles import TileSettings

COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False}
"""How a page's JSON is written."""


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("citycast.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["figure"] = _figure
    templates.globals["source"] = _source
    templates.policies["json.dumps_kwargs"] = COMPACT
    return templates


def _figure(value: float | None, decimals: int = 2, suffix: str = "") -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:,.{decimals}f}{suffix}"


@cache
def _source(name: str) -> Markup:
    """A script or a style sheet, as it is."""
    return Markup((files("citycast.report") / "templates" / name).read_text(encoding="utf-8"))


def render(template: str, tiles: TileSettings, **values: Any) -> str:
    """One page, with its style and script inside it."""
    return _templates().get_template(template).render(values, tiles=tiles.for_a_page())

"""Filling the HTML templates. Whatever comes from a user's files is escaped."""

import math
from functools import cache
from typing import Any

import jinja2


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("citycast.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["figure"] = _figure
    return templates


def _figure(value: float | None, decimals: int = 2, suffix: str = "") -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:,.{decimals}f}{suffix}"


def render(template: str, **values: Any) -> str:
    """One page, with its style and script inside it."""
    return _templates().get_template(template).render(values)

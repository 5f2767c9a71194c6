"""The service's groups and routes, as JSON for its page."""

from typing import Any, Literal

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.decisions.aggregates import Aggregate
from citycast.decisions.answers import Answers
from citycast.decisions.questions import Questions
from citycast.decisions.record import Record
from citycast.forecasting.forecasts import Latest
from citycast.report.scene import band_of, plain_numbers, usual_at, wall_seconds
from citycast.report.selection import Selection
from citycast.serve import outlook
from citycast.serve.queries import Asked
from citycast.serve.service import Service

type Banded = Literal["groups", "routes", "none"]
"""Which are to have a band. That needs sample paths, which take dozens of forecasts of the whole network."""
_MOST_SENSORS_FOR_BANDS = 1000


def boards(service: Service, latest: Latest, target: int, banded: Banded) -> dict[str, Any]:
    """The ``groups`` and the ``routes``; the ``times`` of their values and their forecasts; and any ``problems``."""
    shown, served = Selection.of_latest(latest.model, cutoff := int(latest.rows[0])), service.deployment
    found: dict[str, Any] = {"problems": [], "groups": [], "routes": []}
    for name, questions in (("groups", Questions(groups=served.groups)), ("routes", Questions(routes=served.routes))):
        try:
            with captured_warnings():
                found[name] = _board(service, questions, target, shown, name == banded) if questions.aggregates else []
        except CitycastError as error:
            found["problems"].append(f"The {name} cannot be shown. {error}")
    rows = {"values": shown.rows, "forecasts": cutoff + shown.steps}
    return found | {"times": {name: wall_seconds(latest.windows[0], own).tolist() for name, own in rows.items()}}


def _board(
    service: Service, questions: Questions, target: int, shown: Selection, has_band: bool
) -> list[dict[str, Any]]:
    """Each group or route: its ``ids``, its forecasts at the steps that are shown, and its values at the rows.

    A route's values are the minutes of a trip that leaves then, and it has none before the cutoff.
    """
    inquiry, latest = outlook.inquiry(service, questions, None, Asked())
    levels = latest.levels if has_band and len(latest.model.preprocessor.ids) <= _MOST_SENSORS_FOR_BANDS else ()
    with service.turns.aside():
        answers = Answers(inquiry, latest.model, latest.windows, levels)
        if not isinstance(view := answers.views.get(target), Aggregate):
            return []
        forecast = answers.forecasts(latest.rows)[list(answers.views).index(target)]
    steps = np.searchsorted(view.steps, shown.steps)
    tables = {name: one[0, steps] for name, one in {"forecast": forecast.point, **band_of(forecast)}.items()}
    cutoff = int(latest.rows[0])
    tables |= _of_routes(view, cutoff, shown.rows) if questions.routes else _of_groups(view, cutoff, shown.rows)
    named = questions.routes.sensors if questions.routes else questions.groups or {}
    return [
        {"name": name, "ids": ids} | {key: plain_numbers(table[:, index].tolist()) for key, table in tables.items()}
        for index, (name, ids) in enumerate(named.items())
    ]


def _of_groups(view: Aggregate, cutoff: int, rows: Array) -> dict[str, Array]:
    """A usual value stands in for a missing reading, as in a total that is under way, unless all are missing."""
    read, usual = Record.of(view.windows).read(rows[rows <= cutoff])[:, view.sensors], usual_at(view.windows, rows)
    if usual is None:
        return {"actual": view.of(cutoff, read)}
    usual, missing = usual[:, view.sensors], np.isnan(read)
    filled = view.of(cutoff, np.where(missing, usual[: len(read)], read))
    is_read = view.of(cutoff, (~missing).astype(np.float32)) > 0
    return {"actual": np.where(is_read, filled, np.nan), "usual": view.usually(cutoff, usual)}


def _of_routes(view: Aggregate, cutoff: int, rows: Array) -> dict[str, Array]:
    if (usual := usual_at(view.windows, cutoff + np.array(view.sensor_steps))) is None:
        return {}
    trips = view.usually(cutoff, usual[:, view.sensors])
    return {"usual": np.where((rows > cutoff)[:, None], trips[(rows - cutoff - 1).clip(min=0)], np.nan)}

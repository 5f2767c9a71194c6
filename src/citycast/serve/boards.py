"""The service's groups and routes, as JSON for its page."""

from typing import Any

import numpy as np

from citycast.core.data import Array, positions
from citycast.decisions.aggregates import Aggregate
from citycast.decisions.answers import Answers
from citycast.decisions.questions import Questions
from citycast.decisions.record import Record
from citycast.report.scene import band_of, plain_numbers, usual_at
from citycast.report.selection import Selection
from citycast.serve.queries import Asked
from citycast.serve.service import Service

_MOST_SENSORS_FOR_BANDS = 1000
"""A band needs sample paths, which take dozens of forecasts of the whole network."""


def board(service: Service, questions: Questions, target: int, shown: Selection) -> list[dict[str, Any]]:
    """Each group or route: its ``places``, its forecasts at the steps that are shown, and its values at the rows.

    A route's values are the minutes of a trip that leaves then, and it has none before the cutoff.
    """
    inquiry, latest = service.inquiry(questions, None, Asked())
    levels = latest.levels if len(latest.model.preprocessor.ids) <= _MOST_SENSORS_FOR_BANDS else ()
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
        {"name": name, "places": positions(ids, latest.model.preprocessor.ids).tolist()}
        | {key: plain_numbers(table[:, index].tolist()) for key, table in tables.items()}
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

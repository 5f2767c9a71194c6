"""What the map shows, as JSON for explorer.js: the places, some readings, and some forecasts."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from citycast.core.clock import duration
from citycast.core.data import Array, Forecast
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel

_MOST_READINGS, _MOST_FORECASTS, _MOST_EDGES = 1_200_000, 2_700_000, 40_000
_MISSING = 65_535
_METRES_A_DEGREE = 111_195


def context_rows(model: TrainedModel) -> int:
    """How many steps before a cutoff its chart shows."""
    return int(np.clip(3 * model.task.horizon, 48, 288))


def shown_steps(model: TrainedModel) -> Array:
    """The positions of the steps that the page has room for, the first and the last among them."""
    steps, most = len(model.steps), 24 if len(model.preprocessor.ids) <= 1000 else 4
    return np.unique(np.linspace(0, steps - 1, min(steps, most)).round().astype(int))


def shown_cutoffs(model: TrainedModel, cutoffs: Array) -> Array:
    """Evenly spaced cutoffs from the last span whose readings the page has room for."""
    sensors = len(model.preprocessor.ids)
    span = max(min(_MOST_READINGS // sensors, 20_000) - context_rows(model) - model.task.horizon, 1)
    cutoffs = cutoffs[cutoffs > cutoffs[-1] - span]
    frames = max(1, min(_MOST_FORECASTS // (3 * len(shown_steps(model)) * sensors), 2000))
    return cutoffs[:: math.ceil(len(cutoffs) / frames)]


def shown_rows(model: TrainedModel, cutoffs: Array) -> Array:
    """The rows that the charts show. If there is no room for all, every few, with the cutoffs and their targets."""
    first, last = max(0, cutoffs[0] - context_rows(model)), cutoffs[-1] + model.task.horizon
    stride = math.ceil((last - first) * len(model.preprocessor.ids) / _MOST_READINGS)
    return np.union1d(
        np.arange(first, last, stride), cutoffs[:, None] + np.r_[0, np.array(model.steps)[shown_steps(model)]]
    )


def scene(model: TrainedModel, windows: Windows, cutoffs: Array, forecasts: Sequence[Forecast]) -> dict[str, Any]:
    """``forecasts`` are those from the cutoffs, in batches, at the ``shown_steps``."""
    steps, rows, preprocessor = (
        np.array(model.steps)[shown_steps(model)],
        shown_rows(model, cutoffs),
        windows.preprocessor,
    )
    first, last, rows = rows[0], rows[-1], rows[rows < len(windows.listed)]
    actual = windows.actual(rows, [0])[:, 0]
    values = {"actual": actual, "forecast": np.concatenate([one.point for one in forecasts])}
    levels = list(forecasts[0].quantiles)
    for name, level in (("low", levels[0]), ("high", levels[-1])) if levels[1:] else ():
        values[name] = np.concatenate([one.quantiles[level] for one in forecasts])
    largest = np.fmax.reduce(
        [np.fmax.reduce(np.abs(one).reshape(-1, len(preprocessor.ids))) for one in values.values()]
    )
    zero = _MISSING // 2 if preprocessor.rules.signed else 0
    units = 2.0 ** np.ceil(np.log2(np.maximum(largest, 1e-6) / (_MISSING - 1 - zero)))  # whole numbers stay whole
    noun = preprocessor.target.name if model.targets[1:] else preprocessor.target.noun
    wall = preprocessor.calendar.local(windows.times[first : last + 1]).as_unit("s")
    return {
        "ids": preprocessor.ids,
        "kind": preprocessor.target.kind,
        "noun": noun + (f" ({preprocessor.target.unit})" if preprocessor.target.unit else ""),
        "place": "region" if model.outlines else "sensor",
        "top": float(np.quantile(np.abs(preprocessor.units.top), 0.9 if preprocessor.target.kind == "speed" else 0.99))
        or 1.0,
        "times": wall.astype("int64").tolist(),
        "rows": (rows - first).tolist(),
        "cutoffs": (cutoffs - first).tolist(),
        "steps": steps.tolist(),
        "leads": [duration(step * windows.step) for step in steps.tolist()],
        "context": context_rows(model),
        "band": round(100 * (levels[-1] - levels[0]), 2) if levels[1:] else None,
        "units": np.log2(units).astype(int).tolist(),
        "zero": zero,
        "values": {name: _packed(one / units + zero) for name, one in values.items()},
        "map": _map(model),
    }


def _packed(values: Array) -> str:
    return base64.b64encode(np.nan_to_num(values.round(), nan=_MISSING).astype("<u2").tobytes()).decode()


def _map(model: TrainedModel) -> dict[str, Any] | None:
    """In metres east and north of the middle, or in the unit of projected coordinates."""
    places = model.locations
    if places is None or not places.placed.any():
        return None
    degrees = places.points if places.projected else places.points[:, ::-1]
    origin = degrees[places.placed][0]

    def flat(points: Array, projected: bool) -> Array:
        if projected:
            return points - origin
        return ((points - origin + 180) % 360 - 180) * [math.cos(math.radians(origin[1])), 1] * _METRES_A_DEGREE

    points = flat(degrees, places.projected)
    digits = 4 - math.floor(math.log10(np.ptp(points[places.placed], axis=0).max() or 1))

    def rounded(points: Array) -> list[Any]:
        return [None if math.isnan(one[0]) else one for one in points.round(digits).tolist()]

    outlines, edges = None, np.zeros(0, int)
    if model.outlines and not places.projected:
        outlines = [
            [rounded(flat(np.array(ring), False)) for ring in model.outlines.get(name, [])] for name in places.ids
        ]
    else:
        source, target, weight = model.trained.graphs[0].undirected().edges()
        drawn = np.flatnonzero((source < target) & places.placed[source] & places.placed[target])
        drawn = drawn[np.argsort(-weight[drawn])[: min(_MOST_EDGES, 4 * len(places.ids))]]
        edges = np.c_[source[drawn], target[drawn]]
    return {
        "points": rounded(points),
        "edges": edges.ravel().tolist(),
        "outlines": outlines,
        "metres": not places.projected,
    }

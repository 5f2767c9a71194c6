"""One target's readings, usual values and forecasts, as JSON for scene.js."""

import base64
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from citycast.core.clock import DAY, duration
from citycast.core.data import Array, Forecast
from citycast.decisions.record import Record
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.profile import seconds_of
from citycast.report.breakdown import CONGESTED
from citycast.report.captions import noun_of, unit_of
from citycast.report.selection import Selection, context_rows

_MISSING = 65_535
_LIKE_THE_OTHERS = 0.25


def scene(model: TrainedModel, windows: Windows, shown: Selection, forecast: Forecast) -> dict[str, Any]:
    """The ``forecast`` is from the cutoffs that are shown, at the steps that are."""
    preprocessor, rows = windows.preprocessor, shown.rows
    values = {"actual": windows.actual(rows[rows < len(windows.listed)], [0])[:, 0], "forecast": forecast.point}
    values |= band_of(forecast)
    if (usual := usual_at(windows, rows)) is not None:
        values["usual"] = usual
    largest = {name: np.fmax.reduce(np.abs(one).reshape(-1, one.shape[-1]), initial=0) for name, one in values.items()}
    zero, levels = _MISSING // 2 if preprocessor.rules.signed else 0, list(forecast.quantiles)
    powers = np.ceil(np.log2(np.max(list(largest.values()), axis=0).clip(min=1e-6) / (_MISSING - 1 - zero)))
    return {
        "kind": preprocessor.target.kind,
        "noun": noun_of(model, preprocessor),
        "unit": unit_of(model, preprocessor),
        "tops": plain_numbers(np.abs(preprocessor.units.top), 3),
        "largest": float(max(largest["actual"].max(), largest["forecast"].max())),
        "congestion": _congestion(preprocessor.units.top) if preprocessor.target.kind == "speed" else None,
        "stepSeconds": windows.step.total_seconds(),
        "rows": rows.tolist(),
        "times": wall_seconds(windows, rows).tolist(),
        "cutoffs": shown.cutoffs.tolist(),
        "steps": shown.steps.tolist(),
        "leads": [duration(step * windows.step) for step in shown.steps.tolist()],
        "context": context_rows(model),
        "band": round(100 * (levels[-1] - levels[0]), 2) if levels[1:] else None,
        "powers": powers.astype(int).tolist(),  # of two, so that whole numbers stay whole
        "zero": zero,
        "values": {name: _packed(one / 2.0**powers + zero) for name, one in values.items()},
    }


def band_of(forecast: Forecast) -> dict[str, Array]:
    """Its outermost quantiles as ``low`` and ``high``, if it has two."""
    quantiles = list(forecast.quantiles.values())
    return {"low": quantiles[0], "high": quantiles[-1]} if quantiles[1:] else {}


def usual_at(windows: Windows, rows: Array) -> Array | None:
    """(row, sensor) as the days before each row show it. Steps of over a day have no usual values."""
    return Record.of(windows).usually(rows, len(windows.listed) - 1) if windows.step <= DAY else None


def wall_seconds(windows: Windows, rows: Array) -> Array:
    """The rows' times as a local clock shows them, in seconds since 1970."""
    return seconds_of(windows.preprocessor.calendar.local(windows.times.take(rows)))


def plain_numbers(values: Iterable[float], digits: int = 5) -> list[float | None]:
    """As JSON has them."""
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]


def _congestion(free: Array) -> dict[str, Any]:
    """One round speed below which a road is congested; and each sensor's own, where its road is unlike the others."""
    own = CONGESTED * free
    typical = float(np.median(own[own > 0])) if (own > 0).any() else 0.0
    shared = 5 * (typical // 5) if typical >= 15 else float(f"{typical:.2g}")
    unlike = np.flatnonzero((own > 0) & (np.abs(own - typical) > _LIKE_THE_OTHERS * typical))
    return {"below": shared, "own": dict(zip(unlike.tolist(), plain_numbers(own[unlike], 2), strict=True))}


def _packed(values: Array) -> str:
    whole = np.nan_to_num(values.round().clip(0, _MISSING - 1), nan=_MISSING)
    return base64.b64encode(whole.astype("<u2").tobytes()).decode()

"""Scores by month, hour, place and the like."""

import calendar
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import STATUSES, Array, Forecast
from citycast.forecasting.evaluation.scorer import Scores, error_terms, scores_of
from citycast.forecasting.spans import By
from citycast.forecasting.views import View


class GroupedErrors:
    """One method's sums of errors, for each label."""

    def __init__(self, mape_threshold: float = 0.0) -> None:
        self.mape_threshold = mape_threshold
        self.sums: dict[Any, Array] = {}

    def add(self, forecast: Forecast, actual: Array, labels: Array) -> None:
        """``labels`` have the axes (cutoff, step, place), with a length of 1 for any that they do not depend on."""
        pooled = tuple(axis for axis, length in enumerate(labels.shape) if length == 1)
        terms = error_terms(forecast.point, actual, forecast.quantiles, self.mape_threshold)
        codes, distinct = pd.factorize(labels.ravel())
        sums = np.stack([np.bincount(codes, term.sum(axis=pooled, dtype=np.float64).ravel()) for term in terms], axis=1)
        self.include(dict(zip(distinct.tolist(), sums, strict=True)))

    def include(self, sums: dict[Any, Array]) -> None:
        """Add the sums of other cutoffs."""
        self.sums |= {label: self.sums.get(label, 0) + own for label, own in sums.items()}

    def of(self, label: Hashable) -> Scores:
        """One label's scores, which are NaN if it has had no target."""
        return scores_of(self.sums.get(label, np.zeros(6)))


def labels_by(by: By, view: View, cutoffs: Array, status: Array | None = None, fold: int = 1) -> Array:
    """Each forecast's label, as ``GroupedErrors`` takes them. Those of times go by the time that is forecast."""
    if by == "place":
        return np.asarray(view.ids, object)[None, None]
    if by == "status":
        return np.zeros((1, 1, 1), np.int8) if status is None else status
    if by == "fold":
        return np.full((1, 1, 1), fold)
    own = view.windows.preprocessor.calendar
    local = own.local(pd.DatetimeIndex(view.times(cutoffs).fillna(view.windows.times[cutoffs[-1]])))
    days = local.to_numpy().astype("datetime64[D]").astype(int)
    labels = own.are_holidays(days) if by == "holiday" else 100 * local.year + local.month if by == "month" else None
    labels = (local.hour if by == "hour" else local.day_of_week) if labels is None else labels
    return np.asarray(labels).reshape(len(cutoffs), -1, 1)


def label_text(by: By, label: Any) -> str:
    """A label as tables show it."""
    if by == "month":
        return f"{label // 100}-{label % 100:02}"
    if by == "holiday":
        return "holiday" if label else "other days"
    names: dict[str, Any] = {"weekday": calendar.day_name, "status": STATUSES}
    return f"{label:02}:00" if by == "hour" else str(names[by][label] if by in names else label)

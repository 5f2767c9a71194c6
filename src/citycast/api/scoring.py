"""The scores of a table of forecasts, from citycast or from any other tool."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.api.backtesting import span_from
from citycast.api.frames import Form
from citycast.api.pretrained import loaded, unfitted
from citycast.core.clock import TimeLike, steps_per_day
from citycast.core.errors import CitycastError
from citycast.core.settings import build, lists_settings
from citycast.core.wording import option
from citycast.decisions.settings import QuestionSettings
from citycast.forecasting.backtests import rows_in
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.evaluation.judge import judge_all, results
from citycast.forecasting.evaluation.placing import placed
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.evaluation.tables import TableJudge
from citycast.forecasting.spans import Breakdowns, Span
from citycast.forecasting.task_settings import TaskSettings
from citycast.io.forecasts import read_forecasts
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.limits import check_values
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import NamedSources, ReadingsIn

_CELLS_AT_ONCE, _FEWEST_ROWS = 500_000, 7
_OF_MODELS = "horizon", "quantiles", "covariates", "folds", "groups", "routes", *QuestionSettings.model_fields


@lists_settings(Breakdowns, Span, ReadOptions)
def evaluate[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F], from_time: TimeLike | None = None, *, forecasts: Source | Sequence[Source], **options: Any
) -> F:
    """Score a table of ``forecasts``, or several, against the readings, in the table of ``Forecaster.evaluate``.

    It needs no model. It takes ``mape_threshold``; and ``events``, ``kind``, ``zeros``, ``unit``, ``resample`` and
    ``holidays``, as ``forecast`` does.
    """
    return Form.of(readings, ReadOptions())(table_evaluation(readings, from_time, forecasts, options).to_frame())


def table_evaluation(
    sources: NamedSources, from_time: TimeLike | None, forecasts: Source | Sequence[Source], options: dict[str, Any]
) -> Evaluation:
    """The fault rules and the baselines are learnt from the readings up to the first cutoff, if there are enough."""
    if strays := [name for name in _OF_MODELS if name in options]:
        raise CitycastError(f"{option(strays[0])} needs a model. {option('forecasts')} scores a table as it is.")
    span, by = span_from(from_time, options), build(Breakdowns, {"by": options.pop("by", ())}).by
    threshold = build(TaskSettings, {"mape_threshold": options.pop("mape_threshold", None)}).mape_threshold
    city, settings = loaded("evaluate", sources, None, None, options.pop("events", None), None, options)
    check_values("The readings", *city.readings.values.shape)
    end_stamps = city.layout.stamp == "end" and not settings.task.resample
    table = placed(read_forecasts(forecasts, city.readings, city.layout), city.readings, end_stamps)
    readings, cells = table.readings, table.cells
    cutoffs = np.unique(cells["cutoff"])
    if not len(cutoffs := np.intersect1d(cutoffs, rows_in(span, cutoffs, readings, int(cells["step"].max())))):
        raise CitycastError(f"No cutoff is left by {option('from_time')}, {option('to_time')} and {option('stride')}.")
    cells = cells[cells["cutoff"].isin(cutoffs)]
    if "status" in by and (cells["status"] < 0).any():
        raise CitycastError(f"{option('by', 'status')} needs the column status, as citycast writes it.")

    before = readings[: cutoffs[0] + 1]
    history = int(before.mask.any(axis=1).sum()) >= max(steps_per_day(readings.step), _FEWEST_ROWS)
    model = unfitted(replace(city, readings=before, whole=before) if history else city, settings)
    readings = readings.select(readings.ids, model.channels)
    windows = knowing_events(model, readings).windows(readings)
    judges = [
        TableJudge(table, target, windows[target], cutoffs, history, threshold, by)
        for target in np.unique(cells["target"])
    ]
    size = len(cutoffs) * cells["step"].nunique() * len(readings.ids)
    judge_all(judges, np.array_split(cutoffs, min(len(cutoffs), size // _CELLS_AT_ONCE + 1)))
    return results(judges, "in-sample" if cells["in_sample"].any() else "table")

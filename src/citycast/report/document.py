"""The report: one HTML file that works offline."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from citycast.core.clock import duration, show
from citycast.core.data import Array, Forecast, Predictor, Readings
from citycast.core.errors import CitycastError
from citycast.features.windows import Windows
from citycast.forecasting.backtests import affordable, judged, scored_cutoffs
from citycast.forecasting.baselines import baselines
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.spans import Span
from citycast.io.atomic import atomic
from citycast.io.tables import FilePath
from citycast.preprocessing.health import sensor_health
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.report.breakdown import Breakdown, hard_periods
from citycast.report.pages import render
from citycast.report.scene import scene, shown_cutoffs, shown_steps

_LISTED = 10


def check_report_name(path: FilePath) -> None:
    """Refuse a name that a browser would not open, and that may be a data file's."""
    if not str(path).lower().endswith((".html", ".htm")):
        raise CitycastError(f"{path} is no name for a report. End it in .html.")


def write_report(
    model: TrainedModel, readings: Readings, path: FilePath, span: Span, levels: Sequence[float]
) -> Evaluation:
    """Backtest once, and write what that shows. Gives the evaluation."""
    check_report_name(path)
    windows, steps = model.windows(readings), model.steps
    cutoffs = affordable([model], scored_cutoffs(model, windows, span))
    sections = [
        _Section(model, *own, cutoffs)
        for own in zip(windows, model.predictors(windows, levels, steps, model.preprocessor.ids), strict=True)
    ]
    result = judged(model, [{model.label: [section.record]} for section in sections], windows, cutoffs, steps)
    page = render(
        "report.html",
        model=model,
        span=(show(result.cutoffs[0]), show(result.cutoffs[-1])),
        horizon=duration(model.steps[-1] * model.step),
        place="region" if model.outlines else "sensor",
        sections=[section.content(own) for section, own in zip(sections, result.by_target.values(), strict=True)],
    )
    with atomic(path) as file:
        file.write(page.encode())
    return result


class _Section:
    """One target's part of the report, gathered as the backtest goes."""

    def __init__(self, model: TrainedModel, windows: Windows, predictor: Predictor, cutoffs: Array) -> None:
        self.model, self.windows, self.predictor, self.cutoffs = model, windows, predictor, cutoffs
        self.errors, self.shown = Breakdown(windows, cutoffs, model.steps), shown_cutoffs(model, cutoffs)
        self.frames: list[Forecast] = []

    def record(self, batch: Array) -> Forecast:
        """Forecast from a batch of cutoffs, and keep what the page shows of that."""
        self.errors.add(batch, forecast := self.predictor(batch))
        (point, quantiles, *_), kept = forecast.at(shown_steps(self.model)), np.isin(batch, self.shown)
        self.frames.append(Forecast(point[kept], {level: values[kept] for level, values in quantiles.items()}))
        return forecast

    def content(self, result: Evaluation) -> dict[str, Any]:
        """All that the template needs of this target."""
        model = self.model
        windows = self.windows
        ours = self.errors
        theirs = Breakdown(self.windows, self.cutoffs, self.model.steps)
        baseline = baselines(windows, self.cutoffs, result.steps)[result.best_baseline]
        for batch in batches(windows, self.cutoffs):
            theirs.add(batch, baseline(batch))
        by_sensor = list(zip(ours.by("sensor"), theirs.by("sensor"), strict=True))
        errors = np.array([getattr(scores, result.metric) for scores, _ in by_sensor])
        worst = np.argsort(-np.nan_to_num(errors, nan=-1))[: min(_LISTED, np.count_nonzero(~np.isnan(errors)))].tolist()
        shown = scene(model, windows, self.shown, self.frames) | {
            "errors": _plain(errors),
            "metric": result.metric.upper(),
        }
        return {
            "result": result,
            "hard": hard_periods(result.target.kind),
            "periods": list(zip(ours.by("period"), theirs.by("period"), strict=True)),
            "worst": [(index, model.preprocessor.ids[index], *by_sensor[index]) for index in worst],
            "quality": _quality(windows),
            "facts": _facts(model, windows.preprocessor),
            "data": {"scene": shown, "charts": _charts(model, result, ours, theirs)},
        }


def _plain(values: Any) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.5g}") for value in values]


def _charts(model: TrainedModel, result: Evaluation, ours: Breakdown, theirs: Breakdown) -> dict[str, Any]:
    def line(name: str, scores: Sequence[Any], field: str = result.metric) -> dict[str, Any]:
        return {"name": name, "y": _plain(getattr(one, field) for one in scores)}

    leads = [duration(step * result.step) for step in result.steps]
    methods = [model.label, *(name for name in result.overall if name != model.label)]
    charts = {
        "step": {"labels": leads, "lines": [line(name, result.by_step[name]) for name in methods]},
        "hour": {
            "labels": [f"{hour:02}:00" for hour in range(24)],
            "lines": [line(model.label, ours.by("hour")), line(result.best_baseline, theirs.by("hour"))],
        },
        "training": {
            "x": [point.epoch for point in model.curve],
            "lines": [line("validation error, by epoch", model.curve, "validation")],
            "floating": True,
        },
    }
    if result.band:
        lines = [
            line("held", result.by_step[model.label], result.judged_coverage),
            {"name": "promised", "y": [result.band] * len(leads)},
        ]
        charts["coverage"] = {"labels": leads, "lines": lines, "range": [max(0, 2 * result.band - 100), 100]}
    return charts


def _quality(windows: Windows) -> dict[str, Any]:
    """The faults in the listed rows of all the readings that were given."""
    readings = windows.readings
    health = sensor_health(readings, len(readings.times), windows.preprocessor.rules)
    rows = int(readings.listed.sum())
    counts = health[["outages", "impossible", "stuck"]].assign(empty=rows - health["readings"])
    counts = counts.assign(unusable=100 * counts.sum(axis=1) / rows, index=range(len(counts)))
    poorest = counts[counts["unusable"] > 0].nlargest(_LISTED, "unusable")
    return {
        "span": (show(readings.times[0]), show(readings.times[-1])),
        "cells": rows * len(counts),
        "unusable": counts[["empty", "outages", "impossible", "stuck"]].to_numpy().sum(),
        "totals": counts.sum().to_dict(),
        "poorest": poorest.reset_index().to_dict("records"),
    }


def _facts(model: TrainedModel, preprocessor: Preprocessor) -> dict[str, str]:
    split, task = model.held_out.split, model.task
    weights = sum(weight.numel() for weight in model.trained.network.parameters())
    facts = {
        "Model": f"{model.label}, {weights:,} weights" if weights else model.label,
        "Forecast": f"{preprocessor.target.noun}s, every {duration(task.step)} "
        f"for {duration(task.horizon * task.step)}",
        "Unit": preprocessor.unit,
        "Trained on": f"readings before {show(split.val_from)}",
        "Validated on": f"{show(split.val_from)} to {show(split.test_from)}",
        "Refitted on": model.refit and f"all readings before {show(model.trained.split.test_from)}",
        "Zeros": preprocessor.rules.zeros,
        "Holidays": preprocessor.calendar.holidays or (preprocessor.calendar.days_off and "recognised in the readings"),
        "Local clock": preprocessor.calendar.zone,
        "Covariates": ", ".join(
            f"{rule.name} (known ahead)" if rule.ahead else rule.name for rule in model.preprocessor.covariates
        ),
        "Graph edges": ", ".join(f"{graph.weights.nnz:,}" for graph in model.trained.graphs),
        "Written by": f"citycast {version('citycast')}",
    }
    return {name: text for name, text in facts.items() if text}

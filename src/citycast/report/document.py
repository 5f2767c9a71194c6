"""The report: one HTML file that works offline."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, duration, show
from citycast.core.data import Array, Forecast, Predictor, Readings
from citycast.core.errors import CitycastError
from citycast.features.windows import Windows
from citycast.forecasting.backtests import affordable, check_scored_units, judged, part_scored, scored_cutoffs
from citycast.forecasting.baselines import baselines
from citycast.forecasting.evaluation.judge import results
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.spans import Span
from citycast.io.atomic import atomic
from citycast.io.limits import check_values
from citycast.io.tables import FilePath
from citycast.preprocessing.health import sensor_health
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.report.breakdown import Breakdown, Episode, hard_traffic
from citycast.report.captions import noun_of, place_noun, title_of, unit_of
from citycast.report.pages import COMPACT, render
from citycast.report.places import places_of
from citycast.report.scene import plain_numbers, scene, wall_seconds
from citycast.report.selection import Selection
from citycast.report.tiles import TileSettings

_LISTED, _EPISODES = 10, 5
_MOST_BYTES, _FEWEST_BYTES, _BYTES_A_VALUE = 13_500_000, 4_000_000, 8 / 3
_FEWEST_COUNTED = 40
"""Each row has its time too, so fewer sensors than this get no more room."""


def check_report_name(path: FilePath) -> None:
    """Refuse a name that a browser would not open, and that may be a data file's."""
    if not str(path).lower().endswith((".html", ".htm")):
        raise CitycastError(f"{path} is no name for a report. End it in .html.")


def write_report(
    model: TrainedModel, readings: Readings, path: FilePath, span: Span, levels: Sequence[float], tiles: TileSettings
) -> Evaluation:
    """Backtest once, and write what that shows. Gives the evaluation."""
    check_report_name(path)
    check_values("The readings", *readings.values.shape)
    windows, steps, places = model.windows(readings), model.steps, places_of(model)
    cutoffs, room = scored_cutoffs(model, windows, span), _room(model, places)
    check_scored_units(model, windows, cutoffs[0])
    clock, scored = wall_seconds(windows[0], cutoffs), affordable([model], cutoffs)
    regular = Selection.of_span(model, cutoffs, clock, room)
    sections = [
        _Section(model, *own, scored, regular)
        for own in zip(windows, model.predictors(windows, levels, steps, model.preprocessor.ids), strict=True)
    ]
    judges = judged(model, [{model.label: [section.record]} for section in sections], windows, scored, steps)
    result = results(judges, part_scored(model, readings.times, scored))
    on_the_beat = cutoffs[clock // int(model.step.total_seconds()) % regular.stride == 0]
    shown = _with_episodes(model, sections, on_the_beat, room)
    page = render(
        "report.html",
        tiles,
        model=model,
        title=title_of(model),
        span=_dated(windows[0], scored[0], scored[-1]),
        horizon=duration(model.steps[-1] * model.step),
        place=place_noun(model),
        places=places,
        held=_held(windows[0], cutoffs, regular, len(shown.cutoffs) > len(regular.cutoffs)),
        sections=[one.content(own, shown) for one, own in zip(sections, result.by_target.values(), strict=True)],
    )
    with atomic(path) as file:
        file.write(page.encode())
    return result


def _room(model: TrainedModel, places: dict[str, Any]) -> int:
    """How many values the page can hold for each sensor and target."""
    left = max(_MOST_BYTES - len(json.dumps(places, **COMPACT)), _FEWEST_BYTES)
    return int(left / _BYTES_A_VALUE / max(len(model.preprocessor.ids), _FEWEST_COUNTED) / len(model.targets))


def _with_episodes(model: TrainedModel, sections: Sequence[_Section], cutoffs: Array, room: int) -> Selection:
    """The sections' selection with one of these cutoffs for each episode. Makes the forecasts that it lacks."""
    each = [section.errors.episodes(_EPISODES) for section in sections]
    peaks = [own[rank].peak for rank in range(_EPISODES) for own in each if rank < len(own)]
    nearest = cutoffs[[np.abs(cutoffs + model.steps[-1] - peak).argmin() for peak in peaks]]
    shown = sections[0].shown.with_extras(model, nearest, room)
    for section in sections:
        section.shown = shown
    for batch in batches(sections[0].windows, np.setdiff1d(shown.cutoffs, list(sections[0].frames))):
        for section in sections:
            section.keep(batch, section.predictor(batch))
    return shown


def _dated(windows: Windows, first: int, last: int) -> str:
    """A run of rows in words, by the local clock."""
    start, end = pd.to_datetime(wall_seconds(windows, np.array([first, last])), unit="s")
    days = [f"{one:%a} {one.day} {one:%b %Y}" for one in (start, end)]
    if windows.step >= DAY:
        return " to ".join(dict.fromkeys(days))
    until = "" if first == last else f" to {'' if days[0] == days[1] else f'{days[1]}, '}{end:%H:%M}"
    return f"{days[0]}, {start:%H:%M}{until}"


def _held(windows: Windows, cutoffs: Array, shown: Selection, has_extras: bool) -> str:
    """Which forecasts the slider has, unless it has all."""
    if len(shown.cutoffs) == len(cutoffs):
        return ""
    often = f" every {duration(shown.stride * windows.step)}" if shown.stride > 1 else ""
    is_whole = shown.cutoffs[0] < cutoffs[0] + shown.stride
    part = "" if is_whole else f" from {_dated(windows, shown.cutoffs[0], shown.cutoffs[-1])}"
    extras = ", and one for each of the hardest periods that there was room for" if has_extras else ""
    return f"To keep this file small, the slider has the forecasts made{often}{part}{extras}."


class _Section:
    """One target's part of the report, gathered as the backtest goes."""

    def __init__(
        self, model: TrainedModel, windows: Windows, predictor: Predictor, cutoffs: Array, shown: Selection
    ) -> None:
        self.model, self.windows, self.predictor, self.cutoffs, self.shown = model, windows, predictor, cutoffs, shown
        self.errors = Breakdown(windows, cutoffs, model.steps)
        self.frames: dict[int, tuple[Array, dict[float, Array]]] = {}

    def record(self, batch: Array) -> Forecast:
        """Forecast from a batch of cutoffs, and keep what the page shows of that."""
        self.errors.add(batch, forecast := self.predictor(batch))
        self.keep(batch, forecast)
        return forecast

    def keep(self, batch: Array, forecast: Forecast) -> None:
        """Keep the cutoffs and the steps that are shown."""
        steps = np.searchsorted(self.model.steps, self.shown.steps)
        for at in np.flatnonzero(np.isin(batch, self.shown.cutoffs)):
            quantiles = {level: values[at, steps] for level, values in forecast.quantiles.items()}
            self.frames[int(batch[at])] = forecast.point[at, steps], quantiles

    def content(self, result: Evaluation, shown: Selection) -> dict[str, Any]:
        """All that the template needs of this target."""
        model, windows, ours = self.model, self.windows, self.errors
        theirs = Breakdown(windows, self.cutoffs, model.steps)
        baseline = baselines(windows, self.cutoffs, result.steps)[result.best_baseline]
        for batch in batches(windows, self.cutoffs):
            theirs.add(batch, baseline(batch))
        points, quantiles = zip(*(self.frames[cutoff] for cutoff in shown.cutoffs.tolist()), strict=True)
        forecast = Forecast(np.stack(points), {key: np.stack([own[key] for own in quantiles]) for key in quantiles[0]})
        by_sensor = list(zip(ours.by("sensor"), theirs.by("sensor"), strict=True))
        errors = np.array([getattr(scores, result.metric) for scores, _ in by_sensor])
        worst = np.argsort(-np.nan_to_num(errors, nan=-1))[: min(_LISTED, np.count_nonzero(~np.isnan(errors)))].tolist()
        targets = shown.cutoffs + shown.steps[-1]
        misses = np.abs(forecast.point[:, -1] - windows.actual(targets, [0])[:, 0])
        worst_rows = targets[np.nan_to_num(misses, nan=-1).argmax(axis=0)]
        data = scene(model, windows, shown, forecast) | {"errors": plain_numbers(errors), "metric": result.metric}
        return {
            "result": result,
            "noun": noun_of(model, windows.preprocessor),
            "unit": unit_of(model, windows.preprocessor),
            "hard": hard_traffic(result.target.kind),
            "traffic": list(zip(ours.by("traffic"), theirs.by("traffic"), strict=True)),
            "episodes": [self._episode(one, targets, theirs) for one in ours.episodes(_EPISODES)],
            "worst": [
                (place, *by_sensor[place], row, _dated(windows, row, row))
                for place, row in zip(worst, worst_rows[worst].tolist(), strict=True)
            ],
            "quality": _quality(windows),
            "facts": _facts(model, windows.preprocessor),
            "data": {"scene": data, "charts": _charts(model, result, ours, theirs)},
        }

    def _episode(self, episode: Episode, targets: Array, theirs: Breakdown) -> tuple[Any, ...]:
        """Its dates, its row among the ``targets`` if it has one, and both methods' scores."""
        row, slack = int(targets[np.abs(targets - episode.peak).argmin()]), self.shown.stride
        is_held = episode.first - slack < row < episode.last + slack
        dates = _dated(self.windows, episode.first, episode.last)
        return dates, row if is_held else None, self.errors.during(episode), theirs.during(episode)


def _charts(model: TrainedModel, result: Evaluation, ours: Breakdown, theirs: Breakdown) -> dict[str, Any]:
    def line(name: str, scores: Sequence[Any], field: str = result.metric) -> dict[str, Any]:
        return {"name": name, "y": plain_numbers(getattr(one, field) for one in scores)}

    leads = [duration(step * result.step) for step in result.steps]
    methods = [model.label, *(name for name in result.overall if name != model.label)]
    unit = unit_of(model, ours.windows.preprocessor)
    charts: dict[str, dict[str, Any]] = {
        "step": {"labels": leads, "lines": [line(name, result.by_step[name]) for name in methods]},
        "hour": {
            "labels": [f"{hour:02}:00" for hour in range(24)],
            "lines": [line(model.label, ours.by("hour")), line(result.best_baseline, theirs.by("hour"))],
        },
        "training": {
            "x": [point.epoch for point in model.curve],
            "lines": [line("validation error", model.curve, "validation")],
            "xName": "epoch",
            "floating": True,
        },
    }
    charts = {name: chart | {"unit": "" if name == "training" else unit} for name, chart in charts.items()}
    if result.band:
        lines = [
            line("held", result.by_step[model.label], result.judged_coverage),
            {"name": "promised", "y": [result.band] * len(leads)},
        ]
        charts["coverage"] = {
            "labels": leads,
            "lines": lines,
            "unit": "%",
            "range": [max(0, 2 * result.band - 100), 100],
        }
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
        "Unit": preprocessor.unit or f"{unit_of(model, preprocessor) or 'unknown'}; the fit was given none",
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

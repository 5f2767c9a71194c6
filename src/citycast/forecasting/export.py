"""A whole forecast as one ONNX graph: from readings in the user's units to the forecast and its quantiles."""

import copy
import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.clock import DAY, duration
from citycast.core.data import target_channels
from citycast.core.errors import CitycastError, require
from citycast.features.gathering import take
from citycast.features.profiles import Profiles
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.features.windows import to_device, with_memory
from citycast.forecasting.model import TrainedModel
from citycast.io.atomic import atomic
from citycast.io.tables import FilePath
from citycast.models.boosting import BoostedTrees
from citycast.preprocessing.almanac import DAY_AFTER, EVE, HOLIDAY
from citycast.preprocessing.arrays import Cells
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.profile import DAY_SECONDS, slot_at
from citycast.preprocessing.screening import Screened

_A_MONDAY, _SPARE_WEEKS = 4 * DAY_SECONDS, 10
_YEARS = 2000, 2070
"""A graph knows the dates of these years."""


class _Whole(nn.Module):
    """The forecast path of ``predict``, given tensors in place of a table."""

    def __init__(self, model: TrainedModel, levels: Sequence[float]) -> None:
        super().__init__()
        self.model, self.levels, self.network = model, levels, model.trained.network

    def forward(self, readings: Tensor, clock: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        model, preprocessor, encoder = self.model, self.model.preprocessor, self.model.encoder
        rows, step, lead = len(readings), encoder.step, encoder.reach - 1
        plain_clock = _without_holidays(clock, preprocessor.calendar, step)
        slots, date = slot_at(plain_clock[:rows], step), columns[-1] if model.history else None
        columns = columns[:-1] if model.history else columns
        scaled = [rule.scale(one).nan_to_num() for rule, one in zip(preprocessor.covariates, columns, strict=False)]
        covariates = [F.pad(one, (0, 0, lead, 0)) for one in (*scaled, *columns[len(scaled) :])]
        clock, changes, series = F.pad(clock, (lead, 0)), model.trained.split.val_from.tz is not None, []
        for target, channels in zip(
            model.targets, target_channels(len(model.targets), len(model.channels)), strict=True
        ):
            own = target.preprocessor
            screened = Screened(target.preprocessor.rules, readings[..., channels], slots, step)
            series.append(to_device(own, encoder, screened, clock, covariates, Profiles.stored(own, step), changes))
            covariates = []
        given = (~readings.isnan()).long().amax(dim=(1, 2))  # rows of NaN before the first reading are padding
        history = (given * torch.arange(rows, 0, -1)).amax(dim=0).view(1, 1, 1)
        if encoder.memory:
            times, almanac = _local_times(model, plain_clock, rows, date), _almanac(preprocessor.calendar, date)
            series = _remembering(model, series, times, rows - history.view(1), almanac)
        at = Cutoffs(torch.tensor([[rows - 1]]), torch.zeros(1, 1, 1, dtype=torch.long), history)
        found = [(one.point, *one.quantiles.values()) for one in model.forecast_tensors(series, at, self.levels)]
        return tuple(torch.stack(same, dim=-1)[0] if same[1:] else same[0][0] for same in zip(*found, strict=True))


def _without_holidays(clock: Tensor, calendar: Calendar, step: pd.Timedelta) -> Tensor:
    """The clock with each day on its own weekday, as the fault rules take it. Most days tell which they are."""
    if not calendar.holidays:
        return clock
    elapsed = clock[0] % DAY_SECONDS + torch.arange(len(clock)) * int(step.total_seconds())
    days = (elapsed - clock % DAY_SECONDS + DAY_SECONDS // 2) // DAY_SECONDS
    weekdays = (torch.arange(7)[:, None] + days) % 7
    agreeing = (take(torch.tensor(calendar.week), weekdays) == clock // DAY_SECONDS).sum(dim=1)
    return (agreeing.argmax() + days) % 7 * DAY_SECONDS + clock % DAY_SECONDS


def _local_times(model: TrainedModel, clock: Tensor, rows: int, date: Tensor | None) -> Tensor:
    """Seconds since 1970, from a clock with each day on its own weekday.

    With no ``date``, or one below 0, the cutoff is taken to be the first such time from the history's end on.
    """
    step, last = int(model.step.total_seconds()), model.history.local_last if model.history else _A_MONDAY
    elapsed, now = (torch.arange(len(clock)) - (rows - 1)) * step, clock[rows - 1 : rows]
    cutoff = last + (now - last + _A_MONDAY) % (7 * DAY_SECONDS)
    cutoff = cutoff if date is None else torch.where(date < 0, cutoff, date * DAY_SECONDS + now % DAY_SECONDS)
    gained = (clock - now - elapsed + DAY_SECONDS // 2) % DAY_SECONDS - DAY_SECONDS // 2  # the clocks may change
    return cutoff + elapsed + gained * (model.step < DAY)


def _almanac(calendar: Calendar, date: Tensor | None) -> tuple[Cells, int]:
    """The almanac and its first day. A date that is only guessed must not bring a recognised holiday."""
    days, first_day = calendar.almanac(*_YEARS)
    if calendar.days_off is None or date is None:
        return days, first_day
    flags = torch.tensor([column in (HOLIDAY, EVE, DAY_AFTER) for column in range(days.shape[1])])
    return torch.where(flags & (date < 0), 0, torch.tensor(days)), first_day


def _remembering(
    model: TrainedModel, series: Sequence[DeviceSeries], times: Tensor, first: Tensor, almanac: tuple[Cells, int]
) -> list[DeviceSeries]:
    """Each series with a memory, in which the model's history stands before the ``first`` row that was given."""
    rows = len(series[0].values)
    if not model.history:
        return [with_memory(one, np.zeros(0), times, *almanac) for one in series]
    history, found = model.history.of_sensors(model.preprocessor.ids), []
    count = min(len(history.values) + _SPARE_WEEKS * 7 * DAY // model.step, model.memory)
    times = torch.cat([times[0] - torch.arange(count, 0, -1) * history.step, times])
    stored = history.at(times[: count + rows], take(times, (count + first).clamp(max=count + rows - 1)))
    for own, past in zip(series, stored.unbind(dim=-1), strict=True):
        observed = torch.where((torch.arange(rows) < first)[:, None], past[count:], own.observed[..., 0])
        found.append(
            replace(
                own,
                memory=with_memory(replace(own, observed=observed[..., None]), past[:count], times, *almanac).memory,
            )
        )
    return found


def describe(model: TrainedModel, levels: Sequence[float]) -> dict[str, Any]:
    """What the graph takes and gives, as JSON values."""
    preprocessor, encoder = model.preprocessor, model.encoder
    rows, sensors = model.context, len(preprocessor.ids)
    times = f"at each row of readings and at the {encoder.ahead} steps after the last"

    def entry(name: str, shape: list[int], meaning: str, kind: str = "float32") -> dict[str, Any]:
        return {"name": name, "type": kind, "shape": shape, "meaning": meaning}

    calendar = preprocessor.calendar
    days = (
        f" Each day goes to its place in 'week'. A public holiday of {calendar.holidays} counts as a Sunday, and a "
        "weekend day that is worked as a Wednesday."
    )
    inputs = [
        entry(
            "readings",
            [rows, sensors, len(model.channels)],
            "Step, id and channel, oldest first and ending at the cutoff, in the units of training. NaN where missing.",
        ),
        entry(
            "clock",
            [rows + encoder.ahead],
            f"Seconds since Monday 00:00 on the local clock, {times}.{days if calendar.holidays else ''}",
            "int64",
        ),
    ]
    for index, rule in enumerate(preprocessor.covariates):
        shape = [rows + encoder.ahead, 1 if rule.ids is None else sensors]
        unread = "" if rule.ahead else " Those after it are not read."
        inputs.append(entry(f"covariate_{index}", shape, f"{rule.name!r} {times}.{unread} NaN where missing."))
    if preprocessor.flags_holidays:
        inputs.append(entry("holiday", [rows + encoder.ahead, 1], f"1 on a public holiday and otherwise 0, {times}."))
    if model.history:
        meaning = "The cutoff's date on the local clock, as days since 1970-01-01."
        if not calendar.holidays:
            meaning += " If it is left out, the cutoff is taken to lie in the week after the model's history."
        inputs.append(entry("date", [1], meaning, "int64"))
    shape, axes = [len(encoder.steps), sensors], "Step and id"
    if model.targets[1:]:
        shape, axes = [*shape, len(model.targets)], "Step, id and target"
    names = ["forecast", *(f"q{level:g}" for level in levels)]
    return {
        "model": model.label,
        "step": duration(model.step),
        "timezone": calendar.zone or model.layout.timezone,
        "week": list(calendar.week),
        "steps": list(encoder.steps),
        "channels": list(model.channels),
        "targets": [asdict(one.preprocessor.target) for one in model.targets],
        "inputs": inputs,
        "outputs": [entry(name, shape, f"{axes}, in the units of training.") for name in names],
        "ids": list(preprocessor.ids),
    }


def _simplify(graph: Any) -> None:
    """The exporter's own optimisation, without the rewriting of patterns that takes minutes on a large graph."""
    optimizer, passes = import_module("onnxscript.optimizer"), import_module("onnx_ir.passes.common")
    optimizer.inline(graph)
    optimizer.fold_constants(graph, onnx_shape_inference=True)
    for one in (
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
    ):
        one(graph)


def export_onnx(model: TrainedModel, path: FilePath, levels: Sequence[float]) -> dict[str, Any]:
    """Write the graph atomically, with its description under the metadata key ``citycast``."""
    require("onnx", "onnx", "onnxscript")
    if isinstance(model.trained.network, BoostedTrees):
        raise CitycastError("LightGBM's trees cannot be exported as ONNX. Serve the model file, or export a network.")
    if not str(path).lower().endswith(".onnx"):
        raise CitycastError(f"{path} is no name for an ONNX file. End it in .onnx.")
    description = describe(model, levels)
    examples = tuple(torch.zeros(one["shape"], dtype=getattr(torch, one["type"])) for one in description["inputs"])
    on_cpu = replace(model, trained=replace(model.trained, network=copy.deepcopy(model.trained.network).cpu()))
    names: dict[str, Any] = {
        f"{side}_names": [one["name"] for one in description[f"{side}s"]] for side in ("input", "output")
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it remarks on every library that is not installed
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(_Whole(on_cpu, levels).eval(), examples, verbose=False, optimize=False, **names)
    assert program is not None
    _simplify(program.model)
    for node in program.model.graph.all_nodes():  # these hold stack traces, with the paths of this machine
        node.metadata_props.clear()
    program.model.metadata_props["citycast"] = json.dumps(description)
    graph = program.model_proto
    if model.history and not model.preprocessor.calendar.holidays:  # an input with a default may be left out
        graph.graph.initializer.append(import_module("onnx.numpy_helper").from_array(np.array([-1]), "date"))
    with atomic(path) as file:
        file.write(graph.SerializeToString())
    return description

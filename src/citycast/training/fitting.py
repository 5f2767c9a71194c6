"""From loaded readings to a fitted model."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from citycast.core.clock import duration, steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.devices import choose_device, seeded, working_on
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings, note, warn
from citycast.core.places import Graph
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.features.windows import input_channels
from citycast.forecasting.inference import evenly
from citycast.forecasting.intervals import Calibration, calibrate
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import Refit, TargetModel, TrainedNetwork
from citycast.forecasting.new_sensors import including
from citycast.forecasting.settings import Settings
from citycast.graphs.correlation import from_correlation
from citycast.graphs.summary import Summary
from citycast.graphs.trips import from_trips
from citycast.models.base import Network, Size
from citycast.models.boosting import BoostedTrees
from citycast.models.citynet.network import CityNet
from citycast.preprocessing.flows import PairCounts
from citycast.preprocessing.portions import latest_portion
from citycast.training import warm_start
from citycast.training.boosting import grow
from citycast.training.callbacks import Callback
from citycast.training.checkpoints import Checkpoints, TrainingState
from citycast.training.distributed import join_process_group
from citycast.training.excerpt import excerpt
from citycast.training.loop import Run, train
from citycast.training.preparation import TrainingData, after_all, prepare, split_of, task_of

_CALIBRATING, _SOLVING = 0.05, 0.02
"""The shares of a time limit that are kept for the intervals: for their forecasts, and for what follows those."""
_REFITTING = 0.2
_LEAST_GAIN = 0.01
"""By what share training must beat pretrained weights over one day of validation. A longer one is surer."""
_MAY_CHANGE_ON_RESUMING = ("time_limit", "device", "compile", "checkpoint_every")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training, with the best model so far."""

    def __init__(self, model: TrainedModel) -> None:
        self.model = model


@dataclass(frozen=True)
class Job:
    """What a fit is given besides data and settings."""

    start_from: TrainedModel | None = None
    checkpoint: Path | None = None
    resume: bool = False
    callback: Callback | None = None

    @property
    def files(self) -> list[Path]:
        """The checkpoints of the fit and of a refit."""
        return [self.checkpoint, self.checkpoint.with_name(self.checkpoint.name + "-refit")] if self.checkpoint else []


def fit(city: CityData, settings: Settings, job: Job | None = None, holds_out: bool = True) -> TrainedModel:
    """Train on the training part; choose the weights and calibrate the intervals on the validation part.

    A pretrained network that is to hold nothing out, or that has too few readings for it, is taken as it is.
    """
    job, started, recipe, readings = job or Job(), time.monotonic(), settings.training, city.readings
    earlier, task = job.start_from, task_of(city, settings)
    settings = settings.with_horizon(task.horizon)
    if earlier:
        warm_start.check_alike(earlier, settings.to_tables(), readings)
    split = split_of(city, settings, earlier) if holds_out else after_all(readings)
    rows = readings.row(split.val_from)
    if earlier:
        warm_start.check_readings(earlier, latest_portion(readings if settings.refits else readings[:rows]))
    size = Size(rows, int(readings.listed[:rows].sum()), len(readings.ids), recipe.time_limit)
    settings = settings if earlier else replace(settings, network=settings.network.suited_to(task, size))
    trains = settings.network.trains and rows < len(readings.times)
    data = prepare(
        city, settings, split, choose_device(recipe.device), earlier, trains, keeps_dead=not holds_out, in_portions=True
    )
    if earlier:
        _check_unit(earlier, data)

    def by(share: float) -> float | None:
        return recipe.time_limit and started + (share - _refit_share(settings)) * recipe.time_limit

    start = earlier.held_out if earlier else None
    graphs = graphs_for(city, settings, data, None if city.geography.given else start)
    checkpoints = Checkpoints(job.checkpoint, job.resume)
    network, state = _train(settings, data, graphs, start, by(1 - _CALIBRATING - _SOLVING), checkpoints, job.callback)
    calibrations: Sequence[Calibration] = ()
    if data.validation is not None and not data.windows[0].encoder.learns_from_context:
        calibrations = calibrate(network, data.windows, data.validation, recipe.seed, by(1 - _SOLVING))
    model = _assembled(city, settings, data, TrainedNetwork(split, graphs, network), state, calibrations, earlier)
    model = _with_history(model, readings) if holds_out else model
    if not state.over:
        raise Interrupted(model)
    return model


def refit(city: CityData, model: TrainedModel, score: dict[str, Any], job: Job) -> TrainedModel:
    """Go on training with all the readings. The intervals keep their calibration, which needs held-out data.

    Pretrained weights that the training part did not improve stay as they are. Others learn the newer readings most.
    """
    settings, limit, pretrained = model.settings, model.settings.training.time_limit, model.settings.network.pretrained
    deadline = limit and time.monotonic() + limit * (_refit_share(settings) or 1)
    trains = not pretrained or model.improved
    note("Refitting on all the readings.")
    with captured_warnings():
        data = prepare(city, settings, after_all(city.readings), model.device, model, trains, in_portions=True)
        graphs = graphs_for(city, settings, data, None if pretrained and not job.start_from else model.held_out)
    newer_from = model.trained.split.val_from if pretrained else None
    checkpoints = Checkpoints(job.files[1] if job.files else None, job.resume)
    network, state = _train(settings, data, graphs, model.held_out, deadline, checkpoints, newer_from=newer_from)
    if not state.over:
        raise Interrupted(model)
    trained, calibrations = TrainedNetwork(data.split, graphs, network), [one.calibration for one in model.targets]
    whole = _with_history(_assembled(city, settings, data, trained, state, calibrations, model), city.readings)
    return replace(whole, curve=model.curve, refit=Refit(score, model.held_out, model.targets))


def _refit_share(settings: Settings) -> float:
    """What a refit by default takes of the time limit. One that the user asks for has a limit of its own."""
    return _REFITTING if settings.refits and not settings.task.refit else 0.0


def _with_history(model: TrainedModel, readings: Readings) -> TrainedModel:
    """The history has all the sensors, also those that began too late for the training part."""
    return replace(model, history=including(model, readings.ids).having_read(readings).history)


def graphs_for(
    city: CityData, settings: Settings, data: TrainingData, earlier: TrainedNetwork | None = None
) -> tuple[Graph, ...]:
    """The graphs of a fit: an earlier network's, carried over, or else those that the geography and any trips give."""
    windows, geography, network = data.windows[0], city.geography, settings.network
    ids = windows.preprocessor.ids

    def departures() -> Array:
        return windows.encoder.compared_series(windows.preprocessor, windows.readings[: data.training_rows])

    if earlier:
        return warm_start.carried_graphs(earlier, ids, lambda: from_correlation(departures(), ids, settings.edges)[0])
    geography = replace(geography, lacks_similarity=geography.lacks_similarity or network.adds_correlation_graph)
    graphs = geography.graphs(ids, settings.edges, departures, network.most_graphs)
    if geography.given or len(graphs) >= network.most_graphs or not windows.readings.flows:
        return graphs
    return graphs + _trip_graphs(windows.readings[: data.training_rows], settings)


def _trip_graphs(training: Readings, settings: Settings) -> tuple[Graph, ...]:
    """The graph of the trips at these readings' times, unless it has no edges."""
    totals = PairCounts.of(training).totals()
    graph, origin = from_trips(training.ids, totals, settings.edges)
    if not graph.weights.nnz:
        return ()
    note(f"Graph: {Summary.of(graph, origin)}.")
    return (graph,)


def _train(
    settings: Settings,
    data: TrainingData,
    graphs: tuple[Graph, ...],
    start: TrainedNetwork | None,
    deadline: float | None,
    checkpoints: Checkpoints,
    callback: Callback | None = None,
    newer_from: pd.Timestamp | None = None,
) -> tuple[Network, TrainingState]:
    """Build the network and train it. The cutoffs before ``newer_from`` count no more than those after it."""
    recipe, windows = settings.training, data.windows[0]
    with seeded(recipe.seed, windows.device), working_on(windows.device):
        channels = sum(input_channels(one.preprocessor, one.encoder) for one in data.windows)
        network = settings.network.build(data.task, graphs, channels)
        if isinstance(network, BoostedTrees):
            grow(network, data, recipe.seed, deadline)
            return network.eval(), TrainingState(over=True)
        learns = any(weight.requires_grad for weight in network.parameters())
        if start and learns:
            warm_start.carry_over(start, network, windows.preprocessor.ids)
        network.start(windows.readings[: data.training_rows], warm=start is not None)
        learner = network.to(windows.device)
        if data.whole:
            learner, data = excerpt(cast(CityNet, network), data, recipe.seed)
        if not (learns and len(data.training)):
            return network.eval(), TrainingState(over=True)
        if newer_from:
            is_older = data.training < data.windows[0].readings.row(newer_from)
            older, newer = data.training[is_older], data.training[~is_older]
            data = replace(data, training=np.r_[older[evenly(len(older), len(newer))], newer])
        if checkpoints.path:
            fingerprint = _fingerprint(settings, data, graphs, start)
            checkpoints = replace(checkpoints, fingerprint=fingerprint, every=recipe.checkpoint_every)
        processes, margin = join_process_group(windows.device), _margin(settings, data)
        run = Run(deadline, start is not None, processes, checkpoints, settings.label, callback, margin)
        state = train(learner, data.windows, data.training, data.validation, recipe, run)
    return network.eval(), state


def _margin(settings: Settings, data: TrainingData) -> float | None:
    if not settings.network.pretrained or data.validation is None:
        return None
    return float(_LEAST_GAIN / np.sqrt(max(len(data.validation) / max(steps_per_day(data.windows[0].step), 24), 0.25)))


def _fingerprint(settings: Settings, data: TrainingData, graphs: Sequence[Graph], start: TrainedNetwork | None) -> str:
    tables, readings = settings.to_tables(), data.windows[0].readings
    tables["training"] = {key: one for key, one in tables["training"].items() if key not in _MAY_CHANGE_ON_RESUMING}
    digest = hashlib.sha256(json.dumps([tables, readings.ids, str(data.split), start and str(start.split)]).encode())
    values = [*(one.readings.values for one in data.windows), *(one.values for one in readings.covariates)]
    for array in (*values, *(one.edges()[0] for one in graphs)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _assembled(
    city: CityData,
    settings: Settings,
    data: TrainingData,
    trained: TrainedNetwork,
    state: TrainingState,
    calibrations: Sequence[Calibration | None],
    earlier: TrainedModel | None,
) -> TrainedModel:
    preprocessors, step = [one.preprocessor for one in data.windows], city.readings.step
    ids, layout = preprocessors[0].ids, city.layout
    if earlier:  # the feed that the earlier model read must still be read alike, whatever this one was trained from
        columns = {"time_col", "id_col", "value_col", "further_targets", "skip_col", "stamp", "day_starts"}
        columns |= {"time_format", "half_day_col", "missing", "duplicates", "decimal", "axes"}
        named = settings.readings.model_dump(include=columns, exclude_defaults=True)
        named |= layout.model_dump(include={"value_col", "further_targets"} & named.keys())  # in the model's order
        layout = earlier.layout.model_copy(update=named | {"timezone": layout.timezone})
    layout = layout.model_copy(update={"input_col": preprocessors[0].channels[1:], "freq": duration(step)})
    resamplers = city.resamplers or (earlier.resamplers if earlier else ())
    if resamplers and not set(ids) <= set(resamplers[0].ids):
        warn("This model does not resample, as the earlier one did: its new sensors have no finer readings.")
        resamplers = ()
    targets = tuple(
        TargetModel(preprocessor, calibration, resampler and resampler.select(ids, preprocessor.channels))
        for preprocessor, calibration, resampler in zip_longest(preprocessors, calibrations, resamplers)
    )
    locations = city.geography.locations or (earlier.locations if earlier else None)
    locations = locations and locations.for_a_map(ids)
    outlines = city.outlines or (earlier.outlines if earlier else None)
    curve = tuple(replace(point, kept=index == state.best) for index, point in enumerate(state.curve))
    history = earlier.history if earlier else None
    basemap = city.basemap or (earlier.basemap if earlier else None)
    return TrainedModel(
        settings, step, targets, trained, layout, locations, outlines, curve, history=history, basemap=basemap
    )


def _check_unit(earlier: TrainedModel, data: TrainingData) -> None:
    for target, windows in zip(earlier.targets, data.windows, strict=True):
        values = windows.readings.select(target.preprocessor.ids).values[..., 0]
        if doubt := target.preprocessor.unit_doubt(values, windows.slots[: len(values)], windows.step):
            whose = earlier.readings_of(target)
            raise CitycastError(
                f"{whose} {doubt}. Convert them, or fit from the start, without {option('start_from')}."
            )

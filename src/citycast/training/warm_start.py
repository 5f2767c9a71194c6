"""Going on from an earlier model, with newer readings and perhaps other sensors."""

import calendar
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from citycast.core.clock import duration, parse_time, show
from citycast.core.data import Array, Readings, positions
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note
from citycast.core.places import Graph
from citycast.core.target import Kind
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import TrainedNetwork
from citycast.forecasting.settings import flatten
from citycast.models.base import Network
from citycast.models.boosting import BoostedTrees
from citycast.models.user_module import ModuleConfig
from citycast.preprocessing.split import Split, choose_split

_OF_ONE_RUN = (
    "val_from",
    "test_from",
    "score",
    "refit",
    "epochs",
    "time_limit",
    "device",
    "compile",
    "checkpoint_every",
)
_FIXED = ("model", "preset", "history", "horizon", "kind", "holidays", "known_ahead")
_FREE_IN_CONTEXT = ("horizon", "holidays", "fine_tune")


def inherited(earlier: TrainedModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, over the earlier model's. Those of its reading are remembered with its layout."""
    tables = {name: table for name, table in earlier.settings.to_tables().items() if name != "readings"}
    own = {key: value for key, value in flatten(tables).items() if key not in _OF_ONE_RUN}
    if isinstance(network := earlier.settings.network, ModuleConfig):
        own["model"] = network.source
    return own | dict(given) | {"kind": given.get("kind") or _kinds(earlier)}


def _kinds(model: TrainedModel) -> Kind | list[Kind]:
    """The kind of each target, as the setting has it."""
    kinds = [one.preprocessor.target.kind for one in model.targets]
    return kinds if len(set(kinds)) > 1 else kinds[0]


def check_alike(earlier: TrainedModel, settings: Mapping[str, Mapping[str, Any]], readings: Readings) -> None:
    """Refuse settings and readings that the earlier weights do not fit."""
    if isinstance(earlier.trained.network, BoostedTrees):
        raise CitycastError(
            f"LightGBM's trees cannot be trained further. Fit from the start, without {option('start_from')}."
        )
    before = earlier.settings.to_tables()
    now, then = flatten(settings), flatten(before) | {"kind": _kinds(earlier)}
    for key in (*_FIXED, *before["network"]):
        if now.get(key) != then[key] and not (earlier.encoder.learns_from_context and key in _FREE_IN_CONTEXT):
            raise CitycastError(
                f"The model of {option('start_from')} has {key} = {then[key]!r}, which cannot change to "
                f"{now.get(key)!r}. Leave out that setting, or fit from the start."
            )
    if (now["loss"] == "quantile") != earlier.task.spread and earlier.settings.task.model not in (
        "citynet",
        "digestnet",
    ):
        raise CitycastError("The loss cannot change to or from quantile, which has other outputs. Fit from the start.")
    if readings.targets != len(earlier.targets):
        raise CitycastError(
            f"The model of {option('start_from')} forecasts {listing(earlier.target_names)}, and no others."
        )
    if (step := readings.step) != earlier.step:
        raise CitycastError(
            f"These readings have a step of {duration(step)}, but the model of {option('start_from')} has "
            f"{duration(earlier.step)}."
        )


def split_after(city: CityData, earlier: Split) -> Split:
    """The usual split, moved later if need be, so that no part holds what the earlier model learnt from."""
    readings, settings, usual = city.readings, city.settings, city.split
    times = readings.times[readings.listed]
    val_from, test_from = (
        parse_time(one, times.tz, option("start_from")) for one in (earlier.val_from, earlier.test_from)
    )
    if (settings.val_from and usual.val_from < val_from) or (settings.test_from and usual.test_from < test_from):
        raise CitycastError(
            f"The model of {option('start_from')} was trained up to {show(val_from)} and validated up to "
            f"{show(test_from)}. {option('val_from')} and {option('test_from')} cannot be earlier than those."
        )
    if test_from > times[-1]:
        raise CitycastError(f"{option('start_from')} needs readings after {show(test_from)}, to score on unseen data.")
    return choose_split(times, max(usual.val_from, val_from), max(usual.test_from, test_from))


def check_readings(model: TrainedModel, training: Readings) -> None:
    """Refuse readings that lack the earlier model's sensors, its columns, or days of the week that it knows."""
    earlier = model.preprocessor
    if not set(training.ids) & set(earlier.ids):
        raise CitycastError(
            f"None of these sensors is in the model of {option('start_from')}, which has {listing(earlier.ids, 3)}."
        )
    if model.settings.network.keeps_sensors and (changed := sorted(set(training.ids) ^ set(earlier.ids))):
        raise CitycastError(f"A module goes on only with the sensors that it had. These differ: {listing(changed)}.")
    if lacking := [name for name in earlier.channels[1:] if name not in training.channels]:
        raise CitycastError(
            f"The model of {option('start_from')} also reads the columns {listing(lacking)}. Supply them."
        )
    week = earlier.calendar.week
    known = set(earlier.weekdays.tolist()) - ({6} if earlier.calendar.holidays else set())  # that may be a holiday
    read = set(training.local_times[np.flatnonzero(training.mask.any(axis=1))].day_of_week)
    if days := [day for day in range(7) if week[day] in known and day not in read]:
        raise CitycastError(
            f"The part to train on has no {' or '.join(calendar.day_name[day] for day in days)}, which the model "
            f"of {option('start_from')} knows and would forget. Supply the earlier weeks too."
        )


def carried_graphs(earlier: TrainedNetwork, ids: tuple[str, ...], correlated: Callable[[], Graph]) -> tuple[Graph, ...]:
    """The earlier graphs without retired sensors. Each added one is linked to those most correlated with it."""
    places = positions(earlier.graphs[0].ids, ids)
    added, links = ~np.isin(np.arange(len(ids)), places), [np.zeros(0, int)] * 3
    if added.any():
        links = list(correlated().edges())
        links = [one[added[links[0]] | added[links[1]]] for one in links]
    graphs = []
    for graph in earlier.graphs:
        source, target, weight = graph.edges()
        kept = (places[source] >= 0) & (places[target] >= 0)
        own = places[source[kept]], places[target[kept]], weight[kept]
        graphs.append(Graph.from_edges(ids, *(np.r_[ours, theirs] for ours, theirs in zip(own, links, strict=True))))
    return tuple(graphs)


def carry_over(earlier: TrainedNetwork, network: Network, ids: tuple[str, ...]) -> None:
    """Copy the weights, by id where they belong to sensors or edges. An added sensor starts as the average one."""
    places = positions(earlier.graphs[0].ids, ids)
    added, retired = len(ids) - int((places >= 0).sum()), int((places < 0).sum())
    if added or retired:
        note(f"Against the earlier weights, {counted(added, 'sensor')} added and {retired:,} retired.")
    before, theirs, ours = earlier.network.state_dict(), earlier.network.sensor_weights(), network.sensor_weights()
    for name, weight in network.state_dict().items():
        old = before[name].to(weight.device) if name in before else None
        if old is not None and name in ours:
            (axis, edges), old_edges = ours[name], theirs[name][1]
            if edges is None or old_edges is None:
                weight.copy_(old.mean(dim=axis, keepdim=True))
                found = positions(ids, earlier.graphs[0].ids)
            else:
                found = _find(edges, np.c_[places[old_edges[:, :2]], old_edges[:, 2]])
            rows = [torch.from_numpy(one).to(weight.device) for one in (np.flatnonzero(found >= 0), found[found >= 0])]
            weight.index_copy_(axis, rows[0], old.index_select(axis, rows[1]))
        elif old is not None and old.shape == weight.shape and len(before) == len(network.state_dict()):
            weight.copy_(old)
        else:
            raise CitycastError(
                f"The graphs differ from those of the model of {option('start_from')} in their number, or in having a "
                f"direction. Leave out {option('graph')} and {option('locations')}, or fit from the start."
            )


def _find(rows: Array, among: Array) -> Array:
    """Each row's place among the others, or -1. Rows that are alike are matched in their order."""
    ours, theirs = (
        pd.DataFrame(one).assign(nth=lambda keys: keys.groupby([0, 1, 2]).cumcount()) for one in (rows, among)
    )
    return pd.MultiIndex.from_frame(theirs).get_indexer(pd.MultiIndex.from_frame(ours))

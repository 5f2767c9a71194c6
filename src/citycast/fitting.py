"""From loaded readings to a fitted model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from citycast.clock import duration, show, steps_per_day
from citycast.data import Array, Graph, Links, Locations, Readings, sorted_ids
from citycast.devices import choose_device, exact_convolutions, seeded
from citycast.errors import CitycastError, counted, listing
from citycast.features.needs import Needs, Task
from citycast.features.pipeline import Pipeline, fit_pipeline
from citycast.features.profile import week_slot
from citycast.features.split import choose_split
from citycast.features.windows import Windows
from citycast.fitted import Fitted
from citycast.graphs.correlation import from_correlation
from citycast.graphs.kernel import EdgeSettings
from citycast.graphs.links import from_links
from citycast.io.graphs import GraphSource, read_links
from citycast.io.locations import read_locations
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources, read_readings
from citycast.io.tables import Source, one_or_many
from citycast.notes import note, warn
from citycast.settings import Settings
from citycast.training.loop import train


@dataclass(frozen=True)
class Dataset:
    """A user's files, loaded and checked."""

    readings: Readings
    layout: ReadOptions
    links: tuple[Links, ...]
    locations: Locations | None

    @classmethod
    def load(
        cls,
        sources: Sources,
        graph: "GraphSource | Sequence[GraphSource] | None",
        locations: Source | None,
        settings: Settings,
    ) -> Self:
        """Read the files. Sensors are sorted by id, so that the order of a file's columns changes nothing."""
        readings, layout = read_readings(sources, settings.readings)
        absent = np.count_nonzero(~readings.listed)
        note(
            f"Read {f'{layout.value_col!r} at ' if layout.value_col else ''}"
            f"{counted(len(readings.ids), 'sensor')} every {duration(readings.step)} from "
            f"{show(readings.times[0])} to {show(readings.times[-1])}: {counted(readings.listed.sum(), 'step')}"
            f"{f' ({absent:,} more are absent)' if absent else ''}, "
            f"{1 - readings.mask[readings.listed].mean():.1%} empty."
        )
        graphs = [] if graph is None else one_or_many(graph)
        meaning, decimal = settings.edges.graph_values, settings.readings.decimal
        links = tuple(read_links(source, readings.ids, not layout.id_col, meaning, decimal) for source in graphs)
        places = None if locations is None else read_locations(locations)
        return cls(readings.select(sorted_ids(readings.ids)), layout, links, places)

    def task(self, settings: Settings) -> tuple[Task, Needs]:
        """The task, and what the model needs for it. Raises if the model cannot take it on."""
        task = Task(settings.task.history, settings.task.horizon, self.readings.step)
        needs = settings.network.needs(task)
        if len(self.links) > needs.most_graphs:
            raise CitycastError(
                f"{settings.task.model} takes {counted(needs.most_graphs, 'graph')}, but --graph was given "
                f"{len(self.links)} times."
            )
        return task, needs


def fit(dataset: Dataset, settings: Settings) -> Fitted:
    """Fit a model on the training and validation parts. The test part is cut off before anything is learnt."""
    recipe, readings = settings.training, dataset.readings
    deadline = None if recipe.time_limit is None else time.monotonic() + recipe.time_limit
    device = choose_device(recipe.device)
    task, needs = dataset.task(settings)
    split = choose_split(readings, settings.task.val_from, settings.task.test_from)
    val_row, test_row = readings.row(split.val_from), readings.row(split.test_from)
    _check_parts(readings, needs, val_row, test_row)
    note(f"Split: validation from {show(split.val_from)}, test from {show(split.test_from)}.")

    pipeline, known = fit_pipeline(readings[:test_row], val_row, settings.task.kind, settings.task.zeros)
    _check_rollout(needs, task, pipeline)
    locations = dataset.locations and dataset.locations.select(pipeline.ids)
    graphs = _graphs(dataset.links, locations, known[:val_row], pipeline, settings.edges)
    windows = Windows(pipeline, needs, known)
    cutoffs = _informative(windows, windows.cutoffs(0, val_row), needs.trained_steps, "training")
    val_cutoffs = _informative(windows, windows.cutoffs(val_row, test_row), needs.steps, "validation")

    with seeded(recipe.seed, device), exact_convolutions(device):
        network = settings.network.build(task, graphs, needs.channels(len(pipeline.channels))).to(device)
        curve = train(network, windows, cutoffs, val_cutoffs, recipe, deadline)
    layout = dataset.layout.model_copy(update={"input_col": pipeline.channels[1:], "freq": duration(task.step)})
    return Fitted(settings, task, needs, layout, split, pipeline, graphs, locations, network.eval(), tuple(curve))


def _check_parts(readings: Readings, needs: Needs, val_row: int, test_row: int) -> None:
    lookback, horizon = needs.lookback(readings.step), needs.steps[-1]
    first_test_cutoff = test_row - int(readings.listed[test_row - 1])
    parts = {
        "training": (val_row, lookback + horizon),
        "validation": (test_row - val_row, horizon),
        "test": (len(readings.times) - 1 - first_test_cutoff, horizon),
    }
    for name, (steps, needed) in parts.items():
        if steps < needed:
            raise CitycastError(
                f"Too little history: the {name} part offers {counted(steps, 'step')} of {duration(readings.step)}, "
                f"and needs at least {needed} for a history of {lookback} and a horizon of {horizon}. "
                "Supply more readings, move --val-from or --test-from, or shorten --history or --horizon."
            )


def _check_rollout(needs: Needs, task: Task, pipeline: Pipeline) -> None:
    """A rollout feeds the network steps that have not happened, so its other inputs must be known ahead."""
    if not needs.rollout or task.horizon == 1:
        return
    if len(pipeline.channels) > 1:
        raise CitycastError(
            f"A rollout cannot use {listing(pipeline.channels[1:])}, whose future values are unknown. "
            "Pass --no-inputs, or --set mode=direct."
        )
    if needs.yesterday and task.horizon - 1 > steps_per_day(task.step):
        raise CitycastError("A rollout of more than a day cannot use yesterday's values. Pass --set mode=direct.")


def _informative(windows: Windows, cutoffs: Array, steps: Sequence[int], part: str) -> Array:
    """The cutoffs at which something was read, and after which there is something to score."""
    any_reading = np.count_nonzero(windows.usable, axis=1) > 0
    cutoffs = cutoffs[any_reading[cutoffs] & any_reading[cutoffs[:, None] + np.array(steps)].any(axis=1)]
    if not len(cutoffs):
        raise CitycastError(
            f"The {part} part has no usable reading with another within the horizon after it. "
            "Supply more readings, or move --val-from or --test-from."
        )
    return cutoffs


def _graphs(
    links: Sequence[Links],
    locations: Locations | None,
    training: Readings,
    pipeline: Pipeline,
    settings: EdgeSettings,
) -> tuple[Graph, ...]:
    """The user's graphs; failing that, one from the coordinates; failing that, one from the training readings."""
    if links:
        made = [from_links(one, pipeline.ids, settings) for one in links]
    elif locations:
        from citycast.graphs.geographic import from_locations  # scipy.spatial is slow to import

        made = [from_locations(locations, settings)]
    else:
        series = training.values[..., 0]
        if training.mask.any(axis=1).sum() >= 4 * steps_per_day(training.step):
            # All sensors share the rush hour. What links two of them is departing from it together.
            series = series - pipeline.usual(week_slot(training.times, training.step))
        made = [from_correlation(series, pipeline.ids, settings)]
    for graph, origin in made:
        degrees = np.diff(graph.undirected().weights.indptr)
        edges = counted(graph.weights.nnz, "directed edge") if graph.directed else counted(degrees.sum() // 2, "edge")
        isolated = f", {np.count_nonzero(degrees == 0)} isolated" if not degrees.all() else ""
        if degrees.any():
            note(f"Graph: from {origin}: {edges}, {degrees.min()} to {degrees.max()} neighbours a sensor{isolated}.")
        elif len(degrees) > 1:
            warn(f"The graph has no edges. It is from {origin}.")
    return tuple(graph for graph, _ in made)

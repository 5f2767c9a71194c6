"""From loaded readings to a fitted model."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from citycast.clock import duration, show, steps_per_day
from citycast.data import Array, Readings
from citycast.dataset import Dataset
from citycast.devices import choose_device, exact_convolutions, seeded
from citycast.errors import CitycastError, counted, listing
from citycast.features.needs import Needs, Task
from citycast.features.pipeline import Pipeline, fit_pipeline
from citycast.features.windows import Windows
from citycast.fitted import Fitted
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.readings import Sources
from citycast.notes import note
from citycast.settings import Settings
from citycast.training.loop import train


def load_dataset(
    sources: Sources, graph: "GraphSource | Sequence[GraphSource] | None", locations: Source | None, settings: Settings
) -> Dataset:
    """Read a fit's files, and say what they hold."""
    dataset = Dataset.load(sources, graph, locations, settings.readings, settings.edges, settings.task).resampled()
    dataset.announce()
    return dataset


def task_of(dataset: Dataset, settings: Settings) -> Task:
    """The task. Raises if the model cannot take it on."""
    task = settings.task.at(dataset.readings.step)
    needs = settings.network.needs(task)
    if dataset.geography.given and len(links := dataset.geography.links) > needs.most_graphs:
        raise CitycastError(
            f"{settings.task.model} takes {counted(needs.most_graphs, 'graph')}, but --graph gives {len(links)}: "
            f"{listing(one.name for one in links)}. Name the one to use."
        )
    return task


def fit(dataset: Dataset, settings: Settings) -> Fitted:
    """Fit a model on the training and validation parts. The test part is cut off before anything is learnt."""
    recipe, readings, protocol = settings.training, dataset.readings, settings.task.rules
    deadline = None if recipe.time_limit is None else time.monotonic() + recipe.time_limit
    device = choose_device(recipe.device)
    task = task_of(dataset, settings)
    split = protocol.split(readings, task) if protocol else dataset.split
    val_row, test_row = readings.row(split.val_from), readings.row(split.test_from)
    settings = replace(settings, network=settings.network.suited_to(task, val_row))
    needs = settings.network.needs(task)
    _check_parts(readings, needs, val_row, test_row)
    note(f"Split: validation from {show(split.val_from)}, test from {show(split.test_from)}.")

    kind, reason = dataset.kind(val_row)
    note(f"Kind: {kind} ({reason}). --kind overrides this.")
    end = test_row + (protocol.shared_targets(task) if protocol else 0)
    pipeline, known = fit_pipeline(readings[:end], val_row, kind, settings.task.zeros, protocol)
    _check_rollout(needs, task, pipeline)
    graphs = dataset.geography.graphs(
        pipeline.ids, settings.edges, lambda: pipeline.departures(known[:val_row]), needs.most_graphs
    )
    windows = Windows(pipeline, needs, known, val_row)

    def cutoffs_of(first: int, stop: int) -> Array:
        if not protocol:
            return windows.cutoffs(first, stop)
        return np.intersect1d(windows.cutoffs(0, end), protocol.cutoffs(known.times, task, first, stop))

    cutoffs = _informative(windows, cutoffs_of(0, val_row), needs.trained_steps, "training")
    val_cutoffs = _informative(windows, cutoffs_of(val_row, test_row), needs.steps, "validation")

    with seeded(recipe.seed, device), exact_convolutions(device):
        network = settings.network.build(task, graphs, needs.channels(len(pipeline.channels))).to(device)
        curve = train(network, windows, cutoffs, val_cutoffs, recipe, deadline)
    layout = dataset.layout.model_copy(update={"input_col": pipeline.channels[1:], "freq": duration(task.step)})
    locations = dataset.geography.locations and dataset.geography.locations.select(pipeline.ids)
    resampler = dataset.resampler and dataset.resampler.select(pipeline.ids, pipeline.channels)
    return Fitted(
        settings, task, needs, layout, split, pipeline, graphs, locations, network.eval(), tuple(curve), resampler
    )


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

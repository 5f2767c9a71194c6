"""From loaded readings to a fitted model."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from citycast import warm_start
from citycast.clock import duration, show, steps_per_day
from citycast.data import Array, Graph, Readings
from citycast.dataset import Dataset
from citycast.devices import choose_device, exact_convolutions, seeded
from citycast.errors import CitycastError, counted, listing
from citycast.features.covariates import check_covariates
from citycast.features.needs import Needs, Task
from citycast.features.pipeline import Pipeline, fit_pipeline
from citycast.features.split import Split
from citycast.features.windows import Windows
from citycast.fitted import Fitted, Refit, Trained
from citycast.graphs.correlation import from_correlation
from citycast.intervals import Calibration
from citycast.io.bundles import regions_of
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.readings import Sources
from citycast.models.base import Network, Size
from citycast.notes import hushed, note
from citycast.settings import Settings
from citycast.training.checkpoints import Checkpoints, Standing
from citycast.training.loop import Run, train
from citycast.training.team import join_team

_CALIBRATING, _SOLVING = 0.05, 0.02
"""The shares of a time limit that are kept for the intervals: for their forecasts, and for what follows those."""
_MAY_CHANGE_ON_RESUMING = ("time_limit", "device", "compile", "checkpoint_every")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training, with the best model so far."""

    def __init__(self, model: Fitted) -> None:
        self.model = model


@dataclass(frozen=True)
class Job:
    """The files of a fit that are not data."""

    start_from: Fitted | None = None
    checkpoint: Path | None = None
    resume: bool = False

    @property
    def files(self) -> list[Path]:
        """The checkpoints of the fit and of a refit."""
        return [self.checkpoint, self.checkpoint.with_name(self.checkpoint.name + "-refit")] if self.checkpoint else []


@dataclass(frozen=True)
class Parts:
    """The training and validation parts, ready to learn from. The test part is cut off."""

    split: Split
    windows: Windows
    training: Array
    validation: Array | None
    training_rows: int


def load_dataset(
    sources: Sources,
    graph: "GraphSource | Sequence[GraphSource] | None",
    locations: Source | None,
    settings: Settings,
    covariates: Sources | None = None,
    earlier: Fitted | None = None,
) -> Dataset:
    """Read a fit's files, and say what they hold."""
    tables = settings.readings, settings.edges, settings.task
    remembered = earlier.layout.model_copy(update={"freq": None}) if earlier else None
    dataset = Dataset.load(sources, graph, locations, *tables, covariates, remembered).resampled()
    dataset.announce()
    if regions := regions_of(sources):
        from citycast.io.shapes import read_outlines

        return replace(dataset, outlines=read_outlines(regions))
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


def split_of(dataset: Dataset, settings: Settings, earlier: Fitted | None = None) -> Split:
    """The protocol's split, or the user's."""
    if protocol := settings.task.rules:
        if earlier or settings.task.refit:
            raise CitycastError("A protocol trains once, from fresh weights. Leave out --start-from and --refit.")
        return protocol.split(dataset.readings, settings.task.at(dataset.readings.step))
    return warm_start.split_after(dataset, earlier.held_out.split) if earlier else dataset.split


def prepare(
    dataset: Dataset,
    settings: Settings,
    needs: Needs,
    split: Split,
    device: torch.device,
    earlier: Pipeline | None = None,
) -> Parts:
    """Learn all but the network from the training part. With a split after the last reading, that is all of them."""
    readings, protocol, own = dataset.readings, settings.task.rules, settings.task
    task, val_row, test_row = own.at(readings.step), readings.row(split.val_from), readings.row(split.test_from)
    if holds_out := val_row < len(readings.times):
        _check_parts(readings, needs, val_row, test_row)
        note(f"Split: validation from {show(split.val_from)}, test from {show(split.test_from)}.")
    kind, reason = (earlier.kind, "as before") if earlier else dataset.kind(val_row)
    note(f"Kind: {kind} ({reason}). --kind overrides this.")
    end = test_row + (protocol.shared_targets(task) if protocol else 0)
    pipeline, known = fit_pipeline(readings[:end], val_row, kind, own.zeros, protocol, own.holidays, own.known_ahead)
    pipeline = warm_start.carried_pipeline(pipeline, earlier) if earlier else pipeline
    _check_rollout(needs, task, pipeline)
    if holds_out:
        check_covariates(pipeline.covariates, readings, readings.times[val_row:][readings.listed[val_row:]])
    windows = Windows(pipeline, needs, known, val_row, device)

    def cutoffs_of(first: int, stop: int) -> Array:
        if not protocol:
            return windows.cutoffs(first, stop)
        return np.intersect1d(windows.cutoffs(0, end), protocol.cutoffs(known.times, task, first, stop))

    training = _informative(windows, cutoffs_of(0, val_row), needs.trained_steps, "training")
    validation = _informative(windows, cutoffs_of(val_row, test_row), needs.steps, "validation") if holds_out else None
    return Parts(split, windows, training, validation, val_row)


def fit(dataset: Dataset, settings: Settings, job: Job | None = None) -> Fitted:
    """Train on the training part; choose the weights and calibrate the intervals on the validation part."""
    job, started, recipe, readings = job or Job(), time.monotonic(), settings.training, dataset.readings
    earlier, task = job.start_from, task_of(dataset, settings)
    if earlier:
        warm_start.check_alike(earlier, settings.to_tables(), readings.step)
    split = split_of(dataset, settings, earlier)
    rows = readings.row(split.val_from)
    size = Size(rows, int(readings.listed[:rows].sum()), len(readings.ids), recipe.time_limit)
    settings = settings if earlier else replace(settings, network=settings.network.suited_to(task, size))
    parts = prepare(
        dataset,
        settings,
        settings.network.needs(task),
        split,
        choose_device(recipe.device),
        earlier.pipeline if earlier else None,
    )
    assert parts.validation is not None
    if earlier:
        _check_unit(earlier, parts)

    def by(share: float) -> float | None:
        return recipe.time_limit and started + share * recipe.time_limit

    start = earlier.held_out if earlier else None
    graphs = _graphs(dataset, settings, parts, None if dataset.geography.given else start)
    checkpoints = Checkpoints(job.checkpoint, job.resume)
    network, standing = _train(settings, parts, graphs, start, by(1 - _CALIBRATING - _SOLVING), checkpoints)
    calibration = Calibration.fit(network, parts.windows, parts.validation, recipe.seed, by(1 - _SOLVING))
    model = _assembled(dataset, settings, parts, Trained(split, graphs, network), standing, calibration, earlier)
    if not standing.over:
        raise Interrupted(model)
    return model


def refit(dataset: Dataset, model: Fitted, score: dict[str, Any], job: Job) -> Fitted:
    """Go on training with all the readings. The intervals keep their calibration, which needs held-out data."""
    settings, end = model.settings, dataset.readings.times[-1] + model.task.step
    deadline = settings.training.time_limit and time.monotonic() + settings.training.time_limit
    note("Refitting on all the readings.")
    with hushed():
        parts = prepare(dataset, settings, model.needs, Split(end, end), model.device, model.pipeline)
        graphs = _graphs(dataset, settings, parts, model.held_out)
    checkpoints = Checkpoints(job.files[1] if job.files else None, job.resume)
    network, standing = _train(settings, parts, graphs, model.held_out, deadline, checkpoints)
    if not standing.over:
        raise Interrupted(model)
    whole = _assembled(
        dataset, settings, parts, Trained(parts.split, graphs, network), standing, model.calibration, model
    )
    return replace(whole, curve=model.curve, refit=Refit(score, model.held_out))


def _graphs(dataset: Dataset, settings: Settings, parts: Parts, earlier: Trained | None) -> tuple[Graph, ...]:
    windows, geography = parts.windows, dataset.geography
    ids = windows.pipeline.ids

    def departures() -> Array:
        return windows.pipeline.departures(windows.readings[: parts.training_rows])

    if earlier:
        return warm_start.carried_graphs(earlier, ids, lambda: from_correlation(departures(), ids, settings.edges)[0])
    geography = replace(geography, lacks_similarity=geography.lacks_similarity or windows.needs.correlated)
    return geography.graphs(ids, settings.edges, departures, windows.needs.most_graphs)


def _train(
    settings: Settings,
    parts: Parts,
    graphs: tuple[Graph, ...],
    start: Trained | None,
    deadline: float | None,
    checkpoints: Checkpoints,
) -> tuple[Network, Standing]:
    recipe, windows = settings.training, parts.windows
    with seeded(recipe.seed, windows.device), exact_convolutions(windows.device):
        channels = windows.batch(parts.training[:1]).x.shape[-1]
        network = settings.network.build(settings.task.at(windows.step), graphs, channels)
        if start:
            warm_start.carry_over(start, network, windows.pipeline.ids)
        if checkpoints.path:
            fingerprint = _fingerprint(settings, parts, graphs, start)
            checkpoints = replace(checkpoints, fingerprint=fingerprint, every=recipe.checkpoint_every)
        run = Run(deadline, start is not None, join_team(windows.device), checkpoints)
        standing = train(network.to(windows.device), windows, parts.training, parts.validation, recipe, run)
    return network.eval(), standing


def _fingerprint(settings: Settings, parts: Parts, graphs: Sequence[Graph], start: Trained | None) -> str:
    tables, readings = settings.to_tables(), parts.windows.readings
    tables["training"] = {key: one for key, one in tables["training"].items() if key not in _MAY_CHANGE_ON_RESUMING}
    digest = hashlib.sha256(json.dumps([tables, readings.ids, str(parts.split), start and str(start.split)]).encode())
    for array in (readings.values, *(one.values for one in readings.covariates), *(one.edges()[0] for one in graphs)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _assembled(
    dataset: Dataset,
    settings: Settings,
    parts: Parts,
    trained: Trained,
    standing: Standing,
    calibration: Calibration | None,
    earlier: Fitted | None,
) -> Fitted:
    windows, pipeline = parts.windows, parts.windows.pipeline
    layout = dataset.layout
    if earlier:  # the feed that the earlier model read must still be read alike, whatever this one was trained from
        named = settings.readings.model_dump(include={"time_col", "id_col", "value_col", "stamp"}, exclude_defaults=True)
        layout = earlier.layout.model_copy(update=named | {"timezone": layout.timezone})
    layout = layout.model_copy(update={"input_col": pipeline.channels[1:], "freq": duration(windows.step)})
    locations = dataset.geography.locations or (earlier.locations if earlier else None)
    return Fitted(
        settings,
        settings.task.at(windows.step),
        windows.needs,
        trained.split,
        pipeline,
        layout,
        trained.graphs,
        locations and locations.select(pipeline.ids),
        trained.network,
        tuple(standing.curve),
        calibration,
        dataset.resampler and dataset.resampler.select(pipeline.ids, pipeline.channels),
        outlines=dataset.outlines or (earlier.outlines if earlier else None),
    )


def _check_unit(earlier: Fitted, parts: Parts) -> None:
    windows = parts.windows
    values = windows.readings.select(earlier.pipeline.ids).values[..., 0]
    if doubt := earlier.pipeline.unit_doubt(values, windows.slots[: len(values)], windows.step):
        raise CitycastError(f"These readings {doubt}. Convert them, or fit from the start, without --start-from.")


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
    if past_only := [*pipeline.channels[1:], *(rule.name for rule in pipeline.covariates if not rule.ahead)]:
        raise CitycastError(
            f"A rollout cannot use {listing(past_only)}, whose future values are unknown. "
            "Leave them out (--no-inputs), or pass --set mode=direct."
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

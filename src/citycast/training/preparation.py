"""A data set cut into its parts and checked, with all learnt from them that is not a network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from citycast.core.clock import TimeLike, continued, duration, show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note, warn
from citycast.core.task import Task
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.datasets.protocols import splitter_named
from citycast.datasets.splitter import Splitter
from citycast.features.encoder import Encoder
from citycast.features.windows import Windows
from citycast.forecasting.baselines import is_baseline
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import up_to
from citycast.forecasting.settings import Settings
from citycast.io.bundles import regions_of
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.limits import check_values
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources
from citycast.preprocessing.covariates import check_covariates
from citycast.preprocessing.days_off import DaysOff, recognised
from citycast.preprocessing.learning import Preprocessing, fit_preprocessors
from citycast.preprocessing.local_clock import check_local_clock
from citycast.preprocessing.portions import latest_portion
from citycast.preprocessing.split import Split
from citycast.training import warm_start


@dataclass(frozen=True)
class TrainingData:
    """The training and validation parts, ready to learn from. The test part is cut off."""

    split: Split
    windows: tuple[Windows, ...]
    """One for each target."""
    training: Array
    validation: Array | None
    training_rows: int
    task: Task
    splitter: Splitter
    whole: Readings | None = None
    """Both parts, if they are too large to hold. The windows then have only the end of the first, and no cutoffs."""


def load_dataset(
    sources: NamedSources,
    graph: GraphSource | Sequence[GraphSource] | None,
    locations: Source | None,
    settings: Settings,
    covariates: Sources | None = None,
    earlier: TrainedModel | None = None,
    cutoff: TimeLike | None = None,
    events: Source | None = None,
) -> CityData:
    """Read a fit's files, up to the ``cutoff`` if there is one, and say what they hold."""
    tables = settings.readings, settings.edges, settings.task
    remembered = earlier.layout.model_copy(update={"freq": None}) if earlier else None
    city = CityData.load(sources, graph, locations, *tables, covariates, remembered)
    if earlier and not settings.readings.timezone:
        zone = city.readings.zone or earlier.preprocessor.calendar.zone
        city = replace(city, readings=replace(city.readings, zone=zone))
    city = replace(city, readings=up_to(city.readings, cutoff)).resampled().with_events(events)
    if not (earlier or settings.readings.timezone or settings.task.protocol):
        check_local_clock(city.readings)
    city.announce()
    if regions := regions_of(sources):
        from citycast.io.shapes import read_outlines

        return replace(city, outlines=read_outlines(regions))
    return city


def task_of(city: CityData, settings: Settings) -> Task:
    """The task. Raises if the model cannot take it on."""
    task = settings.task_at(city.readings.step, city.readings.targets)
    settings.network.encoder(task)
    if is_baseline(settings.label):
        raise CitycastError(f"{settings.label!r} is the name of a baseline. Give the model another.")
    if settings.task.model == "lightgbm" and settings.task.refit:
        raise CitycastError(f"LightGBM's trees cannot be trained further. Leave out {option('refit', True)}.")
    most = settings.network.most_graphs
    if city.geography.given and len(links := city.geography.links) > most:
        raise CitycastError(
            f"{settings.task.model} takes {counted(most, 'graph')}, but {option('graph')} gives {len(links)}: "
            f"{listing(one.name for one in links)}. Name the one to use."
        )
    return task


def split_of(city: CityData, settings: Settings, earlier: TrainedModel | None = None) -> Split:
    """The protocol's split, or the user's."""
    if settings.task.protocol and (earlier or settings.task.refit):
        raise CitycastError(
            f"A protocol trains once, from fresh weights. Leave out {option('start_from')} and {option('refit', True)}."
        )
    if earlier:
        return warm_start.split_after(city, earlier.held_out.split)
    readings, given, task = city.readings, settings.task, task_of(city, settings)
    split = splitter_named(given.protocol).split(readings, task, given)
    if settings.network.pretrained and not (
        given.protocol or given.val_from or given.test_from or given.score != "test"
    ):
        try:
            _check_parts(
                readings, settings.network.encoder(task), *map(readings.row, (split.val_from, split.test_from))
            )
        except CitycastError:
            warn(
                f"{counted(readings.listed.sum(), 'step')} are too few to train and score for a horizon of "
                f"{task.horizon}, so the model has the pretrained weights as they are, and no score."
            )
            return after_all(readings)
    return split


def after_all(readings: Readings) -> Split:
    """The split that holds nothing out."""
    end = continued(readings.times[-1:], readings.step, 0, 1)[-1]
    return Split(end, end)


def prepare(
    city: CityData,
    settings: Settings,
    split: Split,
    device: torch.device,
    earlier: TrainedModel | None = None,
    trains: bool = True,
    keeps_dead: bool = False,
    in_portions: bool = False,
) -> TrainingData:
    """Learn all but the network from the training part. With a split after the last reading, that is all of them.

    Unless the network ``trains``, it gives no cutoffs to train on. With ``in_portions``, a model that learns from its
    context takes only the latest of readings that are too many for memory.
    """
    readings, splitter, task = city.readings, splitter_named(settings.task.protocol), task_of(city, settings)
    encoder, val_row, test_row = settings.network.encoder(task), *map(readings.row, (split.val_from, split.test_from))
    if holds_out := val_row < len(readings.times):
        _check_parts(readings, encoder, val_row, test_row)
        note(f"Split: validation from {show(split.val_from)}, test from {show(split.test_from)}.")
    end = test_row + splitter.shared_targets(task)
    known, keeps, whole = readings[:end], settings.network.keeps_sensors, None
    if (
        in_portions
        and encoder.learns_from_context
        and not settings.task.protocol
        and latest_portion(known) is not known
    ):
        whole, known = known, latest_portion(readings[:val_row])
        span = f"from {show(known.times[0])} to {show(known.times[-1])}"
        note(f"Profiles and the limits of faults are learnt from the readings {span}.")
    check_values("The readings", *known.values.shape)
    rows = len(known.times) if whole else val_row
    if keeps:
        known = known.select(earlier.preprocessor.ids if earlier else city.order)
    plans = _plans(city, settings, splitter, val_row, earlier)
    if whole:
        plans = [replace(plan, listed=readings.times[:val_row][readings.listed[:val_row]]) for plan in plans]
    learnt = fit_preprocessors(known, rows, plans, keeps or keeps_dead)
    encoder.check(first := learnt[0][0])
    if holds_out:
        check_covariates(first.covariates, readings, readings.times[val_row:][readings.listed[val_row:]])
    windows = tuple(Windows(preprocessor, encoder, own, rows, device) for preprocessor, own in learnt)
    data = TrainingData(split, windows, np.zeros(0, int), None, rows, task, splitter)
    return replace(data, whole=whole if trains else None) if whole else with_cutoffs(data, trains)


def with_cutoffs(data: TrainingData, trains: bool = True) -> TrainingData:
    """With the cutoffs to train on, and those to validate on if the windows go beyond the training part."""
    first, val_row = data.windows[0], data.training_rows
    times, encoder = first.readings.times, first.encoder

    def cutoffs_of(start: int, stop: int, steps: Sequence[int], part: str) -> Array:
        cutoffs = np.intersect1d(first.cutoffs(0, len(times)), data.splitter.cutoffs(times, data.task, start, stop))
        return _informative(data.windows, cutoffs, steps, part)

    if trains:
        data = replace(data, training=cutoffs_of(0, val_row, encoder.trained_steps, "training"))
    if val_row < len(times):
        test_row = first.readings.row(data.split.test_from)
        data = replace(data, validation=cutoffs_of(val_row, test_row, encoder.steps, "validation"))
    return data


def _plans(
    city: CityData, settings: Settings, splitter: Splitter, training_rows: int, earlier: TrainedModel | None
) -> list[Preprocessing]:
    """What is to be learnt of each target, with a note of its kind."""
    names, plans = city.readings.channels[: city.readings.targets], []
    before = [one.preprocessor for one in earlier.targets] if earlier else [None] * len(names)
    kinds = [(one.target.kind, "as before") for one in before if one] or city.kinds(training_rows)
    given = (settings.task.of_each(name, len(names)) for name in ("zeros", "unit"))
    holidays = _holidays(city.whole or city.readings[:training_rows], settings, earlier)
    typical = not settings.network.pretrained
    shared = splitter.cleans, not splitter.scoring.masks_zeros, typical, *holidays, settings.task.known_ahead
    for name, (kind, reason), zeros, unit, old in zip(names, kinds, *given, before, strict=True):
        note(f"Kind{f' of {name!r}' if names[1:] else ''}: {kind} ({reason}). {option('kind')} overrides this.")
        plans.append(Preprocessing(kind, zeros, unit, *shared, old))
    return plans


def _holidays(
    training: Readings, settings: Settings, earlier: TrainedModel | None
) -> tuple[str | None, DaysOff | None]:
    """The place that the user names; or else, for a model that learns each holiday, those that the readings show."""
    if place := settings.task.holidays:
        return None if place.casefold() == "off" else place, None
    if settings.task.protocol or not settings.network.pretrained:
        return None, None
    if found := recognised(training) or (earlier.preprocessor.calendar.days_off if earlier else None):
        names = listing(sorted(found.names()), 15)
        note(f"Holidays, as the readings show: {names}. {option('holidays')} overrides this.")
    return None, found


def _check_parts(readings: Readings, encoder: Encoder, val_row: int, test_row: int) -> None:
    lookback, horizon = encoder.lookback, encoder.steps[-1]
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
                f"and needs at least {needed} for a history of {lookback} and a horizon of {horizon}. Supply more "
                f"readings, move {option('val_from')} or {option('test_from')}, or shorten {option('history')} or "
                f"{option('horizon')}."
            )


def _informative(windows: Sequence[Windows], cutoffs: Array, steps: Sequence[int], part: str) -> Array:
    """The cutoffs at which something was read, and after which there is something to score."""

    def informative(read: Array) -> Array:
        return np.asarray(read[cutoffs] & read[cutoffs[:, None] + np.array(steps)].any(axis=1))

    each = [one.usable.any(axis=1) for one in windows]
    for one, read in zip(windows, each, strict=True):
        if not informative(read).any():
            whose = f" of {one.preprocessor.target.name!r}" if each[1:] else ""
            raise CitycastError(
                f"The {part} part has no usable reading{whose} with another within the horizon after it. "
                f"Supply more readings, or move {option('val_from')} or {option('test_from')}."
            )
    return cutoffs[informative(np.any(each, axis=0))]

"""The readings of dated files, joined by id and time into one array."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import duration, parse_step
from citycast.core.data import Array, Readings, positions
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io.limits import check_values, is_nearly_empty
from citycast.io.names import plain
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import FileReadings
from citycast.io.readings.grid import make_grid, own_step
from citycast.io.readings.repeats import Filler
from citycast.io.readings.units import Share, check_units


def join(files: Sequence[FileReadings], options: ReadOptions, stamp: str | None, remembered: ReadOptions) -> Readings:
    """Put the files' readings on one grid. Their blocks are used up, to keep memory low."""
    first, freq, duplicates = files[0], options.freq, options.duplicates or remembered.duplicates
    name = first.name + (" and the other readings" if len(files) > 1 else "")
    if len({file.layout.stamp for file in files}) > 1:
        ends = listing(file.name for file in files if file.layout.stamp)
        raise CitycastError(f"Of these files only {ends} give the ends of intervals. Write the times alike in all.")
    channels = _common_channels(files)
    if len(files) > 1 and freq is None:
        _refuse_other_steps(files)
    ids = tuple(dict.fromkeys(sensor for file in files for sensor in file.ids))
    if len(files) > 1 and len(ids) == 1 and not first.layout.id_col:
        warn(
            f"{name}: all {len(files)} are taken as one sensor's. If they are of several, give each an id column, or "
            f"pass {option('id_col', 'file')}."
        )
    codes, times = pd.factorize(first.stamps.append([file.stamps for file in files[1:]]), sort=True)
    given, expected = (parse_step(text) if text else None for text in (freq, remembered.freq))
    grid = make_grid(pd.DatetimeIndex(times), given, expected, stamp, len(ids), name)
    first.conclusions.extend(grid.conclusions)
    _refuse_nearly_empty(name, files, len(grid.times), len(ids))
    check_values(name, len(grid.times), len(ids), len(channels), spills=True)

    values = spill.all_missing((len(grid.times), len(ids), len(channels)))
    readings = Readings(values, grid.times, grid.step, ids, channels, np.zeros(len(values), bool))
    filler = Filler(name, readings, 1 + len(options.further_targets_over(remembered)), duplicates)
    shares, writes = [], spill.Writes()
    for file, rows in zip(
        files, np.split(grid.rows[codes], np.cumsum([len(file.stamps) for file in files])), strict=False
    ):
        columns, kept = positions(file.ids, ids), [0, *positions(channels[1:], file.channels)]
        if options.unit_check and len(files) > 1 and not file.tallied:
            shares.append(Share(file.name, np.unique(rows), columns))
        if duplicates == "sum" and not file.tallied and _overlaps(readings, rows, columns):
            _doubt_overlap(file, options, remembered)
        while file.blocks:
            block = file.blocks.pop(0)
            picked = block.values if len(kept) == len(file.channels) < 3 else block.values[..., kept]
            filler.put(rows[block.time], columns[block.sensor], picked, block, file)
            writes.add(picked.size)
    filler.settle(len(files))
    if shares:
        check_units(readings, shares)
    return readings


def _overlaps(readings: Readings, rows: Array, columns: Array) -> bool:
    """Whether any of these sensors already has a reading at any of these rows."""
    rows = rows[readings.listed[rows]]
    each = (rows[(rows >= block.start) & (rows < block.stop)] for block in spill.row_blocks(readings.values))
    return not all(np.isnan(readings.values[np.ix_(own, columns, [0])]).all() for own in each)


def _doubt_overlap(file: FileReadings, options: ReadOptions, remembered: ReadOptions) -> None:
    """Exports often overlap by a day, which a sum would count twice."""
    found = f"{file.name} has sensors and times that an earlier file has too"
    if options.duplicates == "sum":
        warn(f"{found}, and the two are added up ({option('duplicates')}).")
    elif remembered.duplicates == "sum":
        raise CitycastError(
            f"{found}, and the model adds up the rows of one time. Give files that do not overlap; or, to add these "
            f"up too, pass {option('duplicates', 'sum')}."
        )


def _common_channels(files: Sequence[FileReadings]) -> tuple[str, ...]:
    """The target, which may be called 'value' in some files, and the further channels that all files have."""
    named = {plain(file.channels[0]): file for file in files if file.channels[0] != "value"}
    if len(named) > 1:
        one, other = list(named.values())[:2]
        raise CitycastError(
            f"{one.name} holds {one.channels[0]!r} but {other.name} holds {other.channels[0]!r}. "
            "Files that are read together must hold the same values."
        )
    further = dict.fromkeys(name for file in files for name in file.channels[1:])
    common = [name for name in further if all(name in file.channels for file in files)]
    if len(common) < len(further):
        warn(f"Not in every file, so not used: {listing(name for name in further if name not in common)}.")
    return (files[0].channels[0], *common)


def _refuse_nearly_empty(name: str, files: Sequence[FileReadings], steps: int, sensors: int) -> None:
    cells = sum(file.cells for file in files)
    if is_nearly_empty(cells, steps * sensors):
        raise CitycastError(
            f"{name}: {counted(cells, 'reading')} would leave a grid of {counted(steps, 'step')} by "
            f"{counted(sensors, 'sensor')} over 95% empty. Check that {option('id_col')} names the sensors and not "
            "the rows, or keep the sensors and the span that have readings."
        )


def _refuse_other_steps(files: Sequence[FileReadings]) -> None:
    steps = {step: file.name for file in files if (step := own_step(pd.DatetimeIndex(file.stamps)))}
    if len(steps) > 1:
        found = ", and ".join(f"{name} has a step of {duration(step)}" for step, name in list(steps.items())[:2])
        raise CitycastError(
            f"{found}. Bring them to one step; or, if rows are only missing, give it with {option('freq')}."
        )

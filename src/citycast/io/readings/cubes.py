"""Readings in arrays, whose axes have no names and seldom any labels."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import Array, numbered
from citycast.core.errors import CitycastError, NoSuchColumnError, listing
from citycast.core.places import Links, Matrix
from citycast.core.wording import option
from citycast.io import names as column_names
from citycast.io.formats import arrays as array_files, matlab
from citycast.io.formats.files import PICK, File
from citycast.io.formats.supplied import HeldArray
from citycast.io.names import plain
from citycast.io.options import ReadOptions
from citycast.io.readings.axes import CHANNELS, Axes, as_cube, cell_ids, eight_neighbours, guessed_axes, named_axes
from citycast.io.readings.codes import codes_of, without_numbers
from citycast.io.readings.counting import counted_times, given_ids
from citycast.io.readings.file_readings import Block, FileReadings, NotReadingsError
from citycast.io.tables import as_text

type _Arrays = Mapping[str, Array | Matrix]

_PEMS = {"3": (358, "2018-09-01"), "4": (307, "2018-01-01"), "7": (883, "2017-05-01"), "8": (170, "2016-07-01")}
"""The sensors and the first day of PEMS03, PEMS04, PEMS07 and PEMS08."""
_PEMS_CHANNELS = ("flow", "occupancy", "speed")
_MOST_GUESSED_AXES, _MOST_AXES = 4, 5
_DATENUM_OF_1970, _DAYS_OF_A_CENTURY = 719_529, 36_525


def read_cube(file: File, options: ReadOptions, remembered: ReadOptions) -> tuple[FileReadings, list[File | Links]]:
    """The one array of readings in a file, and the graphs that come with it: the file's own, or that of its grid."""
    arrays = array_files.read_arrays(file)
    key, array = _series(file, arrays, options)
    axes = _axes(file, key, array, options, remembered)
    cube, grid = as_cube(file.name, array, axes)
    conclusions = [f"an array of {' by '.join(axes)}" + (f" ({option('axes')})" if array.ndim > 2 else "")]

    number = re.match(r"(?i)pems_?[d0]?([3478])(?!\d)", file.path.name)
    is_pems = bool(number and cube.shape[1] == _PEMS[number[1]][0] and cube.shape[2] in (1, 3))
    if number and is_pems and not options.start:
        options = options.model_copy(update={"start": _PEMS[number[1]][1], "freq": options.freq or "5min"})
        conclusions.append(f"as PEMS0{number[1]}, it starts on {options.start} ({option('start')})")
    lines = pd.RangeIndex(len(cube))
    times = counted_times(lines, file.name, options, remembered) if options.start else _own_times(arrays, len(cube))
    if times is None:
        raise CitycastError(
            f"{file.name} has no times. Date its rows, as in {option('start', '2018-01-01')} {option('freq', '5min')}."
        )
    is_pems |= key == "data" and cube.shape[2] == 3 and not grid
    names = _PEMS_CHANNELS[: cube.shape[2]] if is_pems else ("value", *map(str, range(1, cube.shape[2])))
    chosen = _channels(file.name, names, options, remembered)
    if len(names) > 1:
        conclusions.append(
            f"the channels are {listing(names)}, and the value is {names[chosen[0]]!r} ({option('value_col')})"
        )

    rows, sensors = np.arange(len(cube), dtype=np.int32), np.arange(cube.shape[1])
    with np.errstate(over="ignore"):
        values = np.ma.filled(cube[..., chosen].astype(np.float32), np.nan)
    block = Block(rows[:, None], sensors[None], without_numbers(values, codes_of(options, remembered)), lines)
    channels = tuple(names[index] for index in chosen)
    layout = ReadOptions(value_col=channels[0] if is_pems else None, axes=",".join(axes))
    found = FileReadings(file.name, times, numbered(len(sensors)), channels, [block], layout, conclusions)
    own_ids = None if file.suffix in array_files.NUMPY else _own_ids(arrays, len(sensors))
    if not options.ids and (ids := own_ids or (grid and cell_ids(*grid))):
        found = replace(found, ids=ids)
    else:
        found = given_ids(found, options)
    if any(one.shape == (len(sensors),) * 2 for name, one in arrays.items() if name != key):
        return found, [file]
    return found, [eight_neighbours(found.ids, grid)] if grid else []


def _series(file: File, arrays: _Arrays, options: ReadOptions) -> tuple[str, Array]:
    """The array that is readings, with its name. A square one is a graph, unless it is alone and the user dates it."""
    is_meant = len(arrays) == 1 and bool(options.start or options.axes or isinstance(file, HeldArray))
    most = _MOST_AXES if options.axes else _MOST_GUESSED_AXES
    series = {
        name: array
        for name, array in arrays.items()
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.size and 0 < array.ndim <= most
        if is_meant or array.ndim > 2 or (array.ndim == 2 and len(array) != array.shape[1])
    }
    if not series:
        raise NotReadingsError(
            f"{file.name} has no numbers by time and sensor. A square matrix goes to {option('graph')}."
        )
    if len(series) > 1:
        largest = max(series, key=lambda name: series[name].size)
        raise CitycastError(f"{file.name} holds {listing(series)}. Pick one, as in '{file.name}{PICK}{largest}'.")
    return next(iter(series.items()))


def _axes(file: File, key: str, array: Array, options: ReadOptions, remembered: ReadOptions) -> Axes:
    if options.axes:
        return named_axes(options.axes)
    if remembered.axes and len(known := named_axes(remembered.axes)) == array.ndim:
        return known
    named = any((one.value_col or one.input_col) for one in (options, remembered)) and not remembered.id_col
    if array.ndim == 3 and (named or (key == "data" and array.shape[2] == 3)):
        return CHANNELS
    return guessed_axes(file.name, array, file.suffix == matlab.SUFFIX)


def _labels(arrays: _Arrays, pattern: str, count: int) -> Array | None:
    """A list of that many labels, under a name that matches."""
    named = (one for name, one in arrays.items() if re.fullmatch(rf"(.*_)?({pattern})s?", plain(name)))
    return next((one for one in named if isinstance(one, np.ndarray) and one.shape == (count,)), None)


def _own_ids(arrays: _Arrays, count: int) -> tuple[str, ...] | None:
    labels = _labels(arrays, column_names.ID, count)
    ids = () if labels is None else tuple(map(as_text, labels.tolist()))
    return ids if len(set(ids)) == count else None


def _own_times(arrays: _Arrays, count: int) -> pd.Index[Any] | None:
    """Times as NumPy's own, as text, as MATLAB's datenum, or as each date with the number of its step from 1."""
    if (labels := _labels(arrays, f"{column_names.TIME}|t|datenum", count)) is None:
        return None
    if labels.dtype.kind == "M":
        return pd.DatetimeIndex(labels.astype("datetime64[s]"))
    if labels.dtype.kind in "fiu" and (abs(labels.astype(float) - _DATENUM_OF_1970) < _DAYS_OF_A_CENTURY).all():
        return pd.DatetimeIndex(np.rint((labels - float(_DATENUM_OF_1970)) * 86_400).astype("datetime64[s]"))
    texts = pd.Index(list(map(as_text, labels.tolist())))
    if texts.str.fullmatch(r"20\d{8}").all() and (steps := texts.str[8:].astype(int)).min() == 1:
        days = pd.to_datetime(texts.str[:8], format="%Y%m%d", errors="coerce")
        return days + (steps - 1) * (pd.Timedelta(days=1) / steps.max()) if steps.max() in (24, 48, 96) else None
    return texts if labels.dtype.kind == "U" else None


def _channels(name: str, names: tuple[str, ...], options: ReadOptions, remembered: ReadOptions) -> list[int]:
    """The targets' positions and then the inputs'. A channel goes by its name or its number."""
    known = {str(index): index for index in range(len(names))} | {name: index for index, name in enumerate(names)}
    target = options.value_col or (remembered.value_col if remembered.value_col in known else "0")
    inputs = next((given for given in (options.input_col, remembered.input_col) if given is not None), names)
    wanted = target, *options.further_targets_over(remembered), *inputs
    if lacking := [channel for channel in wanted if channel not in known]:
        raise NoSuchColumnError(f"{name} has no channel {lacking[0]!r}. It has {listing(names)}.")
    return list(dict.fromkeys(known[str(channel)] for channel in wanted))

"""Which axis of an array is which. The rules are in docs/formats.md."""

import math

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.places import Links
from citycast.core.wording import option

type Axes = tuple[str, ...]

SERIES, CHANNELS, GRID = ("time", "sensor"), ("time", "sensor", "channel"), ("time", "row", "column")
_ORDER = ("day", "time", "sensor", "row", "column", "channel")
_STEPS_OF_A_DAY = (24, 48, 72, 96, 144, 288)
_MOST_USUAL_CHANNELS, _MOST_OBLONG, _WIDE_GRID = 3, 4, 8


def named_axes(text: str) -> Axes:
    """The axes that a setting names."""
    axes = tuple(word.strip().lower().removesuffix("s") for word in text.split(","))
    places = {"sensor", "row", "column"}.intersection(axes)
    if not (
        len(set(axes)) == len(axes)
        and {"time"} <= set(axes) <= set(_ORDER)
        and places in (set(), {"sensor"}, {"row", "column"})
    ):
        raise CitycastError(
            f"{option('axes', text)} should name an array's axes in their order, each once: time, and sensor or both "
            "row and column; perhaps also channel, and day where time counts the steps of a day."
        )
    return axes


def guessed_axes(name: str, array: Array, from_matlab: bool) -> Axes:
    """The axes that an array's shape and values show. Where they show none, a refusal."""
    if array.ndim == 1:
        return ("time",)
    if array.ndim == 2 and not (from_matlab and array.shape[0] <= array.shape[1]):
        return SERIES
    if array.ndim > 2 and (found := _of_three(array) if array.ndim == 3 else _of_four(*array.shape)):
        return found
    likely: dict[int, list[Axes]] = {
        2: [SERIES, SERIES[::-1]],
        3: [GRID, CHANNELS, ("sensor", "day", "time")],
        4: [(*GRID, "channel"), ("time", "channel", "row", "column")],
    }
    raise CitycastError(
        f"{name} is {' by '.join(f'{size:,}' for size in array.shape)}, which does not show what its axes are. Name "
        f"them in their order, as in {' or '.join(option('axes', ','.join(axes)) for axes in likely[array.ndim])}."
    )


def _of_three(array: Array) -> Axes | None:
    """Channels are few beside the sensors, or are unlike quantities. A grid is one quantity, and not very oblong."""
    steps, rows, columns = array.shape
    if columns == 1 or (columns <= _MOST_USUAL_CHANNELS and rows > _MOST_OBLONG * columns):
        return CHANNELS
    sample = np.ma.masked_invalid(array[:: max(steps // 500, 1)].astype(np.float64)).reshape(-1, columns)
    sizes, whole = abs(sample).mean(axis=0).filled(0), (sample == sample.round()).all(axis=0).filled(True)
    one_kind, one_size = len(set(whole[sizes > 0])) <= 1, sizes.max() <= 3 * sizes.min()
    if not one_kind or (columns <= _MOST_USUAL_CHANNELS and columns != rows and not one_size):
        return CHANNELS
    alike = rows == columns or columns >= _WIDE_GRID or (one_size and rows < 1.5 * columns)
    return GRID if alike and _may_be_grid(steps, rows, columns) else None


def _of_four(steps: int, first: int, middle: int, last: int) -> Axes | None:
    if last <= _MOST_USUAL_CHANNELS and _may_be_grid(steps, first, middle):
        return (*GRID, "channel")
    if first <= _MOST_USUAL_CHANNELS and _may_be_grid(steps, middle, last):
        return ("time", "channel", "row", "column")
    return None


def _may_be_grid(steps: int, rows: int, columns: int) -> bool:
    short, long = sorted((rows, columns))
    has_days = rows != columns and not {rows, columns}.isdisjoint(_STEPS_OF_A_DAY)
    return short > _MOST_USUAL_CHANNELS and long <= min(_MOST_OBLONG * short, steps / 3) and not has_days


def as_cube(name: str, array: Array, axes: Axes) -> tuple[Array, tuple[int, int] | None]:
    """The array as (time, sensor, channel); and the rows and columns of its grid, if it has one."""
    if len(axes) != array.ndim:
        raise CitycastError(f"{name} has {array.ndim} axes, but {option('axes')} names {listing(axes)}.")
    size = dict.fromkeys(_ORDER, 1) | dict(zip(axes, array.shape, strict=True))
    ordered = array.transpose([axes.index(axis) for axis in _ORDER if axis in axes])
    cube = ordered.reshape(size["day"] * size["time"], -1, size["channel"])
    return cube, (size["row"], size["column"]) if "row" in axes else None


def cell_ids(rows: int, columns: int) -> tuple[str, ...]:
    """Each cell as ROW/COLUMN, row by row."""
    return tuple(f"{row}/{column}" for row in range(rows) for column in range(columns))


def eight_neighbours(ids: tuple[str, ...], shape: tuple[int, int]) -> Links:
    """An edge from each cell to those that it touches at a side or a corner."""
    cells = np.arange(math.prod(shape)).reshape(shape)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(cells, 1, constant_values=-1), (3, 3))
    source, target = cells.repeat(9), around.ravel()
    kept = (target >= 0) & (target != source)
    name = "the grid of eight neighbours"
    return Links(name, ids, source[kept], target[kept], np.ones(kept.sum()), "weights", complete=True)

"""Writing blocks of values into readings, where a sensor may have several at one time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.core.clock import show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note, warn
from citycast.core.wording import option
from citycast.io.options import Duplicates
from citycast.io.readings.file_readings import Block, FileReadings

_FEW = 0.05
"""The share of the rows, and of the readings, that may clash before that is a question."""
_HANDFUL, _HANDFUL_SHARE = 3, 0.2
"""In a short table, as many rows may clash, if they are no more than this share."""


@dataclass(frozen=True)
class _Extra:
    """One block's values of one channel, for cells that hold a value already."""

    file: FileReadings
    cells: Array
    """Positions in the flattened readings."""
    values: Array
    lines: Array


class Filler:
    """Keeps one value in each cell, and sets the others aside until all are known.

    The first ``targets`` channels go by ``duplicates``. Where that is None, a few clashes are missing and many are a
    question. Further inputs that clash are averaged, unless the first or the last row is to be taken.
    """

    def __init__(self, name: str, readings: Readings, targets: int, duplicates: Duplicates | None) -> None:
        self.name, self.readings, self.targets, self.duplicates = name, readings, targets, duplicates
        self.counts_each = duplicates not in (None, "missing")
        """Whether a repeat matters even if it agrees."""
        self.rows = self.written = 0
        self.unsure = False
        """Whether any cell may have been written twice."""
        self.extras: dict[int, list[_Extra]] = {}

    def put(self, rows: Array, columns: Array, values: Array, block: Block, file: FileReadings) -> None:
        """Write a block's values, at rows and columns that broadcast to them."""
        readings = self.readings
        self.rows += len(values)
        self.written += int(np.count_nonzero(~np.isnan(values[..., 0])))
        is_wide = rows.shape[1] == len(columns) == 1 and len(rows) == len(values)
        untouched = is_wide and not readings.listed[rows].any() and pd.Index(rows[:, 0]).is_unique
        readings.listed[rows] = True
        if untouched:
            in_order = np.array_equal(columns[0], np.arange(columns.size))
            readings.values[(rows[:, 0], slice(columns.size)) if in_order else (rows, columns)] = values
            return
        self.unsure = True
        flat, channels = readings.values.reshape(-1), len(readings.channels)
        starts = ((rows * len(readings.ids) + columns) * channels).ravel()
        for channel, new in enumerate(values.reshape(-1, channels).T):
            present = np.flatnonzero(~np.isnan(new))
            cells, new = starts[present] + channel, new[present]
            if file.tallied:
                flat[cells] = np.fmax(flat[cells], new)
            elif len(extra := (_keep_first if self.counts_each else _keep_one)(flat, cells, new)):
                lines = block.lines.to_numpy()[present[extra] // values.shape[1]]
                self.extras.setdefault(channel, []).append(_Extra(file, cells[extra], new[extra], lines))

    def settle(self, files: int) -> None:
        """Give each cell that was offered several values its one, and say what was done."""
        if files == 1 and self.unsure and not self.counts_each:
            extra = sum(len(one.cells) for one in self.extras.get(0, ()))
            if repeats := self.written - extra - int(self.readings.counts().sum()):
                warn(f"{self.name}: left out, as exact repeats of others: {counted(repeats, 'reading')}.")
        flat, averaged = self.readings.values.reshape(-1), []
        for channel, offered in self._offers():
            if self.duplicates in ("first", "last") or (self.duplicates == "sum" and channel < self.targets):
                settled = offered.groupby("cell")["value"].agg(self.duplicates)
            else:
                settled = (offered if self.counts_each else offered.drop_duplicates()).groupby("cell")["value"].mean()
            if channel < self.targets and not self.counts_each:
                settled[self._clashes(channel, settled.index.to_numpy(), files)] = np.nan
            elif channel == 0:
                note(
                    f"{self.name}: {counted(len(settled), 'reading')} had several rows, and the {self.duplicates} "
                    "of those is taken."
                )
            elif not self.counts_each:
                averaged.append(self.readings.channels[channel])
            flat[settled.index] = settled.to_numpy()
        if averaged:
            note(f"{self.name}: averaged where the rows of one time differ: {listing(averaged)}.")

    def _offers(self) -> Iterator[tuple[int, pd.DataFrame]]:
        """For each channel, all values of the cells that have several, the one that they hold first."""
        for channel, extras in sorted(self.extras.items()):
            cells = np.concatenate([one.cells for one in extras])
            held = pd.unique(cells)
            values = np.concatenate([self.readings.values.reshape(-1)[held], *(one.values for one in extras)])
            yield channel, pd.DataFrame({"cell": np.r_[held, cells], "value": values.astype(float)})

    def _clashes(self, channel: int, cells: Array, files: int) -> Array:
        """Which of these cells are to be missing: all but those of an hour that the clocks repeat."""
        readings = self.readings
        rows, sensors, _ = np.unravel_index(cells, readings.values.shape)
        clash = ~_may_occur_twice(readings, rows)
        if not clash.all():
            warn(
                f"{self.name}: the hour from {show(readings.times[rows[~clash]].min().floor('h'))} occurs twice, as "
                "when the clocks go back, and its two readings of each time are averaged. "
                f"{option('timezone')} keeps both."
            )
        if not clash.any():
            return clash
        extras = [(one, np.isin(one.cells, cells[clash])) for one in self.extras[channel]]
        lines = sum(len(np.unique(one.lines[wrong])) for one, wrong in extras)
        first = next(self._described(one, int(wrong.argmax())) for one, wrong in extras if wrong.any())
        is_few = lines <= _FEW * self.rows and clash.sum() <= _FEW * self.written
        if not (self.duplicates or is_few or lines <= min(_HANDFUL, _HANDFUL_SHARE * self.rows)):
            raise CitycastError(f"{first} {_advice(lines, self.rows, files)}")
        ids = [readings.ids[sensor] for sensor in np.unique(sensors[clash])]
        warn(
            f"{first} Missing, as their rows disagree: {counted(clash.sum(), 'reading')} of {listing(ids)}. "
            f"{option('duplicates')} takes the first, the last, their mean or their sum instead."
        )
        return clash

    def _described(self, extra: _Extra, at: int) -> str:
        readings = self.readings
        row, sensor, channel = map(int, np.unravel_index(extra.cells[at], readings.values.shape))
        of = f" of {readings.channels[channel]!r}" if self.targets > 1 else ""
        return (
            f"{extra.file.name}, {extra.file.unit} {extra.lines[at]}: sensor {readings.ids[sensor]!r} has two readings"
            f"{of} at {show(readings.times[row])}, {readings.values[row, sensor, channel]:g} and {extra.values[at]:g}."
        )


def _keep_one(flat: Array, cells: Array, new: Array) -> Array:
    """Fill the empty cells, and give the positions of the new values that differ from their cell's."""
    earlier = flat[cells]
    flat[cells] = new
    held = np.where(np.isnan(earlier), flat[cells], earlier)
    extra = np.flatnonzero(held != new)
    flat[cells[extra]] = held[extra]
    return extra


def _keep_first(flat: Array, cells: Array, new: Array) -> Array:
    """Fill the empty cells with their first values, and give the positions of all other new values."""
    is_first = np.isnan(flat[cells]) & ~pd.Index(cells).duplicated()
    flat[cells[is_first]] = new[is_first]
    return np.flatnonzero(~is_first)


def _may_occur_twice(readings: Readings, rows: Array) -> Array:
    """Whether these rows, on a clock without a zone, all lie in one hour of a night on which clocks go back."""
    if readings.times.tz is not None or readings.step > pd.Timedelta(hours=1):
        return np.zeros(len(rows), bool)
    distinct, codes = np.unique(rows, return_inverse=True)
    times = readings.times[distinct]
    night = (times.day_of_week == 6) & times.month.isin([3, 4, 10, 11]) & (times.hour >= 1) & (times.hour <= 3)
    hours = pd.Series(times.hour).groupby(times.normalize())
    return np.asarray(night & (hours.transform("max") == hours.transform("min")))[codes]


def _advice(lines: int, rows: int, files: int) -> str:
    several = (
        "Files may overlap only where they agree. To read one sheet of a workbook, or one file of an archive, write "
        f"FILE::NAME. If each file or folder is a sensor, pass {option('id_col', 'file')} or "
        f"{option('id_col', 'folder')}. If they are different targets, name each: TARGET=FILE in the shell, or a dict "
        "in Python. "
    )
    return (
        f"So many rows clash, {lines:,} of {rows:,}, that it is no accident. {several if files > 1 else ''}"
        f"If these are different sensors, name all the columns that tell them apart with {option('id_col')}. If they "
        f"are parts of one count, pass {option('duplicates', 'sum')}; if they are corrections, "
        f"{option('duplicates', 'last')}; to leave them out, {option('duplicates', 'missing')}."
    )

"""Stamps that lie off the grid, as those of a feed that is polled, or of weather with special reports."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, duration, parse_step
from citycast.core.data import Array, positions
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import FileReadings
from citycast.io.readings.grid import USUAL_STEPS, commonest, off_grid, phase_of, step_of, tolerance

_SENSORS_SAMPLED, _FILES_SAMPLED, _TIMES_SAMPLED, _FEWEST_GAPS = 10, 200, 50_000, 3
_MOST = 0.9
_NEAR = 0.33
"""The share of a step within which a stamp is near the grid."""
_DAY = int(DAY.total_seconds())


def rounded(
    files: Sequence[FileReadings], layout: ReadOptions, options: ReadOptions, remembered: ReadOptions
) -> tuple[list[FileReadings], ReadOptions]:
    """Dated files with their stamps on one grid, and the layout with how that was done. Regular ones stay as they are.

    Stamps that crowd round the grid of the sensors' usual gap are rounded unasked. Others need the step to be given.
    """
    given, rounding = options.freq or remembered.rounded_to, options.rounding or remembered.rounding
    if not (given or rounding) and _fills_its_grid(files):
        return list(files), layout
    seconds, step = _distinct_seconds(files), _in_seconds(given)
    if step and not rounding and phase_of(seconds, step) is not None:
        return list(files), layout
    cadence, own = _cadence(gaps := _gaps(files)), _own_step(seconds)
    if not (step := step or cadence) or _DAY % step:
        return list(files), layout
    if given or rounding:
        is_regular = own and cadence == own != step and np.mean(gaps % own == 0) > _MOST
        if is_regular and not (options.rounding or (options.duplicates and own and own < step)):
            return list(files), layout
    elif (own and 2 * own >= step) or not _is_polled(files[0].name, seconds, gaps, step, own):
        return list(files), layout
    phase = 0 if rounding else _usual_phase(seconds, step, _MOST)
    is_near = np.mean(np.abs(off_grid(seconds, step, phase)) < _NEAR * step) >= _MOST
    rounding = rounding or ("nearest" if is_near else "down")
    ends = "end" in (options.stamp, layout.stamp, remembered.stamp)
    early = step // 2 if rounding == "nearest" else step - 1 if ends else 0
    moved = [_moved(file, step, phase, early) for file in files]
    span = duration(pd.Timedelta(seconds=step))
    if any(not file.stamps.equals(one.stamps) for file, one in zip(files, moved, strict=True)):
        how = "the nearest step" if rounding == "nearest" else "the step that it falls in"
        files[0].conclusions.append(
            f"the stamps lie off the grid of {span} ({option('freq')}), and each goes to {how} ({option('rounding')})"
        )
    return moved, layout if phase else layout.model_copy(update={"rounding": rounding, "rounded_to": span})


def with_special_reports(files: Sequence[FileReadings], expected: str | None) -> list[FileReadings] | None:
    """Covariates with each stamp moved to that of the routine report before it. None if all are routine."""
    if _fills_its_grid(files) and not expected:
        return None
    seconds, gaps = _distinct_seconds(files), _gaps(files)
    cadence, own = _cadence(gaps), _own_step(seconds)
    if not (step := _in_seconds(expected) or cadence) or _DAY % step or phase_of(seconds, step) is not None:
        return None
    if (own and own == cadence and np.mean(gaps == own) > 0.5) or not (
        expected or np.mean(_usual(gaps) == step) > 1 / 3
    ):
        return None  # they are regular at another step, or at none
    phase = _usual_phase(seconds, step, 1 / 3)
    return [_moved(file, step, phase, step // 4) for file in files]


def _in_seconds(step: str | None) -> int | None:
    return int(parse_step(step).total_seconds()) if step else None


def _own_step(seconds: Array) -> int | None:
    """The step of a grid that all the times lie on, if they have one."""
    return step if (step := step_of(seconds[:_TIMES_SAMPLED])) and phase_of(seconds, step) is not None else None


def _seconds(file: FileReadings) -> Array:
    """Since 1970, on the wall's clock."""
    return pd.DatetimeIndex(file.stamps).tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64)


def _distinct_seconds(files: Sequence[FileReadings]) -> Array:
    return np.sort(pd.unique(np.concatenate(list(map(_seconds, files)))))


def _fills_its_grid(files: Sequence[FileReadings]) -> bool:
    """A quick look, which spares most files the rest: whether they have cells for most of the finest grid."""
    seconds = np.concatenate(list(map(_seconds, files)))
    steps = np.ptp(seconds) // max(np.gcd.reduce(seconds - seconds[0]), 1) + 1
    cells = sum(file.cells for file in files)
    return bool(2 * cells > steps * len({sensor for file in files for sensor in file.ids}))


def _gaps(files: Sequence[FileReadings]) -> Array:
    """The seconds from each stamp to the same sensor's next, for a sample of the sensors."""
    sample = files[0].ids[:: len(files[0].ids) // _SENSORS_SAMPLED + 1]
    sensors, times = [], []
    for file in files[:_FILES_SAMPLED]:
        chosen, seconds = positions(file.ids, sample), _seconds(file)
        for block in file.blocks:
            sensor, time = np.broadcast_arrays(chosen[block.sensor[:, :1]], block.time)
            sensors.append(sensor[kept := sensor >= 0])
            times.append(seconds[time[kept]])
    sensor, time = np.concatenate(sensors), np.concatenate(times)
    order = np.lexsort((time, sensor))
    gaps = np.diff(time[order])[np.diff(sensor[order]) == 0]
    return gaps[gaps > 0]


def _usual(gaps: Array) -> Array:
    """The usual step that is nearest to each gap, by their ratio. One of over two days gives 0."""
    steps = np.array([*USUAL_STEPS, 4 * _DAY])
    return np.r_[USUAL_STEPS, 0][np.searchsorted(np.sqrt(steps[1:] * steps[:-1]), gaps)]


def _cadence(gaps: Array) -> int | None:
    """The gap that nearly all are, or else the usual step that most are near. None if they are too few to tell."""
    if len(gaps) < _FEWEST_GAPS:
        return None
    return exact if np.mean(gaps == (exact := commonest(gaps))) > _MOST else commonest(_usual(gaps)) or None


def _is_polled(name: str, seconds: Array, gaps: Array, step: int, own: int | None) -> bool:
    """Whether the stamps that are off the grid are near it. If each sensor only keeps its own beat, that is a question.

    ``own`` is the step of a grid that all stamps lie on.
    """
    off = np.abs(off_grid(seconds, step, _usual_phase(seconds, step, _MOST)))
    if step < _DAY and (strays := off > tolerance(step)).any() and np.mean(off[strays] < _NEAR * step) >= _MOST:
        return True
    if own and np.mean(4 * np.abs(gaps - step) < step) > 2 / 3:
        coarse, fine = (duration(pd.Timedelta(seconds=one)).replace(" ", "") for one in (step, own))
        raise CitycastError(
            f"{name}: a sensor's readings are about {coarse} apart, but they share no grid coarser than {fine}. Pass "
            f"{option('freq', coarse)} to round them, or {option('freq', fine)} to take the times as they are."
        )
    return False


def _usual_phase(seconds: Array, step: int, least_share: float) -> int:
    """Where in its step a stamp usually lies, if this share of them agree on a minute or on the last second."""
    phase = commonest(seconds % step)
    is_round = phase % 60 == 0 or phase == step - 1
    return phase if is_round and np.mean(seconds % step == phase) >= least_share else 0


def _moved(file: FileReadings, step: int, phase: int, early: int) -> FileReadings:
    """The file with each stamp moved back to the grid, or forward if it is at most ``early`` seconds before a step."""
    times, seconds = pd.DatetimeIndex(file.stamps), _seconds(file)
    shift = early - (seconds - phase + early) % step
    if times.tz is None or step > 3600:  # a long step keeps to the wall's clock
        wall = pd.DatetimeIndex((seconds + shift).astype("datetime64[s]")).as_unit(times.unit)
        return replace(file, stamps=wall.tz_localize(times.tz, np.ones(len(wall), bool), "shift_forward"))
    instants = times.tz_convert("UTC").floor("s") + shift.astype("timedelta64[s]")
    return replace(file, stamps=instants.tz_convert(times.tz))

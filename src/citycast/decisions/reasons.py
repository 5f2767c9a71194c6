"""Why a forecast is what it is: its usual value, and what the same model forecasts when it is told less."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.decisions.record import Record
from citycast.features.outages import Outage
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.graphs.kernel import neighbour_table
from citycast.models.citynet.neighbours import NEIGHBOURS
from citycast.preprocessing.calendar import WithoutHolidays
from citycast.preprocessing.profile import DAY_SECONDS, seconds_of

REASONS = ("usual", "from_level", "from_neighbours", "from_holiday", "from_event")
"""The columns, which add up to the forecast."""
_EVERYTHING = 2**30


class Reasons:
    """Forecasts in stages, each of which knows one thing more than the one before."""

    def __init__(self, model: TrainedModel, windows: Sequence[Windows]) -> None:
        self.model, self.windows = model, windows
        self._plain = tuple(map(_without_holidays, windows))
        self._colours = _colours(neighbour_table(model.trained.graphs, NEIGHBOURS), len(model.preprocessor.ids))

    def stages(self, cutoffs: Array) -> list[Array]:
        """For each target, (stage, cutoff, step, sensor) for all stages but the last, which is the forecast itself.

        They are the usual value; the forecast without the neighbours' last day; that without holidays; and that
        without events.
        """
        steps, model = np.array(self.model.steps), self.model
        usual = [
            np.stack([Record.of(one).usually(row + steps, row) for row in cutoffs.tolist()]) for one in self._plain
        ]
        told = self._points(self.windows, cutoffs)
        plain = told if self._plain == tuple(self.windows) else self._points(self._plain, cutoffs)
        alone = np.empty_like(plain)
        for colour in range(self._colours.max() + 1):
            own = self._colours == colour
            dark = np.tile(np.where(own, 0, max(steps_per_day(model.step), 12)), (len(cutoffs), 1))
            alone[..., own] = self._points(self._plain, cutoffs, Outage(dark, np.full(len(cutoffs), _EVERYTHING)))[
                ..., own
            ]
        elsewhen = (told - plain) * ~self._near_holidays(cutoffs)[..., None]  # past holidays are part of the level
        alone, plain = alone + elsewhen, plain + elsewhen
        return [np.stack(same) for same in zip(usual, alone, plain, told, strict=True)]

    def _near_holidays(self, cutoffs: Array) -> Array:
        """(cutoff, step) whether a holiday lies within two days of the step or of the cutoff."""
        calendar = self.model.preprocessor.calendar
        days = seconds_of(calendar.local(self.windows[0].times)) // DAY_SECONDS
        near = np.any([calendar.are_holidays(days + shift) for shift in range(-2, 3)], axis=0)
        return np.asarray(near[cutoffs[:, None] + np.array(self.model.steps)] | near[cutoffs, None])

    def _points(self, windows: Sequence[Windows], cutoffs: Array, outage: Outage | None = None) -> Array:
        found = self.model.forecast_without_events(windows, cutoffs, (), outage)
        return np.stack([one.point[:, : len(self.model.steps)] for one in found])


def _without_holidays(windows: Windows) -> Windows:
    """The same readings, with each holiday as an ordinary day."""
    old = windows.preprocessor
    if not (old.calendar.holidays or old.calendar.days_off):
        return windows
    plain = replace(old, calendar=WithoutHolidays(**vars(old.calendar)))
    return Windows(plain, windows.encoder, windows.readings, 0, windows.device, windows.past, old.schedule)


def _colours(neighbours: Array, sensors: int) -> Array:
    """A number for each sensor that none of its neighbours has, so that one forecast can isolate them all."""
    linked: list[set[int]] = [set() for _ in range(sensors)]
    for sensor, own in enumerate(neighbours.tolist()):
        for other in set(own) - {sensor}:
            linked[sensor].add(other)
            linked[other].add(sensor)
    colours = np.full(sensors, -1)
    for sensor, others in enumerate(linked):
        colours[sensor] = min(set(range(len(others) + 1)) - set(colours[list(others)].tolist()))
    return colours

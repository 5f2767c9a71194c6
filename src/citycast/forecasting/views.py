"""What a table or a score is about: each sensor and step, or totals or routes that are made from those."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from citycast.core.data import Array, Forecast
from citycast.features.windows import Windows


class View:
    """One target at some steps, sensor by sensor. A subclass has other places, and perhaps other steps."""

    def __init__(self, windows: Windows, steps: tuple[int, ...]) -> None:
        self.windows, self.target, self.step = windows, windows.preprocessor.target, windows.step
        self.ids = pd.Index(windows.preprocessor.ids)
        self.sensor_steps, self.steps = steps, steps
        """The steps of the forecasts that it is made from, and its own."""
        self.sensors: Array | slice = slice(None)
        """The positions of the sensors that it is made from."""
        self.labels: Mapping[str, pd.Index[str]] = {}
        """Further columns of its table that say what each place is."""

    def times(self, cutoffs: Array) -> pd.DatetimeIndex:
        """The time of each cutoff's each step, end to end. NaT where a cutoff has no such step."""
        return self.windows.times.take((cutoffs[:, None] + np.array(self.steps)).ravel())

    def actual(self, cutoffs: Array) -> Array:
        """(cutoff, step, place) what happened, NaN where that is not known."""
        return self.windows.actual(cutoffs, self.steps)

    def of_points(self, cutoffs: Array, forecast: Forecast) -> Forecast:
        """A baseline's forecast of all sensors, as one of its places."""
        return forecast

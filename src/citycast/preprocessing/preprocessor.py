"""All that is learnt from the training readings before any network is trained."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.target import Target
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.covariates import CovariateRule
from citycast.preprocessing.events import Schedule
from citycast.preprocessing.faults import FaultRules
from citycast.preprocessing.profile import week_slot
from citycast.preprocessing.units import UnitReference, unit_doubt


@dataclass(frozen=True)
class Preprocessor:
    """The conclusions that are stored in a model and applied alike in training and in every forecast."""

    ids: tuple[str, ...]
    channels: tuple[str, ...]
    rules: FaultRules
    profile: Array
    """(slot of the week, sensor, channel) means."""
    weekdays: Array
    """(7,) the day that the network is told for each day of the week: always one that it was trained on."""
    mean: Array
    deviation: Array
    units: UnitReference
    scores_zeros: bool = True
    """False under a protocol that keeps zeros in the inputs and masks them in the targets."""
    typical: Array | None = None
    """The centre and the spread that ``fit_typical`` gives. CityNet and model files before format 3 have none."""
    calendar: Calendar = field(default_factory=Calendar)
    flags_holidays: bool = False
    """Whether training held a holiday, so that the network is also told which days are."""
    covariates: tuple[CovariateRule, ...] = ()
    usual_range: Array | None = None
    """(2, sensor) the bounds of usual readings. None under a protocol, where a forecast stands as it is."""
    departure_bounds: Array | None = None
    """The ratios to the profile that training hardly went beyond, as ``fit_departures`` gives them."""
    unseen: Array | None = None
    """(day type slot, sensor) the times of day and types of day that training lacked."""
    unit: str | None = None
    schedule: Schedule | None = None
    """The events that were declared, and what they do to this target."""

    @cached_property
    def target(self) -> Target:
        """What is forecast: the first channel."""
        return Target(self.channels[0], self.rules.kind, self.unit)

    @property
    def has_whole_quantiles(self) -> bool:
        """Whether the readings are flows in whole numbers, so that their quantiles are too."""
        return self.target.summed and self.units.whole

    @cached_property
    def levels(self) -> Array:
        """Each sensor's mean over the week."""
        return self.profile[..., 0].mean(axis=0)

    def select(self, sensors: Array) -> Self:
        """For the sensors at these positions alone."""
        ids = tuple(self.ids[sensor] for sensor in sensors)
        tables = {name: getattr(self, name) for name in ("typical", "usual_range", "unseen")}
        covariates = (
            rule if rule.ids is None else replace(rule, ids=sorted({*rule.ids} & {*ids})) for rule in self.covariates
        )
        return replace(
            self,
            ids=ids,
            rules=self.rules.select(sensors),
            profile=self.profile[:, sensors],
            units=replace(self.units, top=self.units.top[sensors]),
            covariates=tuple(covariates),
            **{name: table[..., sensors] for name, table in tables.items() if table is not None},
        )

    def slots(self, readings: Readings) -> Array:
        """Each time's row in the profiles, whichever step the readings have."""
        return week_slot(self.calendar.days(readings.times), 7 * DAY / len(self.profile))

    def usual(self, slots: Array) -> Array:
        """(..., sensor) the target's profile at these slots of the week."""
        return self.profile[slots, :, 0]

    def departures(self, training: Readings) -> Array:
        """What sensors are compared by. All share the rush hour, so given a few days it is departures from that."""
        series, read = training.values[..., 0], training.mask
        if read.any(axis=1).sum() >= 4 * steps_per_day(training.step):
            series = series - self.usual(self.slots(training))
        return series if read.any(axis=0).all() else np.where(read.any(axis=0), series, 0)

    def unit_doubt(self, values: Array, slots: Array, step: pd.Timedelta, judged: slice = slice(None)) -> str | None:
        """Say why some rows of (time, sensor) values, read at these slots, are plainly in another unit."""
        return unit_doubt(values, self.usual(slots), self.units, self.rules, step, judged)

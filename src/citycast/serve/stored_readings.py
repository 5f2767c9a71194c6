"""The store's readings as one model sees them: put in, and taken out again for a forecast or for retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from citycast.core.clock import show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.faults import FaultRules
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.progress import NEVER, WAITED, Progress, lower_median
from citycast.serve.store import END, TARGET, Store
from citycast.serve.timeline import Timeline
from citycast.serve.turns import Turns

_VALUES_IN_A_PART = 500_000
_FEWEST_STEPS_OF_PATIENCE = 12
_WITHDRAWN = -1


class NotReadyError(CitycastError):
    """The request is sound, but the service lacks what it needs to answer."""


@dataclass(frozen=True)
class Front:
    """How far the model's sensors have reported."""

    second: int
    """The newest reading of those that are on time."""
    on_time: Array
    """Which of the store's sensors those are."""
    ahead: list[str]

    def warn_of_those_ahead(self) -> None:
        """Name the sensors that are ahead, if there are any."""
        if self.ahead:
            warn(f"Ahead of most sensors, as with a fast clock, so not setting the cutoff: {listing(self.ahead)}.")


class Cutoff(NamedTuple):
    """The newest step that most sensors have reported."""

    second: int
    share: float
    """Its number of values, over that of the step before."""
    counted: Mapping[int, int]
    """The number of values at each of the latest steps."""


@dataclass(frozen=True)
class StoredReadings:
    """A view of a store. It keeps nothing itself."""

    store: Store
    timeline: Timeline
    model: TrainedModel

    @property
    def channels(self) -> tuple[str, ...]:
        """The store's names for the model's channels."""
        return TARGET, *self.model.channels[1:]

    @property
    def _rules(self) -> list[FaultRules]:
        """Each target's, at the step of the readings that come in."""
        return [(one.resampler or one.preprocessor).rules for one in self.model.targets]

    @property
    def _patience(self) -> int:
        return max(DAY_SECONDS // self.timeline.step, _FEWEST_STEPS_OF_PATIENCE)

    def _reported(self, values: Array) -> Array:
        """(time, sensor) where any target of (time, sensor, channel) values has a reading."""
        missing = (np.isnan(own := values[..., at]) | rules.impossible(own) for at, rules in enumerate(self._rules))
        return np.asarray(~reduce(np.logical_and, missing))

    def withdrawn(self, values: Array) -> Array:
        """Where (time, sensor, channel) values ask to be erased: a target of −1, if that cannot be a reading."""
        erased = np.zeros(values.shape, bool)
        for at, rules in enumerate(self._rules):
            if (asked := values[..., at] == _WITHDRAWN).any():
                erased[..., at] = asked & rules.impossible(values[..., at])
        return erased

    def put(self, seconds: Array, readings: Readings, erased: Array) -> Array:
        """Store readings, and follow how far each sensor has reported. Gives each time's new and corrected counts."""
        counts = self.store.put(seconds, readings.ids, self.channels, readings.values, erased)
        if counts.any():
            progress, sensors = self.store.progress, self.store.places(readings.ids)
            reported = self._reported(np.where(erased, np.nan, readings.values))
            given = ~np.isnan(readings.values[..., : len(self.model.targets)]).all(axis=-1)
            unsaid = ~reported & given & (seconds[:, None] == progress.newest[sensors])
            if unsaid.any():  # a sensor's newest reading is gone, so the one before it must be found
                self.store.keep_progress(self._after_latest(Progress.of(len(self.store.ids))))
            else:
                after = progress.after(sensors, seconds, reported)
                # All sensors' progress is too much to write with each value, where ``catch_up`` would find it again.
                is_evident = (
                    len(seconds) == 1 and seconds[0] >= after.newest.max() - self._patience * self.timeline.step
                )
                is_evident = is_evident and after.only_caught_up(progress)
                self.store.keep_progress(after, on_disk=not is_evident)
        return counts

    def catch_up(self) -> None:
        """Count the latest readings that have not been counted, such as those that an earlier model ruled out."""
        self.store.keep_progress(self._after_latest(self.store.progress))

    def _after_latest(self, progress: Progress) -> Progress:
        """The progress after the latest rows, as if they came in one post."""
        ids = self.store.ids
        seconds, values = self.store.latest(2 * self._patience, ids, self.channels[: len(self.model.targets)])
        return progress.after(np.arange(len(ids)), seconds, self._reported(values))

    def newest(self) -> int | None:
        """The time of the newest reading of any sensor."""
        newest = int(self.store.progress.newest.max(initial=NEVER))
        return newest if newest > NEVER else None

    def heard_from_most(self) -> int | None:
        """The latest time that over half of the model's sensors have reached, of those that have any reading."""
        newest = np.r_[self.store.progress.newest, NEVER][self.store.places(self.model.preprocessor.ids)]
        return lower_median(newest[newest > NEVER]) if (newest > NEVER).any() else None

    def left_behind(self, ids: Sequence[str], steps: int) -> Array:
        """Which of these sensors have missed that many steps that others have sent. A value dated ahead is one step."""
        progress, front = self.store.progress, self.front()
        last = front.second - steps * self.timeline.step if front else NEVER
        is_behind = (progress.missed_steps >= steps) & (progress.newest <= last)
        return np.append(is_behind, False)[self.store.places(ids)]

    def front(self) -> Front | None:
        """How far the model's sensors have reported. None until one of them has a reading."""
        progress, own = self.store.progress, self.store.places(self.model.preprocessor.ids)
        is_heard = np.zeros(len(progress.newest) + 1, bool)
        is_heard[own] = True
        is_heard = is_heard[:-1] & (progress.newest > NEVER)
        if not (timely := is_heard & (progress.newest <= int(self.timeline.latest_possible()))).any():
            return None
        timely = progress.on_time(timely, self.timeline.step, self._patience)
        ahead = [self.store.ids[one] for one in np.flatnonzero(is_heard & ~timely)]
        return Front(int(progress.newest[timely].max()), timely, ahead)

    def usual_cutoff(self, front: Front | None, counted: Mapping[int, int] = {}) -> Cutoff:
        """The newest step with half as many values as those before it. One still coming in would leave sensors dark.

        The steps that have been ``counted`` for these sensors are not read again.
        """
        if front:
            latest = self.store.latest_times(4 * WAITED, front.second)
            counted = {one: counted[one] if one in counted else self._count(one, front) for one in latest}
            seconds, counts = [one for one in latest if counted[one]], list(filter(None, counted.values()))
            for at, second in enumerate(seconds):
                if 2 * counts[at] >= max(counts[at : at + WAITED + 1]):
                    return Cutoff(second, counts[at] / counts[at : at + 2][-1], counted)
        raise NotReadyError("The store holds no readings of the model's sensors yet. Send some with POST /readings.")

    def _count(self, second: int, front: Front) -> int:
        _, values = self.store.get(second, second, self.store.ids, self.channels[: len(self.model.targets)])
        return int(np.count_nonzero(self._reported(values)[0] & front.on_time))

    def up_to(self, last: int, behind: int) -> Readings:
        """The model's sensors, from ``behind`` seconds before the ``last`` step, or from the oldest reading."""
        return self.at(self.steps_up_to(last, behind))

    def steps_up_to(self, last: int, behind: int) -> Array:
        """The times of what ``up_to`` gives."""
        if self.store.oldest(last) != last:
            raise CitycastError(f"The store has no readings of {show(self.timeline.time(last))}.")
        step = self.timeline.step
        return np.arange(max(self.store.oldest() or 0, last - behind // step * step), last + 1, step)

    def at(self, seconds: Array) -> Readings:
        """The model's sensors at these consecutive steps."""
        model, span = self.model, seconds[[0, -1]].tolist() if len(seconds) else [0, -1]
        held, values = self.store.get(span[0], span[1], model.preprocessor.ids, self.channels)
        if not (listed := np.isin(seconds, held)).all():
            values, given = np.full((len(seconds), *values.shape[1:]), np.nan, np.float32), values
            values[listed] = given
        times, step = self.timeline.times(seconds), pd.Timedelta(seconds=self.timeline.step)
        return Readings(values, times, step, model.preprocessor.ids, model.channels, listed, targets=len(model.targets))

    def without_silent_newcomers(self, readings: Readings) -> Readings:
        """Readings of the model's sensors and then of others, less those others that have none."""
        known = self.model.preprocessor.ids
        reporting = np.count_nonzero(self._reported(readings.values[:, len(known) :]), axis=0).tolist()
        return readings.select([*known, *compress(readings.ids[len(known) :], reporting)])

    def newest_before(self, second: int) -> int | None:
        """The time of the last stored step before this one."""
        seconds, _ = self.store.latest(1, self.model.preprocessor.ids, self.channels, second - 1)
        return int(seconds[-1]) if len(seconds) else None

    def continued_by(self, readings: Readings, behind: int) -> Readings:
        """New readings of the model's sensors, after those held from the ``behind`` seconds before them."""
        first = int(self.timeline.seconds(readings.times[:1])[0])
        seconds, values = self.store.get(first - behind, first - 1, readings.ids, self.channels)
        times = self.timeline.times(np.r_[seconds, self.timeline.seconds(readings.times)])
        return replace(readings, values=np.r_[values, readings.values], times=times, listed=np.ones(len(times), bool))

    def part_from(
        self, start: int, zone: tzinfo | None, turns: Turns, end: int = END
    ) -> tuple[pd.DataFrame, int | None]:
        """Some of all sensors' readings from a second on, as a table that ``fit`` reads, and where more follow."""
        if (first := self.store.oldest(start)) is None:
            raise NotReadyError("The store holds no such readings yet. Send some with POST /readings.")
        ids = self.store.ids
        last = min(first + self.timeline.step * max(1, _VALUES_IN_A_PART // len(ids)), end) - 1
        seconds, values = self.store.get(first, last, ids, self.channels)
        with turns.aside():
            rows, sensors = np.nonzero(~np.isnan(values).all(axis=-1))
            # Named so, the times are not taken for the ends of intervals, as those of the model's own feed may be.
            keys = {"start_time": replace(self.timeline, zone=zone).times(seconds)[rows], "id": pd.Index(ids)[sensors]}
            table = pd.DataFrame(keys | dict(zip(self.model.channels, values[rows, sensors].T, strict=True)))
        return table, self.store.oldest(last + 1)

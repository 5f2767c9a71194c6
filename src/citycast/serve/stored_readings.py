"""The store's readings as one model sees them: put in, and taken out again for a forecast or for retraining."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import compress

import numpy as np
import pandas as pd

from citycast.core.clock import show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_sensors import including
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.progress import NEVER, WAITED, Progress
from citycast.serve.store import END, TARGET, Store
from citycast.serve.timeline import Timeline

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
    on_time: list[str]
    ahead: list[str]

    def warn_of_those_ahead(self) -> None:
        """Name the sensors that are ahead, if there are any."""
        if self.ahead:
            warn(f"Ahead of most sensors, as with a fast clock, so not setting the cutoff: {listing(self.ahead)}.")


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

    def _impossible(self, values: Array) -> Array:
        """(time, sensor, target) where values of the first channels cannot be readings."""
        rules = [(one.resampler or one.preprocessor).rules for one in self.model.targets]
        return np.stack([own.impossible(values[..., index]) for index, own in enumerate(rules)], axis=-1)

    def _latest(self, count: int, ids: Sequence[str], last: int = END) -> tuple[Array, Array]:
        """The newest times up to ``last``, and where the sensors have reported at them."""
        seconds, values = self.store.latest(count, ids, self.channels[: len(self.model.targets)], last)
        return seconds, self._reported(values)

    @property
    def _patience(self) -> int:
        return max(DAY_SECONDS // self.timeline.step, _FEWEST_STEPS_OF_PATIENCE)

    def _reported(self, values: Array) -> Array:
        """(time, sensor) where any target of (time, sensor, channel) values has a reading."""
        return np.asarray((~np.isnan(values[..., : len(self.model.targets)]) & ~self._impossible(values)).any(axis=-1))

    def withdrawn(self, values: Array) -> Array:
        """Where (time, sensor, channel) values ask to be erased: a target of −1, if that cannot be a reading."""
        erased, targets = np.zeros(values.shape, bool), slice(len(self.model.targets))
        erased[..., targets] = (values[..., targets] == _WITHDRAWN) & self._impossible(values)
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
                progress = self._after_latest(Progress.of(len(self.store.ids)))
            else:
                progress = progress.after(sensors, seconds, reported)
            self.store.keep_progress(progress)
        return counts

    def catch_up(self) -> None:
        """Count the latest readings that have not been counted, such as those that an earlier model ruled out."""
        self.store.keep_progress(self._after_latest(self.store.progress))

    def _after_latest(self, progress: Progress) -> Progress:
        """The progress after the latest rows, as if they came in one post."""
        ids = self.store.ids
        return progress.after(np.arange(len(ids)), *self._latest(2 * self._patience, ids))

    def newest(self) -> int | None:
        """The time of the newest reading of any sensor."""
        newest = int(self.store.progress.newest.max(initial=NEVER))
        return newest if newest > NEVER else None

    def heard_from_most(self) -> int | None:
        """The latest time that over half of the model's sensors have reached, of those that have any reading."""
        newest = np.r_[self.store.progress.newest, NEVER][self.store.places(self.model.preprocessor.ids)]
        return int(np.quantile(newest[newest > NEVER], 0.5, method="lower")) if (newest > NEVER).any() else None

    def left_behind(self, ids: Sequence[str], steps: int) -> Array:
        """Which of these sensors have missed that many steps that others have sent. A value dated ahead is one step."""
        progress, front = self.store.progress, self.front()
        last = front.second - steps * self.timeline.step if front else NEVER
        is_behind = (progress.missed_steps >= steps) & (progress.newest <= last)
        return np.append(is_behind, False)[self.store.places(ids)]

    def front(self) -> Front | None:
        """How far the model's sensors have reported. None until one of them has a reading."""
        progress, ids = self.store.progress, np.array(self.store.ids, object)
        own = self.store.places(self.model.preprocessor.ids)
        own = np.sort(own[np.r_[progress.newest, NEVER][own] > NEVER])
        if not len(timely := own[progress.newest[own] <= self.timeline.latest_possible()]):
            return None
        timely = timely[progress.on_time(timely, self.timeline.step, self._patience)]
        return Front(int(progress.newest[timely].max()), ids[timely].tolist(), ids[own[~np.isin(own, timely)]].tolist())

    def usual_cutoff(self, front: Front | None) -> int:
        """The newest step with half as many values as those before it. One still coming in would leave sensors dark."""
        if front:
            seconds, reported = self._latest(4 * WAITED, front.on_time, front.second)
            counts = reported.sum(axis=1)
            seconds, counts = seconds[counts > 0][::-1], counts[counts > 0][::-1]
            for at, second in enumerate(seconds):
                if 2 * counts[at] >= counts[at : at + WAITED + 1].max():
                    return int(second)
        raise NotReadyError("The store holds no readings of the model's sensors yet. Send some with POST /readings.")

    def up_to(self, last: int, behind: int) -> Readings:
        """The model's sensors, from ``behind`` seconds before the ``last`` step, or from the oldest reading."""
        model, timeline, step = self.model, self.timeline, self.timeline.step
        seconds, values = self.store.get(last - behind, last, model.preprocessor.ids, self.channels)
        if not len(seconds) or seconds[-1] != last:
            raise CitycastError(f"The store has no readings of {show(timeline.time(last))}.")
        first = seconds[0] if seconds[0] == self.store.oldest() else last - behind // step * step
        grid, rows = np.arange(first, last + 1, step), (seconds - first) // step
        table, listed = np.full((len(grid), *values.shape[1:]), np.nan, np.float32), np.zeros(len(grid), bool)
        table[rows], listed[rows] = values, True
        times = timeline.times(grid)
        named = model.preprocessor.ids, model.channels
        return Readings(table, times, pd.Timedelta(seconds=step), *named, listed, targets=len(model.targets))

    def with_newcomers(self, last: int, behind: int) -> Readings:
        """As ``up_to``, and with any other sensors that have readings in that span, if the model can take them."""
        readings, known = (
            replace(self, model=including(self.model, self.store.ids)).up_to(last, behind),
            self.model.preprocessor.ids,
        )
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

    def part_from(self, start: int, zone: tzinfo | None, end: int = END) -> tuple[pd.DataFrame, int | None]:
        """Some of all sensors' readings from a second on, as a table that ``fit`` reads, and where more follow."""
        if (first := self.store.oldest(start)) is None:
            raise NotReadyError("The store holds no such readings yet. Send some with POST /readings.")
        ids = self.store.ids
        last = min(first + self.timeline.step * max(1, _VALUES_IN_A_PART // len(ids)), end) - 1
        seconds, values = self.store.get(first, last, ids, self.channels)
        rows, sensors = np.nonzero(~np.isnan(values).all(axis=-1))
        # Named so, the times are not taken for the ends of intervals, as those of the model's own feed may be.
        keys = {"start_time": replace(self.timeline, zone=zone).times(seconds)[rows], "id": pd.Index(ids)[sensors]}
        table = pd.DataFrame(keys | dict(zip(self.model.channels, values[rows, sensors].T, strict=True)))
        return table, self.store.oldest(last + 1)

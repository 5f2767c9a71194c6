"""The local clock of a feed whose model knows only one UTC offset, which may be that of one season.

The store remembers the offsets that were posted, and a zone whose clock changes fit them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import timezone, tzinfo
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from citycast.core.clock import duration, parse_zone, show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import (
    lone_offset,
    name_the_clock,
    offset_in_doubt,
    read_as_given,
    read_as_written,
    unknown_clock,
)
from citycast.io.readings import Sources
from citycast.io.readings.zones import zone_of_offsets
from citycast.serve.plain_posts import PlainPosts
from citycast.serve.store import Store
from citycast.serve.timeline import Timeline

_WATCHED_SECONDS = 2 * 86_400
"""A feed that was heard so shortly before it changed to +00:00 has followed its clocks, and not turned to UTC."""


@dataclass(frozen=True)
class FeedClock:
    """A view of a store. For a model with a zone, or with no offset at all, it changes nothing."""

    store: Store
    model: TrainedModel

    @cached_property
    def _home(self) -> timezone | None:
        return lone_offset(self.model)

    @cached_property
    def _own_timeline(self) -> Timeline:
        return Timeline.of(self.model)

    @cached_property
    def _as_given(self) -> PlainPosts:
        return PlainPosts(self.model, read_as_given)

    @cached_property
    def _as_written(self) -> PlainPosts:
        return PlainPosts(self.model, read_as_written)

    @property
    def _is_named(self) -> bool:
        """Whether the user chose the stamps' clock with --timezone, for this model or for one that it replaced."""
        model = self.model
        return bool(model.settings.readings.timezone) or self.store.fact("named_clock") == model.layout.timezone

    @property
    def _seen(self) -> Array:
        """(n, 2) sorted seconds with their offsets: the first and the last of each run of one offset."""
        return np.array(self.store.fact("offsets") or [], np.int64).reshape(-1, 2)

    def facts(self) -> dict[str, Any]:
        """What the store is to remember of the model, since retraining forgets that a clock was named."""
        return {"named_clock": self.model.layout.timezone if self._is_named else None}

    def timeline(self) -> Timeline:
        """The model's timeline, on the clock that the feed has shown."""
        timeline, shown = self._own_timeline, self._home and self.store.fact("zone")
        return replace(timeline, zone=parse_zone(shown)) if shown else timeline

    def local_zone(self) -> tzinfo | None:
        """The clock for stamps that a new model is to learn from."""
        placed, own = self.model.preprocessor.calendar.zone, self.timeline().zone
        return ZoneInfo(placed) if placed and own and not self._is_named else own

    def read(
        self, sources: Sources, aside: Callable[[], AbstractContextManager[None]] = nullcontext, /, **options: Any
    ) -> tuple[Readings, bool]:
        """A body's readings on the local clock, and whether their own stamps showed that. It is parsed ``aside``."""

        def parsed(reader: PlainPosts, **further: Any) -> Readings:
            with aside():
                return reader(sources, **options | further)

        readings, home, zone = parsed(self._as_given), self._home, self.timeline().zone
        if not (home and zone and readings.times.tz):
            return readings, False
        if readings.times.tz != home:
            return readings, True
        # The reader also gives the model's offset to stamps in UTC, and to those without any.
        with captured_warnings():
            written = parsed(self._as_written, freq=duration(readings.step))
            if written.times.tz and (str(written.times.tz) != "UTC" or self._has_changed_to_zero(written.times)):
                return written, True
            if written.times.tz:
                self._check_known(readings.times, zone)
            if zone != home:
                readings = parsed(self._as_given, timezone=str(zone))
        return readings, False

    def learn(self, times: pd.DatetimeIndex) -> None:
        """Remember the offsets of posted times, and a zone that fits all so far."""
        posted, zone = _offsets(times), self.timeline().zone
        seen = _ends_of_runs(np.r_[self._seen, posted])
        if not np.array_equal(_offsets(times.tz_convert(zone)), posted):
            trained = _offsets(pd.DatetimeIndex([self.model.trained.split.val_from]).tz_convert(self._home))
            if fitting := zone_of_offsets(*np.r_[trained, seen].T) or zone_of_offsets(*seen.T):
                zone = fitting
            elif isinstance(zone, ZoneInfo):  # the clock is known, and these stamps are only written on another
                return
            else:
                raise CitycastError(
                    f"The UTC offsets of {show(times[-1])} and of the readings held fit no one zone, so the local "
                    f"clock is not known. {name_the_clock()}"
                )
        self.store.remember(offsets=seen.tolist(), zone=str(zone))

    def _has_changed_to_zero(self, times: pd.DatetimeIndex) -> bool:
        last, posted = self._seen[-1:], _offsets(times)
        is_watched = len(last) and 0 < posted[0, 0] - last[0, 0] <= _WATCHED_SECONDS
        return bool(is_watched and isinstance(zone_of_offsets(*np.r_[last, posted].T), ZoneInfo))

    def _check_known(self, times: pd.DatetimeIndex, zone: tzinfo) -> None:
        """Refuse times in UTC where nothing tells the local clock at them."""
        if isinstance(zone, ZoneInfo) or self._is_named:
            return
        if zone != self._home or offset_in_doubt(self.model, times):
            raise unknown_clock(self.model, times)


def _offsets(times: pd.DatetimeIndex) -> Array:
    utc, wall = (one.as_unit("s").astype("int64") for one in (times.tz_convert(None), times.tz_localize(None)))
    return np.c_[utc, wall - utc]


def _ends_of_runs(offsets: Array) -> Array:
    offsets = np.unique(offsets, axis=0)
    changes = np.diff(offsets[:, 1]) != 0
    return offsets[np.r_[True, changes] | np.r_[changes, True]]

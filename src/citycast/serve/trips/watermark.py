"""How far a feed of trips is complete, and which intervals before that it covers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import Array
from citycast.forecasting.model import TrainedModel
from citycast.io.tallies.coverage import NO_CHANCE, SHORTEST_OUTAGE, UNLIKELY, Usual
from citycast.preprocessing.profile import DAY_SECONDS, week_slot
from citycast.serve.store import END
from citycast.serve.timeline import Timeline

LONGEST_WAIT = 3 * 3600
_TRIPS_THAT_SHOW_A_TIME = 3
_POSTS_REMEMBERED = 40


@dataclass(frozen=True)
class Watermark:
    """What the store remembers of the feed's progress, in its seconds."""

    newest: int = -END
    """The latest pickup, apart from stray ones."""
    until: int = -END
    """The sender's last word on how far its trips are complete."""
    delays: tuple[int, ...] = ()
    """For each recent post, how far behind the newest pickup its late ones came."""
    has_offsets: bool = False
    """Whether the last post's times had."""
    has_dropoffs: bool = False
    """Whether any post has had."""

    @property
    def complete(self) -> int:
        """The time before which nearly all trips have come."""
        wait = int(np.quantile(self.delays, 0.9, method="lower")) if self.delays else 0
        return max(self.newest - wait, self.until)

    def having_seen(self, pickups: Array, step: int) -> Self:
        """With the delay of one post's new pickups. Those far from the newest are history, or say nothing of it."""
        near = pickups[(pickups > self.newest - LONGEST_WAIT) & (pickups <= self.newest + min(step, 3600))]
        if not len(near):
            return self
        delay = max(self.newest - int(np.quantile(near, 0.1, method="higher")), 0)
        return replace(self, delays=(*self.delays, delay)[-_POSTS_REMEMBERED:])


def usual_trips(model: TrainedModel, timeline: Timeline) -> Usual:
    """How many trips the model expects in all its regions together."""
    learnt, length = model.preprocessor, min(timeline.step, 3600)
    first = int(model.trained.split.val_from.timestamp()) // DAY_SECONDS * DAY_SECONDS
    seconds = np.arange(first, first + 14 * DAY_SECONDS, length)
    slots = week_slot(learnt.calendar.days(timeline.times(seconds)), 7 * DAY / len(learnt.profile))
    per_step = learnt.profile[..., 0].sum(axis=1)[slots].clip(min=1e-6)
    return Usual(pd.DataFrame({"slot": seconds, "trips": per_step * length / model.step.total_seconds()}))


@dataclass(frozen=True)
class Heard:
    """The spans of time that the feed has told of, in order. Each array has an entry for each."""

    first: Array
    last: Array
    pickup: Array
    """Its last pickup, or ``-END``."""
    trips: Array
    """Infinite where readings or the sender's word stand for them."""
    held: Array
    """Whether it is an interval that has readings."""
    usual: Usual

    @classmethod
    def of(cls, pickups: Array, held: Array, until: int, usual: Usual, step: int) -> Self:
        """From the log's rows of pickups, the times that have readings, and the sender's word."""
        word, is_held = np.array([until] if until > -END else [], np.int64), np.isin(pickups[:, 0], held)
        _, first, last, trips = pickups[~is_held].T
        held_pickups = np.full(len(held), -END)
        held_pickups[held.searchsorted(pickups[is_held, 0])] = pickups[is_held, 2]
        spans = (
            np.r_[held, word, first],
            np.r_[held + step, word, last],
            np.r_[held_pickups, np.full(len(word), -END), last],
            np.r_[np.full(len(held) + len(word), np.inf), trips],
            np.arange(len(held) + len(word) + len(first)) < len(held),
        )
        order = spans[0].argsort(kind="stable")
        first, last, pickup, trips, is_held = (one[order] for one in spans)
        return cls(first, last, pickup, trips, is_held, usual)

    def newest(self) -> int:
        """The last pickup. One or two that follow a silence which is no chance have a wrong time, until more come."""
        return int(self._runs(self._expected() > NO_CHANCE)[2].max(initial=-END))

    def covered(self, step: int, phase: int) -> Array:
        """The intervals in which no trip means 0. A long silence that is no chance is an outage, and is left out."""
        silence = self.first - np.r_[-END, np.maximum.accumulate(self.pickup)][:-1]
        is_outage = (silence >= SHORTEST_OUTAGE) & (self._expected() > NO_CHANCE)
        among_held = self.held & np.roll(self.held, 1)  # a gap in posted counts is none of the feed's
        since, until, _ = self._runs(is_outage | among_held)
        starts, ends = since - (since - phase) % step, until + (phase - until) % step
        starts += step * (self.usual.between(starts, since) > UNLIKELY)
        ends -= step * (self.usual.between(until, ends) > UNLIKELY)
        each = (np.arange(start, end, step) for start, end in zip(starts, ends, strict=True))
        return np.unique(np.concatenate([starts[:0], *each]))

    def _expected(self) -> Array:
        """The trips that the silence before each span usually has."""
        return self.usual.between(np.r_[self.first[:1], np.maximum.accumulate(self.last)[:-1]], self.first)

    def _runs(self, breaks: Array) -> tuple[Array, Array, Array]:
        """The start, end and last pickup of each run between these breaks that has enough trips to show its time."""
        starts = np.flatnonzero(breaks | (np.arange(len(breaks)) == 0))
        shown = np.add.reduceat(self.trips, starts) >= _TRIPS_THAT_SHOW_A_TIME
        last, pickup = (np.maximum.reduceat(one, starts)[shown] for one in (self.last, self.pickup))
        return self.first[starts][shown], last, pickup

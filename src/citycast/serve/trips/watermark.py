"""How far a feed of trips is complete, and which intervals before that it covers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import Array
from citycast.forecasting.model import TrainedModel
from citycast.io.tallies.coverage import Usual
from citycast.preprocessing.profile import DAY_SECONDS, week_slot
from citycast.serve.store import END
from citycast.serve.timeline import Timeline

LONGEST_WAIT = 3 * 3600
SHORTEST_OUTAGE = 12 * 3600
_FEW_TRIPS, _MANY_TRIPS = 7, 28
"""A silence in which so many were to be expected is rare, and is no chance."""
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
        wait = int(np.quantile(self.delays, 0.75, method="lower")) if self.delays else 0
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
    """The stretches of time that the feed has told of, in order: each has a ``first`` and a ``last`` second."""

    spans: pd.DataFrame
    """Also ``pickup``, the last one if it has any; ``trips``, infinite where counts or the sender's word stand for
    them; and whether it is an interval that is ``held`` already."""
    usual: Usual
    step: int

    @classmethod
    def of(cls, pickups: pd.DataFrame, held: Array, until: int, usual: Usual, step: int) -> Self:
        """From the log's pickups, the times that have readings, and the sender's word."""
        is_new, word = ~pickups["start"].isin(held).to_numpy(), np.array([until] if until > -END else [], np.int64)
        last_pickups = pickups.set_index("start")["last"].reindex(held).to_numpy(float)
        _, first, last, trips = pickups[is_new].to_numpy().T
        columns = {
            "first": np.r_[held, first, word],
            "last": np.r_[held + step, last, word],
            "pickup": np.r_[last_pickups, last, word * np.nan],
            "trips": np.r_[held * 0 + np.inf, trips, word * 0 + np.inf],
            "held": np.arange(len(held) + len(first) + len(word)) < len(held),
        }
        return cls(pd.DataFrame(columns).sort_values("first", kind="stable", ignore_index=True), usual, step)

    def newest(self) -> int:
        """The last pickup. One or two that follow a silence which is no chance have a wrong time, until more come."""
        pickups = self._runs(self._expected() > _MANY_TRIPS)["pickup"].dropna()
        return int(pickups.max()) if len(pickups) else -END

    def covered(self, phase: int) -> Array:
        """The intervals in which no trip means 0. A long silence that is no chance is an outage, and is left out."""
        first, held, step = self.spans["first"].to_numpy(), self.spans["held"].to_numpy(), self.step
        silence = first - self.spans["pickup"].ffill().shift().fillna(-np.inf).to_numpy()
        is_outage = (silence >= SHORTEST_OUTAGE) & (self._expected() > _MANY_TRIPS)
        among_held = held & np.roll(held, 1)  # a gap in posted counts is none of the feed's
        since, until = self._runs(is_outage | among_held)[["first", "last"]].to_numpy(np.int64).T
        starts, ends = since - (since - phase) % step, until + (phase - until) % step
        starts += step * (self.usual.between(starts, since) > _FEW_TRIPS)
        ends -= step * (self.usual.between(until, ends) > _FEW_TRIPS)
        return np.unique(
            np.concatenate([starts[:0], *(np.arange(*run, step) for run in zip(starts, ends, strict=True))])
        )

    def _expected(self) -> Array:
        """The trips that the silence before each span usually has."""
        first = self.spans["first"].to_numpy()
        return self.usual.between(np.r_[first[:1], self.spans["last"].cummax().to_numpy()[:-1]], first)

    def _runs(self, breaks: Array) -> pd.DataFrame:
        """The spans between each two of these breaks as one, unless they have too few trips to show their time."""
        runs = self.spans.groupby(breaks.cumsum()).agg({"first": "min", "last": "max", "pickup": "max", "trips": "sum"})
        return runs[runs["trips"] >= _TRIPS_THAT_SHOW_A_TIME]

"""From a tally to counts at every covered time, and an account of every row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import duration, parse_time, show
from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.datasets.demand.tally import Tally, check_size
from citycast.io.readings.zones import zone_of_offsets
from citycast.io.tallies.coverage import Coverage, interval_starts


@dataclass(frozen=True)
class CountedIntervals:
    """The covered intervals."""

    times: pd.DatetimeIndex
    rows: Array
    """Each interval's row in the tally, or -1 where it has no trip."""
    zone: tzinfo | None
    gaps: list[tuple[pd.Timestamp, pd.Timestamp]]
    """The first and the last interval of each gap in the covered time."""
    starts: Array
    """The times in seconds, on the tally's axis."""
    bounds: tuple[float | None, float | None]
    """The user's first and last time in seconds, on the tally's axis."""
    slots: pd.DataFrame
    """The slots of the sources that cover any time."""

    def with_gaps_beside(self, earlier: Array) -> Self:
        """The series with only those ``gaps`` that did not lie between these earlier intervals too."""
        rows = self.times.searchsorted([first for first, _ in self.gaps])
        known = np.isin(self.starts, earlier)
        return replace(
            self, gaps=[gap for gap, row in zip(self.gaps, rows, strict=True) if not known[row - 1 : row + 1].all()]
        )


def covered_series(
    tally: Tally, by_source: pd.DataFrame, since: str | float | None, until: str | None, vouched: Array | None = None
) -> CountedIntervals:
    """Date the intervals that the files cover or that are ``vouched`` for, from ``since`` and up to ``until``.

    A number is a time on the tally's axis.
    """
    step, zone, zoned = tally.clock.step, tally.clock.zone, by_source["offset"].notna()
    if zoned.any() and not zoned.all():
        with_offsets, without = (tally.names[by_source["source"][rows].iloc[0]] for rows in (zoned, ~zoned))
        raise CitycastError(f"The times in {with_offsets} have UTC offsets, and some in {without} have none.")
    in_utc = bool(zoned.any()) and step <= 3600
    if in_utc and zone is None:
        zone = zone_of_offsets(by_source["first"].to_numpy(), by_source["offset"].to_numpy())
        if zone is None:
            raise CitycastError(
                f"The trips' UTC offsets fit no one zone. Name it, as in {option('timezone', 'Europe/Paris')}."
            )

    def on_the_axis(time: str | float | None, flag: str) -> float | None:
        return parse_time(time, zone if in_utc else None, flag).timestamp() if isinstance(time, str) else time

    def dated(seconds: Array) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        return times.tz_localize("UTC").tz_convert(zone) if in_utc else times

    coverage = Coverage.of(covering := _covering(by_source, tally.names), step)
    _refuse_coarse_stamps(covering, step)
    coverage.warn_of_feeds()
    stretches, only = list(coverage.stretches), covering["start"].unique()
    if len(only) == 1 and stretches[0][0] > stretches[0][1]:
        warn("All trips lie in one interval, which they seem to cover only in part.")
        stretches = [(only[0], only[0])]
    bounds = on_the_axis(since, option("from_time")), on_the_axis(until, option("until"))
    stretches = _as_asked(stretches, coverage, step, *bounds)
    if not stretches:
        first, last = map(show, dated(by_source["first"].agg(["min", "max"]).to_numpy()))
        raise CitycastError(f"The trips run from {first} to {last}, and cover no whole interval that was asked for.")
    check_size(sum((last - first) // step + 1 for first, last in stretches), len(tally.regions.ids))
    starts = interval_starts(stretches, step, None if zoned.any() else zone)
    if vouched is not None:
        starts = np.union1d(starts, vouched[vouched + step <= (bounds[1] or np.inf)])
    breaks = np.flatnonzero(np.diff(starts) > step)
    gaps = list(zip(dated(starts[breaks] + step), dated(starts[breaks + 1] - step), strict=True))
    rows = np.array([tally.rows.get(start, -1) for start in starts.tolist()])
    return CountedIntervals(dated(starts), rows, zone, gaps, starts, bounds, covering)


def _covering(slots: pd.DataFrame, names: Mapping[int, str]) -> pd.DataFrame:
    """The slots without those of sources that have many trips and none in the area, which do not show it was quiet."""
    totals = slots.groupby("source")[["trips", "inside"]].sum()
    share = totals["inside"].sum() / totals["trips"][totals["inside"] > 0].sum()
    if len(foreign := totals.index[(totals["inside"] == 0) & (totals["trips"] * share > 20)]):
        warn(f"No trip is in the area in {listing(names[source] for source in foreign)}. Check the columns there.")
    return slots[~slots["source"].isin(foreign)]


def _refuse_coarse_stamps(slots: pd.DataFrame, step: int) -> None:
    """Refuse a step that would make counts jump with no change in demand. A few trips may be on time by chance."""
    tick = int(np.gcd.reduce(slots["tick"]))
    if step % tick and len(slots) > 5 and slots["trips"].mean() > 1.5:
        raise CitycastError(
            f"The times are rounded to {duration(pd.Timedelta(seconds=tick))}, so some intervals would get the trips "
            f"of others. Use a {option('freq')} that is a multiple of that."
        )


def _as_asked(
    stretches: list[tuple[int, int]], coverage: Coverage, step: int, since: float | None, until: float | None
) -> list[tuple[int, int]]:
    """Cut stretches to the user's times, which also vouch for quiet time up to the trips if it is short or usual."""
    (start, _), (_, end) = stretches[0], stretches[-1]

    def vouched(silence: tuple[float, float], flag: str) -> bool:
        if not (fine := silence[1] - silence[0] <= 86_400 or coverage.usual.between(*silence) < 14):
            warn(f"{flag} is too far from the trips to take the time between for quiet.")
        return bool(fine)

    if since is not None:
        first = int(since + (start - since) % step)
        stretches[0] = (
            first if vouched((first, coverage.spans[0].start), option("from_time")) else start,
            stretches[0][1],
        )
        stretches = [(max(one, first), other) for one, other in stretches]
    if until is not None:
        last = int(until - (until - end) % step - step)
        stretches[-1] = (
            stretches[-1][0],
            last if vouched((coverage.spans[-1].end, last + step), option("until")) else end,
        )
        stretches = [(one, min(other, last)) for one, other in stretches]
    return [(first, last) for first, last in stretches if first <= last]

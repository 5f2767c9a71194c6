"""From a tally to counts at every covered time, and an account of every row."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from citycast.clock import parse_time, show
from citycast.data import Array
from citycast.demand.coverage import covered
from citycast.demand.tally import Tally, check_size
from citycast.errors import CitycastError
from citycast.io.readings.zones import zone_of_offsets
from citycast.notes import warn


@dataclass(frozen=True)
class Series:
    """The covered intervals."""

    times: pd.DatetimeIndex
    rows: Array
    """Each one's row in the tally, or -1 where it has no trip."""
    zone: tzinfo | None
    gaps: list[tuple[pd.Timestamp, pd.Timestamp]]
    """The first and the last interval of each stretch between them that is missing."""


def covered_series(tally: Tally, by_source: pd.DataFrame, since: str | None, until: str | None) -> Series:
    """Date the intervals that the files cover, from ``since`` and up to ``until``."""
    step, zone, zoned = tally.clock.step, tally.clock.zone, by_source["offset"].notna()
    if zoned.any() and not zoned.all():
        with_offsets, without = (tally.names[by_source["source"][rows].iloc[0]] for rows in (zoned, ~zoned))
        raise CitycastError(f"The times in {with_offsets} have UTC offsets, and some in {without} have none.")
    in_utc = bool(zoned.any()) and step <= 3600
    if in_utc and zone is None:
        zone = zone_of_offsets(by_source["first"].to_numpy(), by_source["offset"].to_numpy())
        if zone is None:
            raise CitycastError("The trips' UTC offsets fit no one zone. Name it, as in --timezone Europe/Paris.")
        if str(zone) == "UTC":
            warn("The trips' times are in UTC. --timezone puts the counts on the local clock, which demand follows.")

    def on_the_axis(text: str | None, flag: str) -> float | None:
        return None if text is None else parse_time(text, zone if in_utc else None, flag).timestamp()

    def dated(seconds: Array) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        return times.tz_localize("UTC").tz_convert(zone) if in_utc else times

    stretches = covered(by_source, step, on_the_axis(since, "--from"), on_the_axis(until, "--until"))
    if not stretches:
        first, last = map(show, dated(by_source["first"].agg(["min", "max"]).to_numpy()))
        raise CitycastError(f"The trips run from {first} to {last}, and cover no whole interval that was asked for.")
    check_size(sum((last - first) // step + 1 for first, last in stretches), len(tally.regions.ids))
    starts = np.unique(np.concatenate([np.arange(first, last + 1, step) for first, last in stretches]))
    if zone and not zoned.any() and step <= 3600:  # an hour that the clocks skip or repeat has no true count
        starts = starts[dated(starts).tz_localize(zone, ambiguous="NaT", nonexistent="NaT").notna()]
    breaks = np.flatnonzero(np.diff(starts) > step)
    gaps = list(zip(dated(starts[breaks] + step), dated(starts[breaks + 1] - step), strict=True))
    return Series(dated(starts), np.array([tally.rows.get(start, -1) for start in starts.tolist()]), zone, gaps)

"""What became of every row of the trips."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from citycast.core.clock import duration, show
from citycast.core.display import as_html
from citycast.core.errors import counted, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.datasets.demand.intervals import CountedIntervals
from citycast.datasets.demand.tally import Tally


@dataclass(frozen=True)
class Demand:
    """A folder that was written, and what became of every row. Printing it gives the totals."""

    folder: Path
    regions: int
    times: pd.DatetimeIndex
    step: pd.Timedelta
    counted: int
    outside_area: int
    outside_span: int
    """The trips in the area, but at a stray time or in an interval that is only partly covered."""
    unreadable: int
    dropoffs: int | None
    repeated: int | None = None
    """The trips that the folder had already, where they were added to one."""
    unit: str = "row"
    """What the totals count: rows, or trips where a row stands for several."""

    @property
    def rows(self) -> int:
        """All that were read."""
        return self.counted + self.outside_area + self.outside_span + self.unreadable + (self.repeated or 0)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return "\n".join([*(f"{rows:>13} {what}" for what, rows in self._totals()), self._extent()])

    def _repr_html_(self) -> str:
        return as_html([self._totals(), self._extent()])

    def _totals(self) -> list[tuple[str, str]]:
        shares = {"counted": self.counted, "outside the area": self.outside_area}
        shares |= {"outside the covered time": self.outside_span, "unreadable": self.unreadable}
        shares |= {} if self.repeated is None else {"in the folder already": self.repeated}
        each = ((f"{what} ({rows / self.rows:.1%})", f"{rows:,}") for what, rows in shares.items())
        return [(f"{self.unit}s", f"{self.rows:,}"), *each]

    def _extent(self) -> str:
        is_whole = self.dropoffs is not None and self.repeated is None
        ends = f", with {counted(self.dropoffs or 0, 'drop-off')} in them" if is_whole else ""
        steps = f"{counted(len(self.times), 'step')} of {duration(self.step)}"
        span = f"from {show(self.times[0])} to {show(self.times[-1])}"
        return f"{counted(self.regions, 'region')} in {steps} {span}{ends}."


def account(folder: Path, tally: Tally, series: CountedIntervals, repeated: int | None, row: str) -> Demand:
    """The totals of the trips that were read, with a warning of those that the series lacks."""
    if tally.unreadable:
        warn(f"No readable time or place in {counted(tally.unreadable, row)}, the first at {tally.first_unreadable}.")
    if tally.unfinished and tally.counts[1:]:
        warn(f"No readable drop-off, so only the pickup counts: {counted(tally.unfinished, 'trip')}.")
    if tally.outside:
        warn(
            f"Outside the area, and so not counted: {counted(tally.outside.total(), 'trip')} from "
            f"{listing((name for name, _ in tally.outside.most_common()), 20)}. To take them in, count all trips with "
            f"a {option('bbox')} or {option('zones')} that holds them, or by their ids alone with "
            f"{option('zone_col')}."
        )
    if series.gaps:
        shown = "; ".join(f"{show(first)} to {show(last)}" for first, last in series.gaps[:3])
        warn(f"Not covered, so missing and not 0: {shown}{' and more' if len(series.gaps) > 3 else ''}.")
    readable, inside = sum(int(slots["trips"].sum()) for slots in tally.slots), int(tally.counts[0].sum())
    pickups, *dropoffs = (tally.within(series.starts, end) for end in range(len(tally.counts)))
    if inside - pickups > inside / 100 and series.bounds[0] is None and series.bounds[1] is None:
        warn(
            f"{inside - pickups:,} trips have stray dates or lie in partly covered intervals. See "
            f"{option('from_time')} and {option('until')}."
        )
    fates = pickups, readable - inside, inside - pickups, tally.unreadable
    extent = len(tally.regions.ids), series.times, pd.Timedelta(seconds=tally.clock.step)
    return Demand(folder, *extent, *fates, next(iter(dropoffs), None), repeated, row)

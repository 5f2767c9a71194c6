"""From trips to a data folder that ``fit`` and ``predict`` take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack
from zoneinfo import ZoneInfo

import pandas as pd

from citycast.core.clock import duration, fits_days, parse_step, parse_time, parse_zone, show
from citycast.core.display import as_html
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.keywords import CountKeywords
from citycast.core.notes import note, warn
from citycast.core.settings import SettingsGroup, build_groups, lists_settings, setting
from citycast.core.wording import option
from citycast.datasets.demand.area import (
    AreaSettings,
    box_around,
    check_overlap,
    local_zone,
    new_regions,
    saved_regions,
    with_new_zones,
)
from citycast.datasets.demand.folder import (
    GRAPHS,
    LOCATIONS,
    SIMILARITY,
    Content,
    check_replaceable,
    counts_table,
    drawn,
    ledger,
    write_folder,
)
from citycast.datasets.demand.graphs import GraphSettings, build_graphs
from citycast.datasets.demand.intervals import CountedIntervals, covered_series
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.tally import Clock, Tally
from citycast.io.bundles import COUNTS, FOLDER_FORMAT, Manifest, folder_manifest
from citycast.io.formats import Source
from citycast.io.tables import FilePath, one_or_many
from citycast.io.tallies.ledger import LEDGER
from citycast.io.tallies.slots import repeated
from citycast.io.trips import TripOptions, Trips

_MOST_OUTSIDE = 0.03
"""A box that is chosen leaves out 2% of the trips at most, apart from stray ones."""


class CountSettings(SettingsGroup):
    """Which intervals to count, described in docs/demand.md."""

    freq: str | None = setting(None, "The length of an interval, such as 30min.", "STEP")
    timezone: str | None = setting(None, "The local clock, such as America/New_York.", "ZONE")
    from_time: str | None = setting(None, "Count no interval that starts before this.", "TIME")
    until: str | None = setting(None, "Count the intervals that end by this time, even quiet ones.", "TIME")
    keep_duplicates: bool = setting(False, "Count files that seem to hold the same trips.", True)


GROUPS = CountSettings, AreaSettings, TripOptions, GraphSettings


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

    @property
    def rows(self) -> int:
        """All rows that were read."""
        return self.counted + self.outside_area + self.outside_span + self.unreadable

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return "\n".join([*(f"{rows:>13} {what}" for what, rows in self._totals()), self._extent()])

    def _repr_html_(self) -> str:
        return as_html([self._totals(), self._extent()])

    def _totals(self) -> list[tuple[str, str]]:
        shares = {"counted": self.counted, "outside the area": self.outside_area}
        shares |= {"outside the covered time": self.outside_span, "unreadable": self.unreadable}
        each = ((f"{what} ({rows / self.rows:.1%})", f"{rows:,}") for what, rows in shares.items())
        return [("rows", f"{self.rows:,}"), *each]

    def _extent(self) -> str:
        ends = "" if self.dropoffs is None else f", with {counted(self.dropoffs, 'drop-off')} in them"
        steps = f"{counted(len(self.times), 'step')} of {duration(self.step)}"
        span = f"from {show(self.times[0])} to {show(self.times[-1])}"
        return f"{counted(self.regions, 'region')} in {steps} {span}{ends}."


@dataclass(frozen=True)
class _Layout:
    """The regions to count in, and what a folder keeps of them."""

    regions: Regions
    described: dict[str, Any]
    """What a manifest needs to make the regions again."""
    graphs: dict[str, Content]
    where: str
    """Where the first trips lie, for a message."""


@lists_settings(*GROUPS)
def count_trips(
    trips: Source | Sequence[Source],
    out: FilePath,
    *,
    zones: Source | None = None,
    regions: FilePath | None = None,
    poi: Source | None = None,
    transport: Source | Sequence[Source] = (),
    **settings: Unpack[CountKeywords],
) -> Demand:
    """Count trips by region and interval into the folder ``out``, with the graphs between the regions.

    The settings are the flags of ``citycast demand``. ``regions`` is an earlier folder, whose regions, step and graphs
    are used again.
    """
    count, area, options, linking = build_groups(settings, *GROUPS)
    folder, lines = Path(out), one_or_many(transport)
    if area.kinds > 1 or (area.kinds and zones is not None):
        raise CitycastError(
            f"Give only one of {option('grid')}, {option('cell')}, {option('h3')} and {option('zones')}."
        )
    area.check()
    saved = None
    if regions is not None:
        others = area.kinds or area.bbox or lines or zones is not None or poi is not None
        saved = _saved(Path(regions), folder, bool(others), count)
        count = count.model_copy(update={"freq": saved.freq, "timezone": count.timezone or saved.trips_timezone})
    clock = _clock(count)
    check_replaceable(folder)

    source = Trips.open(trips, options, by_zone=bool(saved and not saved.locations))
    if saved and regions is not None:
        layout = _as_before(source, Path(regions), saved)
    else:
        layout = _laid_out(source, zones, area, poi, lines, linking)
    clock = replace(clock, zone=clock.zone or local_zone(source, layout.regions))
    note(f"Reading {source.first.columns.describe(source.first.table)}.")
    tally = Tally(layout.regions, clock).count(source)
    chosen = None if saved or area.bbox else layout.described.get("bbox")
    if chosen and tally.share_outside > _MOST_OUTSIDE and (box := box_around(source.pieces())) != chosen:
        note(
            f"Box: the files' first rows are unlike the rest, so the trips are counted again in {option('bbox', box)}."
        )
        layout = _laid_out(source, zones, area.model_copy(update={"bbox": box}), poi, lines, linking)
        tally = Tally(layout.regions, clock).count(source)

    series, demand = _account(source, tally, count, layout.where, folder)
    cells, files = layout.regions, layout.graphs
    zone = clock.zone or (series.zone if isinstance(series.zone, ZoneInfo) else None)  # an offset is one season's
    manifest = Manifest(
        format=FOLDER_FORMAT,
        readings=COUNTS[:1],
        inputs=COUNTS[1 : len(tally.counts)],
        graphs=tuple(files),
        similarity_from_readings=SIMILARITY not in files,
        locations=None if cells.shapes is None else LOCATIONS,
        ledger=LEDGER,
        wide=True,
        freq=duration(demand.step).replace(" ", ""),
        timezone=str(zone) if zone and series.times.tz else None,
        trips_timezone=str(zone) if zone else None,
        kind="count",
        zeros="real",
        **layout.described,
    )
    tables = {
        name: counts_table(series.times, series.rows, one, cells.ids)
        for name, one in zip(COUNTS, tally.counts, strict=False)
    }
    write_folder(folder, tables | drawn(cells) | files | {LEDGER: ledger(tally, series).to_bytes()}, manifest)
    return demand


def _saved(source: Path, out: Path, others: bool, count: CountSettings) -> Manifest:
    manifest = folder_manifest(source)
    if manifest is None or not manifest.written:
        raise CitycastError(f"{option('regions')} {source} is not a folder that `citycast demand` wrote.")
    if others or (count.freq and parse_step(count.freq) != parse_step(manifest.freq or "")):
        raise CitycastError(
            f"{option('regions')} brings its own regions, step and graphs, so leave out the flags for those."
        )
    if out.exists() and out.samefile(source):
        raise CitycastError(
            f"That would replace the counts in {source}. Give {option('out')} a new folder; predict takes both."
        )
    return manifest


def _as_before(trips: Trips, folder: Path, manifest: Manifest) -> _Layout:
    regions = with_new_zones(saved_regions(folder, manifest), trips, folder)
    graphs: dict[str, Content] = {name: (folder / name).read_bytes() for name in manifest.graphs if name in GRAPHS}
    described = manifest.model_dump(include={"bbox", "grid", "h3", "clipped"})
    return _Layout(regions, described, graphs, check_overlap(trips, regions))


def _laid_out(
    trips: Trips,
    zones: Source | None,
    area: AreaSettings,
    poi: Source | None,
    lines: Sequence[Source],
    linking: GraphSettings,
) -> _Layout:
    regions, described = new_regions(trips, zones, area)
    where = check_overlap(trips, regions)
    note(f"Regions: {regions.description}.")
    graphs = build_graphs(regions, poi, lines, linking, area.crs)
    return _Layout(regions, described, {name: [graph.to_edge_list()] for name, graph in graphs.items()}, where)


def _clock(count: CountSettings) -> Clock:
    if count.freq is None:
        raise CitycastError(f"Give the length of an interval, as in {option('freq', '30min')}.")
    if not fits_days(step := parse_step(count.freq)):
        raise CitycastError(f"{option('freq')} {count.freq} must divide a day, or be a whole number of days.")
    for flag, time in ((option("from_time"), count.from_time), (option("until"), count.until)):
        if time is not None:
            parse_time(time, None, flag)
    return Clock(int(step.total_seconds()), parse_zone(count.timezone) if count.timezone else None, count.until)


def _account(
    trips: Trips, tally: Tally, count: CountSettings, where: str, folder: Path
) -> tuple[CountedIntervals, Demand]:
    """Find the covered time, and say what became of every row."""
    regions, by_source, inside = tally.regions, tally.by_source(), int(tally.counts[0].sum())
    if not len(by_source):
        raise CitycastError(f"No row has a readable time and place, starting at {tally.first_unreadable}.")
    if not inside:
        raise CitycastError(f"None of the {by_source['trips'].sum():,} trips is in {regions.description}. {where}")
    if not count.keep_duplicates:
        _refuse_duplicates(by_source, tally.names)
    series = covered_series(tally, by_source, count.from_time, count.until)

    if tally.unreadable:
        warn(f"No readable time or place in {counted(tally.unreadable, 'row')}, the first at {tally.first_unreadable}.")
    if tally.outside:
        warn(
            f"Outside the area, and so not counted: {counted(tally.outside.total(), 'trip')} from "
            f"{listing((name for name, _ in tally.outside.most_common()), 20)}. To take them in, count all trips with "
            f"a {option('bbox')} or {option('zones')} that holds them, or by their ids alone with "
            f"{option('zone_col')}."
        )
    if len(trips.first.ends) > len(tally.counts):
        warn("Not every file has drop-offs, so they are left out.")
    elif len(tally.counts) > 1 and not tally.counts[1].any():
        tally.counts.pop()
        warn("No drop-off is in the area, so they are left out.")
    if series.gaps:
        shown = "; ".join(f"{show(first)} to {show(last)}" for first, last in series.gaps[:3])
        warn(f"Not covered, so missing and not 0: {shown}{' and more' if len(series.gaps) > 3 else ''}.")
    totals = [int(counts.sum(axis=1)[series.rows[series.rows >= 0]].sum()) for counts in tally.counts]
    if inside - totals[0] > inside / 100 and not (count.from_time or count.until):
        warn(
            f"{inside - totals[0]:,} trips have stray dates or lie in partly covered intervals. See "
            f"{option('from_time')} and {option('until')}."
        )
    fates = totals[0], int(by_source["trips"].sum()) - inside, inside - totals[0], tally.unreadable
    step = pd.Timedelta(seconds=tally.clock.step)
    return series, Demand(folder, len(regions.ids), series.times, step, *fates, next(iter(totals[1:]), None))


def _refuse_duplicates(slots: pd.DataFrame, names: Mapping[int, str]) -> None:
    """Refuse two sources whose trips agree far more often than by chance."""
    shared = slots[slots.duplicated("slot", keep=False)]
    suspects: set[tuple[int, int]] = set()
    for key in ("sum", "least"):
        twins = shared[shared.duplicated(["slot", key], keep=False)]
        pairs = twins.merge(twins, on=["slot", key])
        suspects |= {pair for pair in zip(pairs["source_x"], pairs["source_y"], strict=True) if pair[0] < pair[1]}
    for first, second in sorted(suspects):
        if len(same := repeated(slots[slots["source"] == first], slots[slots["source"] == second])):
            since, until = pd.to_datetime([same.min(), same.max()], unit="s").date
            raise CitycastError(
                f"{names[first]} and {names[second]} hold the same trips, from {since} to {until}, which would be "
                f"counted twice. Leave one out; or pass {option('keep_duplicates', True)} if they really are "
                "different trips."
            )

"""From trips to a data folder that ``fit`` and ``predict`` take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from citycast.core.errors import CitycastError
from citycast.core.keywords import CountKeywords
from citycast.core.notes import note, warn
from citycast.core.settings import build_groups, lists_settings
from citycast.core.wording import option
from citycast.datasets.demand.account import Demand, account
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
    SIMILARITY,
    Content,
    check_replaceable,
    check_unchanged,
    counted_files,
    described,
    draft_additions,
    draft_folder,
    drawn,
)
from citycast.datasets.demand.graphs import GraphSettings, build_graphs
from citycast.datasets.demand.held import Held
from citycast.datasets.demand.intervals import CountedIntervals, covered_series
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.repeats import already_in, refuse_duplicates
from citycast.datasets.demand.settings import CountSettings
from citycast.datasets.demand.tally import Tally
from citycast.io.bundles import COUNTS, FOLDER_FORMAT, Manifest, folder_manifest
from citycast.io.formats import Source
from citycast.io.journal import transaction
from citycast.io.tables import FilePath, one_or_many
from citycast.io.trips import TripOptions, Trips

__all__ = ["GROUPS", "Demand", "count_trips"]

_MOST_OUTSIDE = 0.03
"""A box that is chosen leaves out 2% of the trips at most, apart from stray ones."""
GROUPS = CountSettings, AreaSettings, TripOptions, GraphSettings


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
    are used again. With ``append``, the trips are added to those that ``out`` has.
    """
    count, area, options, linking = build_groups(settings, *GROUPS)
    folder, lines = Path(out), one_or_many(transport)
    area.check(has_zones=zones is not None)
    if folder.exists() and not folder.is_dir():
        raise CitycastError(f"{folder} is a file. Give {option('out')} a folder.")
    has_files = bool(lines or zones is not None or poi is not None)

    def laid_out(source: Trips, area: AreaSettings) -> _Layout:
        cells, made = new_regions(source, zones, area)
        where = check_overlap(source, cells)
        note(f"Regions: {cells.description}.")
        graphs = build_graphs(cells, poi, lines, linking, area.crs)
        return _Layout(cells, made, {name: [graph.to_edge_list()] for name, graph in graphs.items()}, where)

    with transaction(folder) as drafts:
        if count.append and (saved := folder_manifest(folder)):
            count = count.continuing(folder, saved, option("append", True), has_files or not area.fits(saved))
            return _append(trips, folder, drafts, saved, count, options)
        check_replaceable(folder)
        if regions is None:
            clock, source = count.clock(), Trips.open(trips, options, by_zone=area.stations)
            layout, flows = laid_out(source, area), None
        else:
            saved = _other_folder(Path(regions), folder)
            count = count.continuing(Path(regions), saved, option("regions"), has_files or not area.fits(saved))
            clock, source = count.clock(), Trips.open(trips, options, not saved.has_shapes, saved.trip_columns)
            layout, flows = _as_before(source, Path(regions), saved), bool(saved.flows)
        clock = replace(clock, zone=clock.zone or local_zone(source, layout.regions))
        note(f"Reading {source.first.columns.describe(source.first.table)}.")
        flows = _counts_flows(source, layout.regions, count.flows or flows)
        tally = Tally(layout.regions, clock, [] if flows else None).count(source)
        chosen = None if regions is not None or area.bbox else layout.described.get("bbox")
        if chosen and tally.share_outside > _MOST_OUTSIDE and (box := box_around(source.pieces())) != chosen:
            again = f"so the trips are counted again in {option('bbox', box)}"
            note(f"Box: the files' first rows are unlike the rest, {again}.")
            layout = laid_out(source, area.model_copy(update={"bbox": box}))
            tally = Tally(layout.regions, clock, [] if flows else None).count(source)
        _check_counted(source, tally, count, layout.where)
        _settle_dropoffs(tally)
        series = covered_series(tally, tally.by_source(), count.from_time, count.until)
        manifest = Manifest(
            format=FOLDER_FORMAT,
            readings=COUNTS[:1],
            graphs=tuple(layout.graphs),
            similarity_from_readings=SIMILARITY not in layout.graphs,
            wide=True,
            kind="count",
            zeros="real",
            **layout.described,
        )
        files = counted_files(tally, series) | drawn(layout.regions) | layout.graphs
        draft_folder(folder, drafts, files, described(manifest, source, tally, series))
        return _account(source, folder, tally, series)


def _append(
    trips: Source | Sequence[Source],
    folder: Path,
    drafts: Path,
    saved: Manifest,
    count: CountSettings,
    options: TripOptions,
) -> Demand:
    """Count the trips that the folder lacks, and write it as one count of its own and those would."""
    check_unchanged(folder, saved)
    if count.from_time or (count.flows and not saved.flows):
        flag = option("from_time") if count.from_time else option("flows", True)
        raise CitycastError(f"{flag} would change what {folder} has. Leave it out, or count all trips again.")
    options = options if saved.inputs else options.model_copy(update={"no_dropoffs": True})
    source, own = Trips.open(trips, options, not saved.has_shapes, saved.trip_columns), saved_regions(folder, saved)
    if saved.inputs and (lacking := [one.table.name for one in source.pieces(True) if not one.ends[1:]]):
        raise CitycastError(
            f"{folder} has drop-offs, and none are read from {lacking[0]}. Name their columns, as with "
            f"{option('dropoff_zone_col' if own.shapes is None else 'dropoff_lat_col')}."
        )
    regions, clock = with_new_zones(own, source, folder), count.clock()
    where = check_overlap(source, regions)
    clock = replace(clock, zone=clock.zone or local_zone(source, regions))
    note(f"Reading {source.first.columns.describe(source.first.table)}.")
    held = Held.read(folder, saved, own, clock, zoned=source.first_pickups.zoned)
    known, repeated = (None, 0) if count.keep_duplicates else already_in(held.tally, source)
    new = Tally(regions, clock, [] if saved.flows else None).count(source, known)
    if not repeated:
        _check_counted(source, new, count, where)
    else:
        refuse_duplicates(new.by_source(), new.names)
    both = held.plus(new)
    series = covered_series(both, both.by_source(), held.since, count.until, held.vouched)
    if count.until and series.starts[-1] < held.written[-1]:
        raise CitycastError(f"{option('until')} {count.until} would cut off what {folder} has. Give a later time.")
    manifest = described(saved.model_copy(update={"format": FOLDER_FORMAT}), source, both, series)
    draft_additions(folder, drafts, counted_files(both, series), regions, manifest)
    return _account(source, folder, new, series.with_gaps_beside(held.written), repeated)


def _other_folder(source: Path, out: Path) -> Manifest:
    manifest = folder_manifest(source)
    if manifest is None:
        raise CitycastError(f"{option('regions')} {source} is not a folder that `citycast demand` wrote.")
    if out.samefile(source):
        raise CitycastError(
            f"That would replace the counts in {source}. Give {option('out')} a new folder, or add to these with "
            f"{option('append', True)}."
        )
    return manifest


def _as_before(trips: Trips, folder: Path, manifest: Manifest) -> _Layout:
    regions = with_new_zones(saved_regions(folder, manifest), trips, folder)
    graphs: dict[str, Content] = {name: (folder / name).read_bytes() for name in manifest.graphs if name in GRAPHS}
    described = manifest.model_dump(include={"bbox", "grid", "h3", "clipped"})
    return _Layout(regions, described, graphs, check_overlap(trips, regions))


def _counts_flows(trips: Trips, regions: Regions, asked: bool | None) -> bool:
    """By default, flows are counted between stations, and from a table of pairs."""
    first = trips.first
    if asked and len(first.ends) < 2:
        raise CitycastError(
            f"Flows need drop-offs, and none are read from {first.table.name}. Name their columns, as with "
            f"{option('dropoff_zone_col' if first.ends[0].by_zone else 'dropoff_lat_col')}."
        )
    between_stations = regions.shapes is None and (first.has_stations or regions.stations is not None)
    return len(first.ends) > 1 and (between_stations or first.columns.count is not None) if asked is None else asked


def _check_counted(trips: Trips, tally: Tally, count: CountSettings, where: str) -> None:
    if not len(by_source := tally.by_source()):
        raise CitycastError(
            f"No row has a readable time and place, starting at {tally.first_unreadable}. It has "
            f"{trips.first.first_cells()}."
        )
    if not tally.counts[0].any():
        readable = by_source["trips"].sum()
        raise CitycastError(f"None of the {readable:,} trips is in {tally.regions.description}. {where}")
    if not count.keep_duplicates:
        refuse_duplicates(by_source, tally.names)


def _settle_dropoffs(tally: Tally) -> None:
    """Leave out drop-offs that are of no use, with the flows and the fingerprints that were made from them."""
    if tally.ends_read > len(tally.counts):
        warn("Not every file has drop-offs, so they are left out.")
    elif tally.counts[1:] and not tally.counts[1].any():
        warn("No drop-off is in the area, so they are left out.")
    else:
        return
    tally.counts, tally.flows = tally.counts[:1], None
    tally.fingerprints, tally.forgotten_until = tally.fingerprints[:0], float("inf")


def _account(trips: Trips, folder: Path, tally: Tally, series: CountedIntervals, repeated: int | None = None) -> Demand:
    return account(folder, tally, series, repeated, "row" if trips.first.columns.count is None else "trip")

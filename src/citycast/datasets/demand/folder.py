"""Writing a demand folder, without harm to what a user has put or changed there."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from citycast.core.clock import duration
from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.datasets.demand.intervals import CountedIntervals
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.tally import Tally, summed_flows
from citycast.io.bundles import COUNTS, MANIFEST, REGIONS, Manifest, folder_manifest
from citycast.io.formats import files as disk, read_table
from citycast.io.output import write_csv
from citycast.io.tallies.flows import FLOWS
from citycast.io.tallies.ledger import LEDGER, Ledger
from citycast.io.trips import Trips

type Content = bytes | Iterable[pd.DataFrame]

LOCATIONS = "locations.csv"
NEIGHBOURHOOD, SIMILARITY, TRANSPORT = GRAPHS = ("neighbourhood.csv", "similarity.csv", "transport.csv")
_CELLS_AT_ONCE = 5_000_000


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _present(folder: Path) -> list[str]:
    return [name for name in (*COUNTS, LEDGER, FLOWS, LOCATIONS, REGIONS, *GRAPHS) if (folder / name).exists()]


def _changed(folder: Path, manifest: Manifest | None, names: Iterable[str]) -> list[str]:
    return [name for name in names if manifest is None or _digest(folder / name) not in manifest.written]


def check_replaceable(folder: Path) -> None:
    """Refuse to replace files that the user has put there or changed."""
    manifest = folder_manifest(folder)
    foreign = _changed(folder, manifest, _present(folder))
    if (folder / MANIFEST).exists() and not (manifest and manifest.written):
        foreign.append(MANIFEST)
    if foreign:
        raise CitycastError(
            f"In {folder}, {listing(foreign)} would be overwritten, and citycast did not write it so. "
            f"Give {option('out')} another folder, or move those files away."
        )


def check_unchanged(folder: Path, manifest: Manifest) -> None:
    """Refuse to add to counts that the user has changed."""
    names = [*COUNTS[: 1 + len(manifest.inputs)], *filter(None, (manifest.ledger, manifest.flows))]
    if lacking := [name for name in names if not (folder / name).is_file()]:
        raise CitycastError(f"{folder} lacks {lacking[0]!r}, which its {MANIFEST} lists.")
    if changed := _changed(folder, manifest, {*names, *({LEDGER} & set(_present(folder)))}):
        raise CitycastError(
            f"In {folder}, {listing(sorted(changed))} has been changed, so no trips can be added to it. "
            f"Count these into a new folder with {option('regions', str(folder))}; fit and predict take both."
        )


def described(manifest: Manifest, trips: Trips, tally: Tally, series: CountedIntervals) -> Manifest:
    """The manifest with what it says of this count."""
    regions, zone = tally.regions, tally.clock.zone
    zone = zone or (series.zone if isinstance(series.zone, ZoneInfo) else None)  # an offset is one season's
    update = {
        "inputs": COUNTS[1 : len(tally.counts)],
        "locations": None if regions.shapes is None and regions.stations is None else LOCATIONS,
        "stations": regions.stations is not None,
        "ledger": LEDGER,
        "flows": None if tally.flows is None else FLOWS,
        "freq": duration(pd.Timedelta(seconds=tally.clock.step)).replace(" ", ""),
        "timezone": str(zone) if zone and series.times.tz else None,
        "trips_timezone": str(zone) if zone else None,
        "trip_columns": trips.options.over(trips.remembered, trips.first.table).to_remember(),
    }
    return manifest.model_copy(update=update)


def draft_folder(folder: Path, drafts: Path, files: Mapping[str, Content], manifest: Manifest) -> None:
    """Draft all of a folder, and the removal of what else an earlier run wrote there."""
    check_replaceable(folder)
    _draft(drafts, {**dict.fromkeys(_present(folder), b""), **files})
    _describe(drafts, manifest, [drafts / name for name in files])


def draft_additions(
    folder: Path, drafts: Path, files: Mapping[str, Content], regions: Regions, manifest: Manifest
) -> None:
    """Draft a folder's new counts and its stations. Its other files stay, and so do the user's changes to them."""
    kept = [name for name in _present(folder) if name not in files]
    changed = _changed(folder, manifest, kept)
    if (stations := regions.stations) is not None:
        if LOCATIONS in changed:
            table = read_table(disk.on_disk(folder / LOCATIONS))
            own = pd.DataFrame({name: table.text(column) for column, name in enumerate(table.header)})
            if not {"id", "latitude", "longitude"} <= set(own):
                raise CitycastError(f"{table.name} needs the columns id, latitude and longitude, to take new stations.")
            new = stations[~stations["id"].isin(own["id"])].astype("str")
            stations = pd.concat([own, new])[own.columns].fillna("")
        files = {**files, LOCATIONS: [stations]}
    _draft(drafts, files)
    written = {name: folder / name for name in kept} | {name: drafts / name for name in files}
    _describe(drafts, manifest, [path for name, path in written.items() if name not in changed])


def _draft(drafts: Path, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        with (drafts / name).open("wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                write_csv(content, file)


def _describe(drafts: Path, manifest: Manifest, written: Iterable[Path]) -> None:
    text = manifest.model_copy(update={"written": tuple(map(_digest, written))}).to_toml()
    (drafts / MANIFEST).write_bytes(text.encode())


def counted_files(tally: Tally, series: CountedIntervals) -> dict[str, Content]:
    """The tables of counts, the ledger, and any flows."""
    files: dict[str, Content] = {
        name: _counts_table(series.times, series.rows, counts, tally.regions.ids)
        for name, counts in zip(COUNTS, tally.counts, strict=False)
    }
    flows = {} if tally.flows is None else {FLOWS: _flows_table(tally.flows, tally.regions.ids, series)}
    return files | {LEDGER: _ledger(tally, series).to_bytes()} | flows


def _flows_table(parts: Iterable[pd.DataFrame], ids: tuple[str, ...], series: CountedIntervals) -> bytes:
    import pyarrow.parquet

    flows = summed_flows(parts)
    flows = flows[flows["start"] >= (series.bounds[0] or -np.inf)]
    times = pa.array(flows["start"].to_numpy(), pa.timestamp("s", "UTC" if series.times.tz else None))
    ends = {
        end: pa.DictionaryArray.from_arrays(flows[end].to_numpy(np.int32), ids) for end in ("origin", "destination")
    }
    table = pa.table({"time": times, **ends, "trips": flows["trips"].to_numpy(np.int64)})
    pyarrow.parquet.write_table(table, buffer := pa.BufferOutputStream(), store_schema=False)
    return bytes(buffer.getvalue())


def _counts_table(times: pd.DatetimeIndex, rows: Array, counts: Array, ids: tuple[str, ...]) -> Iterator[pd.DataFrame]:
    """The time, then a column for each region. ``rows`` has each time's row in ``counts``, or -1 for no trips."""
    size = max(_CELLS_AT_ONCE // len(ids), 1000)
    for start in range(0, len(times), size):
        chosen = rows[start : start + size]
        table = pd.DataFrame(np.where(chosen[:, None] < 0, 0, counts[chosen]), columns=list(ids))
        table.insert(0, "time", times[start : start + size], allow_duplicates=True)
        yield table


def _ledger(tally: Tally, series: CountedIntervals) -> Ledger:
    """What the tables of this series leave out of the tally."""
    step, (since, until) = tally.clock.step, series.bounds
    since, until = -np.inf if since is None else since, np.inf if until is None else until
    starts = np.array(list(tally.rows))
    rows = np.flatnonzero(~np.isin(starts, series.starts) & (starts >= since) & (starts + step <= until))
    rest, latest = [], []
    for end, counts in enumerate(tally.counts):
        stops = pd.DataFrame(tally.latest[end].T, columns=["start", "region", "pickup"]).assign(end=end)
        stops = stops[stops["start"] >= series.starts[-1]].sort_values(["start", "region", "pickup"])
        row, region = np.nonzero(counts[rows])
        uncovered = {"start": starts[rows[row]], "region": region, "end": end, "trips": counts[rows[row], region]}
        rest += [pd.DataFrame(uncovered), stops[stops["start"] + step > until].drop(columns="pickup").assign(trips=1)]
        latest.append(stops)
    slots, ids = series.slots[series.slots["slot"] < until], np.array(tally.regions.ids)
    known = np.sort(tally.fingerprints), np.array(tally.forgotten_until, float)
    return Ledger(ids, series.starts, np.array([since, until]), slots, pd.concat(rest), pd.concat(latest), *known)


def drawn(regions: Regions) -> dict[str, Content]:
    """The regions' centres and shapes, or the stations' names and places."""
    if regions.shapes is None:
        return {} if regions.stations is None else {LOCATIONS: [regions.stations]}
    lon, lat = shapely.get_coordinates(shapely.centroid(regions.shapes)).round(6).T
    geometries = shapely.to_geojson(shapely.orient_polygons(regions.shapes))
    features = (
        f'{{"type":"Feature","properties":{{"id":{json.dumps(name)}}},"geometry":{geometry}}}'
        for name, geometry in zip(regions.ids, geometries, strict=True)
    )
    collection = '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"
    return {
        LOCATIONS: [pd.DataFrame({"id": regions.ids, "latitude": lat, "longitude": lon})],
        REGIONS: collection.encode(),
    }

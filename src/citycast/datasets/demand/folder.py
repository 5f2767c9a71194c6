"""Writing a demand folder, without harm to what a user has put or changed there."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.datasets.demand.intervals import CountedIntervals
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.tally import Tally
from citycast.io.atomic import atomic
from citycast.io.bundles import COUNTS, MANIFEST, REGIONS, Manifest, folder_manifest
from citycast.io.output import write_csv
from citycast.io.tallies.ledger import LEDGER, Ledger

type Content = bytes | Iterable[pd.DataFrame]

LOCATIONS = "locations.csv"
NEIGHBOURHOOD, SIMILARITY, TRANSPORT = GRAPHS = ("neighbourhood.csv", "similarity.csv", "transport.csv")
_CELLS_AT_ONCE = 5_000_000


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_replaceable(folder: Path) -> list[Path]:
    """The files of an earlier run, which may be replaced since nobody has changed them."""
    if folder.exists() and not folder.is_dir():
        raise CitycastError(f"{folder} is a file. Give {option('out')} a folder.")
    manifest = folder_manifest(folder)
    written = manifest.written if manifest else ()
    present = [folder / name for name in (*COUNTS, LEDGER, LOCATIONS, REGIONS, *GRAPHS) if (folder / name).exists()]
    foreign = [path.name for path in present if _digest(path) not in written]
    if (folder / MANIFEST).exists() and not written:
        foreign.append(MANIFEST)
    if foreign:
        raise CitycastError(
            f"In {folder}, {listing(foreign)} would be overwritten, and citycast did not write it so. "
            f"Give {option('out')} another folder, or move those files away."
        )
    return present


def write_folder(folder: Path, files: Mapping[str, Content], manifest: Manifest) -> None:
    """Put the files in place only once all of them are whole."""
    earlier = check_replaceable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        description, digests = stack.enter_context(atomic(folder / MANIFEST)), []
        for name, content in files.items():
            file = stack.enter_context(atomic(folder / name))
            if isinstance(content, bytes):
                file.write(content)
            else:
                write_csv(content, file)
            file.flush()
            digests.append(_digest(Path(file.name)))
        description.write(manifest.model_copy(update={"written": tuple(digests)}).to_toml().encode())
    for path in earlier:
        if path.name not in files:
            path.unlink()


def counts_table(times: pd.DatetimeIndex, rows: Array, counts: Array, ids: tuple[str, ...]) -> Iterator[pd.DataFrame]:
    """The time, then a column for each region. ``rows`` has each time's row in ``counts``, or -1 for no trips."""
    size = max(_CELLS_AT_ONCE // len(ids), 1000)
    for start in range(0, len(times), size):
        chosen = rows[start : start + size]
        table = pd.DataFrame(np.where(chosen[:, None] < 0, 0, counts[chosen]), columns=list(ids))
        table.insert(0, "time", times[start : start + size], allow_duplicates=True)
        yield table


def ledger(tally: Tally, series: CountedIntervals) -> Ledger:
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
    return Ledger(ids, series.starts, np.array([since, until]), slots, pd.concat(rest), pd.concat(latest))


def drawn(regions: Regions) -> dict[str, Content]:
    """The regions' centres and shapes."""
    if regions.shapes is None:
        return {}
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

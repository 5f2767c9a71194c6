"""Reading demand folders together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC

import numpy as np
import pandas as pd

from citycast.core.clock import parse_step, parse_zone
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.bundles import Tallied
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import Block, FileReadings
from citycast.io.readings.zones import dated, zone_of_offsets
from citycast.io.tallies.adding import Folder, added_up
from citycast.io.tallies.ledger import Ledger


def with_folders_added(files: Sequence[FileReadings]) -> list[FileReadings]:
    """Add up the counts of demand folders that have a ledger and share a step and a clock. Other files are kept."""
    tallies = [file.tallied for file in files if file.tallied]
    _refuse_other_regions(tallies)
    if sum(tally.ledger is not None for tally in tallies) < 2:
        return list(files)
    groups: dict[object, list[FileReadings]] = defaultdict(list)
    for index, file in enumerate(files):
        if file.tallied and file.tallied.ledger:
            own = dated([file], ReadOptions(), ReadOptions())[0][0]
            groups[file.tallied.manifest.freq, pd.DatetimeIndex(own.stamps).tz is None].append(own)
        else:
            groups[index].append(file)
    return [_as_one(group) if len(group) > 1 else group[0] for group in groups.values()]


def _refuse_other_regions(tallies: Sequence[Tallied]) -> None:
    """Refuse folders in which one id stands for different ground."""
    grids = {(one.manifest.bbox, one.manifest.grid): one.folder for one in tallies if one.manifest.grid}
    cuts = {
        one.manifest.bbox if one.manifest.clipped else None: one.folder
        for one in tallies
        if one.manifest.has_shapes and not one.manifest.grid
    }
    for names in (list(grids.values()), list(cuts.values())):
        if len(names) > 1:
            raise CitycastError(
                f"{names[0]} and {names[1]} were counted on different regions. "
                f"Count the trips of {names[1]} again, with {option('regions', names[0])}."
            )


def _folder(file: FileReadings) -> Folder:
    assert file.tallied and file.tallied.ledger
    values = np.full((len(file.stamps), len(file.ids)), np.nan, np.float32)
    while file.blocks:
        block = file.blocks.pop()
        values[block.time, block.sensor] = block.values[..., 0]
    starts = pd.to_datetime(file.stamps, utc=True).tz_convert(None).to_numpy("datetime64[s]").astype(np.int64)
    table, tally = pd.DataFrame(values, starts, list(file.ids)), file.tallied
    return Folder(tally.folder, table, tally.end, Ledger.read(file.tallied.ledger), tally.manifest.has_shapes)


def _as_one(files: Sequence[FileReadings]) -> FileReadings:
    first, folders = files[0], list(map(_folder, files))
    manifests = [file.tallied.manifest for file in files if file.tallied]
    step, in_utc = int(parse_step(manifests[0].freq or "").total_seconds()), pd.DatetimeIndex(first.stamps).tz
    zone = next((parse_zone(one.trips_timezone) for one in manifests if one.trips_timezone), None)
    table = added_up(folders, step, None if in_utc else zone)
    times = pd.to_datetime(table.index, unit="s").as_unit("us")
    if in_utc:
        slots = pd.concat(folder.ledger.slots for folder in folders)
        zone = zone or zone_of_offsets(slots["first"].to_numpy(), slots["offset"].to_numpy())
        times = times.tz_localize(UTC).tz_convert(zone or UTC)
    rows, columns = np.ogrid[: len(table), : len(table.columns)]
    return replace(
        first,
        name=f"{first.name} and the other folders",
        stamps=times,
        ids=tuple(table.columns),
        blocks=[Block(rows, columns, table.to_numpy(copy=True)[..., None], pd.RangeIndex(1, len(table) + 1))],
        conclusions=[*first.conclusions, f"the trips of {len(files)} folders are added up, each trip once"],
    )

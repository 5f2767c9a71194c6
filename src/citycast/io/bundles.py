"""What a path holds: readings, and perhaps graphs, locations and settings that go with them."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from citycast.core.errors import CitycastError
from citycast.core.settings import SettingsGroup, build
from citycast.core.target import Kind, Zeros
from citycast.io import libcity, names
from citycast.io.formats import arrays, contents, data_files, files, pickles, tables
from citycast.io.formats.files import File
from citycast.io.journal import settle
from citycast.io.options import ReadOptions
from citycast.io.subfolders import MANIFEST as MANIFEST, with_subfolders
from citycast.io.tables import FilePath, Table, one_or_many

REGIONS = "regions.geojson"
COUNTS = ("demand.csv", "dropoffs.csv")
FOLDER_FORMAT = 3


class Manifest(SettingsGroup):
    """The description in a data folder. Its format is in docs/formats.md."""

    format: int
    readings: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    graphs: tuple[str, ...] = ()
    similarity_from_readings: bool = False
    locations: str | None = None
    credit: str | None = None
    start: str | None = None
    freq: str | None = None
    wide: bool = False
    timezone: str | None = None
    kind: Kind | None = None
    zeros: Zeros | None = None
    horizon: int | None = None
    val_from: str | None = None
    test_from: str | None = None

    bbox: tuple[float, ...] | None = None
    grid: str | None = None
    h3: int | None = None
    clipped: bool = False
    stations: bool = False
    trips_timezone: str | None = None
    ledger: str | None = None
    flows: str | None = None
    trip_columns: tuple[str, ...] = ()
    written: tuple[str, ...] = ()

    @property
    def has_shapes(self) -> bool:
        """Whether its regions are areas, and not only names or points."""
        return bool(self.locations) and not self.stations

    def to_toml(self) -> str:
        """The file's text."""
        entries = self.model_dump(exclude_defaults=True).items()
        return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries)


@dataclass(frozen=True)
class Tallied:
    """Where a table of trip counts comes from."""

    folder: str
    manifest: Manifest
    end: int
    """0 for pickups and 1 for drop-offs."""
    ledger: File | None


@dataclass(frozen=True)
class Bundle:
    """Files that may be readings, those that are known not to be, and the defaults that their folder gives."""

    name: str
    files: list[File]
    graphs: list[File] = field(default_factory=list)
    locations: list[File] = field(default_factory=list)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    measures: tuple[str, ...] = ()
    """The columns that a LibCity configuration names as the data."""
    inputs: list[File] = field(default_factory=list)
    """Files that each hold one further channel."""
    tallied: Mapping[str, Tallied] = field(default_factory=dict)
    """The files that ``demand`` counted, by their names."""

    def options(self, given: ReadOptions) -> ReadOptions:
        """The given reading options, over the folder's."""
        unset = [key for key in self.defaults if key in ReadOptions.model_fields and not getattr(given, key)]
        own = {key: self.defaults[key] for key in unset}
        return given.model_copy(update=own | ({"id_col": ()} if own.get("wide") else {}))


def open_bundle(source: FilePath | File) -> Bundle:
    """Sort out the files of a path, by its manifest or LibCity's endings where it has those."""
    if isinstance(source, str | os.PathLike):
        settle(Path(source))
    found = contents(source)
    if len(found) == 1:
        found += libcity.companions(found[0])
    if manifest := _manifest(found):
        if sum(file.path.name == MANIFEST for file in found) > 1:
            raise CitycastError(f"{source} holds several data folders. Unpack it, and give each of them.")
        by_name = {file.path.name: file for file in found}
        listed = [
            manifest.readings,
            manifest.graphs,
            [manifest.locations] if manifest.locations else [],
            manifest.inputs,
            [manifest.ledger] if manifest.ledger else [],
        ]
        if lacking := [name for group in listed for name in group if name not in by_name]:
            raise CitycastError(f"{source} lacks {lacking[0]!r}, which its {MANIFEST} lists.")
        readings, graphs, locations, inputs, ledger = ([by_name[name] for name in group] for group in listed)
        folder = source.name if isinstance(source, File) else os.fspath(source)
        tallied = {
            name: Tallied(folder, manifest, end, next(iter(ledger), None))
            for end, name in enumerate(COUNTS if manifest.written else ())
        }
        defaults = manifest.model_dump(exclude_none=True)
        return Bundle(str(source), data_files(readings), graphs, locations, defaults, inputs=inputs, tallied=tallied)
    found = with_subfolders(source, found)
    measures = next((libcity.config_of(file).measures for file in found if file.suffix in libcity.READINGS), ())
    if len(found) == 1:
        return Bundle(str(source), found, measures=measures)
    graphs, locations = ([file for file in found if file.suffix == end] for end in (libcity.GRAPH, libcity.LOCATIONS))
    others = [file for file in found if file not in graphs + locations]
    locations = [file for file in locations if role_of(file, None)]  # a set may have no coordinates
    return Bundle(str(source), others, graphs, locations, measures=measures)


def _manifest(found: Sequence[File]) -> Manifest | None:
    for file in found:
        if file.path.name == MANIFEST:
            with files.reading(file.name):
                entries = tomllib.loads(file.read_text())
            if "format" not in entries:  # a user's own settings, under the same name
                return None
            if entries["format"] not in range(1, FOLDER_FORMAT + 1):
                raise CitycastError(
                    f"{file.name} has format {entries['format']!r}, and this citycast reads up to {FOLDER_FORMAT}. "
                    "Upgrade citycast."
                )
            if entries["format"] == 1 and "bbox" in entries and "grid" not in entries:
                entries["clipped"] = True
            try:
                return build(Manifest, entries)
            except CitycastError as error:
                raise CitycastError(f"{file.name}: {error}") from None
    return None


def folder_manifest(folder: Path) -> Manifest | None:
    """The description of a data folder, if this is one."""
    settle(folder)
    return _manifest([files.on_disk(folder / MANIFEST)] if (folder / MANIFEST).is_file() else [])


def _paths(sources: Any) -> list[Path]:
    return [Path(source) for source in one_or_many(sources) if isinstance(source, str | os.PathLike)]


def with_folder_settings(sources: Any, given: Mapping[str, Any], horizon: bool = True) -> dict[str, Any]:
    """The given settings, over those of a data folder among the sources. Its split is taken whole or not at all."""
    manifest = next(filter(None, map(folder_manifest, _paths(sources))), None)
    keys = {"kind"}
    if manifest and manifest.format > 1:  # in format 1, it may only say how the trips were stamped
        keys.add("timezone")
    if not given.get("protocol"):
        keys.add("zeros")
        keys |= {"horizon"} if horizon else set()
        keys |= set() if "val_from" in given or "test_from" in given else {"val_from", "test_from"}
    return (manifest.model_dump(include=keys, exclude_none=True) if manifest else {}) | dict(given)


def has_edges(table: Table) -> bool:
    """Whether a table's header is that of an edge list."""
    return bool(table.matching(names.SOURCE) and table.matching(names.TARGET))


def has_coordinates(table: Table) -> bool:
    """Whether a table's header names coordinates."""
    pairs = ((names.LATITUDE, names.LONGITUDE), ("x|easting", "y|northing"), (names.POINT,), ("geo_id", "coordinates"))
    return any(all(map(table.matching, patterns)) for patterns in pairs)


def role_of(file: File, encoding: str | None) -> Literal["graphs", "locations"] | None:
    """What a file without times is, if its ending or its header shows that."""
    if file.suffix in arrays.SUFFIXES + pickles.SUFFIXES:
        return "graphs"
    with suppress(CitycastError), closing(tables(file, encoding)) as pieces:
        table = next(pieces)
        return "graphs" if has_edges(table) else "locations" if has_coordinates(table) else None
    return None


def regions_of(sources: Any) -> Path | None:
    """The file of the regions' outlines, if a folder that ``demand`` wrote is among the sources."""
    return next((folder / REGIONS for folder in _paths(sources) if (folder / REGIONS).is_file()), None)

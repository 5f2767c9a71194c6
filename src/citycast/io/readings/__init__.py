"""Readings from files, folders and DataFrames, in any layout. The steps are described in docs/readings.md."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from citycast.core import spill
from citycast.core.data import Array, Readings, numbered
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note, overheard_warnings, warn
from citycast.core.places import Links
from citycast.core.wording import option
from citycast.io.bundles import Bundle, open_bundle, role_of
from citycast.io.formats import Source, arrays, pickles, tables
from citycast.io.formats.files import File
from citycast.io.formats.supplied import queried, supplied
from citycast.io.names import plain
from citycast.io.options import ReadOptions
from citycast.io.readings import parse_cache
from citycast.io.readings.channels import FileChannels
from citycast.io.readings.codes import codes_of, without_own_code
from citycast.io.readings.cubes import read_cube
from citycast.io.readings.file_readings import FileReadings, NotReadingsError
from citycast.io.readings.folders import with_folders_added
from citycast.io.readings.joining import join
from citycast.io.readings.polling import rounded
from citycast.io.readings.respellings import refuse_respelt_ids
from citycast.io.readings.rows import read_file_readings
from citycast.io.readings.sketches import shown
from citycast.io.readings.totals import totals
from citycast.io.readings.zones import dated
from citycast.io.tables import Table, one_or_many
from citycast.io.tallies.flows import flows_of

type Sources = Source | Array | File | Sequence[Source | Array | File]

_SHARE_WORTH_CACHING = 1 / 3
"""Of the values that are too many for memory."""


@dataclass(frozen=True)
class ParsedReadings:
    """Readings, how they were read, and what came with them."""

    readings: Readings
    layout: ReadOptions
    conclusions: tuple[str, ...]
    graphs: tuple[File | Links, ...]
    locations: File | None
    places: tuple[Table, ...]
    """Coordinates from the readings' own columns."""
    lacks_similarity: bool = False
    """Whether a folder's graphs are to be joined by one of the sensors that are most alike."""


@dataclass
class _Found:
    files: list[FileReadings] = field(default_factory=list)
    graphs: list[File | Links] = field(default_factory=list)
    locations: list[File] = field(default_factory=list)
    inputs: dict[str, list[FileReadings]] = field(default_factory=dict)
    channels: FileChannels = field(default_factory=FileChannels)
    lacks_similarity: bool = False
    cells: int = 0
    uncached: list[tuple[int, parse_cache.Entry, list[str]]] = field(default_factory=list)
    """For files that were parsed: the position, the place in the cache, and the warnings."""

    def add(self, file: FileReadings) -> None:
        """Take a file's readings. Once there are many in all, those that were parsed go to the cache."""
        self.files.append(file)
        self.cells += file.cells
        while self.uncached and spill.is_large(self.cells / _SHARE_WORTH_CACHING):
            index, entry, warnings = self.uncached.pop()
            self.files[index] = entry.keep(self.files[index], warnings)


def read_readings(
    sources: Sources,
    options: ReadOptions | None = None,
    remembered: ReadOptions | None = None,
    last: pd.Timedelta | None = None,
) -> ParsedReadings:
    """Read and join all sources.

    ``options`` must hold. ``remembered`` is a model's layout, which settles only what a table leaves open.
    Sensors keep the order of a wide table's columns; those of a long table are sorted. If only the ``last`` span is
    needed of readings that are large, the files that end before it are left out.
    """
    options, remembered = options or ReadOptions(), remembered or ReadOptions()
    found = _Found()
    for source in queried(one_or_many(sources), options.query):
        if isinstance(source, pd.DataFrame | pd.Series):
            found.add(read_file_readings(tables(source), options, remembered))
        else:
            bundle = open_bundle(supplied(source) or source)
            _read_bundle(bundle, own := bundle.options(options), remembered, found)
            options = options.model_copy(update={"freq": own.freq, "timezone": own.timezone})
    if not found.files:
        raise CitycastError("No readings were given.")
    if options.start and len(found.files) > 1:
        names = listing(one.name for one in found.files)
        raise CitycastError(
            f"{option('start')} dates one file, not {names}. Join them first, or give each a time column."
        )

    if spill.is_large(found.cells / _SHARE_WORTH_CACHING):
        parse_cache.trim()
        pa.default_memory_pool().release_unused()
    with shown(*(file.sketch for file in found.files)):
        return _joined(found, options, remembered, last if spill.is_large(found.cells) else None)


def _joined(found: _Found, options: ReadOptions, remembered: ReadOptions, last: pd.Timedelta | None) -> ParsedReadings:
    files, layout = rounded(*dated(with_folders_added(found.files), options, remembered), options, remembered)
    if last:
        ends = [file.stamps.max() for file in files]
        latest = max(ends)  # less the span, it may lie before the first time that pandas can hold
        for file in (file for file, end in zip(files, ends, strict=True) if latest - end > last):
            file.blocks.clear()
        files = [file for file in files if file.blocks]
    stamp = _stamp(layout, options, remembered)
    readings = join(files, options, stamp, remembered)
    told = _as_told(found.files, options, remembered)
    layout = layout.model_copy(update={"skip_col": _skipped(found.files, options)} | told)
    if not (layout.missing or remembered.is_learnt or found.channels.every):
        readings, layout = without_own_code(readings, layout)
    if not (options.id_col or options.wide or remembered.is_learnt or found.channels.every):
        refuse_respelt_ids(readings, layout)
        readings, layout = _without_totals(readings, layout)
    for name, further in found.inputs.items():
        readings = readings.with_channel(
            name, join(dated(with_folders_added(further), options, remembered)[0], options, stamp, remembered)
        )
    readings = replace(found.channels.arranged(readings), targets=1 + len(options.further_targets_over(remembered)))
    if len(readings.channels) < readings.targets:
        names = listing([options.value_col or remembered.value_col, *options.further_targets_over(remembered)])
        raise CitycastError(f"The targets are {names}. Give a table with a column for each, or a file named for each.")
    layout = layout.model_copy(update={"further_targets": readings.channels[1 : readings.targets]})
    conclusions = tuple(dict.fromkeys(text for one in files for text in one.conclusions))
    places = tuple(one.places for one in files if one.places is not None)
    layout = layout.model_copy(update={"stamp": stamp, "value_col": found.channels.target or layout.value_col})
    return ParsedReadings(
        replace(readings, flows=flows_of([one.tallied for one in found.files])),
        layout,
        conclusions,
        tuple(found.graphs),
        next(iter(found.locations), None),
        places,
        found.lacks_similarity,
    )


def _as_told(files: Sequence[FileReadings], options: ReadOptions, remembered: ReadOptions) -> dict[str, object]:
    """What a later table may not show, so that a layout has to keep it."""
    marks = {file.layout.decimal for file in files if file.layout.decimal}
    return {
        "duplicates": options.duplicates or remembered.duplicates,
        "decimal": options.decimal or remembered.decimal or (marks.pop() if len(marks) == 1 else None),
        "missing": codes_of(options, remembered),
    }


def _skipped(files: Sequence[FileReadings], options: ReadOptions) -> tuple[str, ...]:
    skipped = tuple(dict.fromkeys(name for one in files for name in one.layout.skip_col))
    if lacking := [name for name in options.skip_col if plain(name) not in map(plain, skipped)]:
        raise CitycastError(
            f"{listing(one.name for one in files)}: there is no column {lacking[0]!r} ({option('skip_col')})."
        )
    return skipped


def _without_totals(readings: Readings, layout: ReadOptions) -> tuple[Readings, ReadOptions]:
    """Leave out a wide table's totals, and have the layout remember them."""
    is_wide = not (layout.id_col or layout.value_col or readings.ids == numbered(len(readings.ids)))
    if not is_wide or not (found := totals(readings)):
        return readings, layout
    warn(f"Left out, as totals of other columns: {listing(found)}. {option('wide', True)} keeps every column.")
    kept = [sensor for sensor in readings.ids if sensor not in found]
    return readings.select(kept), layout.model_copy(update={"skip_col": (*layout.skip_col, *found)})


def _stamp(layout: ReadOptions, options: ReadOptions, remembered: ReadOptions) -> str | None:
    """Which end of its interval a stamp marks. That a model's table had end stamps says nothing of another kind."""
    alike = all(getattr(layout, key) == getattr(remembered, key) for key in ("time_col", "id_col", "value_col"))
    stamp = options.stamp or (remembered.stamp if alike or remembered.stamp == "start" else None) or layout.stamp
    if stamp == "end" and not (options.stamp or layout.stamp):
        note(
            f"The stamps are taken as the ends of intervals, as in training. {option('stamp', 'start')} overrides this."
        )
    return stamp


def _read_bundle(bundle: Bundle, options: ReadOptions, remembered: ReadOptions, found: _Found) -> None:
    """Among several files or sheets, those without times are graphs, locations, or left out."""
    if not found.graphs:  # several folders of one city each have its graphs
        found.graphs = list(bundle.graphs)
        found.lacks_similarity = bundle.defaults.get("similarity_from_readings", False)
    found.locations += bundle.locations
    channels = FileChannels.of(bundle, options, remembered)
    found.channels = channels if channels.every else found.channels
    options, remembered = channels.for_tables(options), channels.for_tables(remembered)
    for file in bundle.inputs:
        if file.path.stem in (channels.target, *channels.inputs):
            found.inputs.setdefault(file.path.stem, []).append(
                replace(
                    read_file_readings(tables(file), options, remembered), tallied=bundle.tallied.get(file.path.name)
                )
            )
    before, problems = len(found.files), {}
    if bundle.measures and not remembered.value_col:
        inputs = bundle.measures if remembered.input_col is None else remembered.input_col
        remembered = remembered.model_copy(update={"value_col": bundle.measures[0], "input_col": inputs})
    for file in bundle.files:
        if found.files and not remembered.id_col:  # all files name their sensors as the first does
            remembered = remembered.model_copy(update={"id_col": found.files[0].layout.id_col})
        try:
            _read_file(file, options, remembered, found)
            found.files[-1] = replace(found.files[-1], tallied=bundle.tallied.get(file.path.name))
        except NotReadingsError as problem:
            if (role := role_of(file, options.encoding)) and len(bundle.files) > 1:
                getattr(found, role).append(file)
            else:
                problems[file.name] = problem
    if len(found.files) == before:
        raise next(iter(problems.values()), NotReadingsError(f"{bundle.name} holds no readings."))
    if problems:
        warn(f"Left out, as they have no times or no rows: {listing(problems)}.")


def _read_file(file: File, options: ReadOptions, remembered: ReadOptions, found: _Found) -> None:
    if file.suffix in pickles.SUFFIXES:
        raise NotReadingsError(
            f"{file.name} is a pickle, which citycast reads only as a {option('graph')}. Save tables as CSV."
        )
    if arrays.holds_arrays(file):
        one, graphs = read_cube(file, options, remembered)
        found.graphs += graphs
    elif (entry := parse_cache.Entry.of(file, options, remembered)) and (cached := entry.recalled()):
        one = cached
    else:
        with overheard_warnings() as warnings, closing(tables(file, options.encoding)) as pieces:
            one = read_file_readings(pieces, options, remembered)
        found.uncached += [(len(found.files), entry, warnings)] if entry else []
    found.add(one)

"""What citycast makes of a user's files, before any model is trained."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from citycast.api.frames import Form
from citycast.core import spill
from citycast.core.clock import duration, show
from citycast.core.data import Readings
from citycast.core.display import as_html
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.keywords import DataKeywords
from citycast.core.places import Graph, Locations
from citycast.core.settings import build_groups, lists_settings
from citycast.core.target import Kind, Zeros
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.datasets.geography import Geography
from citycast.datasets.settings import DataSettings
from citycast.graphs.settings import EdgeSettings
from citycast.graphs.summary import Summary
from citycast.io.bundles import role_of, with_folder_settings
from citycast.io.formats import Source, contents
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import NotReadingsError
from citycast.io.readings.targets import NamedSources
from citycast.io.tables import one_or_many
from citycast.preprocessing.fault_limits import fit_rules
from citycast.preprocessing.health import sensor_health
from citycast.preprocessing.portions import latest_portion

_ROWS_AT_ONCE = 1_000_000
_WIDTH = 110


@dataclass(frozen=True)
class Inspection:
    """What ``inspect`` found. It prints as text, and shows as a table in a notebook."""

    summary: dict[str, Any]
    """The findings as JSON values, under ``readings``, ``locations`` and ``graphs``."""
    lines: list[tuple[str, str]]
    sensors: pd.DataFrame | None = None
    """A row of figures for each sensor."""
    readings: Readings | None = None
    _form: Form = field(default_factory=Form)

    def to_frame(self) -> Any:
        """The tidy table ``id, time, value``: what was read, faults included, without the empty cells.

        Several targets have a column each, in place of ``value``.
        """
        return self._form(pd.concat(self._chunks(), ignore_index=True))

    def chunks(self) -> Iterator[Any]:
        """The tidy table ``id, time, value``, a few sensors at a time."""
        return map(self._form, self._chunks())

    def _chunks(self) -> Iterator[pd.DataFrame]:
        if (readings := self.readings) is None:
            raise CitycastError("A tidy table needs readings. `citycast graph --out` writes a graph's edges.")
        ids, width = pd.Index(readings.ids), max(1, _ROWS_AT_ONCE // len(readings.times))
        names = readings.channels[: readings.targets] if readings.targets > 1 else ["value"]
        for band, own in spill.column_bands(readings.values):
            for start in range(0, own.shape[1], width):
                values = own[:, start : start + width, : readings.targets].swapaxes(0, 1)
                sensor, row = np.nonzero(~np.isnan(values).all(axis=-1))
                columns = dict(zip(names, values[sensor, row].T, strict=True))
                yield pd.DataFrame({"id": ids[band.start + start + sensor], "time": readings.times[row]} | columns)

    def _repr_html_(self) -> str:
        return as_html([[("", "Findings"), *self.lines]], "left")

    def __repr__(self) -> str:
        wrapped = (
            textwrap.fill(
                text,
                _WIDTH,
                initial_indent=f"{label:<14}",
                subsequent_indent=" " * 14,
                break_long_words=False,
                break_on_hyphens=False,
            )
            for label, text in self.lines
        )
        return "\n".join(wrapped)


@lists_settings(ReadOptions, EdgeSettings, DataSettings)
def inspect(
    readings: NamedSources = (),
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    **settings: Unpack[DataKeywords],
) -> Inspection:
    """Read files as ``fit`` would, and report on them. The settings are those for readings and graphs."""
    given = with_folder_settings(readings, settings, horizon=False)
    options, edges, data = build_groups(given, ReadOptions, EdgeSettings, DataSettings)
    sources, city = one_or_many(readings), None
    try:
        city = CityData.load(readings, graph, locations, options, edges, data) if sources else None
    except NotReadingsError:  # a graph or coordinates by themselves
        alone = len(sources) == 1 and isinstance(sources[0], str | os.PathLike) and graph is None and locations is None
        if not (role := alone and len(found := contents(sources[0])) == 1 and role_of(found[0], options.encoding)):
            raise
        graph, locations = (sources[0], None) if role == "graphs" else (None, sources[0])
    if city is None and graph is None and locations is None:
        raise CitycastError(f"There is nothing to inspect. Give readings, {option('graph')} or {option('locations')}.")

    inspection = _of_readings(city) if city else Inspection({"readings": None}, [])
    geography = city.geography if city else Geography.load(graph, locations, None, options, edges)
    places = geography.locations
    ids = city.readings.ids if city else places.ids if places else ()
    inspection.summary["locations"] = places and _of_locations(places.select(ids), inspection.lines)
    made = geography.made(ids, edges) if len(ids) != 1 else []
    inspection.summary["graphs"] = [_of_graph(*one, inspection.lines) for one in made]
    return replace(inspection, _form=Form.of(readings, city.layout, settings)) if city else inspection


def _of_readings(as_read: CityData) -> Inspection:
    """The findings for each target. Those of the first also stand under ``readings``."""
    rows, city = max(as_read.readings.row(as_read.split.val_from), 1), as_read.resampled()
    views = as_read.readings.by_target(), city.readings.by_target()
    zeros = city.settings.of_each("zeros", city.readings.targets)
    each = [_of_target(city, rows, *own) for own in zip(*views, city.kinds(rows), zeros, strict=True)]
    lines, facts = [("" if index else "Layout", text) for index, text in enumerate(city.conclusions)], each[0][0]
    if not each[1:]:
        return Inspection({"readings": facts}, lines + each[0][1], each[0][2], city.readings)
    found = dict(zip(city.readings.channels, each, strict=False))
    lines += [line for name, (_, own, _) in found.items() for line in [("Target", repr(name)), *own]]
    summary = {"readings": facts, "targets": {name: own[0] for name, own in found.items()}}
    return Inspection(
        summary, lines, pd.concat({name: own[2] for name, own in found.items()}, names=["target"]), city.readings
    )


def _of_target(
    city: CityData,
    training_rows: int,
    as_read: Readings,
    readings: Readings,
    kind_for: tuple[Kind, str],
    zeros: Zeros | None,
) -> tuple[dict[str, Any], list[tuple[str, str]], pd.DataFrame]:
    """The facts, their lines and the sensors' table. Faults are those as read, since resampling takes them out."""
    kind, reason = kind_for
    rules = fit_rules(latest_portion(as_read[:training_rows]), kind, zeros)
    sensors = sensor_health(as_read, training_rows, rules)
    times, target, absent = readings.times, readings.values[..., 0], int((~readings.listed).sum())
    cells, values, total = (
        target.size,
        int((sensors["readings"] - sensors["impossible"]).sum()),
        float(sensors["total"].sum()),
    )
    if city.resamplers:
        values = int(readings.counts().sum())
        total = sum(float(np.nansum(target[rows], dtype=float)) for rows in spill.row_blocks(target))
    silent = (sensors["last_usable"] < as_read.times[int(0.9 * (len(as_read.times) - 1))]) & ~sensors["dead"]

    def worst(column: str) -> dict[str, int]:
        counts = sensors[column].sort_values(ascending=False, kind="stable")
        return {str(name): int(count) for name, count in counts[counts > 0].items()}

    facts: dict[str, Any] = {
        "layout": list(city.conclusions),
        "value": city.layout.value_col and readings.channels[0],
        "further_columns": list(readings.channels[1:]),
        "sensors": len(readings.ids),
        "step_seconds": int(readings.step.total_seconds()),
        "first": times[0].isoformat(),
        "last": times[-1].isoformat(),
        "timezone": city.layout.timezone,
        "steps": len(times),
        "absent_steps": absent,
        "values": values,
        "total": total,
        "missing_share": 1 - values / cells,
        "kind": kind,
        "zeros": "missing" if rules.zeros_missing else "real",
        "dead": sensors.index[sensors["dead"]].tolist(),
        "stopped": sensors.index[silent].tolist(),
        "constant": sensors.index[sensors["constant"] & ~sensors["dead"]].tolist(),
        **{fault: worst(fault) for fault in ("outages", "stuck", "impossible", "spikes")},
    }
    gaps = {0: "", 1: "; 1 step has no row"}.get(absent, f"; {absent:,} steps have no row at all")
    further = f"{listing(readings.channels[1:])}, as inputs if they vary"
    zone = f" ({city.layout.timezone})" if city.layout.timezone else ""
    lines = [
        ("Sensors", f"{len(readings.ids):,}: {listing(readings.ids, 3)}"),
        ("Step", duration(readings.step)),
        ("Span", f"{show(times[0])} to {show(times[-1])}{zone}, {counted(len(times), 'step')}"),
        ("Values", f"{values:,}, with a total of {total:,.2f}".removesuffix(".00")),
        ("Missing", f"{facts['missing_share']:.2%} ({cells - values:,} values){gaps}"),
        *([("Also read", further)] if readings.channels[1:] else []),
        ("Kind", f"{kind}, as {reason.removeprefix('as ')} ({option('kind')})"),
        ("Zeros", f"{int(sensors['zeros'].sum()):,}, taken as {rules.zeros} ({option('zeros')})"),
        ("Outages", _faults(facts["outages"], "zero", "taken as missing")),
        ("Dead", _sensors(facts["dead"], "with nothing usable in the training part, which fit leaves out")),
        ("Stopped", _sensors(facts["stopped"], "with nothing usable in the last tenth of the span")),
        ("Stuck", _faults(facts["stuck"], "reading", "in runs of one value, taken as missing")),
        ("Constant", _sensors(facts["constant"], "with one value throughout")),
        (
            "Impossible",
            _faults(facts["impossible"], "reading", "sentinel or out of range, taken as missing"),
        ),
        ("Spikes", _faults(facts["spikes"], "lone peak", f"up to {sensors['highest_spike'].max():g}, which are kept")),
    ]
    return facts, lines, sensors


def _sensors(ids: list[str], what: str) -> str:
    return f"{counted(len(ids), 'sensor')} {what}: {listing(ids)}" if ids else "none"


def _faults(counts: dict[str, int], noun: str, what: str) -> str:
    if not counts:
        return "none"
    most = ", ".join(f"{name!r} ({count:,})" for name, count in list(counts.items())[:3])
    return f"{counted(sum(counts.values()), noun)} at {counted(len(counts), 'sensor')}, {what}; most at {most}"


def _of_locations(places: Locations, lines: list[tuple[str, str]]) -> dict[str, Any]:
    unplaced = np.array(places.ids)[~places.placed].tolist()
    labels = {"road": places.road, "direction": places.direction, "heading": places.heading}
    known = ["x and y" if places.projected else "latitude and longitude"]
    known += [name for name, label in labels.items() if label is not None]
    lack = f"; none for {listing(unplaced)}, which fit links by correlation" if unplaced else ""
    lines.append(("Locations", f"{', '.join(known)} for {counted(places.placed.sum(), 'sensor')}{lack}"))
    return {"placed": int(places.placed.sum()), "unplaced": unplaced, "projected": places.projected}


def _of_graph(graph: Graph, summary: Summary, lines: list[tuple[str, str]]) -> dict[str, Any]:
    sizes = np.sort(np.bincount(connected_components(graph.weights, directed=False)[1]))[::-1].tolist()
    weights = (
        f", with weights from {graph.weights.data.min():.3g} to {graph.weights.data.max():.3g}" if summary.edges else ""
    )
    largest = f", of {', '.join(f'{size:,}' for size in sizes[:5])}{' and fewer' if sizes[5:] else ''} sensors"
    lines += [
        ("Graph", f"from {summary.origin}"),
        ("  Edges", f"{summary.size} among {counted(summary.nodes, 'sensor')}{weights}"),
        ("  Degrees", f"{summary.least_degree} to {summary.most_degree} neighbours, usually {summary.median_degree:g}"),
        ("  Components", f"{len(sizes):,}{largest if sizes[1:] else ''}"),
        ("  Isolated", _sensors(summary.isolated, "with no neighbour")),
    ]
    return asdict(summary) | {"components": sizes}

"""A result as a file or in a database, with its places' shapes where the format has them."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.core.settings import build, lists_settings
from citycast.core.wording import option
from citycast.datasets.geography import locations_of
from citycast.io.bundles import regions_of, with_folder_settings
from citycast.io.formats import Source
from citycast.io.formats.columnar import arrow_frames
from citycast.io.frames import Frame, as_arrow, is_frame
from citycast.io.groups import Members, read_groups, read_routes
from citycast.io.options import ReadOptions
from citycast.io.output import Destination, destination_of
from citycast.io.readings.targets import NamedSources, read_targets
from citycast.io.tables import FilePath, one_or_many
from citycast.io.writers.given import uniform, with_plain_types

if TYPE_CHECKING:
    from citycast.api.forecaster import Forecaster
    from citycast.io.writers.geometry import Geometry


@lists_settings(ReadOptions)
def write_table(
    table: Frame | Iterable[Frame],
    out: FilePath,
    *,
    model: Forecaster | None = None,
    readings: NamedSources = (),
    locations: Source | None = None,
    groups: Members | None = None,
    routes: Members | None = None,
    **options: Any,
) -> None:
    """Write a table, or its chunks, as a command's ``--out`` does: to a file by its ending, or to a database.

    GeoJSON and GeoPackage take each place's shape from ``locations``, the ``readings`` or the ``model``. Give the
    ``groups`` or ``routes`` that a table is about.
    """
    build(ReadOptions, options)
    destination = destination_of(out, "forecast")
    destination.check([one for one in (*one_or_many(readings), locations) if isinstance(one, str | os.PathLike)])
    given = options | {"locations": locations, "groups": groups, "routes": routes}
    chunks = uniform(
        piece
        for chunk in ([table] if is_frame(table) else table)  # type: ignore[union-attr]
        for piece in ([chunk] if isinstance(chunk, pd.DataFrame) else arrow_frames(as_arrow(chunk)))
    )
    if destination.ending != ".parquet":  # which keeps nearly any type
        chunks = map(with_plain_types, chunks)
    destination.write(chunks, geometry_for(destination, readings, model, given))


def geometry_for(
    destination: Destination, readings: NamedSources, model: Forecaster | None, options: Mapping[str, Any]
) -> Geometry | None:
    """The shapes of the places that a call with these keywords is about, if the destination takes any."""
    if not destination.takes_geometry:
        return None
    geometry = _places(readings, model, options)
    if not geometry.shapes:
        raise CitycastError(
            f"{destination} needs each place's coordinates, and there are none. Give {option('locations')}."
        )
    if geometry.projected and destination.ending == ".geojson":
        raise CitycastError(
            "GeoJSON holds only longitudes and latitudes, and these places have x and y. Write a .gpkg, and set its "
            "coordinate system where you open it."
        )
    if (routes := options.get("routes")) is not None:
        return geometry.of_routes(read_routes(routes).sensors)
    return geometry if (groups := options.get("groups")) is None else geometry.of_groups(read_groups(groups))


def _places(readings: NamedSources, model: Forecaster | None, options: Mapping[str, Any]) -> Geometry:
    """Areas come before points, and what comes with the readings before what the model knows."""
    from citycast.io.shapes import read_features
    from citycast.io.writers.geometry import Geometry, areas_of, points_of

    fitted, given = model.fitted if model else None, with_folder_settings(readings, options)
    reading = build(ReadOptions, {key: given[key] for key in ReadOptions.model_fields if key in given})
    with captured_warnings():  # they come again when the readings are used
        parsed = read_targets(readings, reading, fitted.layout if fitted else None) if one_or_many(readings) else None
        found = locations_of(options.get("locations"), parsed, reading)
    known = [one for one in (fitted.locations if fitted else None, found) if one]
    projected = bool(known and known[-1].projected)
    shapes: dict[str, Any] = {}
    for locations in known:
        shapes |= points_of(locations) if locations.projected == projected else {}
    if fitted and fitted.outlines and not projected:
        shapes |= areas_of(fitted.outlines)
    if not projected and (regions := regions_of(readings)):
        features = read_features(regions)
        shapes |= zip(
            features.table.text(features.table.column("id", "the regions' ids")), features.shapes, strict=True
        )
    return Geometry(shapes, projected)

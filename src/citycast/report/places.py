"""A model's places as JSON for the pages: what they are called, where they are, and what lies around them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from citycast.core.basemap import LAYERS, UNITS_A_DEGREE, Basemap
from citycast.core.data import Array
from citycast.core.places import Labels, Locations
from citycast.forecasting.model import TrainedModel
from citycast.graphs.geographic import on_the_globe
from citycast.report.captions import place_noun
from citycast.report.corridors import corridors

_METRES_NEAR = 1500


def places_of(model: TrainedModel) -> dict[str, Any]:
    """``points`` are latitude and longitude, or x and y. They are null if no place has coordinates.

    ``corridors`` are the carriageways, and ``roads`` have both directions together.
    """
    ids, locations = model.preprocessor.ids, model.locations and model.locations.select(model.preprocessor.ids)
    labels = ((locations and locations.labels) or Labels((), (), (), ())).select(ids)
    found: dict[str, Any] = asdict(labels) | {"noun": place_noun(model), "points": None, "corridors": []}
    if locations is None or not locations.placed.any():
        return found
    outlines, basemap = (None, None) if locations.projected else (model.outlines, model.basemap)
    points = zip(locations.points.round(5).tolist(), locations.placed, strict=True)
    return found | {
        "points": [point if is_placed else None for point, is_placed in points],
        "projected": locations.projected,
        "outlines": outlines and [outlines.get(name, []) for name in ids],
        "corridors": _corridors(locations, labels),
        "roads": _corridors(locations, replace(labels, direction=("",) * len(ids))),
        "near": basemap and _nearest_names(basemap, locations),
        "basemap": basemap and _as_json(basemap),
    }


def _corridors(locations: Locations, labels: Labels) -> list[dict[str, Any]]:
    return [
        {"places": one.places.tolist(), "along": one.along.round(2).tolist(), "directed": one.directed}
        for one in corridors(locations, labels)
    ]


def _nearest_names(basemap: Basemap, locations: Locations) -> list[str]:
    """For each place, the district or the town that it is near, if any."""
    paths = np.flatnonzero(basemap.layers >= LAYERS.index("district"))
    starts = basemap.sizes.cumsum() - basemap.sizes
    spots = basemap.points[starts[paths]] / UNITS_A_DEGREE
    names, nearest = [*(basemap.names[path] for path in paths), ""], np.full(len(locations.ids), len(paths))
    if len(paths):
        tree, own = KDTree(on_the_globe(spots[:, ::-1])), on_the_globe(locations.points[locations.placed])
        nearest[locations.placed] = tree.query(own, distance_upper_bound=_METRES_NEAR)[1]
    return [names[one] for one in nearest]


def _as_json(basemap: Basemap) -> dict[str, Any]:
    """Each point is given as the move from the one before, which takes fewer digits."""
    moves: Array = np.diff(basemap.points, axis=0, prepend=0)
    return {
        "moves": moves.ravel().tolist(),
        "scale": UNITS_A_DEGREE,
        "sizes": basemap.sizes.tolist(),
        "layers": basemap.layers.tolist(),
        "layerNames": LAYERS,
        "names": basemap.names,
        "credit": basemap.credit,
    }

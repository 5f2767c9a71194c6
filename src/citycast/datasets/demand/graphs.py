"""ST-MGCN's three graphs between regions, from the files that a user gives. All are undirected."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, PositiveInt
from scipy import sparse

from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import note, warn
from citycast.core.places import Graph
from citycast.core.settings import SettingsGroup, setting
from citycast.core.wording import option
from citycast.datasets.demand.folder import NEIGHBOURHOOD, SIMILARITY, TRANSPORT
from citycast.datasets.demand.lookup import NUDGE
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.sources import read_lines, read_places
from citycast.graphs.correlation import most_alike
from citycast.graphs.summary import Summary
from citycast.io.formats import Source

_WIDEST_GAP = 1e-4
"""Degrees, or about 10 m. Drawn zones rarely share their edges exactly."""


class GraphSettings(SettingsGroup):
    """How the graphs between regions are made, described in docs/demand.md."""

    poi_category: str | None = setting(None, "The points' column of categories.", "NAME")
    route_id: str | None = setting(None, "The lines' attribute that joins them into routes.", "NAME")
    most_similar: PositiveInt = setting(5, "Link each region to the K most like it.", "K")
    least_similarity: Annotated[float, Field(ge=0, le=1)] = setting(0, "Link none that are less alike.", "COSINE")


def build_graphs(
    regions: Regions, poi: Source | None, transport: Sequence[Source], settings: GraphSettings, crs: str | None
) -> dict[str, Graph]:
    """The graphs by their files' names, with a note on each that is made or left out."""
    if regions.shapes is None:
        if poi is not None or transport:
            raise CitycastError(
                f"{option('poi')} and {option('transport')} need the zones' shapes. Give those with {option('zones')}."
            )
        nearest = "" if regions.stations is None else "those that are nearest, and "
        note(f"Graphs: none to write, as there are no shapes. fit will link {nearest}those whose demand is most alike.")
        return {}
    made: dict[str, Graph] = {}

    def add(name: str, graph: Graph, origin: str) -> None:
        made[name] = graph
        note(f"{name.removesuffix('.csv').capitalize()} graph: {Summary.of(graph, origin, 'region')}.")

    add(NEIGHBOURHOOD, _neighbourhood(regions.ids, regions.shapes), "regions that touch")
    if poi is None:
        note(f"Similarity graph: there is no {option('poi')}, so fit will make it from the training counts.")
    else:
        lon, lat, category, basis = read_places(poi, settings.poi_category, crs)
        if not (inside := (region := regions.locate(lon, lat)) >= 0).any():
            raise CitycastError(f"None of the {len(lon):,} points of interest is in the area. Check their coordinates.")
        origin = f"{counted(inside.sum(), 'point')} of interest in {len(set(category[inside]))} categories by {basis}"
        graph = _similarity(regions.ids, region, category, settings.most_similar, settings.least_similarity)
        add(SIMILARITY, graph, origin)
    if not transport:
        note(f"Transport graph: there is no {option('transport')}, so it is left out.")
        return made
    read = [read_lines(source, settings.route_id, crs) for source in transport]
    routes = np.array([f"{index}:{name}" for index, (_, names) in enumerate(read) for name in names], object)
    graph = _transport(regions.shapes, np.concatenate([lines for lines, _ in read]), routes, made[NEIGHBOURHOOD])
    if graph.weights.nnz:
        add(TRANSPORT, graph, f"{counted(len(set(routes)), 'route')}, without the neighbours")
    else:
        warn("Transport graph: no route links regions that are not neighbours, so it is left out.")
    return made


def _neighbourhood(ids: Sequence[str], shapes: Array) -> Graph:
    """Regions that share an edge or a corner: in a grid, the 8 cells around."""
    gap = min(_WIDEST_GAP, np.sqrt(np.median(shapely.area(shapes))) / 20)
    source, target = shapely.STRtree(shapes).query(shapes, "dwithin", gap)
    return Graph.from_edges(ids, source, target, np.ones(len(source)))


def _similarity(ids: Sequence[str], region: Array, category: Array, most: int, least: float) -> Graph:
    """The cosine of regions' numbers of places in each category, for each region's ``most`` alike."""
    inside = region >= 0
    kinds = pd.factorize(category[inside], use_na_sentinel=False)[0]
    counts = np.zeros((kinds.max(initial=0) + 1, len(ids)), np.float32)
    np.add.at(counts, (kinds, region[inside]), 1)
    return most_alike(counts, ids, most, least)


def _transport(shapes: Array, lines: Array, route: Array, neighbours: Graph) -> Graph:
    """Regions that one route passes through, unless they are neighbours anyway."""
    line, region = shapely.STRtree(shapes).query(shapely.transform(lines, lambda points: points + NUDGE), "intersects")
    routes = pd.factorize(route)[0]
    passes = sparse.csr_array((np.ones(len(line)), (routes[line], region)), (routes.max(initial=0) + 1, len(shapes)))
    linked = sparse.coo_array(((passes.T @ passes) > 0) - neighbours.weights)
    keep = linked.data > 0
    return Graph.from_edges(neighbours.ids, linked.row[keep], linked.col[keep], linked.data[keep])

"""Any graph as an edge list that a user can open, edit and give back."""

from collections.abc import Sequence
from typing import Unpack

import pandas as pd

from citycast.api.frames import Form
from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.keywords import DataKeywords
from citycast.core.places import edge_table
from citycast.core.settings import build_groups, lists_settings
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.datasets.geography import Geography
from citycast.datasets.settings import DataSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import ReadingsIn
from citycast.io.tables import one_or_many
from citycast.preprocessing.learning import Preprocessing, fit_preprocessors
from citycast.preprocessing.likeness import latest_departures, likeness


@lists_settings(ReadOptions, EdgeSettings, DataSettings)
def edge_list[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F] = (),
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    distances: bool = False,
    **settings: Unpack[DataKeywords],
) -> F:
    """The graph that ``fit`` would use, as ``source, target, weight``. An isolated sensor gets an edge to itself.

    ``graph`` may be an OpenStreetMap extract, on which the sensors are put. With ``distances``, the table has a
    ``distance`` in place of the weight, for every pair that the extract or the graph file gives.
    """
    given = with_folder_settings(readings, settings, horizon=False)
    options, edges, data = build_groups(given, ReadOptions, EdgeSettings, DataSettings)
    graphs = [] if graph is None else one_or_many(graph)
    if sources := one_or_many(readings):
        city = CityData.load(readings, graphs, locations, options, edges, data).resampled()
        geography, ids, form = city.geography, city.readings.ids, Form.of(readings, city.layout, settings)
    elif graphs or locations is not None:
        geography = Geography.load(graphs, locations, None, options, edges)
        ids, form = geography.locations.ids if geography.locations else (), Form()
    else:
        raise CitycastError(
            f"There is nothing to make a graph from. Give {option('locations')}, {option('graph')}, or readings."
        )
    if len(geography.links) > 1:
        raise CitycastError(
            f"An edge list holds one graph. Pick one of {listing(one.name for one in geography.links)}."
        )
    if distances:
        return form(_distances(geography))
    (made,) = geography.graphs(ids, edges, (lambda: _training_series(city)) if sources else None, 1)
    return form(made.to_edge_list())


def _training_series(city: CityData) -> Array:
    """The series by which a fit of the default model compares sensors. One that it would leave out is like no other."""
    rows = city.readings.row(city.split.val_from)
    kinds, zeros = city.kinds(rows), city.settings.of_each("zeros", city.readings.targets)
    plans = [Preprocessing(kind, own) for (kind, _), own in zip(kinds, zeros, strict=True)]
    preprocessor, training = fit_preprocessors(city.readings[:rows], rows, plans)[0]
    series = pd.DataFrame(likeness(latest_departures(training)), columns=preprocessor.ids)
    return series.reindex(columns=city.readings.ids, fill_value=0).to_numpy()


def _distances(geography: Geography) -> pd.DataFrame:
    if not geography.links or (links := geography.links[0]).meaning != "distances":
        raise CitycastError(
            f"{option('distances', True)} needs an OpenStreetMap extract, or a {option('graph')} that holds distances."
        )
    return edge_table(links.ids, links.source, links.target, links.value, "distance", alone=0)

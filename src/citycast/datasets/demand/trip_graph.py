"""The graph of the trips between places, which a fit makes from its training part."""

from citycast.core.data import Readings
from citycast.core.places import Graph
from citycast.graphs.settings import EdgeSettings


def trip_graphs(training: Readings, settings: EdgeSettings) -> tuple[Graph, ...]:
    """The graph of the trips at these readings' times, if they came with flows."""
    return ()

"""What is known of where sensors lie, and the graphs that are made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from citycast.core.data import Array, numbered
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note, warn
from citycast.core.places import Graph, Links, Locations
from citycast.core.wording import option
from citycast.graphs.correlation import from_correlation
from citycast.graphs.links import from_links
from citycast.graphs.settings import EdgeSettings
from citycast.graphs.summary import Summary
from citycast.io.formats import Source
from citycast.io.graphs import Context, GraphSource, read_links
from citycast.io.locations import own_locations, read_locations
from citycast.io.options import ReadOptions
from citycast.io.osm import is_osm, read_roads
from citycast.io.readings import ParsedReadings
from citycast.io.tables import one_or_many


@dataclass(frozen=True)
class Geography:
    """Graph files and coordinates, matched to the readings where there are any."""

    links: tuple[Links, ...]
    locations: Locations | None
    given: bool
    """Whether the user named these, or they came with the readings."""
    lacks_similarity: bool
    """Whether a model that takes several graphs is also to get one of the sensors that are most alike."""

    @classmethod
    def load(
        cls,
        graph: GraphSource | Sequence[GraphSource] | None,
        locations: Source | None,
        parsed: ParsedReadings | None,
        options: ReadOptions,
        settings: EdgeSettings,
    ) -> Self:
        """Read what the user names. Failing that, read what came with the readings."""
        sources = [] if graph is None else one_or_many(graph)
        given = bool(sources) or locations is not None
        places = locations_of(locations, parsed, options)
        ids = parsed.readings.ids if parsed else places.ids if places else ()
        ordered = not (parsed and parsed.layout.id_col)
        context = Context(ids, ordered, settings.graph_values, settings.graph_ends, options.decimal, options.encoding)
        links: list[Links] = []
        for source in sources if given or not parsed else parsed.graphs:
            links += [_driving(source, places, ids, settings)] if is_osm(source) else read_links(source, context)
        if not ids and (empty := [one.name for one in links if not one.ids]):
            raise CitycastError(f"{empty[0]} has no edges.")
        return cls(tuple(links), places, given, not links or bool(parsed and parsed.lacks_similarity and not sources))

    def made(
        self, ids: Sequence[str], settings: EdgeSettings, series: Callable[[], Array] | None = None, most: int = 99
    ) -> list[tuple[Graph, Summary]]:
        """The user's graphs; failing that, one from the coordinates; failing that, one from the training ``series``."""
        if unused := self.links[most:]:
            note(f"Not used, as the model takes no more graphs: {listing(links.name for links in unused)}.")
        made = [from_links(links, ids or links.ids, settings, self.locations) for links in self.links[:most]]
        if not made and self.locations:
            made = self._from_locations(self.locations.select(ids), settings, series)
        if series and len(made) < most and self.lacks_similarity:
            made.append(from_correlation(series(), ids, settings))
        return [(graph, Summary.of(graph, origin)) for graph, origin in made]

    def graphs(
        self, ids: Sequence[str], settings: EdgeSettings, series: Callable[[], Array] | None, most: int
    ) -> tuple[Graph, ...]:
        """Make the graphs that a model is to use, with a note on each."""
        made = self.made(ids, settings, series, most)
        for _, summary in made:
            if summary.edges:
                note(f"Graph: {summary}.")
            elif summary.nodes > 1:
                warn(f"The graph has no edges. It is from {summary.origin}.")
        return tuple(graph for graph, _ in made)

    def _from_locations(
        self, locations: Locations, settings: EdgeSettings, series: Callable[[], Array] | None
    ) -> list[tuple[Graph, str]]:
        from citycast.graphs.geographic import enough_placed, from_locations  # scipy.spatial is slow to import

        if not self.given and not enough_placed(locations):
            warn(f"The coordinates in {locations.name} are not used, as over a tenth of the sensors have none.")
            return []
        graph, origin = from_locations(locations, settings)
        if locations.placed.all() or series is None:
            return [(graph, origin)]
        source, target, weight = from_correlation(series(), locations.ids, settings)[0].edges()
        keep = ~(locations.placed[source] & locations.placed[target])
        edges = (np.r_[own, added[keep]] for own, added in zip(graph.edges(), (source, target, weight), strict=True))
        return [(Graph.from_edges(graph.ids, *edges), f"{origin}, and the most correlated for sensors with none")]


def locations_of(source: Source | None, parsed: ParsedReadings | None, options: ReadOptions) -> Locations | None:
    """The coordinates that the user names, or else those that came with the readings."""
    found = source if source is not None or not parsed else parsed.locations
    if found is not None:
        id_col, ids = (parsed.layout.id_col, parsed.readings.ids) if parsed else (options.id_col, ())
        places = read_locations(found, id_col, options.encoding, ids)
        unnamed = numbered(len(places.ids))
        if parsed and not parsed.layout.id_col and parsed.readings.ids == unnamed and {*places.ids} != {*unnamed}:
            note(f"The readings have no ids, so the rows of {places.name} are taken in the order of their sensors.")
            return replace(places, ids=parsed.readings.ids)
        return places
    try:
        return own_locations(parsed.places) if parsed and parsed.places else None
    except CitycastError as problem:
        warn(f"The readings' own coordinates are not used. {problem}")
        return None


def _driving(source: object, places: Locations | None, ids: Sequence[str], settings: EdgeSettings) -> Links:
    from citycast.graphs.driving import USUAL_RADIUS, driving_distances

    if places is None:
        raise CitycastError(f"{source} holds roads. Say where the sensors are on them with {option('locations')}.")
    return driving_distances(places.select(ids), read_roads(str(source)), settings.max_distance or USUAL_RADIUS)

"""The streets, water and names that a model keeps, to draw under its places."""

from dataclasses import dataclass

from citycast.core.data import Array

LAYERS = ("area", "park", "water", "river", "railway", "street", "main road", "motorway", "spot", "district", "town")
"""Three of polygons, five of lines, and three of names that stand at a point. Model files hold positions in this."""
UNITS_A_DEGREE = 100_000
OSM_CREDIT = "© OpenStreetMap contributors"


@dataclass(frozen=True)
class Basemap:
    """Paths, end to end. Each is a point, a line, or a ring that runs anticlockwise unless it is a hole."""

    points: Array
    """(point, 2) longitude and latitude, in whole ``UNITS_A_DEGREE``."""
    sizes: Array
    """How many points each path has."""
    layers: Array
    """Each path's position in ``LAYERS``."""
    names: tuple[str, ...]
    """Each path's name, which may be empty."""
    credit: str = ""

"""The length of each leg of a route, in the unit that the readings need."""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from citycast.core.clock import zone_at
from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note
from citycast.core.places import Locations
from citycast.core.wording import option
from citycast.io.groups import METRES, Routes
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.units import FASTEST_IN_MPH

_SPEEDS = {"mph": r"mph|mi(les)?.?(per.)?h(our|r)?", "km/h": r"kph|km.?(per.)?h(our|r)?", "m/s": r"m/s|mps"}
_METRES_AN_HOUR = {"mph": METRES["mi"], "km/h": METRES["km"], "m/s": 3600.0}
_TIMES = {"seconds": r"s|secs?|seconds?", "minutes": r"mins?|minutes?"}
_IN_MILES = ("US", "GB", "PR", "GU", "VI")
_LONGEST_LEG = 50
"""Legs that are mostly longer than this are in metres or feet, whatever the speeds are in."""


@dataclass(frozen=True)
class Legs:
    """Each route's sensors, and for each a length: the minutes that it takes at a reading of 1."""

    sensors: dict[str, list[str]]
    lengths: dict[str, Array]
    by_speed: bool
    """Whether the readings are speeds. Otherwise they are the legs' travel times."""

    def minutes(self, lengths: Array, readings: Array) -> Array:
        """The time for each leg, at (..., leg) readings."""
        return lengths / readings if self.by_speed else lengths * readings

    @classmethod
    def of(cls, routes: Routes, preprocessor: Preprocessor, locations: Locations | None) -> Self:
        """From the file's lengths, or else from the coordinates."""
        if preprocessor.target.kind == "travel_time":
            if (unit := _named_unit(preprocessor, _TIMES)) is None:
                raise CitycastError(
                    f"A route needs the readings' unit. Fit with {option('unit', 'seconds')} or minutes."
                )
            each = {name: np.full(len(own), 1 if unit == "minutes" else 1 / 60) for name, own in routes.sensors.items()}
            return cls(routes.sensors, each, False)
        if routes.lengths is None:
            lengths = {name: _from_coordinates(name, own, locations) for name, own in routes.sensors.items()}
            factor = 1 / _METRES_AN_HOUR[_speed_unit(preprocessor, locations)]
        elif routes.unit:
            lengths = routes.lengths
            factor = METRES[routes.unit] / _METRES_AN_HOUR[_speed_unit(preprocessor, locations)]
        else:
            lengths, factor = routes.lengths, 1 / 3600 if _named_unit(preprocessor, _SPEEDS) == "m/s" else 1
            if (middle := np.median(np.concatenate(list(lengths.values()))) * factor) > _LONGEST_LEG:
                raise CitycastError(
                    f"The routes' lengths, such as {middle:g}, are too long for miles or kilometres. Name their "
                    "column length_m or length_ft."
                )
        return cls(routes.sensors, {name: 60 * factor * own for name, own in lengths.items()}, True)


def _from_coordinates(route: str, ids: list[str], locations: Locations | None) -> Array:
    """In metres. A route runs from its first sensor to its last, and each stands for the half way to the next."""
    from citycast.graphs.geographic import distances  # scipy.spatial is slow to import

    own = locations.select(ids) if locations else None
    if own is None or not own.placed.all() or len(ids) < 2:
        cause = "has only one sensor" if len(ids) < 2 else "has sensors without coordinates"
        lacking = f": {listing(np.array(ids)[~own.placed])}" if own and not own.placed.all() else ""
        raise CitycastError(
            f"The route {route!r} {cause}{lacking}. Give a column length, or the model {option('locations')}."
        )
    apart = distances(own, np.c_[: len(ids) - 1, 1 : len(ids)])
    return np.asarray(np.r_[0, apart] + np.r_[apart, 0]) / 2


def _named_unit(preprocessor: Preprocessor, units: dict[str, str]) -> str | None:
    """The one that the user gave, or that the readings' column has in its name."""
    text = (preprocessor.unit or preprocessor.channels[0]).lower()
    return next((unit for unit, words in units.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", text)), None)


def likely_speed_unit(preprocessor: Preprocessor, locations: Locations | None) -> str | None:
    """As it is named; or else as the speeds, and the country that they are in, leave no doubt."""
    if named := _named_unit(preprocessor, _SPEEDS):
        return named
    top, country = float(np.median(preprocessor.units.top)), _country(locations)
    if top >= FASTEST_IN_MPH or (country and top > 40):
        return "mph" if top < FASTEST_IN_MPH and country in _IN_MILES else "km/h"
    return None


def _speed_unit(preprocessor: Preprocessor, locations: Locations | None) -> str:
    if named := _named_unit(preprocessor, _SPEEDS):
        return named
    if unit := likely_speed_unit(preprocessor, locations):
        note(f"The speeds are taken to be in {unit}. {option('unit')} names it, in a fit or a forecast with no fit.")
        return unit
    raise CitycastError(
        f"The speeds may be in mph or in km/h. Name their unit, as in {option('unit', 'mph')}, or give the routes a "
        "column named length, in miles for mph and in kilometres for km/h."
    )


def _country(locations: Locations | None) -> str | None:
    if locations is None or locations.projected or not locations.placed.any():
        return None
    zone = zone_at(*np.nanmedian(locations.points, axis=0).tolist())
    lines = (files("tzdata") / "zoneinfo/zone.tab").read_text(encoding="utf-8").splitlines()
    return next((line[:2] for line in lines if zone and line.split("\t")[2:3] == [zone.key]), None)

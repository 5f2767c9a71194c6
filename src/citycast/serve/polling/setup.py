"""From what the operator names to pollers."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from citycast.core.errors import CitycastError, require, unknown
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.io.databases import is_database, is_url
from citycast.io.formats import Source
from citycast.io.formats.files import File
from citycast.io.options import ReadOptions
from citycast.io.trips import TripOptions
from citycast.serve import intake
from citycast.serve.polling.paths import PathSource
from citycast.serve.polling.poller import Poller, Take
from citycast.serve.polling.source import PolledSource
from citycast.serve.service import Service
from citycast.serve.settings import READING_OPTIONS
from citycast.serve.trips.counting import take_trips
from citycast.serve.trips.placing import Placer
from citycast.serve.trips.watermark import LONGEST_WAIT

type Addresses = Sequence[str | os.PathLike[str]]
_STEPS_ASKED_AGAIN = 3


def pollers_of(
    service: Service, readings: Addresses, trips: Addresses, options: Mapping[str, Any], seconds: float, most_bytes: int
) -> list[Poller]:
    """One for each source of readings and of trips. The ``options`` say how their tables are read."""
    known = {*READING_OPTIONS, *TripOptions.model_fields}
    for name in options.keys() - known:
        raise unknown("setting", name, known)
    for name in options.keys() - {
        *(READING_OPTIONS if readings else ()),
        *(("query", *TripOptions.model_fields) if trips else ()),
    }:
        raise CitycastError(
            f"{option(name)} is for a source to {option('poll' if name in READING_OPTIONS else 'poll_trips')}."
        )
    if "query" in options and not any(map(is_database, [*readings, *trips])):
        raise CitycastError(f"{option('query')} needs a database to {option('poll')}.")
    of_readings = {key: value for key, value in options.items() if key in READING_OPTIONS and key != "query"}
    terms = intake.Terms(None, build(ReadOptions, of_readings).unit_check, options=of_readings)
    of_trips = build(TripOptions, {key: value for key, value in options.items() if key in TripOptions.model_fields})
    if trips:
        Placer.of(service)  # refuses a model that is not of trips

    def take_readings(content: Source | File) -> bool:
        outcome = intake.take(service, content, terms)
        return bool(outcome["new"] or outcome["corrected"])

    def count_trips(content: Source | File) -> bool:
        return bool(take_trips(service, content, of_trips)["counted"])

    pollers: list[Poller] = []
    takes: list[Take] = [*[take_readings] * len(readings), *[count_trips] * len(trips)]
    for number, (address, take) in enumerate(zip([*readings, *trips], takes, strict=True), 1):
        source = _source(service, os.fspath(address), options.get("query"), most_bytes)
        name = f"{source.name} ({number})" if any(one.name == source.name for one in pollers) else source.name
        pollers.append(Poller(service, name, source, take, seconds))
    return pollers


def _source(service: Service, address: str, query: str | None, most_bytes: int) -> PolledSource:
    if is_database(address):
        from citycast.serve.polling.queries import QuerySource

        return QuerySource(
            address, query, lambda: service.turns.intake.submit(partial(_since, service)).result(), most_bytes
        )
    if re.match(r"(?i)https?://", address):
        require("serve", "httpx2")
        from citycast.serve.polling.urls import UrlSource

        return UrlSource(address, most_bytes)
    if is_url(address):
        raise CitycastError(f"{option('poll')} takes a file, a folder, a database, or an address with http or https.")
    return PathSource(address, most_bytes)


def _since(service: Service) -> str:
    """A while before most sensors' newest readings, for late ones' sake. At first, as far as a forecast reads."""
    timeline = service.timeline
    if (newest := service.stored.heard_from_most()) is None:
        newest = int(timeline.seconds(pd.DatetimeIndex([service.model.trained.split.test_from]))[0]) - service.behind
    return timeline.time(newest - max(LONGEST_WAIT, _STEPS_ASKED_AGAIN * timeline.step)).isoformat(" ")

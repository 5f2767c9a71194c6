"""All that the service's page shows of one target, as JSON for live.js."""

import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import STATUSES, Array, positions
from citycast.core.errors import CitycastError
from citycast.features.windows import Windows
from citycast.forecasting.forecasts import Latest
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import DARK_FOR
from citycast.preprocessing.profile import seconds_of
from citycast.report.captions import noun_of, title_of, unit_of
from citycast.report.places import places_of
from citycast.report.scene import scene, wall_seconds
from citycast.report.selection import Selection
from citycast.serve import follow_up, outlook
from citycast.serve.boards import Banded, boards
from citycast.serve.darkness import dark_sensors
from citycast.serve.service import Service

_STALE_STEPS = 4
_TELLING_STATUSES = ("unusual", "zeros", "event", "closure")


@dataclass(frozen=True)
class _Made:
    """One target's view or boards, and what they were made from."""

    content: dict[str, Any]
    model: TrainedModel
    version: str


def state_of(service: Service, target: int, have: str, have_places: str, problems: list[str]) -> dict[str, Any]:
    """The ``view`` and the ``places`` are left out if the page has those versions of them."""
    model = service.model
    target = min(target, len(model.targets) - 1)
    found: dict[str, Any] = {
        "model": service.about(),
        "title": title_of(model),
        "targets": [
            {"noun": noun_of(model, one.preprocessor), "unit": unit_of(model, one.preprocessor)}
            for one in model.targets
        ],
        "target": target,
        "replaced_seconds": service.replaced_at and time.time() - service.replaced_at,
    }
    warnings = [*filter(None, [service.refusal]), *problems]
    try:
        of_the_forecast = outlook.current(service)[1]
    except CitycastError as error:
        is_empty = service.stored.front() is None
        return found | {"ready": False, "empty": is_empty, "warnings": warnings + [str(error)] * (not is_empty)}
    made = _made(service, f"view-{target}", lambda latest: _view(service, latest, target))
    places = f"{service.model_version}-{zlib.crc32(repr(made.model.preprocessor.ids).encode())}"
    warnings += [one for one in of_the_forecast if DARK_FOR not in one]  # the page has a fuller notice
    with service.turns.aside():
        found["places"] = None if have_places == places else places_of(made.model)
    return found | {
        "ready": True,
        "freshness": _freshness(service),
        "warnings": warnings,
        "has_boards": bool(service.deployment.groups or service.deployment.routes),
        "version": made.version,
        "places_version": places,
        "view": None if have == made.version else made.content,
    }


def boards_of(service: Service, target: int, banded: Banded, have: str) -> dict[str, Any] | None:
    """Unless the page has them. They may take long, so it asks for them apart."""
    target = min(target, len(service.model.targets) - 1)
    made = _made(service, f"boards-{target}-{banded}", lambda latest: boards(service, latest, target, banded))
    return None if have == made.version else made.content | {"version": made.version}


def _made(service: Service, name: str, content: Callable[[Latest], dict[str, Any]]) -> _Made:
    """It may lag, so that open pages leave the service time for its readings."""

    def make() -> _Made:
        version, (latest, _) = f"{service.version}-{name}", outlook.current(service)
        return _Made(content(latest), latest.model, version)

    return service.cache.get(name, make, may_lag=True)


def _freshness(service: Service) -> dict[str, Any]:
    """By most sensors, so that neither a lone survivor nor a fast clock makes old readings seem new."""
    stored, timeline = service.stored, service.timeline
    cutoff = service.cutoff()
    second = min(cutoff, stored.heard_from_most() or cutoff)
    return {
        "time": _local(service, [timeline.time(second)])[0],
        "age_seconds": timeline.now() - second,
        "stale_after_seconds": _STALE_STEPS * service.model.step.total_seconds(),
    }


def _local(service: Service, times: Iterable[Any]) -> list[int]:
    """Times as the page takes them."""
    index = pd.DatetimeIndex(list(times))
    return list(seconds_of(service.model.preprocessor.calendar.local(index)).tolist())


def _view(service: Service, latest: Latest, target: int) -> dict[str, Any]:
    model, windows = latest.model, latest.windows[target]
    shown = Selection.of_latest(model, int(latest.rows[0]))
    forecast = latest.forecasts[target].at(np.searchsorted(model.steps, shown.steps))
    with service.turns.aside():
        drawn = scene(model, windows, shown, forecast)
    return {
        "scene": drawn,
        "dark": _dark(dark_sensors(service, windows), windows),
        "unusual": _unusual(service, latest, target),
        "scores": _scores(service, target),
    }


def _dark(is_dark: Array, windows: Windows) -> list[dict[str, Any]]:
    """Each one's place, when it last had a usable reading, and whether it still sends others."""
    places, last = np.flatnonzero(is_dark), len(windows.listed) - 1
    usable, left_out = windows.usable[:, places], windows.left_out(np.array([last]), [0])[0, 0]
    times = wall_seconds(windows, last - usable[::-1].argmax(axis=0))
    each = zip(places.tolist(), times.tolist(), usable.any(axis=0), np.isnan(left_out[places]), strict=True)
    return [
        {"place": place, "since": since if was_read else None, "faulty": not is_silent}
        for place, since, was_read, is_silent in each
    ]


def _unusual(service: Service, latest: Latest, target: int) -> list[dict[str, Any]]:
    """The open episodes of traffic; and at once, before they could be one, the sensors that have a telling status."""
    model, status = latest.model, latest.forecasts[target].status
    assert status is not None
    kinds = (STATUSES[one] for one in status[0, 0].tolist())
    found = {place: {"kind": kind, "since": None} for place, kind in enumerate(kinds) if kind in _TELLING_STATUSES}
    if model.step <= DAY:
        episodes = outlook.anomalies(service)
        episodes = episodes[episodes["open"] & ~episodes["kind"].str.startswith("fault")]
        episodes = episodes[episodes["target"] == model.target_names[target]] if model.targets[1:] else episodes
        places = positions(episodes["id"].tolist(), model.preprocessor.ids).tolist()
        each = zip(places, episodes["kind"], _local(service, episodes["start"]), strict=True)
        found |= {place: {"kind": kind, "since": since} for place, kind, since in each}
    return [{"place": place} | own for place, own in found.items()]


def _scores(service: Service, target: int) -> dict[str, Any]:
    scores = follow_up.scores(service)
    scores = list(scores["targets"].values())[target] if "targets" in scores else scores
    starts = [service.timeline.second(period["from"], "from") for period in scores["periods"]]
    return scores | {"starts": _local(service, map(service.timeline.time, starts))}

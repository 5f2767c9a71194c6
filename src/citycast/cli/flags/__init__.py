"""Each command's flags. Those of settings are made from their declarations, and only those of files stand here."""

import functools
import inspect
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from citycast.cli.flags.counting import counting_flags
from citycast.cli.flags.declared import COVARIATES, EVENTS, Flags, flag, flags_of
from citycast.cli.flags.serving import serving_flags
from citycast.core.errors import CitycastError, listing
from citycast.datasets.settings import DataSettings
from citycast.decisions.settings import QuestionSettings
from citycast.filling.settings import FillSettings
from citycast.forecasting.recipe import Recipe
from citycast.forecasting.spans import Breakdowns, Folds, Span
from citycast.forecasting.task_settings import FORECAST_SETTINGS, Cutoff, Quantiles, TaskSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.options import ReadOptions
from citycast.report.tiles import TileSettings

_BASEMAP = flag(
    "basemap", list[Path], "FILE", "For the pages: an OpenStreetMap extract, GeoJSON or a shapefile. Repeatable."
)
_GROUPS = flag("groups", str, "FILE", "Total over groups of sensors: id, group.")
_ROUTES = flag("routes", str, "FILE", "Give the minutes to drive each route: route, id, and perhaps length, in order.")
_QUESTIONS = [_GROUPS, _ROUTES, *flags_of(QuestionSettings)]
_FORECASTING = [
    *flags_of(ReadOptions, but=["input_col"]),
    COVARIATES,
    EVENTS,
    flag("horizon", str, "STEPS", "Steps, or a duration such as 1d. Default: the model's. CityNet takes any."),
    *flags_of(Quantiles),
    *flags_of(Recipe, ["device"]),
]
_LOCATIONS = flag(
    "locations", str, "FILE", "Coordinates: id, latitude, longitude, perhaps name, road, direction or heading."
)
_PLACES = [
    _LOCATIONS,
    flag("graph", list[str], "FILE", "An edge list or a square matrix, of weights or distances."),
    flag("osm", Path, "FILE", "An OpenStreetMap extract, for driving distances between the sensors."),
]
_FILES = [
    *flags_of(ReadOptions),
    flag("no_inputs", bool, None, "Use no further columns as inputs."),
    *_PLACES,
    *flags_of(EdgeSettings),
]
_SPAN = flags_of(Span, but=["from_time"])
_BACKTESTING = [*_FORECASTING, *_SPAN, *flags_of(Folds), *_PLACES, *_QUESTIONS]
_UNFITTED = [EVENTS, *flags_of(DataSettings, FORECAST_SETTINGS)]
_LOADING = [*_FILES, *flags_of(DataSettings, ["resample", "kind", "zeros", "val_from"])]
_TRAINING = [
    *flags_of(Recipe),
    flag("config", Path, "FILE.toml", "Settings in a TOML file. Flags override it."),
    flag("set", list[str], "KEY=VALUE", "Any setting: fine_tune=false, or in compare stgcn.blocks=1. Repeatable."),
]
_CONTINUING = [
    flag("start_from", Path, "MODEL", "Go on from this model's weights and settings, in a quarter of the time."),
    flag("resume", bool, None, "Go on from the checkpoint that an unfinished run of this command left."),
]


FLAGS: dict[str, Callable[[], Flags]] = {
    **dict.fromkeys(["inspect", "graph"], lambda: _LOADING),
    "backtest": lambda: _BACKTESTING,
    "report": lambda: [*_FORECASTING, *_SPAN, *flags_of(TileSettings)],
    "predict": lambda: [*_FORECASTING, *flags_of(Cutoff), _LOCATIONS, *_QUESTIONS],
    "forecast": lambda: [
        *_FILES,
        *_UNFITTED,
        *flags_of(TaskSettings, ["horizon", "quantiles"]),
        *flags_of(Cutoff),
        *flags_of(Recipe, ["device"]),
        *_QUESTIONS,
    ],
    "anomalies": lambda: [*_FILES, *_UNFITTED],
    "fill": lambda: [
        *flags_of(ReadOptions, but=["input_col"]),
        _LOCATIONS,
        *_UNFITTED,
        _GROUPS,
        *flags_of(FillSettings),
    ],
    "evaluate": lambda: [
        flag(
            "forecasts", list[str], "FILE", "Score this table, from citycast or another tool, and no model. Repeatable."
        ),
        *_BACKTESTING,
        *flags_of(Breakdowns),
        *flags_of(TaskSettings, ["mape_threshold"]),
        *flags_of(DataSettings, FORECAST_SETTINGS),
    ],
    "fit": lambda: [*_FILES, _BASEMAP, COVARIATES, EVENTS, *flags_of(TaskSettings), *_TRAINING, *_CONTINUING],
    "compare": lambda: [
        *_FILES,
        COVARIATES,
        EVENTS,
        *flags_of(TaskSettings, but=["model", "refit", "title"]),
        *_TRAINING,
    ],
    "export": lambda: flags_of(Quantiles),
    "serve": serving_flags,
    "demand": counting_flags,
}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its flags. It receives those that were used as ``options``, named as in Python."""
    flags = FLAGS[command.__name__]()

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {one.name: arguments.pop(one.name) for one in flags}
        used = {name: value for name, value in values.items() if not (value is None or value is False or value == [])}
        command(**arguments, options=_as_keywords(used))

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
    wrapper.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
    return wrapper


def _as_keywords(used: dict[str, Any]) -> dict[str, Any]:
    if used.pop("no_inputs", False):
        used["input_col"] = ()
    if osm := used.pop("osm", None):
        if not re.search(r"(?i)\.(pbf|xml|osm)\b", osm.name):
            raise CitycastError(f"--osm {osm} is not an OpenStreetMap extract, whose name ends in .osm.pbf or .osm.")
        used["graph"] = [*used.get("graph", []), osm]
    if used.pop("no_unit_check", False):
        used["unit_check"] = False
    assigned: dict[str, Any] = {}
    for key, value in map(_assignment, used.pop("set", [])):
        if assigned.setdefault(key, value) != value:
            raise CitycastError(f"--set gives {key!r} as {listing([assigned[key], value])}. Keep one.")
    return assigned | used


def _assignment(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE. The value is TOML, in which a plain word needs no quotes here."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise CitycastError(f"--set {text!r} needs the form KEY=VALUE, as in --set activation=gtu.")
    if re.fullmatch(r"\d+(, ?\d+)+", value):
        value = f"[{value}]"
    key = re.sub(r"^(task|readings|edges|network|training)\.", "", key)
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value

"""Each command's flags. Those of settings are made from their declarations, and only those of files stand here."""

import functools
import inspect
import re
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, cast, get_origin

import typer

from citycast.core.errors import CitycastError, listing
from citycast.core.settings import SettingsGroup, bare_type, choices, shown
from citycast.datasets.settings import DataSettings
from citycast.decisions.settings import QuestionSettings
from citycast.filling.settings import FillSettings
from citycast.forecasting.recipe import Recipe
from citycast.forecasting.spans import Breakdowns, Folds, Span
from citycast.forecasting.task_settings import FORECAST_SETTINGS, Cutoff, Quantiles, TaskSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.options import ReadOptions
from citycast.report.tiles import TileSettings
from citycast.serve import create_app, serve

type Flags = list[inspect.Parameter]

_OTHER_NAMES = {"max_distance": ["--radius"], "from_time": ["--from"], "to_time": ["--to"]}


def _flag(name: str, kind: Any, metavar: str | None, text: str) -> inspect.Parameter:
    spellings = ["--" + name.replace("_", "-"), *_OTHER_NAMES.get(name, [])]
    option = typer.Option(*spellings, metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind if kind is bool else kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def flags_of(group: type[SettingsGroup], only: Collection[str] = (), but: Collection[str] = ()) -> Flags:
    """The flags that a group's settings declare. A switch that is on by default is turned off by ``--no-NAME``."""
    flags = []
    for name, declared in group.model_fields.items():
        word = cast(Any, declared.json_schema_extra)["flag"]
        text, default = declared.description or "", declared.default
        if not word or name in but or (only and name not in only):
            continue
        if default is True:
            flags.append(_flag(f"no_{name}", bool, None, f"Do not {text[0].lower()}{text[1:]}"))
            continue
        kind = bare_type(declared.annotation)
        if name == "value_col" or (get_origin(kind) is tuple and "," not in str(word)):
            kind, text = list[str], f"{text} Repeatable."
        elif kind not in (bool, int, float):
            kind = str
        if default not in (None, ()) and kind is not bool:
            text += f" Default: {shown(default).strip('[]')}."
        flags.append(_flag(name, kind, word if isinstance(word, str) else "|".join(choices(declared.annotation)), text))
    return flags


_COVARIATES = _flag("covariates", list[Path], "FILE", "Weather and events: a time, perhaps an id, and numbers.")
_EVENTS = _flag("events", Path, "FILE", "Closures and other events: start, end, event, and perhaps id and factor.")
_BASEMAP = _flag(
    "basemap", list[Path], "FILE", "For the pages: an OpenStreetMap extract, GeoJSON or a shapefile. Repeatable."
)
_GROUPS = _flag("groups", Path, "FILE", "Total over groups of sensors: id, group.")
_ROUTES = _flag(
    "routes", Path, "FILE", "Give the minutes to drive each route: route, id, and perhaps length, in order."
)
_QUESTIONS = [_GROUPS, _ROUTES, *flags_of(QuestionSettings)]
_FORECASTING = [
    *flags_of(ReadOptions, but=["input_col"]),
    _COVARIATES,
    _EVENTS,
    _flag("horizon", str, "STEPS", "Steps, or a duration such as 1d. Default: the model's. CityNet takes any."),
    *flags_of(Quantiles),
    *flags_of(Recipe, ["device"]),
]
_PLACES = [
    _flag("locations", Path, "FILE", "Coordinates: id, latitude, longitude, perhaps name, road, direction or heading."),
    _flag("graph", list[Path], "FILE", "An edge list or a square matrix, of weights or distances."),
    _flag("osm", Path, "FILE", "An OpenStreetMap extract, for driving distances between the sensors."),
]
_FILES = [
    *flags_of(ReadOptions),
    _flag("no_inputs", bool, None, "Use no further columns as inputs."),
    *_PLACES,
    *flags_of(EdgeSettings),
]
_SPAN = flags_of(Span, but=["from_time"])
_BACKTESTING = [*_FORECASTING, *_SPAN, *flags_of(Folds), *_PLACES, *_QUESTIONS]
_UNFITTED = [_EVENTS, *flags_of(DataSettings, FORECAST_SETTINGS)]
_LOADING = [*_FILES, *flags_of(DataSettings, ["resample", "kind", "zeros", "val_from"])]
_TRAINING = [
    *flags_of(Recipe),
    _flag("config", Path, "FILE.toml", "Settings in a TOML file. Flags override it."),
    _flag("set", list[str], "KEY=VALUE", "Any setting: fine_tune=false, or in compare stgcn.blocks=1. Repeatable."),
]
_CONTINUING = [
    _flag("start_from", Path, "MODEL", "Go on from this model's weights and settings, in a quarter of the time."),
    _flag("resume", bool, None, "Go on from the checkpoint that an unfinished run of this command left."),
]


def _serving() -> Flags:
    usual = serve.__kwdefaults__ | create_app.__kwdefaults__  # type: ignore[operator]
    return [
        _flag("host", str, "ADDRESS", f"Where to listen. Any but {usual['host']} needs CITYCAST_TOKEN to be set."),
        _flag("port", int, "N", f"Default: {usual['port']}."),
        _flag("store", Path, "FILE", "The SQLite file for readings. Default: the model's name, ending in .sqlite."),
        _flag("keep_days", float, "DAYS", "Delete older readings; the store remembers this. 0 keeps all, as at first."),
        _flag("max_body", float, "MB", f"The largest request. Default: {usual['max_body']}."),
        _flag("device", str, "NAME", f"Where the network runs. Default: {usual['device']}."),
        _COVARIATES,
        _EVENTS,
        _flag("groups", Path, "FILE", "The groups that ?groups=true totals over: id, group."),
        _flag("routes", Path, "FILE", "The routes that ?routes=true drives: route, id, and perhaps length."),
        *flags_of(TileSettings),
    ]


def _counting() -> Flags:
    from citycast.datasets.demand.counting import GROUPS

    return [
        *(flag for group in GROUPS for flag in flags_of(group)),
        _flag("zones", Path, "FILE", "Use these polygons as regions: GeoJSON or a shapefile."),
        _flag("regions", Path, "DIR", "Use the regions, step and graphs of a folder that demand wrote."),
        _flag("poi", Path, "FILE", "Points of interest: CSV, GeoJSON, a shapefile or an OpenStreetMap extract."),
        _flag("transport", list[Path], "FILE", "Lines: GeoJSON, a shapefile or an OpenStreetMap extract. Repeatable."),
    ]


FLAGS: dict[str, Callable[[], Flags]] = {
    **dict.fromkeys(["inspect", "graph"], lambda: _LOADING),
    "backtest": lambda: _BACKTESTING,
    "report": lambda: [*_FORECASTING, *_SPAN, *flags_of(TileSettings)],
    "predict": lambda: [*_FORECASTING, *flags_of(Cutoff), *_QUESTIONS],
    "forecast": lambda: [
        *_FILES,
        *_UNFITTED,
        *flags_of(TaskSettings, ["horizon", "quantiles"]),
        *flags_of(Cutoff),
        *flags_of(Recipe, ["device"]),
        *_QUESTIONS,
    ],
    "anomalies": lambda: [*_FILES, *_UNFITTED],
    "fill": lambda: [*flags_of(ReadOptions, but=["input_col"]), *_UNFITTED, _GROUPS, *flags_of(FillSettings)],
    "evaluate": lambda: [*_BACKTESTING, *flags_of(Breakdowns), *flags_of(TaskSettings, ["mape_threshold"])],
    "fit": lambda: [*_FILES, _BASEMAP, _COVARIATES, _EVENTS, *flags_of(TaskSettings), *_TRAINING, *_CONTINUING],
    "compare": lambda: [
        *_FILES,
        _COVARIATES,
        _EVENTS,
        *flags_of(TaskSettings, but=["model", "refit", "title"]),
        *_TRAINING,
    ],
    "export": lambda: flags_of(Quantiles),
    "serve": _serving,
    "demand": _counting,
}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its flags. It receives those that were used as ``options``, named as in Python."""
    flags = FLAGS[command.__name__]()

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {flag.name: arguments.pop(flag.name) for flag in flags}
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

"""Write all that is made from declarations: the typed keywords, the docs' tables of settings, and the API reference.

python scripts/reference.py
"""

import dataclasses
import inspect
import re
import subprocess
import sys
from annotationlib import Format
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import citycast
from citycast.core.settings import SettingsGroup, choices, shown, unaliased
from citycast.datasets.demand.counting import GROUPS as COUNTING
from citycast.datasets.settings import DataSettings
from citycast.decisions.settings import QuestionSettings
from citycast.forecasting.recipe import RECIPES, Recipe
from citycast.forecasting.spans import Folds, Span
from citycast.forecasting.task_settings import TaskSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.options import ReadOptions
from citycast.models import MODELS
from citycast.models.user_module import ModuleConfig
from citycast.report.tiles import TileSettings

ROOT = Path(__file__).parents[1]
NETWORKS = (*MODELS.values(), ModuleConfig)
GROUPS = {
    group.__name__: group
    for group in (Span, Folds, ReadOptions, EdgeSettings, TaskSettings, Recipe, TileSettings, *NETWORKS, *COUNTING)
}
TABLES = ("task", "readings", "edges", "network", "training")


def alternatives(annotation) -> list[str]:
    """The types that a keyword takes, as source text. One value will do for a tuple of them."""
    annotation = unaliased(annotation)
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return alternatives(inner[0])
    if origin is Union:
        return [one for kind in inner for one in alternatives(kind)]
    if origin is tuple:
        own = alternatives(inner[0])
        return [*own, f"Sequence[{written(own)}]"]
    return [repr(word) for word in inner] if origin is Literal else [annotation.__name__.replace("NoneType", "None")]


def written(types: list[str]) -> str:
    """A union as source text, with its words in one Literal and None last."""
    types = list(dict.fromkeys(types))
    words = (
        [f"Literal[{', '.join(one for one in types if one[0] == chr(39))}]"] if "'" in (one[0] for one in types) else []
    )
    return " | ".join([*words, *sorted((one for one in types if one[0] != "'"), key="None".__eq__)])


def keyword_class(name: str, base: str, doc: str, groups, skipped=(), more=None) -> str:
    """One TypedDict, with the settings of these groups."""
    also = {"TIME": ["date"], "FILE": ["PathLike[str]"], "A,B": ["str", "None"], "HH:MM": ["int"]}
    types = {}
    for group in groups:
        for key, declared in group.model_fields.items():
            own = [*alternatives(declared.annotation), *also.get(declared.json_schema_extra["flag"], [])]
            types.setdefault(key, []).extend([*own, "Sequence[str]"] if key == "value_col" else own)
    lines = {key: written(own) for key, own in types.items() if key not in skipped} | (more or {})
    return f'class {name}({base}, total=False):\n    """{doc}"""\n\n' + "".join(
        f"    {key}: {kind}\n" for key, kind in lines.items()
    )


def keywords() -> str:
    """The source of ``citycast.core.keywords``."""
    quantiles = {"quantiles": "float | Sequence[float] | str | None", "covariates": "Any"}
    quantiles |= {"events": "Any", "horizon": "int | str", "cutoff": "str | date", "groups": "Any", "routes": "Any"}
    folds, scores = {"graph": "Any", "locations": "Any", "stride": "int | str | None"}, {"by": "str | Sequence[str]"}
    tables = {name: "Mapping[str, Any]" for name in TABLES if name != "readings"}
    classes = [
        keyword_class("ReadKeywords", "TypedDict", "How to read a table.", [ReadOptions]),
        keyword_class(
            "ForecastKeywords",
            "ReadKeywords",
            "What a method that forecasts takes.",
            [QuestionSettings],
            more=quantiles,
        ),
        keyword_class(
            "BacktestKeywords", "ForecastKeywords", "What a backtest takes.", [Span, Folds], {"from_time"}, folds
        ),
        keyword_class(
            "ScoreKeywords",
            "BacktestKeywords",
            "What scores take.",
            [],
            more=scores | {"mape_threshold": "float | None"},
        ),
        keyword_class("DataKeywords", "ReadKeywords", "What a data set is.", [EdgeSettings, DataSettings]),
        keyword_class(
            "FitKeywords",
            "DataKeywords",
            "All settings of a fit, and the tables of a TOML file.",
            [TaskSettings, Recipe, *NETWORKS],
            {"model", *DataSettings.model_fields},
            tables,
        ),
        keyword_class("CountKeywords", "TypedDict", "How to count trips.", COUNTING),
    ]
    head = (
        '"""The settings as keywords, for type checkers and editors. scripts/reference.py writes this file."""\n\n'
        "from collections.abc import Mapping, Sequence\nfrom datetime import date\nfrom os import PathLike\n"
        "from typing import Any, Literal, TypedDict\n"
    )
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "keywords.py"]
    return subprocess.check_output(formatter, input="\n\n".join([head, *classes]), text=True, cwd=ROOT)


def table(rows) -> str:
    """Markdown, from a header and its rows."""
    header, *body = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def settings_table(names: str) -> str:
    """The table of these groups' settings, or of the recipes."""
    if names == "recipes":
        own = (
            {key: one for key, one in recipe.items() if one != getattr(Recipe(), key)} for recipe in RECIPES.values()
        )
        cells = (", ".join(f"`{key}` {shown(value)}" for key, value in changes.items()) for changes in own)
        rows = [[f"`{name}`", cell] for name, cell in zip(RECIPES, cells, strict=True) if cell]
        return table([["`recipe`", "where it differs from the defaults"], *rows])
    rows = [["setting", "default", "meaning"]]
    for group in names.split():
        for key, declared in GROUPS[group].model_fields.items():
            words, default = ", ".join(f"`{word}`" for word in choices(declared.annotation)), declared.default
            meaning = f"{declared.description} One of {words}." if words else declared.description
            rows.append([f"`{key}`", "" if default in (None, ()) else f"`{shown(default)}`", meaning])
    return table(rows)


def described(name: str, thing, level: int = 2) -> str:
    """One name's entry in the API reference, with those of its public members."""
    is_settings = inspect.isclass(thing) and issubclass(thing, SettingsGroup)
    plain = inspect.isclass(thing) and (issubclass(thing, Exception) or dataclasses.is_dataclass(thing))
    own = inspect.unwrap(thing.__init__ if inspect.isclass(thing) else thing)
    call = "(**settings)" if is_settings else "" if plain or isinstance(thing, property) else signature(own)
    doc = (own if inspect.isfunction(thing) else thing).__doc__
    parts = [f"{'#' * level} `{name}{call}`" if level > 2 else f"## {name}" + (f"\n\n`{name}{call}`" if call else "")]
    parts.append(inspect.cleandoc(doc).replace("``", "`"))
    if dataclasses.is_dataclass(thing):
        fields = (one.name for one in dataclasses.fields(thing) if not one.name.startswith("_"))
        parts.append("Fields: " + ", ".join(f"`{name}`" for name in fields) + ".")
    for member, value in vars(thing).items() if inspect.isclass(thing) and not is_settings else ():
        value = getattr(value, "__func__", value)
        if not member.startswith("_") and isinstance(value, property | type(described)) and value.__doc__:
            parts.append(described(f"{name}.{member}", value, 3))
    return "\n\n".join(parts)


def signature(function) -> str:
    """The arguments with their defaults, and without their types."""
    parameters = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    ]
    return str(inspect.Signature([one for one in parameters if one.name not in ("self", "cls")]))


def api() -> str:
    """The text of docs/api.md."""
    head = (
        "# API reference\n\nEach name is imported from `citycast`, which also has `__version__`. `**settings` and "
        "`**options` are [settings](settings.md) and\n[reading options](readings.md#options); `help()` lists them. "
        "`scripts/reference.py` writes this page from the docstrings."
    )
    entries = (described(name, getattr(citycast, name)) for name in sorted(citycast.__all__, key=str.lower))
    return "\n\n".join([head, *entries]) + "\n"


def generated() -> dict[Path, str]:
    """What each file should hold."""
    files = {ROOT / "src/citycast/core/keywords.py": keywords(), ROOT / "docs/api.md": api()}
    marked = re.compile(r"(<!-- settings: (.*?) -->\n)(?:\|.*\n)*")
    for page in sorted((ROOT / "docs").glob("*.md")):
        if marked.search(text := page.read_text(encoding="utf-8")):
            files[page] = marked.sub(lambda found: f"{found[1]}{settings_table(found[2])}\n", text)
    return files


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, encoding="utf-8")

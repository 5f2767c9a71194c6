"""All settings of a fit, from keywords, flags or a TOML file. Each key's name is unique, so tables are optional."""

import tomllib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from citycast.core.errors import CitycastError, unknown
from citycast.core.settings import SettingsGroup, build
from citycast.core.task import Task
from citycast.core.wording import option
from citycast.datasets.protocols import splitter_named
from citycast.forecasting.horizons import steps_in
from citycast.forecasting.recipe import RECIPES, Recipe
from citycast.forecasting.task_settings import DEFAULT_MODEL, TaskSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.options import ReadOptions
from citycast.io.tables import FilePath
from citycast.models import MODELS
from citycast.models.base import ModelConfig
from citycast.models.user_module import MODULE, ModuleConfig, ModuleSource

FIT_GROUPS = TaskSettings, ReadOptions, EdgeSettings, Recipe
"""The settings of a fit that every model has."""
_TABLES = ("task", "readings", "edges", "network", "training")


@dataclass(frozen=True)
class Settings:
    """Checked settings, with the preset and the recipe filled in."""

    task: TaskSettings
    readings: ReadOptions
    edges: EdgeSettings
    network: ModelConfig
    training: Recipe

    @classmethod
    def resolve(cls, given: Mapping[str, Any]) -> Self:
        """Lay flat keys over the recipe, the preset and the protocol. The ``model`` may be a user's module."""
        given = dict(given)
        if callable(source := given.get("model")):
            return cls.resolve(given | {"model": MODULE}).with_module(source)
        if ":" in str(given.get("model")):
            given["model"], given["preset"] = given["model"].split(":", 1)
        defaults = splitter_named(given.get("protocol")).defaults()
        loss = defaults.pop("loss", None)
        given = defaults | given
        task = build(TaskSettings, {key: given[key] for key in TaskSettings.model_fields if key in given})
        model = config_of(task.model)
        if task.preset not in model.presets():
            if "model" not in given:
                _refuse_another_models("preset", task.preset, task.model, lambda other: other.presets())
            raise unknown(f"{task.model} preset", task.preset, model.presets())
        preset = model.presets()[task.preset]
        if (recipe := task.recipe or preset.recipe) not in RECIPES:
            raise unknown("recipe", recipe, RECIPES)

        tables: dict[str, dict[str, Any]] = {name: {} for name in _TABLES}
        tables |= {
            "task": dict(preset.task),
            "network": dict(preset.network),
            "training": {"loss": loss} | RECIPES[recipe],
        }
        homes = {key: name for name, group in _groups(model).items() for key in group.model_fields}
        for key, value in given.items():
            if key in ("graph", "locations", "basemap", "covariates", "start_from"):
                raise CitycastError(f"{key!r} is a file, not a setting. Give it to fit as {option(key)}.")
            if key not in homes:
                _refuse_another_models("setting", key, task.model, lambda other: other.model_fields)
                raise unknown("setting", key, homes)
            tables[homes[key]][key] = value
        return cls.from_tables(tables)

    @classmethod
    def from_tables(cls, tables: Mapping[str, Mapping[str, Any]]) -> Self:
        """The inverse of ``to_tables``. No preset is applied, so stored settings outlive changes to presets."""
        model = config_of(tables["task"].get("model", DEFAULT_MODEL))
        groups: dict[str, Any] = {name: build(kind, tables[name]) for name, kind in _groups(model).items()}
        return cls(**groups)

    def with_module(self, source: ModuleSource) -> Self:
        """These settings of a user's own model, joined by the module or the function that makes it."""
        if not isinstance(self.network, ModuleConfig):
            raise CitycastError(f"This model is {self.task.model}, which citycast builds itself. Leave out the module.")
        return replace(self, network=self.network.with_source(source))

    @property
    def refits(self) -> bool:
        """Whether a fit ends by learning from all the readings."""
        task = self.task
        by_default = self.network.pretrained and not (task.test_from or task.protocol) and task.score == "test"
        return by_default if task.refit is None else task.refit

    @property
    def label(self) -> str:
        """The model's name in tables, with its preset unless that is the default."""
        if isinstance(self.network, ModuleConfig):
            return self.network.name or MODULE
        return self.task.model if self.task.preset == "default" else f"{self.task.model}:{self.task.preset}"

    def task_at(self, step: pd.Timedelta, targets: int) -> Task:
        """The task for readings of this step, with that many targets."""
        task, week = self.task, splitter_named(self.task.protocol).week
        return Task(task.history, steps_in(task.horizon, step), step, week, targets, self.training.loss)

    def with_horizon(self, steps: int) -> Self:
        """These settings, for that many steps."""
        return replace(self, task=self.task.model_copy(update={"horizon": steps}))

    def to_tables(self) -> dict[str, dict[str, Any]]:
        """Every setting, as JSON values."""
        return {name: getattr(self, name).model_dump(mode="json") for name in _TABLES}


def config_of(name: str) -> type[ModelConfig]:
    """The class of a model's settings."""
    if name == MODULE:
        return ModuleConfig
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    return MODELS[name]


def _refuse_another_models(
    what: str, name: str, model: str, names_of: Callable[[type[ModelConfig]], Container[str]]
) -> None:
    if owners := [other for other, config in MODELS.items() if name in names_of(config)]:
        raise CitycastError(
            f"{name!r} is a {what} of {' and '.join(owners)}, but the model is {model}. Pass "
            f"{option('model', owners[0])}."
        )


def _groups(model: type[ModelConfig]) -> dict[str, type[SettingsGroup]]:
    return dict(zip(_TABLES, (TaskSettings, ReadOptions, EdgeSettings, model, Recipe), strict=True))


def flatten(given: Mapping[str, Any]) -> dict[str, Any]:
    """Lift the keys out of the tables, and write them with underscores."""
    flat: dict[str, Any] = {}
    for name, value in given.items():
        if isinstance(value, Mapping) and name not in _TABLES:
            raise unknown("table of settings", name, _TABLES)
        for key, setting in value.items() if isinstance(value, Mapping) else [(name, value)]:
            if key.replace("-", "_") in flat:
                raise CitycastError(f"The setting {key!r} is given twice.")
            whose, dot, own = key.rpartition(".")
            flat[whose + dot + own.replace("-", "_")] = setting
    return flat


def gather(config: FilePath | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flat keys of a TOML file, if there is one, overridden by ``settings``."""
    try:
        stored = tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise CitycastError(f"Cannot read the settings in {config}: {getattr(error, 'strerror', error)}.") from error
    return flatten(stored) | flatten(settings)

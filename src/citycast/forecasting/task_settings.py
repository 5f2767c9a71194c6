"""The settings that say what to forecast."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, NonNegativeFloat, TypeAdapter, field_validator, model_validator

from citycast.core.clock import duration, parse_step
from citycast.core.settings import SettingsGroup, setting
from citycast.datasets.settings import DataSettings

DEFAULT_MODEL = "citynet"
FORECAST_SETTINGS = ("horizon", "quantiles", "kind", "zeros", "unit", "resample", "holidays")
"""Those of the task's settings that a forecast with no fit takes."""
MOST_STEPS = 10_000
Steps = Annotated[int, Field(ge=1, le=MOST_STEPS)]
Levels = Annotated[tuple[Annotated[float, Field(ge=0.001, le=0.999)], ...], Field(max_length=99)]


class Quantiles(SettingsGroup):
    """The levels of a forecast's quantiles."""

    quantiles: Levels = setting((0.1, 0.5, 0.9), "The levels of the quantiles, or none. A model keeps its own.", "A,B")

    @field_validator("quantiles", mode="before")
    @classmethod
    def _as_list(cls, levels: Any) -> Any:
        if isinstance(levels, str):
            return [level.strip() for level in levels.split(",")]
        return [] if levels is None else [levels] if isinstance(levels, float | int) else levels

    @field_validator("quantiles")
    @classmethod
    def _rising(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted({round(level, 6) for level in levels}))


class Horizon(SettingsGroup):
    """How far ahead to forecast."""

    horizon: str | Steps = setting(12, "How far it forecasts: a number of steps, or a duration such as 1d.", "STEPS")

    @field_validator("horizon", mode="plain")
    @classmethod
    def _steps_or_duration(cls, horizon: Any) -> Any:
        if isinstance(horizon, timedelta):
            horizon = duration(pd.Timedelta(horizon))
        if isinstance(horizon, str) and re.search("[a-zA-Z]", horizon):
            parse_step(horizon, "horizon")
            return horizon
        return TypeAdapter(Steps).validate_python(horizon)


class Cutoff(SettingsGroup):
    """When a forecast is made."""

    cutoff: str | None = setting(
        None, "Forecast as of this time, leaving out later readings. By default, the last.", "TIME"
    )


class TaskSettings(DataSettings, Quantiles, Horizon):
    """What to forecast, with which model, and how to split and score. Described in docs/settings.md."""

    model: str = setting(
        DEFAULT_MODEL, "citynet, stgcn, stsgcn, stmgcn, lstm, lightgbm or digestnet, perhaps with :PRESET.", "NAME"
    )
    preset: str = setting("default", "A form of the model with its own recipe, such as paper.", "NAME")
    recipe: str | None = setting(None, "A training recipe, such as paper. By default, the preset's.", "NAME")
    history: Steps = setting(12, "How many past steps the model reads. A preset may have its own.", "STEPS")
    mape_threshold: NonNegativeFloat | None = setting(
        None, "The smallest actual value in MAPE. By default, by kind.", "X"
    )
    score: Literal["test", "validation"] = setting("test", "The part to score. Tune on validation.", True)
    refit: bool | None = setting(
        None, "Once the test part is scored, learn from all the readings. CityNet does unless given test_from.", True
    )
    title: Annotated[str, Field(max_length=200)] | None = setting(None, "The title of the model's pages.", "TEXT")

    @model_validator(mode="after")
    def _tuning_sees_no_test_part(self) -> Self:
        if self.refit and self.score == "validation":
            raise ValueError("a refit learns from the test part, so it cannot go with scoring on validation")
        return self

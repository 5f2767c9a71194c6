"""The JSON that the service answers with, as its OpenAPI file describes it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

type Time = Annotated[str, Field(description="ISO 8601, with a UTC offset if the model has a zone.")]


class _Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    id: str
    target: str = ""
    """Only where the model has several."""


class Refusal(_Reply):
    """Why nothing was done."""

    detail: str


class ForecastRow(_Row):
    """It also has each quantile, such as q0.1, and the columns that the questions add."""

    cutoff: Time
    time: Time
    step: int
    forecast: float | None
    status: str


class Forecast(_Reply):
    """A forecast from the readings in a body."""

    cutoff: Time
    warnings: list[str]
    forecast: list[ForecastRow]


class _Freshness(_Reply):
    newest_reading: Time | None
    age_seconds: int | None


class StoredForecast(Forecast, _Freshness):
    """A forecast from the store."""


class Episode(_Row):
    """A time in which a sensor's readings were not as expected."""

    start: Time
    end: Time
    kind: str
    expected: float | None
    actual: float | None
    incident: int
    open: bool


class Anomalies(_Freshness):
    """The episodes that were asked for."""

    cutoff: Time
    anomalies: list[Episode]


class FilledRow(_Row):
    """A reading or a total. It also has each quantile, such as q0.1."""

    time: Time
    value: float | None
    filled: bool | float | None
    """Whether a reading was filled, or what share of a total."""


class Filled(_Reply):
    """Readings without gaps."""

    warnings: list[str]
    readings: list[FilledRow]


class TakenReadings(_Freshness):
    """How many values there were of each sort."""

    new: int
    corrected: int
    repeated: int
    too_old: int
    warnings: list[str]


class TakenTrips(_Freshness):
    """How many trips there were of each sort."""

    counted: int
    repeated: int
    withdrawn: int
    outside_area: int
    in_the_future: int
    unreadable: int
    complete_until: Time | None
    """The end of the last interval that counts as complete."""
    warnings: list[str]


class LeftOut(_Reply):
    """The actual values that were taken for faults, and past 1% the errors against them."""

    count: int
    share: float
    mae: float | None
    rmse: float | None


type ByMethod = dict[str, dict[str, float | None]]
"""For the model and each baseline, its scores by name."""


class Period(_Reply):
    """The scores of the forecasts of an hour or a day."""

    start: Time = Field(alias="from")
    scores: ByMethod
    left_out: LeftOut | None


class TargetScores(_Reply):
    """How one target's forecasts have turned out."""

    metric: str
    last_day: ByMethod | None
    left_out: LeftOut | None
    periods: list[Period]


class Scores(TargetScores):
    """The first target's scores."""

    targets: dict[str, TargetScores] = {}
    """Each target's, where the model has several."""


class SourceStatus(_Reply):
    """How a polled source is doing."""

    source: str
    problem: str | None
    polls: int
    failed_polls: int
    success_age_seconds: int | None
    new_data_age_seconds: int | None
    warnings: list[str]
    """Of the last table that was taken."""


class Trial(_Reply):
    """One target's errors on the readings that were held back."""

    target: str
    metric: str
    values: int
    serving: float
    candidate: float


class LastRetraining(_Reply):
    """What came of a retraining."""

    ended: str
    outcome: Literal["replaced", "kept", "skipped", "failed"]
    detail: str
    scores: list[Trial]


class Retraining(_Reply):
    """The schedule."""

    running: bool
    next: str
    last: LastRetraining | None


class Status(_Reply):
    """How the service's own work is doing."""

    problems: list[str]
    sources: list[SourceStatus]
    retraining: Retraining | None


class Health(_Reply):
    """That the service is up."""

    status: Literal["ok"]
    model_refused: bool

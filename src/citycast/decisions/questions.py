"""What is asked of a forecast, read and checked."""

from dataclasses import dataclass, field
from typing import Any, Self

from citycast.core.errors import CitycastError
from citycast.core.periods import Periods
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.decisions.lengths import Legs
from citycast.decisions.routes import Trips, steps_to_drive
from citycast.decisions.settings import QuestionSettings
from citycast.decisions.totals import Totals
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.task_settings import MOST_STEPS
from citycast.forecasting.views import View
from citycast.io.groups import Routes, read_groups, read_routes

KEYWORDS = ("groups", "routes", *QuestionSettings.model_fields)


@dataclass(frozen=True)
class Questions:
    """With none, a forecast is of each sensor at each step."""

    settings: QuestionSettings = field(default_factory=QuestionSettings)
    groups: dict[str, list[str]] | None = None
    routes: Routes | None = None

    def __post_init__(self) -> None:
        given = self.settings
        if self.routes and (self.groups or given.per):
            raise CitycastError(f"{option('routes')} cannot go with totals. Ask for each by itself.")
        if given.pairs and (self.groups or self.routes or given.samples or given.why):
            raise CitycastError(
                f"{option('pairs')} cannot go with groups, routes, samples or reasons. Ask for each by itself."
            )
        if given.samples and (given.why or given.below or given.above):
            raise CitycastError(f"{option('samples')} cannot go with chances or reasons. Ask for each by itself.")

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Take its keywords out of these, and read their files."""
        given = {key: value for key in KEYWORDS if (value := options.pop(key, None)) is not None}
        groups, routes = given.pop("groups", None), given.pop("routes", None)
        return cls(
            build(QuestionSettings, given),
            None if groups is None else read_groups(groups),
            None if routes is None else read_routes(routes),
        )

    @property
    def aggregates(self) -> bool:
        """Whether the places or the steps are other than the model's."""
        return bool(self.groups or self.routes or self.settings.per)

    def of(self, model: TrainedModel, horizon: int | str | None) -> Inquiry:
        """The questions for one model, which looks as far ahead as they need if it can."""
        model, free = model.up_to(horizon), model.encoder.learns_from_context
        periods = Periods.of(self.settings.per, model.step) if self.settings.per else None
        if periods and free and horizon is None:
            needed = periods.most_steps(model.step, clock_changes=model.trained.split.val_from.tz is not None)
            model = model.up_to(min(max(model.task.horizon, needed), MOST_STEPS))
        if not self.routes:
            return Inquiry(self, model, periods)
        kinds = [one.preprocessor.target.kind for one in model.targets]
        driven = next((index for index, kind in enumerate(kinds) if kind in ("speed", "travel_time")), None)
        if driven is None or model.steps != tuple(range(1, len(model.steps) + 1)):
            raise CitycastError(
                f"{option('routes')} needs a model of speeds or travel times, at every step of its horizon."
            )
        preprocessor, departures = model.targets[driven].preprocessor, len(model.steps)
        legs = Legs.of(self.routes, preprocessor, model.locations)
        needed = departures + steps_to_drive(legs, preprocessor.levels, preprocessor.ids, model.step)
        return Inquiry(
            self, model.up_to(min(needed, MOST_STEPS if free else model.task.horizon)), None, legs, driven, departures
        )


@dataclass(frozen=True)
class Inquiry:
    """Questions, and the model that is to answer them."""

    questions: Questions
    model: TrainedModel
    periods: Periods | None = None
    legs: Legs | None = None
    driven: int = 0
    """The target that routes are driven through."""
    departures: int = 0

    @property
    def look_back(self) -> int:
        """The model's, or more if a period that is under way may be longer."""
        period = self.periods.most_steps(self.model.step, clock_changes=True) + 1 if self.periods else 0
        return max(self.model.look_back, period)

    def views(self, windows: tuple[Windows, ...]) -> dict[int, View]:
        """What is reported of each target, by the target's position."""
        steps = self.model.steps
        if self.legs:
            return {self.driven: Trips(windows[self.driven], steps, self.legs, self.departures)}
        if self.questions.aggregates:
            return dict(enumerate(Totals(one, steps, self.questions.groups, self.periods) for one in windows))
        return dict(enumerate(View(one, steps) for one in windows))

"""Which cutoffs a backtest takes, and how its scores are broken down."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from citycast.core.settings import SettingsGroup, setting

type By = Literal["month", "weekday", "hour", "place", "holiday", "status", "fold"]


def _words(given: Any) -> Any:
    return [
        word.strip() for text in ([given] if isinstance(given, str) else given or ()) for word in str(text).split(",")
    ]


class Span(SettingsGroup):
    """The cutoffs of a backtest."""

    from_time: str | None = setting(
        None, "The first cutoff. By default, the first that the model has not seen.", "TIME"
    )
    to_time: str | None = setting(None, "The last cutoff, or the last day of them.", "TIME")
    stride: str | None = setting(
        None, "The time between cutoffs: a number of steps, or a duration such as 1d.", "STEPS"
    )


class Folds(SettingsGroup):
    """Backtests that fit anew as they go."""

    folds: Annotated[int, Field(ge=1, le=52)] | None = setting(
        None, "Cut the span into this many parts, and fit the model's settings anew on all before each.", "N"
    )


class Breakdowns(SettingsGroup):
    """What scores are also given by."""

    by: Annotated[tuple[By, ...], BeforeValidator(_words)] = setting(
        (), "Also score by any of month, weekday, hour, place, holiday and status.", "WHAT"
    )

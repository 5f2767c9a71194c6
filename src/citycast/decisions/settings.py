"""The settings that ask a forecast for more than each sensor's value."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from citycast.core.settings import SettingsGroup, setting


def _several(given: Any) -> Any:
    return [] if given is None else [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)


Thresholds = Annotated[tuple[float, ...], BeforeValidator(_several), Field(max_length=20)]


class Per(SettingsGroup):
    """The periods of totals."""

    per: str | None = setting(
        None, "Total over each period: 1h, 1d, 1w, 1mo, 1y, or hours such as 07:00-10:00.", "PERIOD"
    )


class QuestionSettings(Per):
    """What is asked of a forecast."""

    below: Thresholds = setting((), "Add the chance of a value under this one, as a column such as p_below_35.", "X")
    above: Thresholds = setting((), "Add the chance of a value over this one.", "X")
    samples: Annotated[int, Field(ge=1, le=10_000)] | None = setting(
        None, "Give this many sample paths, numbered in the column sample.", "N"
    )
    pairs: Annotated[int, Field(ge=1, le=10_000)] | None = setting(
        None, "Forecast a demand folder's N busiest flows, and the rest of each origin's trips.", "N"
    )
    why: bool = setting(False, "Add the usual value, and what moved the forecast from there.", True)

"""What an operator asks the service to do by itself."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from citycast.core.clock import parse_step
from citycast.core.errors import CitycastError
from citycast.core.settings import SettingsGroup, setting

TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_OF_READINGS = "query id_col value_col skip_col stamp day_starts rounding time_format decimal missing duplicates"
READING_OPTIONS = (*_OF_READINGS.split(), "time_col", "date_order", "encoding", "unit_check")
"""Those of ``ReadOptions`` that a polled source may need. The step and the clock are the model's."""


def _a_duration(text: str) -> str:
    try:
        parse_step(text)
    except CitycastError:
        raise ValueError("it should be a duration, such as 30s, 5min or 1d") from None
    return text


def _a_schedule(text: str | None) -> str | None:
    try:
        return text if text is None or TIME_OF_DAY.fullmatch(text) else _a_duration(text)
    except ValueError:
        raise ValueError("it should be a time of day such as 03:15, or a duration such as 7d") from None


class ChoreSettings(SettingsGroup):
    """How often it polls and retrains, described in docs/polling.md and docs/retraining.md."""

    poll_every: Annotated[str, AfterValidator(_a_duration)] = setting("30s", "The time between polls.", "DURATION")
    retrain: Annotated[str | None, AfterValidator(_a_schedule)] = setting(
        None, "Retrain each day at a time such as 03:15, or after each duration such as 7d.", "WHEN"
    )
    retrain_time_limit: Annotated[float, Field(gt=0)] | None = setting(
        None, "The time limit of each retraining's fit.", "SECONDS"
    )

"""Horizons as users give them: a number of steps, or a duration."""

import pandas as pd

from citycast.core.clock import MONTH, duration, parse_step
from citycast.core.errors import CitycastError, counted
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.forecasting.task_settings import MOST_STEPS, Horizon


def steps_in(horizon: int | str, step: pd.Timedelta) -> int:
    """How many steps a horizon has. A duration must be a whole number of them."""
    if isinstance(horizon := build(Horizon, {"horizon": horizon}).horizon, int):
        return horizon
    span = parse_step(horizon, "horizon")
    steps, remainder = (-(-span // step), 0) if span % MONTH == pd.Timedelta(0) else divmod(span, step)
    if remainder or not steps:
        raise CitycastError(
            f"{option('horizon', horizon)} is not a whole number of the readings' steps of {duration(step)}."
        )
    if steps > MOST_STEPS:
        raise CitycastError(
            f"{option('horizon', horizon)} is {counted(steps, 'step')} of {duration(step)}, "
            f"and the most is {MOST_STEPS:,}."
        )
    return int(steps)

"""Horizons as users give them: a number of steps, or a duration."""

import pandas as pd

from citycast.core.clock import MONTH, duration, parse_step
from citycast.core.errors import CitycastError, counted
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.forecasting.task_settings import MOST_STEPS, Horizon


def steps_in(horizon: int | str, step: pd.Timedelta, name: str = "horizon") -> int:
    """How many steps a horizon has, or the setting of another ``name``. A duration must be a whole number of them."""
    try:
        horizon = build(Horizon, {"horizon": horizon}).horizon
    except CitycastError as error:
        raise CitycastError(str(error).replace("horizon", name).replace("..", ".")) from None
    if isinstance(horizon, int):
        return horizon
    span = parse_step(horizon, name)
    steps, remainder = (-(-span // step), 0) if span % MONTH == pd.Timedelta(0) else divmod(span, step)
    if remainder or not steps:
        raise CitycastError(
            f"{option(name, horizon)} is not a whole number of the readings' steps of {duration(step)}."
        )
    if steps > MOST_STEPS:
        raise CitycastError(
            f"{option(name, horizon)} is {counted(steps, 'step')} of {duration(step)}, and the most is {MOST_STEPS:,}."
        )
    return int(steps)

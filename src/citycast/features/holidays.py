"""Public holidays. Profiles and the calendar take one for a Sunday, so that none need have been seen in training."""

from functools import cache

import numpy as np
import pandas as pd

from citycast.data import Array
from citycast.errors import CitycastError


@cache
def holiday_dates(place: str, year: int) -> Array:
    """The public holidays of a country such as 'FR', or of a part of one such as 'US-CA'."""
    import holidays

    country, _, part = place.partition("-")
    try:
        found = holidays.country_holidays(country.upper(), subdiv=part.upper() or None, years=year)
    except NotImplementedError:
        raise CitycastError(
            f"--holidays {place!r} is not a known place. Give an ISO 3166 code such as FR, US or AU-VIC."
        ) from None
    return np.array(sorted(found), "datetime64[D]")


def is_holiday(times: pd.DatetimeIndex, place: str) -> Array:
    """Which of these sorted times fall on one, by the local clock."""
    dates = [holiday_dates(place, year) for year in range(times[0].year, times[-1].year + 1)]
    return np.isin(times.tz_localize(None).to_numpy().astype("datetime64[D]"), np.concatenate(dates))


def as_sundays(times: pd.DatetimeIndex, place: str) -> pd.DatetimeIndex:
    """The local times, with each holiday moved to the Sunday of its week."""
    wall = times.tz_localize(None)
    return wall + pd.to_timedelta((6 - wall.day_of_week.to_numpy()) * is_holiday(times, place), unit="D")

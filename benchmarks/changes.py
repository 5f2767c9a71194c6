"""How CityNet, with no training on the city, meets a new sensor, doubled counts and holidays: Münster's counts.

python benchmarks/changes.py FOLDER
"""

import sys
from pathlib import Path

import holidays
import numpy as np
import pandas as pd
from jobs import readings

from citycast import Forecaster
from citycast.core.notes import captured_warnings

FROM, DAY = pd.Timestamp("2016-09-05"), pd.Timedelta(days=1)


def summary(table):
    table = table.dropna(subset="actual")
    held, total = table["actual"].between(table["q0.1"], table["q0.9"]), table["forecast"].sum() / table["actual"].sum()
    return f"the band held {held.mean():.0%}, and the forecasts summed to {total:.0%} of the actual values"


def by_day(errors):
    each, sizes = ", ".join(f"{day} {error:+.0%}" for day, error in errors.items()), list(errors.values())
    return f"off by {np.nanmean(np.abs(sizes)):.1%} on average, and too high by {np.nanmean(sizes):.1%}: {each}"


def new_sensors(cars):
    """Every tenth lane joins after the fit. Its third day is forecast, up to a day ahead."""
    new = cars.columns[::10]
    model = Forecaster(horizon=24, fine_tune=False).fit(cars[cars.index < FROM].drop(columns=new))
    later = cars[FROM : FROM + 4 * DAY]
    return summary(model.backtest(later, FROM + 2 * DAY).query("id in @new"))


def doubled(cars):
    """All counts double after the fit. The week that follows is forecast, up to a day ahead."""
    model = Forecaster(horizon=24, fine_tune=False).fit(cars[cars.index < FROM])
    return summary(model.backtest(2 * cars[FROM : FROM + 8 * DAY], FROM, unit_check=False))


def public_holidays(cars):
    """After a fit on 2015, each of 2016's holidays is forecast at 23:00 the day before. Errors of the city's total."""
    model, errors = Forecaster(horizon=24, holidays="DE-NW", fine_tune=False).fit(cars[:"2015"]), {}
    for day in map(pd.Timestamp, sorted(holidays.country_holidays("DE", subdiv="NW", years=2016))):
        forecast = model.predict(cars[cars.index < day]).pivot(index="time", columns="id", values="forecast")
        actual = cars.reindex(forecast.index)
        errors[f"{day:%m-%d}"] = forecast.where(actual.notna()).sum(axis=None) / actual.sum(axis=None) - 1
    return by_day(errors)


def daily_holidays(bicycles):
    """Daily bicycle counts: each weekday holiday of 2022 and 2023 is forecast the day before. Errors of the total."""
    days, errors = bicycles.resample("D").sum(min_count=24), {}
    model = Forecaster(horizon=1, holidays="DE-NW", fine_tune=False).fit(days[:"2021"])
    for day in map(pd.Timestamp, sorted(holidays.country_holidays("DE", subdiv="NW", years=[2022, 2023]))):
        if day.day_of_week < 5 and day in days.index:
            forecast = model.predict(days[days.index < day]).set_index("id")["forecast"]
            errors[f"{day:%y-%m-%d}"] = forecast[days.loc[day].notna()].sum() / days.loc[day].sum() - 1
    return by_day(errors)


if __name__ == "__main__":
    for part, name in {
        new_sensors: "cars",
        doubled: "cars",
        public_holidays: "cars",
        daily_holidays: "bicycles",
    }.items():
        with captured_warnings():
            print(f"{part.__doc__}\n  {part(readings(Path(sys.argv[1]), name))}", flush=True)

"""How CityNet, with no training on the city, meets a new sensor, doubled counts and holidays: Münster's cars.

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
    each = ", ".join(f"{day} {error:+.0%}" for day, error in errors.items())
    return f"{np.nanmean(np.abs(list(errors.values()))):.1%} on average: {each}"


if __name__ == "__main__":
    for part in (new_sensors, doubled, public_holidays):
        with captured_warnings():
            print(f"{part.__doc__}\n  {part(readings(Path(sys.argv[1]), 'cars'))}", flush=True)

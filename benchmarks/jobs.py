"""The jobs on which citycast is set beside Chronos-2, and the forecasts of each that are scored."""

import io
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

FORECASTS, PLACES = 384, 8


def _scats(folder):
    days = pd.read_csv(folder / "scats-boroondara/Scats Data October 2006.csv")
    days = days.copy().assign(id=days[days.columns[0]].astype(str) + "-" + days["VR Internal Loc"].astype(str))
    rows = days.melt(["id", "Date"], [f"V{quarter:02}" for quarter in range(96)], "quarter")
    minutes = pd.to_timedelta(15 * rows["quarter"].str[1:].astype(int), "min")
    rows["time"] = pd.to_datetime(rows["Date"], format="%d/%m/%y") + minutes
    return rows.pivot_table("value", "time", "id", "first").asfreq("15min")


def _uber(folder):
    def trips(path):
        return pd.read_csv(io.BytesIO(zipfile.Path(path, path.stem).read_bytes()) if path.suffix == ".zip" else path)

    rows = pd.concat(map(trips, sorted((folder / "nyc-uber-2014").glob("uber-raw-*"))), ignore_index=True)
    north, east = np.rint(1e4 * rows["Lat"] - 406_800) // 100, np.rint(1e4 * rows["Lon"] + 740_300) // 120
    rows = rows.assign(cell=10 * north + east)[(north >= 0) & (north < 14) & (east >= 0) & (east < 10)]
    times = pd.to_datetime(rows["Date/Time"], format="%m/%d/%Y %H:%M:%S").dt.floor("30min")
    return pd.crosstab(times, rows["cell"].astype(int)).asfreq("30min", fill_value=0).add_prefix("cell")


def _metro(folder):
    rows = pd.read_parquet(folder / "bengaluru-metro/station-hourly.parquet")
    times = pd.to_datetime(rows["Date"]) + pd.to_timedelta(rows["Hour"], "h")
    return rows.assign(time=times).pivot_table("Ridership", "time", "Station").asfreq("h")


READERS = {
    "freeway": lambda folder: pd.read_csv(folder / "pemsd7m/speed.csv.gz", index_col=0, parse_dates=True).asfreq(
        "5min"
    ),
    "junctions": _scats,
    "rides": _uber,
    "cars": lambda folder: pd.read_parquet(folder / "muenster/cars.parquet").asfreq("h"),
    "bicycles": lambda folder: pd.read_parquet(folder / "muenster/bicycles.parquet").asfreq("h"),
    "metro": _metro,
}


@cache
def readings(folder: Path, name: str) -> pd.DataFrame:
    return READERS[name](folder).astype(float).rename_axis(index="time", columns=None)


@dataclass(frozen=True)
class Job:
    """A fit has the readings from ``first`` up to ``split``. Forecasts are made from then up to ``last``."""

    horizon: int
    split: str
    first: str | None = None
    last: str | None = None

    def scored(self, table):
        """Cutoff rows after which most sensors have readings, each with some sensors. Busy ones are likelier."""
        random, read, split = np.random.default_rng(0), table.notna().mean(axis=1), table.index.searchsorted(self.split)
        coming = read.rolling(self.horizon).mean().shift(-self.horizon)
        rows = np.flatnonzero((read > 0.5) & (coming > 0.5 + 1e-9) & (np.arange(len(table)) >= split))
        chances = np.sqrt(table[:split].mean().fillna(0).to_numpy())
        count = min(PLACES, np.count_nonzero(chances))
        rows = np.sort(random.choice(rows, min(FORECASTS // count, len(rows)), replace=False))
        return {row: table.columns[random.choice(len(chances), count, False, chances / chances.sum())] for row in rows}


JOBS = {
    "freeway-hour": Job(12, "2012-06-11"),
    "freeway-day": Job(288, "2012-06-11"),
    "freeway-new": Job(12, "2012-06-13", "2012-06-11"),
    "junctions-hour": Job(4, "2006-10-25"),
    "junctions-day": Job(96, "2006-10-25"),
    "junctions-new": Job(4, "2006-10-26", "2006-10-23"),
    "rides-hour": Job(2, "2014-06-10"),
    "rides-day": Job(48, "2014-06-10"),
    "rides-week": Job(336, "2014-06-10"),
    "rides-new": Job(2, "2014-06-12", "2014-06-09", "2014-06-18"),
    "cars-day": Job(24, "2016-07-01"),
    "cars-week": Job(168, "2016-07-01"),
    "bicycles-day": Job(24, "2023-01-01"),
    "bicycles-lockdown": Job(24, "2020-03-16", last="2020-06-30"),
    "metro-day": Job(24, "2025-09-18"),
    "metro-new": Job(24, "2025-09-08", "2025-09-01", "2025-09-21"),
}

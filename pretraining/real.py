"""The real readings that the weights learn from, and the variations that stretch them. The model card credits them."""

import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import citycast
from citycast.core.target import Kind
from pretraining.city import DAY, HOUR, SENSORS, City, Draws
from pretraining.disturbances import changes, with_gaps


@dataclass(frozen=True)
class RealSet:
    """Readings before ``held_out`` are learnt from. Those from then up to ``end`` only show how training goes."""

    place: str
    read: Callable[[Path], pd.DataFrame]
    kind: Kind
    holidays: str | None
    held_out: str
    end: str | None
    weight: float

    def cities(self, folder: Path) -> tuple[City, int]:
        """The readings before the end, and how many rows of them are to be learnt from."""
        import holidays

        table = self.read(folder)
        table = table[table.index < self.end] if self.end else table
        country, _, part = (self.holidays or "").partition("-")
        years = range(table.index[0].year - 2, table.index[-1].year + 2)
        named = dict(holidays.country_holidays(country, subdiv=part or None, years=years)) if country else {}
        start, step = int(table.index[0].timestamp()), int((table.index[1] - table.index[0]).total_seconds())
        city = City(table.to_numpy(np.float32), start, step, self.kind, self.kind in ("count", "net"), named)
        return city, int((table.index < self.held_out).sum())


def _table(name: str, channel: int = 0, **options: object) -> Callable[[Path], pd.DataFrame]:
    def read(folder: Path) -> pd.DataFrame:
        readings = citycast.inspect(folder / name, **options).readings
        table = pd.DataFrame(readings.values[..., channel], readings.times.tz_localize(None))
        return table[~table.index.duplicated()].asfreq(readings.step)

    return read


def _parquet(name: str, columns: list[str] | None = None) -> Callable[[Path], pd.DataFrame]:
    return lambda folder: pd.read_parquet(folder / name, columns=columns).asfreq("h")


def _pems04(channel: int) -> Callable[[Path], pd.DataFrame]:
    times = pd.date_range("2018-01-01", periods=500, freq="5min")
    return lambda folder: pd.DataFrame(np.load(folder / "formats/PEMS04_first500.npz")["data"][..., channel], times)


def _trip_counts(times: pd.Series, places: pd.Series, step: str, most: int) -> pd.DataFrame:
    counts = pd.crosstab(times.dt.floor(step), places).asfreq(step, fill_value=0).astype(float)
    counts[counts.sum(axis=1).groupby(counts.index.date).transform("sum") == 0] = np.nan
    return counts[counts.sum().nlargest(most).index]


def _uber(size: float, step: str) -> Callable[[Path], pd.DataFrame]:
    def read(folder: Path) -> pd.DataFrame:
        paths = sorted((folder / "nyc-uber-2014").glob("uber-raw-*"))
        files = (
            io.BytesIO(zipfile.Path(path, path.stem).read_bytes()) if path.suffix == ".zip" else path for path in paths
        )
        trips = pd.concat(map(pd.read_csv, files), ignore_index=True)
        cells = trips["Lat"] // size * 100_000 + trips["Lon"] // (1.3 * size)
        return _trip_counts(pd.to_datetime(trips["Date/Time"], format="%m/%d/%Y %H:%M:%S"), cells, step, 96)

    return read


def _citibike(folder: Path) -> pd.DataFrame:
    trips = pd.concat(map(pd.read_csv, sorted((folder / "citibike-jersey").glob("JC-*"))), ignore_index=True)
    return _trip_counts(pd.to_datetime(trips["starttime"]), trips["start station id"], "h", 40)


def _t_drive(folder: Path) -> pd.DataFrame:
    table = _table("formats/T_DRIVE_SMALL.zip")(folder)
    return table[table.sum().nlargest(400).index]


_LOS_LOOP = _table("los-loop/los_speed.csv", start="2012-03-01", freq="5min")
_ENTRIES, _EXITS = (
    _table(f"bengaluru-metro/station-hourly{end}.parquet", value_col="Ridership") for end in ("", "-exits")
)
_PARIS, _ENGLAND = "formats/comptages-routiers-permanents-washington.csv", "formats/TMUSite5509-2_DailyReport.csv"
_MINNESOTA = _parquet("more/minnesota-freeway.parquet", ["traffic_volume"])

SETS = {
    "pemsd7m": RealSet("los-angeles", _table("pemsd7m/speed.csv.gz"), "speed", "US-CA", "2012-06-04", "2012-06-09", 9),
    "los-loop": RealSet("los-angeles", _LOS_LOOP, "speed", "US-CA", "2012-03-06", "2012-03-06 14:20", 1.5),
    "pems04-flow": RealSet("bay-area", _pems04(0), "count", "US-CA", "2019", None, 0.4),
    "pems04-occupancy": RealSet("bay-area", _pems04(1), "share", "US-CA", "2019", None, 0.2),
    "pems04-speed": RealSet("bay-area", _pems04(2), "speed", "US-CA", "2019", None, 0.3),
    "scats": RealSet(
        "melbourne",
        _table("scats-boroondara/Scats Data October 2006.csv"),
        "count",
        "AU-VIC",
        "2006-10-20",
        "2006-10-25",
        2.5,
    ),
    "uber": RealSet("new-york", _uber(0.009, "15min"), "count", "US-NY", "2014-05-28", "2014-06-10", 2.5),
    "uber-districts": RealSet("new-york", _uber(0.02, "10min"), "count", "US-NY", "2014-05-28", "2014-06-10", 1),
    "muenster-cars": RealSet(
        "muenster", _parquet("muenster/cars.parquet"), "count", "DE-NW", "2016-01-01", "2016-07-01", 6
    ),
    "metro-entries": RealSet("bengaluru", _ENTRIES, "count", "IN-KA", "2025-09-01", "2025-09-08", 0.5),
    "metro-exits": RealSet("bengaluru", _EXITS, "count", "IN-KA", "2025-09-01", "2025-09-08", 0.5),
    "citibike": RealSet("jersey-city", _citibike, "count", "US-NJ", "2020-12-10", None, 0.7),
    "edinburgh": RealSet(
        "edinburgh", _parquet("more/edinburgh-bicycles.parquet"), "count", "GB-SCT", "2015-10-01", None, 2
    ),
    "helsinki": RealSet("helsinki", _parquet("more/helsinki-bicycles.parquet"), "count", "FI", "2016-06-01", None, 2),
    "seattle": RealSet("seattle", _parquet("more/seattle-bicycles.parquet"), "count", "US-WA", "2017-10-01", None, 1.2),
    "minnesota": RealSet("minneapolis", _MINNESOTA, "count", "US-MN", "2018-01-01", None, 0.8),
    "t-drive": RealSet("beijing", _t_drive, "count", "CN", "2009", None, 0.2),
    "paris-flow": RealSet("paris", _table(_PARIS), "count", "FR", "2030", None, 0.2),
    "paris-occupancy": RealSet("paris", _table(_PARIS, 1), "share", "FR", "2030", None, 0.2),
    "england": RealSet("england", _table(_ENGLAND), "count", "GB-ENG", "2030", None, 0.1),
}


def neighbourhoods(random: Draws, city: City) -> Iterator[np.ndarray]:
    """Sets of up to ``SENSORS`` sensors without end, each made of a few groups whose readings change together."""
    steps = np.nan_to_num(city.values[2:] - city.values[:-2])
    steps = steps / (np.linalg.norm(steps, axis=0) + 1e-9)
    nearest = np.argsort(-(steps.T @ steps), axis=1)
    while True:
        size = random.pick({8: 1, 16: 2, SENSORS: 2})
        yield pd.unique(nearest[random.permutation(len(nearest)), :size].ravel())[:SENSORS]


def varied(city: City, seed: int) -> City:
    """Some of a city's sensors and times, perhaps at a longer step, thinned, shifted in time, or disturbed."""
    random, rows = Draws(seed), len(city.values)
    start = int(random.integers(max(rows - 20_000, 0) + 1))
    values = city.values[start : start + 20_000]
    city = replace(
        city,
        values=values[:, np.isfinite(values).mean(axis=0) >= 0.5 * np.isfinite(values).mean()],
        start=city.start + start * city.step,
    )
    values = city.values[:, next(neighbourhoods(random, city))]
    if (
        city.whole and values.shape[1] < SENSORS and random.chance(0.8)
    ):  # more sensors, each with a share of the traffic
        copies = values[:, random.integers(values.shape[1], size=SENSORS - values.shape[1])]
        values = np.column_stack([values, _scaled(random, copies, random.uniform(0.05, 0.9, copies.shape[1]), True)])
    if city.whole and rows * city.step > 40 * DAY and random.chance(0.25):
        values = _kept_at_home(random, values, city)
    factors = (
        {1: 6, 2: 1, 3: 0.7, 4: 0.3, 12: 0.3} if city.step < HOUR else {1: 10, 2: 0.4, 3: 0.3, 24: 2.5 * (rows > 5000)}
    )
    factor = random.pick({one: share for one, share in factors.items() if DAY % (one * city.step) == 0})
    skipped = -city.start // city.step % factor if factor == 24 else int(random.integers(factor))
    values = values[skipped : skipped + (len(values) - skipped) // factor * factor].reshape(-1, factor, values.shape[1])
    values, step = values.sum(axis=1) if city.kind == "count" else values.mean(axis=1), factor * city.step
    if city.kind == "count" and random.chance(0.25):  # the totals of pairs of sensors
        values = values + values[:, random.permutation(values.shape[1])]
    if city.kind == "count" and random.chance(0.6):
        shares = random.pick({1: 1, random.between(0.05, 1): 1}) * changes(random, values.shape, step) ** random.pick(
            {0: 1, 1: 1}
        )
        values = _scaled(random, values, shares, city.whole)
    elif city.kind == "speed":
        values = (
            70 * (values.clip(min=1) / 70) ** random.between(0.7, 1.4) * np.exp(0.05 * random.noise(values.shape[1]))
        )
        values *= 1 + random.pick({0: 3, random.between(0.003, 0.04): 1}) * random.noise(*values.shape)
    kind = "travel_time" if city.kind == "speed" and random.chance(0.08) else city.kind
    values = (
        with_gaps(random, 1000 / values if kind != city.kind else values, step)
        if random.chance(0.4) or kind != city.kind
        else values
    )
    shift = skipped * city.step + round(random.normal(0, 0.7) * HOUR / step) * step
    return City(values, city.start + shift, step, kind, city.whole, city.holidays if random.chance(0.5) else {})


def _scaled(random: Draws, counts: np.ndarray, factors: np.ndarray, whole: bool) -> np.ndarray:
    """Counts as they might have been with that much of the traffic."""
    if not whole:
        return counts * factors
    known = np.nan_to_num(counts).clip(min=0).astype(np.int64)
    return (
        random.binomial(known, np.minimum(factors, 1)) + random.poisson(known * np.maximum(factors - 1, 0)) + 0 * counts
    )


def _kept_at_home(random: Draws, counts: np.ndarray, city: City) -> np.ndarray:
    """Counts with spells in which each day loses much of its traffic, and gains some of a later Sunday's."""
    day, rows = DAY // city.step, np.arange(len(counts))
    weekdays = ((city.start + rows * city.step) // DAY + 3) % 7
    sundays = counts[(rows + (6 - weekdays + 7 * (1 + weekdays)) * day) % (len(rows) // (7 * day) * 7 * day)]
    depth = np.zeros((len(rows), 1))
    for start in random.integers(len(rows), size=1 + len(rows) // (250 * day)):
        since = (rows[start:, None] - start) / day
        depth[start:] += (1 - np.exp(-since / random.between(0.2, 6))) * np.exp(-since / random.between(20, 150))
    depth = depth.clip(max=1) * np.exp(-0.15 * np.abs(random.noise(counts.shape[1])))
    gained = np.nan_to_num(_scaled(random, sundays, depth * random.between(0.1, 1), True))
    return _scaled(random, counts, 1 - depth * random.uniform(0.3, 0.9), True) + gained

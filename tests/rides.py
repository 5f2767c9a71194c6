"""Made-up trips between a few stations."""

import numpy as np
import pandas as pd

PLACES = {
    1: ("Mill Road", 52.20, 0.130),
    2: ("Quay", 52.21, 0.118),
    3: ("Zoo", 52.19, 0.121),
    10: ("New St", 52.205, 0.14),
}


def rides(days=2, start="2024-01-11", each_hour=12, seed=0, stations=(1, 2, 3)):
    """The first station is the busiest, at both ends."""
    random, count = np.random.default_rng(seed), int(days * 24 * each_hour)
    began = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, int(days * 86_400), count)), "s")
    table = pd.DataFrame(
        {"started_at": began, "ended_at": began + pd.to_timedelta(random.integers(60, 2400, count), "s")}
    )
    chances = 1 / np.arange(1, len(stations) + 1)
    for end in ("start", "end"):
        ids = random.choice(stations, count, p=chances / chances.sum())
        table[f"{end}_station_id"] = ids
        table[[f"{end}_station_name", f"{end}_lat", f"{end}_lng"]] = pd.DataFrame([PLACES[one] for one in ids])
    return table


def counts(folder, name="demand.csv"):
    return pd.read_csv(folder / name, index_col="time", parse_dates=True)


def tables(folder):
    """What a folder says of its trips."""
    found = {path.name: path.read_text() for path in sorted(folder.glob("*.csv"))}
    return found | {path.name: pd.read_parquet(path).to_csv() for path in folder.glob("*.parquet")}

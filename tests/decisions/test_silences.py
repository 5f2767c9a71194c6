"""A sensor that stops reporting is one episode, for as long as it is silent."""

import numpy as np
import pandas as pd

import citycast

TIMES = pd.date_range("2024-01-08", "2024-03-03 21:00", freq="3h", name="time")


def silent(start, end=None):
    table = pd.DataFrame(np.random.default_rng(0).normal(500, 10, (len(TIMES), 2)).round(), TIMES, ["a", "b"])
    table.loc[start:end, "b"] = np.nan
    return table


def test_a_silence_of_weeks_stays_open():
    table = silent("2024-01-29")
    (found,) = citycast.anomalies(table, kind="count").itertuples()
    assert (found.kind, found.start, found.open) == ("fault: dark", pd.Timestamp("2024-01-29"), True)
    assert citycast.anomalies(table, "2024-02-29", kind="count")[["id", "open"]].to_numpy().tolist() == [["b", True]]


def test_a_night_that_is_never_read_neither_ends_a_silence_nor_lengthens_it():
    table = silent("2024-02-20 06:00", "2024-02-21 21:00")[TIMES.hour >= 6]
    (found,) = citycast.anomalies(table, kind="count").itertuples()
    assert (str(found.start), str(found.end)) == ("2024-02-20 06:00:00", "2024-02-21 21:00:00")

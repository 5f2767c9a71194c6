"""The reasons for a total whose period is under way."""

import numpy as np
import pandas as pd
import pytest

import citycast


def test_the_past_hours_of_a_closure_are_from_the_event():
    times = pd.date_range("2024-02-05", "2024-02-20 20:00", freq="h", name="time")
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(600, 10, len(times)).round()}, times)
    table.loc["2024-02-20 10:00":"2024-02-20 14:00"] = 0
    closure = pd.DataFrame({"id": ["a"], "start": "2024-02-20 10:00", "end": "2024-02-20 15:00", "type": "closure"})
    (found,) = citycast.forecast(table, per="1d", why=True, events=closure, kind="count").itertuples()
    assert found.from_event == pytest.approx(-5 * 600, rel=0.1) and abs(found.from_level) < 600
    assert found.usual + found.from_level + found.from_event == pytest.approx(found.forecast, rel=1e-4)

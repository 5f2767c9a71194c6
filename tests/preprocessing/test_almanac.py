from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from citycast.preprocessing.almanac import DAYS_BACK, EVE, HOLIDAY
from citycast.preprocessing.arrays import column_quantiles
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.history import History


def row_of(day, holidays):
    table, first = Calendar(holidays=holidays).almanac(day.year, day.year)
    return table[(day - date(1970, 1, 1)).days - first]


@pytest.mark.parametrize(
    ("day", "holidays", "earlier"),
    [
        ("2024-04-01", "DE", ["2023-04-10", "2022-04-18", "2024-03-29", "2024-01-01"]),  # Easter Monday
        ("2024-03-28", "DE", ["2023-04-06", "2022-04-14"]),  # the eve of Good Friday
        ("2024-07-10", "DE", ["2023-07-10", "2022-07-10"]),
        ("2024-04-01", None, ["2023-04-01", "2022-04-01"]),
    ],
)
def test_a_holiday_looks_back_to_its_earlier_occurrences_and_any_other_day_to_its_date(day, holidays, earlier):
    row = row_of(day := date.fromisoformat(day), holidays)
    assert row[DAYS_BACK:][: len(earlier)].tolist() == [(day - date.fromisoformat(one)).days for one in earlier]
    assert (row[HOLIDAY], row[EVE]) == (len(earlier) == 4, day.month == 3)


@given(gap=st.integers(0, 400), length=st.integers(1, 100))
def test_a_history_is_brought_forward_only_by_whole_weeks(gap, length):
    days = np.arange(length + gap + 1) * 86_400
    history = History.of((days[:length] / 86_400)[:, None, None], ("a",), 86_400, days[:length], pd.Timestamp(0))
    found = history.at(days[:-1], days[-1])[:, 0, 0]
    known = ~np.isnan(found)
    assert (found[:length] == np.arange(length)).all() and ((np.flatnonzero(known) - found[known]) % 7 == 0).all()
    assert known[-7:].any() or gap == 0


@given(seed=st.integers(0, 99), rows=st.integers(1, 40), method=st.sampled_from(["linear", "lower", "nearest"]))
def test_column_quantiles_are_those_of_pandas(seed, rows, method):
    values = np.random.default_rng(seed).normal(size=(rows, 5))
    values[values > np.linspace(-2, 3, 5)] = np.nan
    expected = pd.DataFrame(values).quantile([0.2, 0.99], interpolation=method)
    np.testing.assert_allclose(column_quantiles(values, [0.2, 0.99], method), expected)

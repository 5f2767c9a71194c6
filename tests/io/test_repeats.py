"""A sensor's several readings at one time, and the codes that stand for none."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import samples
from citycast import CitycastError
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings
from samples import assert_holds, read, write

COUNTS = samples.counts(["a", "b"], steps=96)
LONG = samples.long(COUNTS)


def again(rows):
    return pd.concat([LONG, LONG.iloc[:rows].assign(value=-5.0)], ignore_index=True)


def test_a_few_clashes_are_missing_and_named(capsys):
    assert_holds(read(again(4)), LONG.iloc[4:].pivot(index="time", columns="id", values="value").reset_index())
    assert "Missing, as their rows disagree: 4 readings of" in capsys.readouterr().err


def test_one_clashing_day_in_a_short_table_is_missing():
    days = pd.DataFrame([[1, "2024-03-04"], [1, "2024-03-05"], [2, "2024-03-04"], *[[2, "2024-03-05"]] * 2])
    hours = pd.DataFrame(np.arange(5)[:, None] + np.zeros(24), columns=[f"{hour:02}:00" for hour in range(24)])
    values = read(days.set_axis(["id", "date"], axis=1).join(hours)).values[::24, :, 0]
    assert_array_equal(values, [[0, 2], [1, np.nan]])


def test_many_clashes_are_a_question():
    with pytest.raises(CitycastError, match=r"two readings.*40 of 232.*--duplicates sum"):
        read(again(40))
    assert read(again(40), duplicates="missing").mask.sum() == len(LONG) - 40


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from("ab"), st.integers(0, 3)), min_size=1, max_size=12),
    st.sampled_from(["first", "last", "mean", "sum"]),
    st.integers(1, 8),
)
def test_repeats_are_settled_as_a_groupby_would(extra, how, cut):
    rows = [(hour, sensor, 9) for hour in range(4) for sensor in "ab"] + extra
    table = pd.DataFrame(rows, columns=["time", "id", "value"])
    table["time"] = pd.Timestamp("2024-03-04") + pd.to_timedelta(table["time"], "h")
    expected = table.groupby(["time", "id"])["value"].agg(how).unstack()
    assert_allclose(read([table[:cut], table[cut:]], duplicates=how).values[..., 0], expected, rtol=1e-6)


def test_an_input_that_differs_is_averaged_and_never_summed():
    table = pd.DataFrame({"time": COUNTS["time"][[0, 1, 1, 2]], "volume": [1, 2, 2, 3], "temp": [5, 6, 8, 9]})
    assert read(table).values[:, 0].tolist() == [[1, 5], [2, 7], [3, 9]]
    assert read(table, duplicates="sum").values[:, 0].tolist() == [[1, 5], [4, 7], [3, 9]]


def test_a_model_that_sums_rows_does_not_count_an_overlap_twice():
    layout = read_readings(pd.concat([LONG, LONG]), ReadOptions(duplicates="sum")).layout
    assert_holds(read_readings([COUNTS[:40], COUNTS[40:]], remembered=layout).readings, COUNTS)
    twice = read_readings(pd.concat([LONG, LONG]), remembered=layout).readings
    assert twice.values.sum() == 2 * LONG["value"].sum()
    with pytest.raises(CitycastError, match="do not overlap"):
        read_readings([COUNTS[:50], COUNTS[40:]], remembered=layout)


def test_a_code_is_missing_among_the_values_only_and_is_remembered(tmp_path):
    rows = ["00:00,7777,N,7777", "01:00,7777,N,n", "02:00,7777,N,3", "00:00,7777,S,4", "01:00,7777,S,7777.0"]
    path = write(tmp_path / "r.csv", "time,id,dir,flow\n" + "".join(f"2024-03-04 {row}\n" for row in rows))
    parsed = read_readings(path, ReadOptions(missing=[7777, "N"]))
    for readings in (parsed.readings, read_readings(path, remembered=parsed.layout).readings):
        assert readings.ids == ("7777/N", "7777/S")
        assert_array_equal(readings.values[..., 0], [[np.nan, 4], [np.nan, np.nan], [3, np.nan]])


@pytest.mark.parametrize("cell", ["", "0", "-1", "9999"])
def test_a_row_at_an_hour_that_the_clocks_skip_may_have_weather_but_no_reading(tmp_path, cell):
    rows = "".join(f"2024-03-31 0{hour}:00,{cell if hour == 2 else hour},7\n" for hour in range(5))
    readings = read(write(tmp_path / "r.csv", f"time,volume,temp\n{rows}"), timezone="Europe/Paris", missing=9999)
    assert readings.values[:, 0, 0].tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("code", "is_missing"), [(7777, True), (99998, True), (1023, True), (5000, False), (333, False)]
)
def test_a_code_that_stands_out_is_missing_unasked(code, is_missing):
    table = COUNTS.assign(a=COUNTS["a"].mask(COUNTS.index % 20 == 3, code))
    parsed = read_readings(table)
    assert parsed.readings.mask.sum() == len(LONG) - 5 * is_missing
    assert read_readings(table[:5], remembered=parsed.layout).readings.mask.sum() == 10 - is_missing
    assert read(table, missing="none").mask.all()
    assert read(COUNTS.assign(a=code)).mask.all()

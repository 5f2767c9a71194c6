"""Stamps that lie minutes off the grid, in readings and in weather."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import samples
from citycast import CitycastError
from citycast.io.covariates import read_covariates
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings
from samples import assert_holds, read, write

COUNTS = samples.counts([f"p{number}" for number in range(12)], steps=60)
LONG = samples.long(COUNTS)


def polled(earliest, latest, unit="s", seed=0):
    late = np.random.default_rng(seed).integers(earliest, latest + 1, len(LONG))
    return LONG.assign(time=LONG["time"] + pd.to_timedelta(late, unit))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("jitter", [(-400, 400), (0, 420), (-6, 6, "min")])
def test_stamps_near_the_grid_are_rounded_unasked(jitter, seed):
    table = polled(*jitter, seed=seed)
    assert_holds(read(table), COUNTS)
    assert_holds(read(table, freq="30min"), COUNTS)
    assert_holds(read(table[table["id"] == "p3"]), COUNTS[["time", "p3"]])


def test_stamps_all_over_a_step_go_to_the_one_they_fall_in_once_it_is_given():
    with pytest.raises(CitycastError, match="--freq"):
        read(polled(0, 1799))
    assert_holds(read(polled(0, 1799), freq="30min"), COUNTS)
    assert_holds(read(polled(1, 1800), freq="30min", stamp="end"), COUNTS)
    assert_holds(read(polled(-899, 899), freq="30min", rounding="nearest"), COUNTS)


def test_sensors_that_each_keep_their_own_minute_are_a_question():
    table = LONG.assign(time=LONG["time"] + pd.to_timedelta(2 * LONG["id"].str[1:].astype(int), "min"))
    with pytest.raises(CitycastError, match="--freq 30min to round them, or --freq 2min"):
        read(table)
    assert_holds(read(table, freq="30min"), COUNTS)


def test_a_regular_table_is_never_rounded_unasked():
    assert read(LONG.sample(frac=0.2, random_state=0)).step == pd.Timedelta("30min")
    with pytest.raises(CitycastError, match=r"step of 30 min.*--resample 1h"):
        read(LONG, freq="1h")
    with pytest.raises(CitycastError, match=r"step of 30 min.*Leave that out"):
        read(LONG, freq="20min")


def test_trips_are_no_readings():
    starts = pd.Timestamp("2024-03-04") + pd.to_timedelta(np.random.default_rng(0).integers(0, 86_400, 900), "s")
    with pytest.raises(CitycastError, match="citycast demand"):
        read(pd.DataFrame({"time": starts, "duration": np.arange(900) % 77}))


def test_a_model_rounds_even_a_single_poll():
    layout = read_readings(polled(-400, 400)).layout.model_copy(update={"freq": "30 min"})
    poll = pd.DataFrame({"time": ["2024-01-05 08:27"], "id": "p1", "value": 3})
    assert read_readings(poll, remembered=layout).readings.times.tolist() == [pd.Timestamp("2024-01-05 08:30")]


def test_polls_keep_their_instants_as_the_clocks_go_back():
    times = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Paris")
    table = pd.DataFrame({"time": times + pd.to_timedelta(np.resize([200, -250, 30], 12), "s"), "a": range(12)})
    assert_holds(read(table), table.assign(time=times))


@pytest.mark.parametrize("minute", [0, 51])
def test_a_special_report_is_averaged_with_the_routine_one_before_it(minute):
    routine = pd.date_range(f"2024-03-04 00:{minute:02}", periods=20, freq="h")
    special = routine[[3, 7, 7, 12]] + pd.to_timedelta([23, 10, 41, 50], "min")
    weather = pd.DataFrame({"time": routine.append(special), "temp": [10] * 20 + [12, 13, 13, 9999]})
    (found,) = read_covariates(weather, ReadOptions())
    assert found.times.tolist() == routine.tolist()
    assert_array_equal(found.values[:, 0], [*[10] * 3, 11, *[10] * 3, 12, *[10] * 12])
    (later,) = read_covariates(weather.iloc[[7, 21, 22, 8]], ReadOptions(), {"temp": "1 h"})
    assert later.times.tolist() == routine[7:9].tolist()


def test_weather_takes_the_readings_words_for_missing_but_not_their_numbers(tmp_path):
    path = write(tmp_path / "w.csv", "time,rain\n2024-03-04,0\n2024-03-05,T\n2024-03-06,2\n")
    with pytest.raises(CitycastError, match="--missing T"):
        read_covariates(path, ReadOptions())
    assert_array_equal(read_covariates(path, ReadOptions(missing=("0", "T")))[0].values[:, 0], [0, np.nan, 2])


def test_weather_of_several_places_is_not_averaged_and_its_refusal_names_no_idle_flag():
    weather = pd.DataFrame({"time": COUNTS["time"].repeat(2), "temp": [3, 4] * 60})
    with pytest.raises(CitycastError, match=r"two readings.*a column id") as refusal:
        read_covariates(weather, ReadOptions())
    assert "--" not in str(refusal.value) + "".join(refusal.value.__notes__)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import samples
from citycast import CitycastError
from citycast.core.clock import zone_at
from samples import assert_holds, read, write


def across(day, zone="Europe/Paris", ids="ab"):
    """Five-minute readings through the night of a clock change."""
    return samples.wide(np.arange(72.0 * len(ids)).reshape(72, -1), ids, "5min", pd.Timestamp(day, tz=zone))


def naive(table):
    return table.assign(time=table["time"].dt.tz_localize(None))


@pytest.mark.parametrize(
    ("day", "zone"),
    [
        ("2024-03-31", "Europe/Paris"),
        ("2024-10-27", "Europe/Paris"),
        ("2023-11-05", "America/Denver"),
        ("2024-04-07", "Chile/Continental"),
    ],
)
def test_offsets_across_a_clock_change_need_no_flag(tmp_path, day, zone):
    table = across(pd.Timestamp(day) - pd.Timedelta("2h"), zone)
    samples.long(table).to_csv(tmp_path / "r.csv", index=False)
    for index, half in enumerate((table.iloc[:12], table.iloc[12:])):
        half.to_csv(tmp_path / f"{index}.csv", index=False)
    for readings in (read(tmp_path / "r.csv"), read([tmp_path / "0.csv", tmp_path / "1.csv"])):
        assert_holds(readings, table)
        assert list(map(str, readings.times)) == list(map(str, table["time"]))


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("arrange", [lambda t: t, lambda t: t.iloc[::-1], lambda t: t.melt("time", var_name="id")])
def test_local_times_in_a_named_zone(day, arrange):
    assert_holds(read(arrange(naive(across(day))), timezone="Europe/Paris"), across(day))


def test_without_a_zone_the_skipped_hour_is_missing_and_the_repeated_one_averaged(capsys):
    spring = read(naive(across("2024-03-31")))
    assert np.flatnonzero(~spring.listed).tolist() == list(range(24, 36))
    autumn = naive(across("2024-10-27"))
    for table in (autumn, samples.long(autumn)):
        assert_holds(read(table), autumn.groupby("time", as_index=False).mean())
        assert "from 2024-10-27 02:00 occurs twice" in capsys.readouterr().err
    with pytest.raises(CitycastError, match="two readings"):
        read(autumn.assign(time=autumn["time"] + pd.Timedelta(days=1)))
    with pytest.raises(CitycastError, match="not in order"):
        read(samples.long(autumn), timezone="Europe/Paris")


def test_a_time_that_the_clocks_skip_may_only_be_empty_or_zero():
    table = samples.wide([1, 2, 0, 4], "a", "1h", "2024-03-31")
    assert read(table, timezone="Europe/Paris").values.ravel().tolist() == [1, 2, 4]
    with pytest.raises(CitycastError, match="row 3: 2024-03-31 02:00:00 does not exist"):
        read(table.assign(a=5), timezone="Europe/Paris")


@given(
    seed=st.integers(0, 999),
    freq=st.sampled_from(["1min", "5min", "15min", "1h"]),
    late=st.booleans(),
    long=st.booleans(),
)
def test_stamps_a_few_seconds_off(seed, freq, late, long):
    table = samples.speeds(steps=40, freq=freq)
    rows = samples.long(table) if long else table
    off = np.random.default_rng(seed).uniform(0 if late else -8, 8, len(rows))
    assert_holds(read(rows.assign(time=rows["time"] + pd.to_timedelta(off.round(3), "s"))), table)


@pytest.mark.parametrize("unit", [1, 10**3, 10**9])
def test_unix_times_are_in_utc(tmp_path, unit):
    path = write(tmp_path / "r.csv", f"timestamp,a\n{1_704_067_200 * unit},1\n{1_704_069_000 * unit},2\n")
    assert read(path, timezone="Europe/Paris").times[0].isoformat() == "2024-01-01T01:00:00+01:00"


def test_stamps_at_the_end_of_an_interval():
    table = samples.speeds(steps=30)
    ends = table.assign(time=table["time"] + pd.Timedelta("30min"))
    assert_holds(read(ends, stamp="end"), table)
    assert_holds(read(ends.rename(columns={"time": "interval end"})), table)
    last_minute = table.assign(time=table["time"] + pd.Timedelta("29min"))
    assert_holds(read(last_minute, stamp="end"), table)
    assert_holds(read(last_minute, stamp="start"), last_minute)


def test_a_model_remembers_end_stamps_for_tables_like_its_own(table, fitted):
    ends = table.assign(time=table["time"] + pd.Timedelta("30min")).rename(columns={"time": "logged"})
    model = samples.fit(ends, samples.chain(), stamp="end", **samples.SPLIT)
    for recent in (ends, table):
        pd.testing.assert_frame_equal(model.predict(recent), fitted.predict(table))


def test_one_file_settles_the_date_order_of_the_others(tmp_path):
    paths = [write(tmp_path / f"{day}.csv", f"time,a\n{day}/03/2016,{day}\n") for day in (11, 12, 13)]
    assert_holds(read(paths), samples.wide([11, 12, 13], "a", "1D", "2016-03-11"))
    with pytest.raises(CitycastError, match="--date-order"):
        read(paths[:2])


def test_a_date_and_an_hour(tmp_path):
    for first in (0, 1):
        text = "date,hour,count\n" + "".join(f"2024-01-01,{hour + first},{hour}\n" for hour in range(24))
        assert_holds(read(write(tmp_path / "r.csv", text)), samples.wide(np.arange(24), ["count"], "1h"))


def test_rows_of_weekdays_only(tmp_path):
    np.savetxt(tmp_path / "V.csv", np.arange(12).reshape(6, 2) + 0.5, delimiter=",")
    readings = read(tmp_path / "V.csv", start="2012-05-03 12:00", freq="12h", weekdays=True)
    assert readings.times[readings.listed].strftime("%a%H").tolist() == [
        "Thu12",
        "Fri00",
        "Fri12",
        "Mon00",
        "Mon12",
        "Tue00",
    ]
    assert readings.values[readings.listed, 1, 0].tolist() == [1.5, 3.5, 5.5, 7.5, 9.5, 11.5]


@pytest.mark.parametrize("stray", ["2099-01-01", "1970-01-01", "2042-01-01", "9999-12-31"])
def test_one_stray_stamp_is_refused_however_small_the_grid(stray):
    table = samples.speeds(["a"], 48, "1h").astype({"time": str})
    table.loc[48] = stray, 1
    with pytest.raises(CitycastError, match=f"nothing lies between.*{stray}"):
        read(table)


@pytest.mark.parametrize(
    ("place", "zone"), [((34.1, -118.2), "America/Los_Angeles"), ((33.4, -112.1), "America/Phoenix"), ((0, 0), "None")]
)
def test_coordinates_give_the_time_zone(place, zone):
    assert str(zone_at(*place)) == zone


@pytest.mark.parametrize(("name", "options"), [("sensor_id", {}), ("departure", {"id_col": "departure"})])
def test_ids_that_look_like_times_of_day_are_not_the_clock(tmp_path, name, options):
    table = samples.wide(np.arange(90.0).reshape(30, 3), ["08:00", "09:00", "10:00"], "1D", pd.Timestamp("2024-01-01"))
    table.melt("time", var_name=name).rename(columns={"time": "date"}).to_csv(tmp_path / "r.csv", index=False)
    assert_holds(read(tmp_path / "r.csv", **options), table)


@pytest.mark.parametrize(("freq", "months"), [("QS", 3), ("QE", 3), ("YS", 12)])
def test_quarters_and_years_are_refused_as_what_they_are(freq, months):
    table = pd.DataFrame({"time": pd.date_range("2010-01-01", periods=12, freq=freq), "a": range(12)})
    with pytest.raises(CitycastError, match=f"a row every {months} months, and the longest calendar step"):
        read(table)

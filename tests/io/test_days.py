"""Tables whose dates and times of day stand apart: days that start late, and files of one day."""

import numpy as np
import pandas as pd
import pytest

import samples
from citycast import CitycastError
from samples import assert_holds, read, write

HOUR = pd.Timedelta("1h")
CLOCKS = [f"{hour}:00" for hour in range(24)]


def from_six(days=3):
    """Hourly readings from 06:00 to 05:00, and the date under which a timetable lists each."""
    table = samples.wide(np.arange(48.0 * days).reshape(-1, 2), "ab", "1h", "2024-03-04 06:00")
    return table, (table["time"] - 6 * HOUR).dt.strftime("%Y-%m-%d")


def listed(form, days=3):
    table, dates = from_six(days)
    hours, values = table["time"].dt.hour, table[["a", "b"]]
    clocks = hours.map("{:02}:00".format)
    if form == "columns":
        rows = [
            pd.DataFrame(table[name].to_numpy().reshape(days, 24), columns=clocks[:24].tolist()).assign(
                date=dates.unique(), id=name
            )
            for name in "ab"
        ]
        return pd.concat(rows, ignore_index=True)
    return {
        "ranges": values.assign(date=dates, hour=hours.map("{0}:00-{0}:59".format)),
        "clocks": values.assign(date=dates, time=clocks),
        "24:00": values.assign(date=dates, time=clocks.replace("00:00", "24:00")),
        "hours": values.assign(date=dates, hour=hours),
        "one column": values.assign(logged=dates + " " + clocks),
        "newest first": values.assign(date=dates, time=clocks).iloc[::-1],
        "long": values.assign(date=dates, time=clocks).melt(["date", "time"], var_name="id"),
    }[form]


@pytest.mark.parametrize(
    "form", ["ranges", "clocks", "24:00", "hours", "one column", "newest first", "long", "columns"]
)
def test_a_day_that_starts_at_six_is_a_question(form):
    with pytest.raises(CitycastError, match=r"from 06:00 through midnight to 05:00.*--day-starts 06:00"):
        read(listed(form))
    assert_holds(read(listed(form), day_starts="6:00"), from_six()[0])
    with pytest.raises(CitycastError, match="--day-starts 06:00"):
        read(listed(form), day_starts="04:00")


def test_the_dates_of_such_a_day_may_be_right_as_they_stand():
    assert read(listed("clocks"), day_starts="00:00").values[[0, 6], 0, 0].tolist() == [36, 0]


def test_a_late_day_of_end_stamps():
    table, dates = from_six()
    ends = table[["a", "b"]].assign(date=dates, time=(table["time"] + HOUR).dt.strftime("%H:%M"))
    assert_holds(read(ends, day_starts="06:00", stamp="end"), table)


@pytest.mark.parametrize("form", ["ranges", "clocks"])
def test_a_service_that_closes_at_one_is_not_taken_for_end_stamps(form):
    table = from_six()[0]
    is_open = ~table["time"].dt.hour.between(1, 5)
    with pytest.raises(CitycastError, match="--day-starts 06:00"):
        read(listed(form)[is_open])
    assert_holds(read(listed(form)[is_open], day_starts="06:00"), table.where(is_open).assign(time=table["time"])[:-5])


def test_a_sensor_that_is_off_at_night_starts_no_late_day():
    table = samples.wide(np.ones((48, 2)), "ab", "1h")
    table.loc[table["time"].dt.hour < 6, "a"] = np.nan
    assert_holds(read(table.melt("time", var_name="id").dropna()), table)


def test_a_model_remembers_when_its_days_start():
    model = samples.fit(listed("clocks", 20), day_starts="06:00")
    table = from_six(20)[0]
    for recent in (listed("clocks", 20), table, samples.long(table)):
        assert model.predict(recent, unit_check=False)["cutoff"][0] == table["time"].iloc[-1]


DAY = samples.wide(np.arange(72).reshape(3, 24).T, ["lane_a", "lane_b", "lane_c"], "1h", "2024-03-14")


def one_day(path, corner="Name", title="", labels=CLOCKS, footer=""):
    rows = [f"{name};" + ";".join(map(str, DAY[name])) + ";\n" for name in DAY.columns[1:]]
    return write(path, f"{title}{corner};{';'.join(labels)}\n" + "".join(rows) + footer)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("r.csv", {"corner": "Name  /  Date: 2024_03_14"}),
        ("2024-04-01.csv", {"corner": "14.03.2024"}),
        ("site7_03_14_2024.csv", {}),
        ("4711_20240314_0800.csv", {}),
        ("site7_2024_03_14.csv", {}),
        ("counts_20240314.csv", {"title": "Exported 2024-04-01\n"}),
        ("14_03_2024.csv", {"labels": list(map(str, range(24)))}),
        ("2024-03-14.csv", {"title": "Counts of 14/03/2024\n", "footer": "Total" + ";9" * 24 + ";\n"}),
        ("2024-03-14.csv", {"footer": ";veh" * 24 + ";\nSource: the city\n"}),
        ("r.csv", {"title": "Thursday, 14 March 2024\n"}),
    ],
)
def test_a_table_of_one_day_is_dated_by_its_header_title_or_name(tmp_path, name, parts):
    assert_holds(read(one_day(tmp_path / name, **parts)), DAY)


@pytest.mark.parametrize(
    ("name", "title"), [("r.csv", ""), ("March 2024.csv", ""), ("2024-03-15.csv", "Counts of 2024-03-14\n")]
)
def test_a_table_of_one_day_without_a_sure_date_needs_start(tmp_path, name, title):
    path = one_day(tmp_path / name, title=title)
    with pytest.raises(CitycastError, match=r"times of day.*--start"):
        read(path)
    assert_holds(read(path, start="2024-03-14"), DAY)
    assert_holds(read(path, start="2024-03-14", freq="1h"), DAY)


def test_a_folder_of_such_days_is_joined(tmp_path):
    for day in (14, 15):
        one_day(tmp_path / f"{day}.csv", corner=f"Name / Date: 2024_03_{day}")
    assert_holds(read(tmp_path), pd.concat([DAY, DAY.assign(time=DAY["time"] + 24 * HOUR)]))


def test_rows_of_weekdays_are_no_sensors():
    week = pd.DataFrame(np.ones((3, 24)), pd.Index(["Mon", "Tue", "Wed"], name="Week 10"), CLOCKS)
    with pytest.raises(CitycastError, match="Add a column of dates"):
        read(week, start="2024-03-04", freq="1h")


def test_24_numbered_columns_beside_a_date_are_a_question():
    table = samples.wide(np.arange(72).reshape(3, 24), map(str, range(24)), "1D")
    with pytest.raises(CitycastError, match="--freq 1d for sensors, or --freq 1h"):
        read(table)
    assert_holds(read(table, freq="1d"), table)
    assert_holds(read(table, freq="1h"), samples.wide(np.arange(72), ["value"], "1h"))


def test_a_blank_line_among_counted_steps_is_a_question(tmp_path):
    with pytest.raises(CitycastError, match=r"line 4: a blank line.*NaN"):
        read(write(tmp_path / "r.csv", "a\n1\n2\n\n4\n"), start="2024-01-01", freq="1h")


def test_shuffled_rows_that_happen_to_pass_midnight_are_no_late_day():
    """Three times, two rows of one date follow each other, first a late one and then an early one."""
    stamps = ["04 22:00", "04 01:00", "05 23:00", "05 02:00", "06 21:00", "06 03:00", "04 12:00", "05 12:00"]
    rows = pd.DataFrame(
        {"time": pd.to_datetime([f"2024-03-{stamp}" for stamp in stamps]), "id": "a", "value": range(8)}
    )
    readings = samples.read(rows, freq="1h")
    assert readings.values[readings.times.get_indexer(rows["time"]), 0, 0].tolist() == list(range(8))

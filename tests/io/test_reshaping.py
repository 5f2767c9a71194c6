"""Tables that are brought into a usual layout first: by their header, their dates, their path or their folder."""

import zipfile
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_datetime
from dateutil import tz

import samples
from citycast import CitycastError
from citycast.io.formats import delimited
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings
from samples import assert_holds, read, write

HOURLY = samples.wide(np.random.default_rng(0).integers(1, 900, (72, 2)), ["a", "b"], "1h", "2024-03-04")
DAYS = list(HOURLY.groupby(HOURLY["time"].dt.normalize()))


def saved(path, table, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, **how)
    return path


def by_day(table=HOURLY):
    long = samples.long(table)
    long = long.assign(date=long["time"].dt.strftime("%Y-%m-%d"), hour=long["time"].dt.hour)
    return long.pivot(index=["date", "id"], columns="hour", values="value")


def assert_read_alike_later(path, expected, **options):
    parsed = read_readings(path, ReadOptions(**options))
    assert_holds(parsed.readings, expected)
    layout = parsed.layout.model_copy(update={"freq": "1 h", "input_col": ()})
    assert_holds(read_readings(path, remembered=layout).readings, expected)
    assert_holds(read_readings(samples.long(expected)[["id", "time", "value"]], remembered=layout).readings, expected)


@pytest.mark.parametrize("parts", [("channel_1", "channel_2"), ("NB count", "SB count"), ("In", "Out")])
def test_each_lane_or_direction_of_a_site_is_a_sensor(tmp_path, parts):
    sites = [HOURLY.assign(site_id=site, a=HOURLY["a"] + site, total=9) for site in (1, 2)]
    table = pd.concat(sites).rename(columns=dict(zip("ab", parts, strict=True)))
    series = {
        f"{site}/{part}": one[column]
        for site, one in enumerate(sites, 1)
        for part, column in zip(parts, "ab", strict=True)
    }
    assert_read_alike_later(saved(tmp_path / "r.csv", table), HOURLY[["time"]].assign(**series))


def test_the_measures_of_lanes_are_not_taken_for_sensors():
    with pytest.raises(CitycastError, match="may be the one to forecast"):
        read(HOURLY.assign(id=1).rename(columns={"a": "lane_1_flow", "b": "lane_1_speed"}))


@pytest.mark.parametrize("label", ["{:02}:00 Hrs To   {:02}:00 Hrs", "{}-{}", "{:02}:00 bis {:02}:00 Uhr", "{}h-{}h"])
def test_hours_may_be_named_in_words(label):
    labels = [label.format(hour, hour + 1) for hour in range(24)]
    labels[-1] = "23:00 Hrs To Last train" if "Hrs" in label else labels[-1]
    days = by_day().set_axis(labels, axis=1)
    assert_holds(read(days.assign(TOTAL=days.sum(axis=1)).reset_index()), HOURLY)
    assert_holds(read(days.reset_index().melt(["date", "id"], var_name="time")), HOURLY)


def half_days(table, codes, name="code"):
    days, hours = by_day(table), [f"HOR{hour}" for hour in range(1, 13)]
    halves = [days.iloc[:, 12 * half : 12 * half + 12].set_axis(hours, axis=1) for half in (0, 1)]
    return pd.concat(half.assign(**{name: code}) for half, code in zip(halves, codes, strict=True)).reset_index()


@pytest.mark.parametrize(("codes", "name"), [(("AM", "PM"), "code"), (("a.m.", "p.m."), "code"), ((1, 2), "am_pm")])
def test_twelve_hours_beside_a_named_half(tmp_path, monkeypatch, codes, name):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 600)
    monkeypatch.setattr(delimited, "_BYTES_A_COLUMN", 0)
    assert_read_alike_later(saved(tmp_path / "r.csv", half_days(HOURLY, codes, name)), HOURLY)


def test_a_code_of_its_own_is_a_half_if_the_night_shows_and_else_a_question(tmp_path):
    quiet = HOURLY.assign(**{name: HOURLY[name] // np.where(HOURLY.index % 24 < 6, 20, 1) for name in "ab"})
    both = pd.concat([half_days(quiet, ("1-", "1=")), half_days(quiet, ("2-", "2="))])
    expected = quiet[["time"]].assign(**{f"{name}/{way}": quiet[name] for name in "ab" for way in "12"})
    assert_read_alike_later(saved(tmp_path / "r.csv", both), expected)
    with pytest.raises(CitycastError, match="--half-day-col code"):
        read(half_days(HOURLY, (1, 2)))
    assert_read_alike_later(saved(tmp_path / "r.csv", half_days(HOURLY, (1, 2))), HOURLY, half_day_col="code")


def test_compact_dates_are_times_and_never_values():
    table = pd.DataFrame({"Tag": [20240228, 20240229, 20240301], "Halt": "x", "Einsteiger": [1, 2, 3]})
    assert read(table).times[-1] == pd.Timestamp("2024-03-01")
    readings = read(table.assign(Erfasst=table["Tag"] + 100, id=7), time_col="Tag")
    assert readings.channels == ("Einsteiger",)


def test_an_id_may_take_two_columns_of_text():
    stops = [("L1", "Nord"), ("L1", "Sued"), ("L2", "Nord")]
    table = pd.concat(
        HOURLY[["time", "a"]].assign(Linie=line, Halt=stop, a=HOURLY["a"] + at) for at, (line, stop) in enumerate(stops)
    )
    assert read(table).ids == ("L1/Nord", "L1/Sued", "L2/Nord")


@pytest.mark.parametrize(
    ("language", "pattern"),
    [
        ("fi", "EE d LLL y HH:mm"),
        ("de", "EEEE, d. MMMM y HH:mm"),
        ("fr", "d MMM y HH:mm"),
        ("es", "d 'de' MMMM 'de' y HH:mm"),
        ("pl", "d MMMM y HH:mm"),
        ("nl", "dd-MMM-yy HH:mm"),
        ("ru", "d MMMM y HH:mm"),
    ],
)
def test_months_are_read_in_other_languages(language, pattern):
    table = samples.wide(np.arange(53), "a", "7D", "2024-01-03 08:00")
    written = [format_datetime(time, pattern, locale=language) for time in table["time"]]
    assert_holds(read(table.assign(time=written).rename(columns={"time": "Aika"})), table)


def test_a_month_is_not_known_by_its_first_letters_alone():
    assert read(pd.DataFrame({"time": ["1 marras 2024", "2 marras 2024"], "a": 1})).times[0].month == 11
    with pytest.raises(CitycastError, match="'listopad' names different months"):
        read(pd.DataFrame({"time": ["1 listopad 2024", "2 listopad 2024"], "a": 1}))


@pytest.mark.parametrize("pattern", ["%d%m%Y %H%M", "%Y年%m月%d日 %H時", "%Y%j.%H", "%a %b %d %H:%M:%S %Y"])
def test_a_time_format_is_followed_and_remembered(tmp_path, pattern):
    table = HOURLY.assign(time=HOURLY["time"].dt.strftime(pattern)).rename(columns={"time": "when"})
    assert_read_alike_later(saved(tmp_path / "r.csv", table), HOURLY, time_format=pattern)


def test_a_time_format_may_be_of_the_date_alone_or_of_the_header():
    apart = HOURLY.assign(date=HOURLY["time"].dt.strftime("%d|%m|%Y"), time=HOURLY["time"].dt.strftime("%H:%M"))
    for pattern in ("%d|%m|%Y", "%d|%m|%Y %H:%M"):
        assert_holds(read(apart, time_format=pattern), HOURLY)
    turned = HOURLY.set_index(HOURLY["time"].dt.strftime("t%Y%m%d%H"))[["a", "b"]].T.rename_axis("id")
    assert_holds(read(turned, time_format="t%Y%m%d%H"), HOURLY)
    with pytest.raises(ValueError, match="codes for the year"):
        ReadOptions(time_format="%H:%M")


@pytest.mark.parametrize("rows", [",Mill,,Park,\ntime,In,Out,In,Out\n", "time,Mill,,Park,\n,In,Out,In,Out\n"])
def test_two_rows_of_a_header_are_joined(tmp_path, rows):
    readings = read(write(tmp_path / "r.csv", rows + "2024-03-04 00:00,1,2,3,4\n2024-03-04 01:00,5,6,7,8\n"))
    assert readings.ids == ("Mill/In", "Mill/Out", "Park/In", "Park/Out")
    assert readings.values[..., 0].tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    with pytest.raises(CitycastError, match="the header has two rows"):
        read(write(tmp_path / "r.csv", rows + "00:00,1,2,3,4\n01:00,5,6,7,8\n"))


@pytest.mark.parametrize("name", ["counts_%Y%m%d.csv", "%Y/%m/%d.csv", "%Y-%m-%d/counts.csv", "year=%Y/%m/%d/part.csv"])
def test_files_of_a_day_are_dated_by_their_paths(tmp_path, name):
    for day, rows in DAYS:
        saved(tmp_path / day.strftime(name), rows.assign(time=rows["time"].dt.strftime("%H:%M")))
    assert_holds(read(tmp_path), HOURLY)


@pytest.mark.parametrize("name", ["poll-%Y-%m-%dT%H-%M.csv", "%Y%m%d/%H%M.csv"])
def test_snapshots_are_timed_by_their_paths_and_a_list_of_places_is_not(tmp_path, name):
    for time, rows in samples.long(HOURLY[:5], "count").groupby("time"):
        saved(tmp_path / time.strftime(name), rows.drop(columns="time"))
    saved(tmp_path / "sites_2024-03-04.csv", pd.DataFrame({"id": ["a", "b"], "lat": 50, "lon": [8, 8.1], "count": 2}))
    parsed = read_readings(tmp_path)
    assert_holds(parsed.readings, HOURLY[:5])
    assert "sites_" in parsed.locations.name


def test_a_sensor_may_be_named_by_its_file_or_its_folder(tmp_path):
    for name in "ab":
        saved(tmp_path / name / f"{name}.csv.gz", HOURLY[["time", name]].rename(columns={name: "count"}))
    with pytest.raises(CitycastError, match="--id-col file or --id-col folder"):
        read(tmp_path)
    for part in ("file", "folder"):
        assert_read_alike_later(tmp_path, HOURLY, id_col=part)


def test_a_folder_with_readings_takes_only_their_like_from_its_subfolders(tmp_path, capsys):
    saved(tmp_path / "now.csv", HOURLY[48:])
    saved(tmp_path / "past" / "early" / "r.csv", HOURLY[:48])
    saved(tmp_path / "out" / "forecast.csv", samples.long(HOURLY, "forecast").assign(forecast=0))
    saved(tmp_path / ".old" / "r.csv", HOURLY.assign(a=0))
    (tmp_path / "past" / "loop").symlink_to(tmp_path)
    assert_holds(read(tmp_path), HOURLY)
    assert "forecast.csv" in capsys.readouterr().err


def test_a_folder_of_archives_is_read(tmp_path):
    for day, rows in DAYS:
        with zipfile.ZipFile(tmp_path / f"{day:%d}.zip", "w") as archive:
            archive.writestr("r.csv", rows.to_csv(index=False))
    assert_holds(read(tmp_path), HOURLY)


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (tz.gettz("Europe/Berlin"), "Europe/Berlin"),
        (tz.tzoffset(None, 3600), "UTC+01:00"),
        (tz.tzutc(), "UTC"),
        (timezone(timedelta(hours=-5), "EST5"), "UTC-05:00"),
    ],
)
def test_a_zone_of_any_library_is_understood(zone, name):
    table = HOURLY.assign(time=pd.date_range("2024-03-30", periods=72, freq="h", tz="UTC").tz_convert(zone))
    parsed = read_readings(table)
    assert parsed.layout.timezone == name
    assert (parsed.readings.times == pd.DatetimeIndex(table["time"])).all()


def test_a_spacer_is_no_sensor_and_spaced_thousands_are_numbers(tmp_path):
    text = "time;a;;b\n2024-03-04;1 200;;3\n2024-03-05;1 300,5;;4\n"
    assert read(write(tmp_path / "r.csv", text)).values[..., 0].tolist() == [[1200, 3], [1300.5, 4]]


@pytest.mark.parametrize("hour", ["{}", "{}.0"])
def test_a_row_of_totals_takes_no_date_from_the_row_above(tmp_path, hour):
    rows = "".join(f"{site},2024-03-04,{hour.format(at)},1\n" for site in "ab" for at in range(24))
    readings = read(write(tmp_path / "r.csv", f"id,date,time,count\n{rows}Total,,{hour.format(552)},48\n"))
    assert readings.values.shape == (24, 2, 1)


def test_rows_that_count_steps_are_not_dated_by_the_path(tmp_path):
    path = write(tmp_path / "r_2024-03-04.csv", "time,flow\n" + "".join(f"{step},1\n" for step in range(24)))
    assert read(path, start="2024-05-01", freq="5min").times[-1] == pd.Timestamp("2024-05-01 01:55")
    with pytest.raises(CitycastError, match="no time column"):
        read(write(path, "id,flow\na,1\na,2\na,3\n"))


def test_a_title_or_units_beside_a_spacer_are_no_second_header(tmp_path):
    text = "Station,12\ntime,a,,b\n,veh,,veh\n2024-03-04,1,,2\n2024-03-05,1,,2\n"
    assert read(write(tmp_path / "r.csv", text)).ids == ("a", "b")

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import samples
from citycast import CitycastError
from samples import assert_holds, read, write

TABLE = samples.speeds(steps=60)


@pytest.mark.parametrize("name", ["r.csv", "R.CSV", "r.csv.gz", "r.csv.bz2", "r.csv.xz", "r.zip", "r.parquet"])
@pytest.mark.parametrize("layout", [TABLE, samples.long(TABLE)], ids=["wide", "long"])
def test_files_of_each_kind(tmp_path, name, layout):
    (layout.to_parquet if name.endswith("parquet") else layout.to_csv)(tmp_path / name)
    assert_holds(read(tmp_path / name), TABLE)


def test_dataframes_of_each_shape_are_read_and_left_unchanged():
    long = samples.long(TABLE)
    for frame in (
        TABLE.set_index("time"),
        TABLE.set_index("time").rename_axis(None),
        TABLE.astype(str),
        long.set_index(["id", "time"]),
        long.set_index(["id", "time"])["value"],
        long.set_axis(["ds", "unique_id", "y"], axis=1),
        long.set_axis(["timestamp", "item_id", "target"], axis=1).astype({"item_id": "category"}),
        long.set_axis(["when", "where", "what"], axis=1),
    ):
        before = frame.copy()
        assert_holds(read(frame), TABLE)
        assert frame.equals(before)


def test_several_files_join_by_id_and_time_and_may_overlap_where_they_agree():
    early, late = TABLE.iloc[:40], TABLE.iloc[30:]
    assert_holds(read([samples.long(late), early[["time", "s10", "a"]], early.drop(columns="a")]), TABLE)
    with pytest.raises(CitycastError, match=r"'b' has two readings at 2024-01-01 15:00.*only where they agree"):
        read([early, late.assign(b=1.0)])
    with pytest.raises(CitycastError, match=r"step of 30 min, and .* step of 1 h"):
        read([TABLE[["time", "a"]], TABLE[["time", "b"]].iloc[::2]])


def test_skipped_time_is_missing_time():
    readings = read(TABLE.drop(index=range(10, 25)))
    assert len(readings.times) == 60
    assert (
        np.flatnonzero(~readings.listed).tolist()
        == np.flatnonzero(~readings.mask.any(axis=1)).tolist()
        == [*range(10, 25)]
    )


def test_a_mask_column_and_further_channels(tmp_path):
    text = "time,id,flow,speed,mask,note\n2024-01-01 00:00,a,5,50,1,x\n2024-01-01 00:05,a,6,60,0,y\n"
    path = write(tmp_path / "r.csv", text)
    readings = read(path, value_col="speed")
    assert readings.channels == ("speed", "flow")
    assert_array_equal(readings.values[:, 0], [[50, 5], [np.nan, np.nan]])
    assert read(path, value_col="speed", input_col=()).channels == ("speed",)
    with pytest.raises(CitycastError, match=r"any of 'flow', 'speed'.*--value-col"):
        read(path)


def test_several_id_columns_and_a_date_beside_a_time(tmp_path):
    text = "Date,Time,site,lane,count\n" + "".join(
        f"2024-01-01,00:0{m},007,{lane},{m}\n" for m in (0, 5) for lane in (1, 2)
    )
    readings = read(write(tmp_path / "r.csv", text), id_col=["site", "lane"])
    assert (readings.ids, readings.step) == (("007/1", "007/2"), pd.Timedelta("5min"))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("71,72\n1.5,2\n3,4\n", ("71", "72")),
        ("1.5,2\n3,4\n", ("0", "1")),
        ("time,a,b\n7,1.5,2\n8,3,4\n", ("a", "b")),
    ],
)
def test_start_and_freq_date_a_table_without_times(tmp_path, text, ids):
    readings = read(write(tmp_path / "r.csv", text), start="2012-03-01", freq="5min")
    assert_holds(readings, samples.wide([[1.5, 2], [3, 4]], ids, "5min", "2012-03-01"))


def test_daily_readings_keep_to_the_local_clock():
    times = pd.date_range("2024-03-28", periods=8, freq="D", tz="Europe/Paris")
    readings = read(pd.DataFrame({"a": range(8)}, times))
    assert (readings.step, readings.times[-1]) == (pd.Timedelta(days=1), pd.Timestamp("2024-04-04"))


def test_ambiguous_dates_and_numbers_are_settled_by_a_flag(tmp_path):
    path = write(tmp_path / "r.csv", "time;a\n03/04/2016 00:00;1.234\n03/04/2016 00:05;987\n")
    with pytest.raises(CitycastError, match="--date-order"):
        read(path, decimal=",")
    with pytest.raises(CitycastError, match="--decimal"):
        read(path, date_order="dmy")
    assert_holds(read(path, date_order="dmy", decimal=","), samples.wide([[1234], [987]], "a", "5min", "2016-04-03"))


@pytest.mark.parametrize("cell", ['"1,234.5"', '"1.234,5"', "1\u00a0234.5", "1.2345e3", " 1234.5 "])
def test_numbers_that_can_be_read_in_only_one_way(tmp_path, cell):
    assert read(write(tmp_path / "r.csv", rows(0) + f"2024-01-01 00:05,{cell}\n")).values.ravel().tolist() == [
        1,
        1234.5,
    ]


def test_remarks_and_respelt_ids_are_pointed_out(capsys):
    assert_holds(read(TABLE.assign(remarks="checked", Hour=TABLE["time"].dt.hour, Total=300.0, valid="Y")), TABLE)
    assert "not sensors: 'remarks', 'Hour', 'Total'" in capsys.readouterr().err
    long = samples.long(TABLE).replace({"id": {"b": "caf\u00e9"}})
    long.loc[[long["id"].eq(name).idxmax() for name in ("007", "caf\u00e9")], "id"] = ["7", "cafe\u0301"]
    with pytest.raises(CitycastError, match=r"'007', '7' look like respellings.*--id-col id"):
        read(long)
    assert read(long, id_col="id").ids == ("007", "7", "12", "a", "caf\u00e9", "s2", "s10")
    with pytest.raises(CitycastError, match=r"'a', 'A' look like respellings.*--wide"):
        read([TABLE.iloc[:30], TABLE.iloc[30:].rename(columns={"a": "A"})])


def rows(*minutes):
    return "time,a\n" + "".join(f"2024-01-01 00:{minute:02},1\n" for minute in minutes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,a\n", "no readings"),
        ("a,b\n1,2\n3,4\n", "no time column.*--start"),
        ("time,a\n0,1\n1,2\n", "'0' is not a date and time.*--start"),
        ("time,a\n08:00,1\n08:05,2\n", "times of day, but no date.*--start"),
        ("2024-01-01 00:00,1\n2024-01-01 00:05,2\n", "Add a header"),
        (rows(0), "one time only"),
        (rows(0, 5) + "2024-01-01 00:05,2\n", "line 3: sensor 'a' has two readings at 2024-01-01 00:05, 2 and 1"),
        (rows(0, 5, 10, 17, 20, 25), "irregular.*5 min apart.*2024-01-01 00:17"),
        (rows(0, 5) + "\n \nnoon,2\n", "line 6, column 'time': 'noon'"),
        (rows(0, 5) + "2024-01-01 00:10,fast\n", "line 4, column 'a': 'fast' is not a number"),
        (rows(0, 5) + "2024-01-01 00:1", "line 4: 1 field .*cut short"),
        (rows(0, 5) + "2024-01-01 00:10+01:00,1\n", "no UTC offset"),
        (rows(0, 5, 10) + "2099-01-01 00:00,1\n", "nothing lies between 2024-01-01 00:10 and 2099"),
        ("time,Flow (veh),Avg Speed\n2024-01-01,1,2\n", "any of 'Flow \\(veh\\)', 'Avg Speed'.*--value-col"),
        ("time,id,speed,samples\n2024-01-01,x,71 mph,9\n", "column 'speed': '71 mph' is not a number"),
        ("time,a,a\n2024-01-01,1,2\n", "more than one column is named 'a'"),
        ("time,id,value\n2024-01-01,x,1\n2024-01-01,x,2\n2024-01-02,x,2\n", "'x' has two readings.*--id-col"),
        ("time,id,value\n2024-01-01,x,1\n2024-01-02,,2\n", "line 3, column 'id': the id is empty"),
        ("time,a\n2024-01-01 00:00+01:00,1\n2024-01-01 00:05+09:00,1\n", "fit no one zone.*--timezone"),
        (rows(0, 5) + "2024-01-01 00:10,1,5\n", "line 4: '5' lies beyond the header's 2 columns"),
        (rows(0, 5) + "a,time\n1,2024-01-01 00:10\n", "line 4: a second header"),
        ("time,a\n13/01/2024,1\n01/14/2024,1\n", "'01/14/2024' is not a date.*one order"),
        ("time,a\n2024-01-01 08:00 CET,1\n", "is not a date and time"),
        ("time,a\n2024-01-01 24:30,1\n", "is not a date and time"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, text, message):
    with pytest.raises(CitycastError, match=rf"r\.csv.*{message}"):
        read(write(tmp_path / "r.csv", text))


@pytest.mark.parametrize("name", ["r.csv", "r.csv.gz", "r.csv.bz2", "r.csv.xz", "r.zip", "r.parquet"])
def test_a_damaged_or_absent_file_is_explained(tmp_path, name):
    with pytest.raises(CitycastError, match="No such file"):
        read(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(range(255, 0, -1)))
    with pytest.raises(CitycastError, match=name):
        read(tmp_path / name)

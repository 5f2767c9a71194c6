"""What each column of a table is taken for: an id, a sensor, a measure, or none of these."""

import uuid

import numpy as np
import pandas as pd
import pytest

import samples
from citycast import CitycastError
from citycast.io.readings import read_readings
from samples import assert_holds, read, write

COUNTS = samples.counts(["1", "2", "3"], steps=96)
LONG = samples.long(COUNTS, "Vehicles").rename(columns={"id": "Junction"}).astype({"Junction": int})
NORTH, SOUTH, EAST = (COUNTS[name] for name in "123")
TIMES = COUNTS[["time"]]


def as_file(tmp_path, table):
    table.to_csv(tmp_path / "r.csv", index=False)
    return tmp_path / "r.csv"


@pytest.mark.parametrize("name", ["ID", "_id", "OBJECTID", "record_id", "Sr No"])
@pytest.mark.parametrize(
    "key", [lambda row: row, lambda row: 20240304001 + 10 * row, lambda row: str(uuid.UUID(int=row))]
)
def test_a_row_number_is_no_sensor_and_no_input(tmp_path, name, key):
    keyed = LONG.assign(**{name: LONG.index.map(key)})
    for table in (keyed, keyed.rename(columns={"Junction": "sensor_id"})):
        readings = read(as_file(tmp_path, table))
        assert_holds(readings, COUNTS)
        assert readings.channels == ("Vehicles",)
    assert_holds(read(COUNTS.assign(**{name: COUNTS.index.map(key)})), COUNTS)


@pytest.mark.parametrize("name", ["#", "-", "+"])
def test_a_column_named_by_a_sign_is_a_sensor_unless_it_numbers_the_rows(tmp_path, name):
    assert_holds(read(as_file(tmp_path, table := COUNTS.rename(columns={"2": name}))), table)
    rows = COUNTS.index
    for numbers in (7 * rows, -rows, rows % 48, rows.where(rows != 5), np.random.default_rng(0).permutation(96)):
        assert_holds(read(as_file(tmp_path, COUNTS.assign(**{name: numbers}))), COUNTS)


def test_a_row_number_may_have_gaps_but_an_id_may_not():
    assert_holds(read(LONG.assign(ID=LONG.index.where(LONG.index % 3 > 0))), COUNTS)
    with pytest.raises(CitycastError, match="column 'Junction': the id is empty"):
        read(LONG.assign(Junction=LONG["Junction"].mask(LONG.index == 5)))


def test_an_id_that_comes_once_in_a_snapshot_is_a_sensor():
    table = samples.speeds([str(sensor) for sensor in range(6)], steps=5)
    snapshots = [rows for _, rows in samples.long(table).groupby("time")]
    polled = [rows.assign(time=rows["time"] + pd.to_timedelta(range(6), "s")) for rows in snapshots]
    assert_holds(read(snapshots), table)
    assert_holds(read(polled), table)


def test_a_batch_for_a_model_may_have_each_sensor_once(table, fitted):
    batch = pd.DataFrame({"id": ["007", "12", "s2", "s10"], "time": table["time"][:4], "value": 50.0})
    assert read_readings(batch, remembered=fitted.fitted.layout).readings.ids == ("007", "12", "s2", "s10")


def test_the_id_is_the_column_that_tells_the_rows_of_a_time_apart():
    described = LONG.assign(town="Ely", street=LONG["Junction"].map({1: "a", 2: "b", 3: "c"}))
    assert read(described).ids == ("a", "b", "c")
    assert read(described.rename(columns={"Junction": "Camera ID"})).ids == ("1", "2", "3")
    with pytest.raises(CitycastError, match=r"two readings.*--id-col"):
        read(pd.concat([LONG.assign(arm=1), LONG.assign(arm=2, Vehicles=7)], ignore_index=True))


def test_ids_that_follow_one_another_are_a_question():
    table = TIMES.assign(device_id=np.repeat([71, 72], 48), volume=NORTH)
    with pytest.raises(CitycastError, match=r"--id-col device_id.*--skip-col device_id"):
        read(table)
    assert read(table, id_col="device_id").ids == ("71", "72")
    assert read(table, skip_col="device_id").ids == ("volume",)


@pytest.mark.parametrize(
    "others",
    [
        {"Installation ID": 1234, "Street": "Some Street", "Bike Total": SOUTH, "Speed V85 km/h": 30.5},
        {"Installation ID": 1234, "Speed V85 km/h": 30.5},
        {"Bike Total": SOUTH, "V85": 30.5},
        {"Heavy (%)": 5.5},
        {"Speed": 30.5},
    ],
)
def test_one_sites_measures_are_a_question(tmp_path, others):
    path = as_file(tmp_path, TIMES.assign(**{"Car Total": NORTH}, **others))
    with pytest.raises(CitycastError, match=r"any of 'Car Total'.*--value-col.*--wide"):
        read(path)
    readings = read(path, value_col="Car Total")
    assert readings.values[..., 0].ravel().tolist() == NORTH.tolist()
    assert "Installation ID" not in readings.channels


def test_a_count_beside_the_weather_is_one_sensor_with_inputs():
    readings = read(TIMES.assign(temp=280.5, rain_1h=0, lat=45.0, lon=-93.0, traffic_volume=NORTH))
    assert (readings.ids, readings.channels) == (("traffic_volume",), ("traffic_volume", "temp", "rain_1h"))


@pytest.mark.parametrize(
    "ids",
    [
        ["High Speed Road", "Snow Hill", "Quality Street"],
        ["Temp Site 3", "Flag Fen", "State"],
        ["Main St count", "Bridge", "Ferry"],
        ["speed_1", "speed_2", "speed_3"],
        ["North (%)", "South (%)", "East (%)"],
    ],
)
def test_sensors_may_have_a_measure_in_their_names(ids):
    table = samples.counts(ids, steps=48)
    assert_holds(read(table), table)


@pytest.mark.parametrize(
    "aside", ["1-status", "Status 2", "3_qc", "quality", "2 flag", "Temperature (°C)", "is_holiday", "capacity"]
)
def test_what_is_said_beside_the_readings_is_no_sensor(aside):
    assert_holds(read(COUNTS.assign(**{aside: COUNTS.index % 2})), COUNTS)


@pytest.mark.parametrize(
    ("total", "parts"),
    [
        ("1 (Bridge)", ["11 (inbound)", "12 (outbound)"]),
        ("10 (Bridge)", ["11 (Bridge, town side)", "12 (Bridge, river side)"]),
        ("Bridge Total", ["a", "b"]),
        ("Mill Lane", ["Mill Lane cyclists", "Mill Lane pedestrians"]),
    ],
)
def test_a_total_is_not_added_to_its_parts(tmp_path, total, parts):
    kept = TIMES.assign(**{parts[0]: NORTH, parts[1]: SOUTH.mask(SOUTH.index == 30), "Ferry": EAST})
    for position in (1, 3):
        table = kept.copy()
        table.insert(position, total, NORTH + SOUTH)
        assert_holds(read(as_file(tmp_path, table)), kept)
        assert_holds(read(table, wide=True), table)


def test_a_sum_that_no_name_explains_is_a_question():
    table = TIMES.assign(Ramp=NORTH, Upstream=SOUTH, Downstream=NORTH + SOUTH)
    with pytest.raises(CitycastError, match=r"sum of 'Ramp', 'Upstream'.*--skip-col Downstream.*--wide"):
        read(table)
    assert read(table, skip_col="Downstream").ids == ("Ramp", "Upstream")
    assert_holds(read(table, wide=True), table)
    with pytest.raises(CitycastError, match="no column 'Downsteam'"):
        read(table, skip_col="Downsteam")


def test_a_direction_is_no_total_of_other_directions():
    table = TIMES.assign(North=NORTH, South=2 * NORTH, East=3 * NORTH)
    assert_holds(read(table), table)


def test_a_model_remembers_which_columns_are_sensors(capsys):
    table = samples.counts(["in", "out"]).assign(Bridge=lambda rows: rows["in"] + rows["out"])
    for options, ids in (({}, {"in", "out"}), ({"wide": True}, {"in", "out", "Bridge"})):
        model = samples.fit(table, **options)
        capsys.readouterr()
        assert set(model.predict(table)["id"]) == ids
        assert "Warning" not in capsys.readouterr().err


def test_wide_takes_a_date_beside_a_time(tmp_path):
    path = write(tmp_path / "r.csv", "Date,Time,count,speed\n2024-01-01,00:00,1,2\n2024-01-01,00:30,3,4\n")
    assert_holds(read(path, wide=True), samples.wide([[1, 2], [3, 4]], ["count", "speed"]))


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e7])
def test_a_total_is_told_from_a_sensor_in_any_unit(scale):
    north, south, east = np.random.default_rng(0).uniform(0.5, 1.5, (3, len(TIMES))) * scale
    assert read(TIMES.assign(a=north, b=south, c=east)).ids == ("a", "b", "c")
    with pytest.raises(CitycastError, match="'c' is the sum of 'a', 'b'"):
        read(TIMES.assign(a=north, b=south, c=north + south))

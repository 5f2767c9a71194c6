import json

import pytest

import samples
from citycast import CitycastError
from citycast.io.locations import read_locations
from samples import assert_holds, read, write

TABLE = samples.speeds(steps=30)
WIDE = TABLE.assign(time=TABLE["time"].dt.strftime("%Y-%m-%dT%H:%M:%S"))
RECORDS = samples.long(WIDE, "speed").to_dict("records")
FEATURES = [
    {"type": "Feature", "properties": row, "geometry": {"type": "Point", "coordinates": [-118, 34]}} for row in RECORDS
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps([row | {"speed": str(row["speed"])} for row in RECORDS]),
        json.dumps({"success": True, "result": {"fields": [{"id": "time"}], "records": RECORDS}}),
        json.dumps(
            [{"at": {"time": row["time"]}, "id": row["id"], "fields": {"speed": row["speed"]}} for row in RECORDS]
        ),
        json.dumps(
            [{"id": one, "values": WIDE[["time"]].assign(speed=WIDE[one]).to_dict("records")} for one in samples.IDS]
        ),
        json.dumps({"type": "FeatureCollection", "features": FEATURES}),
        json.dumps(WIDE.to_dict("list")),
        TABLE.to_json(orient="table", index=False),
        TABLE.set_index("time").to_json(orient="split", date_format="iso"),
        json.dumps(
            [
                row | {"time": int(time.timestamp() * 1000)}
                for row, time in zip(WIDE.to_dict("records"), TABLE["time"], strict=True)
            ]
        ),
    ],
    ids=lambda text: "",
)
def test_records_in_their_usual_wrappings(tmp_path, text):
    readings = read(write(tmp_path / "r.json", text))
    assert_holds(readings, TABLE.assign(time=TABLE["time"].dt.tz_localize(readings.times.tz)))


def test_lines_whose_records_leave_out_what_is_missing(tmp_path):
    gappy = WIDE.assign(a=WIDE["a"].mask(WIDE.index < 20))
    lines = (json.dumps({key: cell for key, cell in row.items() if cell == cell}) for row in gappy.to_dict("records"))
    assert_holds(read(write(tmp_path / "r.jsonl", "\r\n".join(lines) + "\n\n")), gappy.assign(time=TABLE["time"]))


def test_a_folder_of_records_leaves_out_other_json(tmp_path, capsys):
    for name, content in {"a": RECORDS[:99], "b": RECORDS[99:], "settings": {"theme": "dark"}}.items():
        write(tmp_path / f"{name}.json", json.dumps(content))
    assert_holds(read(tmp_path), TABLE)
    assert "Left out" not in capsys.readouterr().err


def test_points_in_geojson_are_locations(tmp_path):
    path = write(tmp_path / "p.geojson", json.dumps({"type": "FeatureCollection", "features": FEATURES}))
    assert read_locations(path).points.tolist() == [[34, -118]] * 6


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.json", json.dumps(RECORDS)[:-9], "Cannot read"),
        ("r.jsonl", '{"time": 1}\n{"time": }', "line 2"),
        ("r.json", "[1, 2]", "not a list of records"),
        ("r.json", "[]", "no readings"),
        ("r.json", "[" * 100_000, "Cannot read"),
        ("r.json", json.dumps({"cars": RECORDS, "bikes": RECORDS}), r"Pick one, as in '.*::bikes'"),
        ("r.json", WIDE.set_index("time").to_json(), "orient='records'"),
    ],
    ids=lambda text: "",
)
def test_what_is_no_table_is_refused(tmp_path, name, text, cause):
    with pytest.raises(CitycastError, match=cause):
        read(write(tmp_path / name, text))

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from hypothesis import given, strategies as st

import samples
from citycast import CitycastError, count_trips, write_table
from citycast.io.writers import workbook
from citycast.io.writers.geometry import areas_of

IDS = ["007", "=1+1", "http://a.example", 'é "x"\n']
PLACES = samples.places(IDS[:3])


def rows(times="2024-01-01 08:30", **columns):
    values = {"step": 1, "forecast": np.float32([61.3, 2, np.nan, 0]), "open": [True, False] * 2}
    return pd.DataFrame(
        {"id": IDS, "time": pd.Timestamp(times) if isinstance(times, str) else times} | values | columns
    )


def cells(path):
    return [[cell.value for cell in row] for row in openpyxl.load_workbook(path).active]


def layer(path, name="forecast"):
    """A layer's type, system and rows, as the standard says to read them."""
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA application_id").fetchone() == (0x47504B47,)
        about = "SELECT geometry_type_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?"
        table = pd.read_sql(f'SELECT * FROM "{name}"', connection)
        shapes = [blob and shapely.from_wkb(blob[8 + 32 * (blob[3] >> 1 & 1) :]) for blob in table["geom"]]
        return *connection.execute(about, [name]).fetchone(), table.assign(geom=shapes)


def features(path):
    return json.loads(path.read_text(encoding="utf-8"))["features"]


def test_excel_has_real_dates_and_text_stays_text(tmp_path):
    write_table([rows()[:1], rows()[1:]], path := tmp_path / "f.xlsx")
    header, *found = cells(path)
    assert header == list(rows()) and [row[0] for row in found] == IDS
    assert found[0][1:] == [datetime(2024, 1, 1, 8, 30), 1, 61.3, True] and found[2][3] is None
    assert {(cell.data_type, cell.hyperlink) for cell in openpyxl.load_workbook(path).active["A"]} == {("s", None)}


def test_excel_tells_apart_the_hour_that_comes_twice(tmp_path):
    write_table(rows(pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Paris")), tmp_path / "f.xlsx")
    found = [(row[1].hour, row[-1]) for row in cells(tmp_path / "f.xlsx")[1:]]
    assert found == [(1, "+02:00"), (2, "+02:00"), (2, "+01:00"), (3, "+01:00")]


def test_too_many_rows_for_excel_are_refused_before_they_are_forecast(tmp_path, monkeypatch, cli, road, table):
    monkeypatch.setattr(workbook, "_MOST_ROWS", 5)
    with pytest.raises(CitycastError, match="Excel holds 5"):
        write_table([rows(), rows()], tmp_path / "f.xlsx")
    road.save(tmp_path / "m.citycast")
    table.to_csv(tmp_path / "r.csv", index=False)
    monkeypatch.delattr("citycast.decisions.backtests.Backtest.chunks")
    status, _, said = cli("backtest", tmp_path / "m.citycast", tmp_path / "r.csv", "--out", tmp_path / "f.xlsx")
    assert status == 1 and "Excel holds 5" in said and not (tmp_path / "f.xlsx").exists()


@given(st.lists(st.tuples(st.text(), st.floats(width=32)), max_size=5))
def test_json_gives_back_any_text_and_number(tmp_path_factory, pairs):
    table = pd.DataFrame(pairs, columns=["id", 'a "b"']).astype({"id": str, 'a "b"': np.float32})
    write_table(table, path := tmp_path_factory.getbasetemp() / "any.json")
    found = json.loads(path.read_bytes(), parse_constant=pytest.fail)
    assert [row["id"] for row in found] == [text for text, _ in pairs]
    for row, (_, number) in zip(found, pairs, strict=True):
        assert np.float32(row['a "b"']) == number if np.isfinite(number) else row['a "b"'] is None


def test_json_lines(tmp_path):
    write_table(rows("2024-01-01 08:30+01:00"), tmp_path / "f.jsonl")
    assert (tmp_path / "f.jsonl").read_text(encoding="utf-8").splitlines()[1] == (
        '{"id":"=1+1","time":"2024-01-01T08:30:00+01:00","step":1,"forecast":2.0,"open":false}'
    )


def test_geojson_has_points_and_says_which_places_have_none(tmp_path, capsys):
    write_table(rows(), tmp_path / "f.geojson", locations=PLACES)
    found = features(tmp_path / "f.geojson")
    assert found[1]["geometry"] == {"type": "Point", "coordinates": [-117.99, 34.01]} and found[3]["geometry"] is None
    assert [one["properties"]["id"] for one in found] == IDS
    assert "no coordinates: 'é" in capsys.readouterr().err
    with pytest.raises(CitycastError, match="--locations"):
        write_table(rows(), tmp_path / "f.geojson")


def test_a_geopackage_keeps_its_other_layers(tmp_path):
    pytest.importorskip("pyogrio")
    path = tmp_path / "city.gpkg"
    write_table(samples.chain(IDS[:3]), f"{path}::edges", locations=PLACES)
    for _ in range(2):
        write_table([rows("2024-01-01 08:30+01:00")] * 2, path, locations=PLACES)
    kind, system, table = layer(path)
    assert (kind, system, table["id"].tolist()) == ("POINT", 4326, IDS * 2)
    assert table.loc[0, ["geom", "time", "forecast"]].tolist() == [
        shapely.Point(-118, 34),
        "2024-01-01T07:30:00.000Z",
        61.3,
    ]
    assert layer(path, "edges")[2]["geom"][0] == shapely.LineString([(-118, 34), (-117.99, 34.01)])
    (tmp_path / "city.gpkg-wal").touch()
    with pytest.raises(CitycastError, match="open in another program"):
        write_table(rows(), path, locations=PLACES)


def test_projected_places_go_only_in_a_geopackage(tmp_path):
    pytest.importorskip("pyogrio")
    places = pd.DataFrame({"id": IDS, "x": 500_000 + np.arange(4), "y": 4_000_000})
    with pytest.raises(CitycastError, match=r"Write a \.gpkg"):
        write_table(rows(), tmp_path / "f.geojson", locations=places)
    write_table(rows(), tmp_path / "f.gpkg", locations=places)
    _, system, table = layer(tmp_path / "f.gpkg")
    assert system != 4326 and table["geom"][0] == shapely.Point(500_000, 4_000_000)


@pytest.mark.parametrize("ending", ["xlsx", "json", "geojson", "gpkg"])
def test_a_write_that_fails_leaves_the_earlier_file(tmp_path, ending):
    def failing():
        yield rows()
        raise CitycastError("no more")

    pytest.importorskip("pyogrio")
    write_table(rows()[:0], path := tmp_path / f"f.{ending}", locations=PLACES)
    before = path.read_bytes()
    with pytest.raises(CitycastError, match=r"^no more$"):
        write_table(failing(), path, locations=PLACES)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("ending", ["gpkg", "parquet"])
def test_later_chunks_get_the_types_of_the_first(tmp_path, ending):
    pytest.importorskip("pyogrio")
    write_table([rows(more=0.5), rows(more=3)], path := tmp_path / f"f.{ending}", locations=PLACES)
    assert (layer(path)[2] if ending == "gpkg" else pd.read_parquet(path))["more"].tolist() == 4 * [0.5] + 4 * [3]
    with pytest.raises(CitycastError, match=r"one type.*more"):
        write_table([rows(more=3), rows(more=0.5)], path, locations=PLACES)


def test_a_model_places_its_sensors_groups_and_routes(tmp_path, cli, road, table):
    road.save(model := tmp_path / "m.citycast")
    table.to_csv(readings := tmp_path / "r.csv", index=False)
    members = samples.write(tmp_path / "g.csv", "group,id\nA,12\nA,007\n")
    route = samples.write(tmp_path / "w.csv", "route,id\nA,12\nA,007\n")
    moved = samples.write(tmp_path / "l.csv", "id,lat,lon\n007,35,-119\n")
    for flags, shape in [
        ([], "POINT (-118 34)"),
        (["--locations", moved], "POINT (-119 35)"),
        (["--groups", members], "MULTIPOINT (-118 34, -117.99 34.01)"),
        (["--routes", route], "LINESTRING (-117.99 34.01, -118 34)"),
    ]:
        assert cli("predict", model, readings, *flags, "--out", tmp_path / "f.geojson")[0] == 0
        assert shapely.geometry.shape(features(tmp_path / "f.geojson")[0]["geometry"]) == shapely.from_wkt(shape)


def test_a_demand_folder_gives_its_regions(tmp_path, cli):
    random = np.random.default_rng(0)
    trips = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3000, freq="min")})
    trips = trips.assign(lat=random.uniform(40, 40.02, 3000), lon=random.uniform(-74, -73.98, 3000))
    count_trips(trips, folder := tmp_path / "demand", freq="1h", grid="2x2")
    assert cli("inspect", folder, "--out", tmp_path / "f.geojson")[0] == 0
    regions = {one["properties"]["id"]: one["geometry"] for one in features(folder / "regions.geojson")}
    assert {one["properties"]["id"]: one["geometry"] for one in features(tmp_path / "f.geojson")} == regions


def test_outlines_have_their_holes_and_islands():
    rings = [
        np.array(shapely.box(*corners).exterior.coords).tolist()
        for corners in ((0, 0, 4, 4), (1, 1, 2, 2), (5, 5, 6, 7))
    ]
    area = areas_of({"a": rings})["a"]
    assert (area.geom_type, area.area, area.is_valid) == ("MultiPolygon", 17, True)


def test_a_file_that_is_read_from_a_subfolder_is_not_overwritten(tmp_path, cli):
    (tmp_path / "2024").mkdir()
    samples.speeds(steps=30).to_csv(path := tmp_path / "2024" / "a.csv", index=False)
    status, _, said = cli("inspect", tmp_path, "--out", path)
    assert status == 1 and "also an input" in said

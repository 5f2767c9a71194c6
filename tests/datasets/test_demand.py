"""A small city of 3 by 4 cells, each 0.01 degrees on a side, worked out on paper."""

import json
import zipfile

import h3
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapefile
import shapely
from hypothesis import given, strategies as st

import citycast
import samples
from citycast import CitycastError, count_trips
from citycast.datasets.demand import lookup, regions
from citycast.io.formats import delimited
from samples import read, write

CITY = {"freq": "1h", "bbox": "-74,40.7,-73.96,40.73", "grid": "3x4"}


def centre(row, column):
    return -74 + (column + 0.5) / 100, 40.7 + (row + 0.5) / 100


def trips(days=3, start="2024-01-11", each_hour=60, seed=0):
    random, count = np.random.default_rng(seed), days * 24 * each_hour
    times = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, days * 86_400, count)), "s")
    lon, lat = random.uniform((-74, 40.7), (-73.9601, 40.7299), (count, 2)).round(4).T
    return pd.DataFrame({"pickup_datetime": times, "lat": lat, "lon": lon})


def expected_counts(table):
    """By whole ten-thousandths of a degree, with no floating point at the edges."""
    row, column = (
        np.rint(1e4 * table[name] - low).astype(int) // 100 for name, low in (("lat", 407_000), ("lon", -740_000))
    )
    return pd.crosstab(table["pickup_datetime"].dt.floor("h"), "r" + row.astype(str) + "c" + column.astype(str))


def counts(folder, name="demand.csv"):
    return pd.read_csv(folder / name, index_col="time", parse_dates=True)


def links(folder, name):
    return {(a, b): weight for a, b, weight in pd.read_csv(folder / name).itertuples(index=False) if a < b}


def geojson(path, *features, **more):
    listed = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": own} for shape, own in features
    ]
    return write(path, json.dumps({"type": "FeatureCollection", "features": listed, **more}))


@given(
    seed=st.integers(0, 99),
    name=st.sampled_from(["t.csv", "t.csv.gz", "t.zip", "t.parquet"]),
    columns=st.sampled_from(
        [
            ["Date/Time", "Lat", "Lon"],
            ["tpep_pickup_datetime", "pickup_latitude", "pickup_longitude"],
            ["started_at", "start_lat", "start_lng"],
        ]
    ),
    dates=st.sampled_from(
        [None, "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d %b %Y %H:%M:%S"]
    ),
    european=st.booleans(),
    shuffled=st.booleans(),
)
def test_every_trip_is_counted_once_however_it_is_saved(
    tmp_path_factory, seed, name, columns, dates, european, shuffled
):
    table, folder = trips(seed=seed, each_hour=20), tmp_path_factory.mktemp("trips")
    saved = (table.sample(frac=1, random_state=0) if shuffled else table).set_axis(columns, axis=1)
    if name.endswith("parquet"):
        saved.to_parquet(folder / name, index=False)
    else:
        saved.to_csv(folder / name, index=False, date_format=dates, sep=",;"[european], decimal=".,"[european])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 20_000)
        patch.setattr(delimited, "_BYTES_A_COLUMN", 0)
        result = count_trips(folder / name, folder / "out", **CITY)
    assert (result.counted, result.rows) == (len(table), len(table))
    assert np.array_equal(counts(folder / "out"), expected_counts(table))


def test_every_row_is_accounted_for_and_edges_go_to_the_north_and_east(tmp_path, cli):
    rows = [
        "40.7,-74",
        "40.71,-73.99",
        "40.73,-73.99",
        "40.71,-73.96",
        "51,0",
        "0,0",
        ",",
        "north,-74",
        "40.71,-73.99,x,y",
    ]
    text = "time,lat,lon\n" + "".join(f"2024-01-01 00:30,{row}\n" for row in rows)
    text += "someday,40.7,-74\n\n2024-01-01 02:30,40.7,-74\n2088-01-01 00:00,40.7,-74\n2024-01-01 0"
    flags = [f"--{key}={value}" for key, value in CITY.items()]
    status, out, err = cli("demand", write(tmp_path / "t.csv", text), *flags, "--out", tmp_path / "out")
    assert status == 0 and "6 rows, the first at" in err and "line 7" in err
    assert [line.split(" (")[0].strip() for line in out.splitlines()[:5]] == [
        "13 rows",
        "3 counted",
        "3 outside the area",
        "1 outside the covered time",
        "6 unreadable",
    ]
    table = counts(tmp_path / "out")
    assert (table["r0c0"].tolist(), table["r1c1"].tolist(), table.to_numpy().sum()) == ([1, 0, 1], [1, 0, 0], 3)


def test_a_quiet_hour_is_zero_and_a_missing_month_is_missing(tmp_path, capsys):
    january, march = trips(start="2024-01-29"), trips(start="2024-03-01", seed=1)
    january = january[january["pickup_datetime"].dt.floor("h") != "2024-01-30 12:00"]
    for sources in ([march, january], pd.concat([january, march], ignore_index=True)):
        count_trips(sources, tmp_path, **CITY)
        readings = read(tmp_path)
        assert readings.values[36].sum() == 0 and readings.mask[:72].all() and readings.mask[-72:].all()
        assert not readings.mask[72:-72].any() and len(readings.times) == (3 + 29 + 3) * 24
        assert "missing and not 0: 2024-02-01 00:00 to 2024-02-29 23:00" in capsys.readouterr().err


def test_nights_between_daily_files_are_zero_and_a_lost_day_is_not(tmp_path):
    table = trips(days=9)
    table = table[table["pickup_datetime"].dt.hour.between(7, 19)]
    days = [day for _, day in table.groupby(table["pickup_datetime"].dt.day)]
    count_trips(days[:4] + days[5:], tmp_path, **CITY)
    total = counts(tmp_path).sum(axis=1)
    assert total["2024-01-12 03:00"] == 0 and "2024-01-15 12:00" not in total and total["2024-01-16 12:00"] > 0


def test_days_off_are_zero(tmp_path):
    table = trips(days=28, start="2024-01-01", each_hour=5)
    count_trips(table[table["pickup_datetime"].dt.day_of_week < 5], tmp_path, **CITY)
    assert counts(tmp_path).loc["2024-01-13"].shape == (24, 12)


@pytest.mark.parametrize("minute", [2, 20, 40])
def test_an_interval_that_is_only_partly_covered_is_left_out(tmp_path, minute):
    table = trips()
    part = table[table["pickup_datetime"].between(f"2024-01-11 05:{60 - minute}", f"2024-01-13 09:{minute:02}")]
    result = count_trips(part, tmp_path, **CITY)
    assert np.array_equal(counts(tmp_path), expected_counts(table).loc["2024-01-11 06:00":"2024-01-13 08:00"])
    assert result.counted + result.outside_span == len(part)
    middle = len(table) // 2 + minute  # but two files may share an interval
    assert count_trips([table[:middle], table[middle:]], tmp_path, **CITY).counted == len(table)


def test_stragglers_from_before_a_files_period_make_no_collapse(tmp_path):
    early = trips(days=1, start="2024-01-10", each_hour=1).tail(3)
    assert (
        str(count_trips(pd.concat([early, trips(each_hour=200)]), tmp_path, **CITY).times[0]) == "2024-01-11 00:00:00"
    )


def test_from_and_until(tmp_path):
    result = count_trips(trips(), tmp_path, **CITY, from_time="2024-01-12 00:10", until="2024-01-14 02:00")
    assert result.times[[0, -1]].strftime("%d %H").tolist() == ["12 01", "14 01"]


def test_files_that_hold_the_same_trips_are_caught(tmp_path):
    table = trips()
    table.to_csv(tmp_path / "a.csv", index=False)
    for other in (table, table.iloc[2000:2500], table.iloc[::2]):
        other.to_parquet(tmp_path / "b.parquet", index=False)
        with pytest.raises(CitycastError, match=r"a\.csv and .*b\.parquet hold the same trips"):
            count_trips([tmp_path / "a.csv", tmp_path / "b.parquet"], tmp_path / "out", **CITY)
    assert not (tmp_path / "out").exists()
    assert count_trips([table, table], tmp_path / "out", **CITY, keep_duplicates=True).counted == 2 * len(table)
    for different in ([table, trips(seed=1)], pd.concat([table, table])):
        assert count_trips(different, tmp_path / "out", **CITY).counted == 2 * len(table)


def test_times_with_offsets_across_a_clock_change(tmp_path):
    table = trips(start="2024-11-02")
    utc = table.assign(pickup_datetime=table["pickup_datetime"].dt.tz_localize("UTC"))
    local = utc.assign(pickup_datetime=utc["pickup_datetime"].dt.tz_convert("America/New_York").astype(str))
    for source, zone in ((utc, "America/New_York"), (local, None)):
        count_trips(source, tmp_path, **CITY, timezone=zone)
        readings = read(tmp_path)
        assert np.array_equal(readings.values[..., 0], expected_counts(table))
        assert readings.times[0].isoformat() == "2024-11-01T20:00:00-04:00"
    daily = count_trips(utc, tmp_path, **CITY | {"freq": "1d"}, timezone="America/New_York")
    assert (
        daily.times.day.tolist() == [2, 3]
        and daily.counted == utc["pickup_datetime"].between("2024-11-02 04:00Z", "2024-11-04 05:00Z").sum()
    )
    naive = count_trips(table, tmp_path, **CITY, timezone="America/New_York")
    assert len(naive.times) == 71 and "2024-11-03 01:00" not in naive.times


def test_the_three_graphs_of_the_small_city(tmp_path):
    places = {(0, 0): "ss", (0, 3): "ssSS", (2, 0): "sp", (2, 3): "p"}
    poi = pd.DataFrame(
        [(f"POINT ({x} {y})", kind) for cell, kinds in places.items() for x, y in [centre(*cell)] for kind in kinds],
        columns=["the_geom", "category"],
    )
    lines = [((0, 0), (0, 1), "A"), ((0, 2), (0, 3), "A"), ((0, 3), (2, 3), "B")]
    subway = geojson(
        tmp_path / "l.geojson",
        *((shapely.LineString([centre(*a), centre(*b)]), {"line": line}) for a, b, line in lines),
    )
    count_trips(trips(), tmp_path / "out", **CITY, poi=poi, transport=subway)
    near = links(tmp_path / "out", "neighbourhood.csv")
    assert len(near) == 9 + 8 + 12 and set(near.values()) == {1}
    assert {b for a, b in near if a == "r0c3"} == {"r1c2", "r1c3"} and ("r0c2", "r0c3") in near
    half = pytest.approx(0.5**0.5)
    assert links(tmp_path / "out", "similarity.csv") == {
        ("r0c0", "r0c3"): 1,
        ("r0c0", "r2c0"): half,
        ("r0c3", "r2c0"): half,
        ("r2c0", "r2c3"): half,
    }
    assert set(links(tmp_path / "out", "transport.csv")) == {
        ("r0c0", "r0c2"),
        ("r0c0", "r0c3"),
        ("r0c1", "r0c3"),
        ("r0c3", "r2c3"),
    }
    count_trips(trips(), tmp_path / "out", **CITY, poi=poi, most_similar=1, least_similarity=0.8)
    assert set(links(tmp_path / "out", "similarity.csv")) == {("r0c0", "r0c3")}
    assert not (tmp_path / "out/transport.csv").exists()


def test_places_and_routes_from_an_openstreetmap_extract(tmp_path):
    tags = {1: "amenity", 2: "amenity", 3: "shop", 4: "note"}
    cells = {1: (0, 0), 2: (2, 3), 3: (0, 2), 4: (2, 0)}
    nodes = {n: 'lon="{:.4f}" lat="{:.4f}"'.format(*centre(*cell)) for n, cell in cells.items()}
    text = "".join(f'<node id="{n}" {place}><tag k="{tags[n]}" v="school"/></node>' for n, place in nodes.items())
    for way, (a, b, key, value) in enumerate([(1, 4, "railway", "subway"), (1, 3, "highway", "residential")], 1):
        text += f'<way id="{way}"><nd ref="{a}"/><nd ref="{b}"/><tag k="{key}" v="{value}"/></way>'
    extract = write(tmp_path / "m.osm", f'<osm version="0.6">{text}</osm>')
    count_trips(trips(), tmp_path, **CITY, poi=extract, transport=extract)
    assert (set(links(tmp_path, "similarity.csv")), set(links(tmp_path, "transport.csv"))) == (
        {("r0c0", "r2c3")},
        {("r0c0", "r2c0")},
    )


ZONES = [
    (shapely.box(-74, 40.7, -73.99, 40.73), 7),
    (shapely.box(-73.99, 40.7, -73.97, 40.73), 12),
    (shapely.box(-73.97, 40.7, -73.96, 40.73), 7),
]


def test_zones_by_position_with_repeated_ids(tmp_path):
    table = trips()
    count_trips(
        table,
        tmp_path,
        freq="1h",
        zones=geojson(tmp_path / "z.geojson", *((shape, {"zone_id": n}) for shape, n in ZONES)),
    )
    cells = expected_counts(table)
    assert np.array_equal(
        counts(tmp_path), np.c_[cells.filter(regex="c[03]").sum(axis=1), cells.filter(regex="c[12]").sum(axis=1)]
    )


def test_taxi_records_with_zone_ids_drop_offs_and_a_shapefile_in_feet(tmp_path):
    to_feet = pyproj.Transformer.from_crs(4326, 2263, always_xy=True)
    with shapefile.Writer(tmp_path / "z") as writer:
        writer.field("OBJECTID", "N")
        writer.field("LocationID", "N")
        for index, (shape, zone) in enumerate(ZONES):
            writer.shape(shapely.transform(shape, lambda points: np.column_stack(to_feet.transform(*points.T))))
            writer.record(index, zone)
    times = trips(days=12, each_hour=10)["pickup_datetime"]
    taxis = pd.DataFrame({"tpep_pickup_datetime": times, "tpep_dropoff_datetime": times + pd.Timedelta("1h")})
    taxis.assign(PULocationID=np.resize([7, 7, 12, 264], len(times)), DOLocationID=12).to_parquet(
        tmp_path / "t.parquet"
    )
    with pytest.raises(CitycastError, match="--crs"):
        count_trips(tmp_path / "t.parquet", tmp_path / "out", freq="1h", zones=tmp_path / "z.shp")
    write(tmp_path / "z.prj", pyproj.CRS(2263).to_wkt("WKT1_ESRI"))
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        for ending in ("shp", "dbf", "shx", "prj"):
            archive.write(tmp_path / f"z.{ending}", f"zones/z.{ending}")
    for zones in ("z.shp", "z.zip"):
        result = count_trips(tmp_path / "t.parquet", tmp_path / "out", freq="1h", zones=tmp_path / zones)
        assert (result.counted, result.outside_area) == (0.75 * len(times), 0.25 * len(times))
    assert pd.read_csv(tmp_path / "out/locations.csv").iloc[1].tolist() == pytest.approx([12, 40.715, -73.98], abs=1e-4)
    readings = read(tmp_path / "out")
    assert readings.channels == ("value", "dropoffs")
    assert readings.values[1:, 1, 1].tolist() == times.dt.floor("h").value_counts().sort_index().tolist()[:-1]
    for settings, channels in (({}, 2), ({"input_col": ()}, 1), ({"value_col": "dropoffs"}, 1)):
        model = samples.fit(tmp_path / "out", model="stmgcn", **settings)
        assert len(model.fitted.preprocessor.channels) == channels and len(model.predict(tmp_path / "out")) == 6
    for names in (["pickups", "dropoffs"], ["dropoffs", "demand"]):
        both = (
            samples.fit(tmp_path / "out", value_col=names).backtest(tmp_path / "out").query("step == 1 and id == '12'")
        )
        rows = readings.times.get_indexer(both["time"].unique())
        for channel, name in enumerate(["demand", "dropoffs"]):
            assert both.loc[both["target"] == name, "actual"].tolist() == readings.values[rows, 1, channel].tolist()


def test_zones_without_shapes_keep_their_names_whatever_they_are(tmp_path):
    names = ["Station", "Total", 'Main St, "north"', "=1+1", "time"]
    table = trips()[["pickup_datetime"]].assign(zone=lambda rows: np.resize(names, len(rows)))
    count_trips(table, tmp_path / "a", freq="1h")
    count_trips(table, tmp_path / "b", regions=tmp_path / "a")
    assert sorted(read(tmp_path / "a").ids) == sorted(names)
    assert (tmp_path / "a/demand.csv").read_text() == (tmp_path / "b/demand.csv").read_text()


def test_h3_cells_are_those_of_the_library(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "_WORTH_A_RASTER", 0)
    table = trips()
    count_trips(table, tmp_path, freq="1h", bbox=CITY["bbox"], h3=8)
    totals = counts(tmp_path).sum()
    assert (
        totals[totals > 0].to_dict()
        == pd.Series(map(h3.latlng_to_cell, table["lat"], table["lon"], [8] * len(table), strict=True))
        .value_counts()
        .to_dict()
    )
    assert all(h3.are_neighbor_cells(*pair) for pair in links(tmp_path, "neighbourhood.csv"))


def test_the_raster_agrees_with_the_exact_test():
    random = np.random.default_rng(0)
    shapes = shapely.buffer(shapely.points(random.random((30, 2))), random.uniform(0.0001, 0.1, 30))
    shapes[0] = shapely.box(0, 0, 1, 1) - shapely.box(0.001, 0.001, 0.999, 0.999)
    x, y = random.uniform(-0.2, 1.2, (2, 60_000))
    inside = np.array([shapely.contains_xy(shape, x, y) for shape in shapes])
    found = regions.polygons(list(map(str, range(30))), shapes, None, "").locate(x, y)
    assert np.array_equal(found, np.where(inside.any(axis=0), inside.argmax(axis=0), -1))


def test_the_box_ignores_stray_points_and_cells_are_about_a_kilometre(tmp_path):
    table = trips()
    table.loc[:80, ["lat", "lon"]] = [[39.0, -75.5], [0, 0], [48.8, 2.3]] * 27
    result = count_trips(table, tmp_path, freq="1h")
    assert (result.outside_area, result.unreadable, result.regions) == (54, 27, 3 * 3)


def test_from_trips_to_forecasts_for_new_trips(tmp_path, capsys):
    table = trips(days=30, each_hour=20)
    old, new = (
        table[rows] for rows in (table["pickup_datetime"] < "2024-02-08", table["pickup_datetime"] >= "2024-02-08")
    )
    model = samples.fit(count_trips(old, tmp_path / "city", **CITY), model="stmgcn", horizon=1)
    assert len(model.graphs) == 2 and "from the training readings" in capsys.readouterr().err
    recent = count_trips(new, tmp_path / "recent", regions=tmp_path / "city")
    with pytest.raises(CitycastError, match=r"needs the last 168 \(7 d\)"):
        model.predict(recent)
    forecast = model.predict([tmp_path / "city", recent])
    pd.testing.assert_frame_equal(forecast, model.predict(count_trips(table, tmp_path / "all", **CITY)))
    assert set(forecast["time"]) == {pd.Timestamp("2024-02-10")} and forecast["forecast"].sum() == pytest.approx(
        20, rel=0.3
    )


def test_what_a_user_has_edited_or_counted_is_not_overwritten(tmp_path):
    count_trips(trips(), tmp_path, **CITY)
    with pytest.raises(CitycastError, match="would replace the counts"):
        count_trips(trips(), tmp_path, regions=tmp_path)
    edited = write(tmp_path / "neighbourhood.csv", (tmp_path / "neighbourhood.csv").read_text() + "r0c0,r2c3,1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CitycastError, match=r"'neighbourhood\.csv' would be overwritten"):
        count_trips(trips(), tmp_path, **CITY)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert citycast.inspect(edited.parent).summary["graphs"][0]["edges"] == 59


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bbox": "-74,40.7,-73.96"}, "not four numbers"),
        ({"bbox": "-73.96,40.7,-74,40.73"}, "west must be below east"),
        ({"bbox": "40.7,-74,40.73,-73.96"}, "swapped"),
        ({"lat_col": "lon", "lon_col": "lat"}, "swapped"),
        ({"bbox": "2,48,3,49"}, r"None of the 4,320 trips .* Most lie in the box -74,40\.7,-73\.96,40\.73"),
        ({"grid": "100000x100000"}, "past the limit"),
        ({"grid": None, "cell": "1m"}, "past the limit"),
        ({"grid": None, "h3": 15}, "past the limit"),
        ({"grid": "200x200", "freq": "1s"}, "past the limit"),
        ({"grid": "14"}, "14x10"),
        ({"cell": "1km"}, "only one of"),
        ({"freq": "7min"}, "divide a day"),
        ({"freq": None}, "--freq"),
        ({"time_col": "when"}, "no column 'when'"),
        ({"poi": pd.DataFrame({"lat": [1], "lon": [2], "type": ["a"]})}, "points of interest is in the area"),
        ({"poi": pd.DataFrame({"lat": [40.7], "lon": [-74], "what": ["a"]})}, "--poi-category"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(tmp_path, changes, message):
    with pytest.raises(CitycastError, match=message):
        count_trips(trips(), tmp_path / "out", **CITY | changes)
    assert not list(tmp_path.iterdir())


def test_an_outage_within_a_file_is_missing_whatever_the_step(tmp_path):
    table = trips(days=28, start="2024-01-01", each_hour=20)
    table = table[~table["pickup_datetime"].between("2024-01-09 06:00", "2024-01-10 20:00")]
    assert len(count_trips(table, tmp_path, **CITY).times) == 28 * 24 - 38
    assert count_trips(table, tmp_path, **CITY | {"freq": "1w"}).times.day.tolist() == [1, 15, 22]


def test_weeks_of_very_few_trips_and_days_that_close_at_night_are_kept(tmp_path):
    pilot, launch = trips(days=10, start="2024-01-01", each_hour=1), trips(days=3, each_hour=300)
    assert count_trips(pd.concat([pilot, launch]), tmp_path, **CITY).outside_span == 0
    table = trips(days=6)
    by_day = table[table["pickup_datetime"].dt.hour.between(6, 21)]
    assert count_trips(by_day, tmp_path, **CITY | {"freq": "1d"}).counted == len(by_day)


def test_stations_and_rounded_times_are_not_taken_for_the_same_trips(tmp_path):
    def fleet(seed, each_hour, rounding):
        table = trips(days=7, each_hour=each_hour, seed=seed)
        return table.assign(
            pickup_datetime=table["pickup_datetime"].dt.floor(rounding), lat=40.71, lon=table["lon"].round(2)
        )

    for kind in ((120, "min"), (20, "15min"), (4, "min")):
        assert count_trips([fleet(0, *kind), fleet(1, *kind)], tmp_path, **CITY).counted
        with pytest.raises(CitycastError, match="same trips"):
            count_trips([fleet(0, *kind), fleet(0, *kind).iloc[200:]], tmp_path, **CITY | {"freq": "1d"})


def test_what_would_pass_for_a_fall_in_demand_is_pointed_out(tmp_path, capsys):
    swapped = trips(start="2024-01-14").rename(columns={"lat": "lon", "lon": "lat"})
    assert len(count_trips([trips(), swapped], tmp_path, **CITY).times) == 72
    assert "No trip is in the area in" in capsys.readouterr().err
    count_trips([trips(days=10), trips(days=5, seed=1)], tmp_path, **CITY)
    assert "Is a file absent?" in capsys.readouterr().err
    read([count_trips(trips(days, seed=days), tmp_path / str(days), **CITY) for days in (10, 5)])
    assert "Is a file absent?" in capsys.readouterr().err


def test_a_step_that_splits_rounded_times_is_refused(tmp_path):
    table = trips().assign(pickup_datetime=lambda rows: rows["pickup_datetime"].dt.floor("15min"))
    with pytest.raises(CitycastError, match="rounded to 15 min"):
        count_trips(table, tmp_path, **CITY | {"freq": "10min"})
    assert count_trips(table, tmp_path, **CITY | {"freq": "30min"}).counted == len(table)


def test_coordinates_come_before_station_ids(tmp_path):
    zones = geojson(tmp_path / "z.geojson", *((shape, {"id": zone}) for shape, zone in ZONES))
    count_trips(trips().assign(start_station_id=12, driver_lat=0).iloc[:, ::-1], tmp_path, freq="1h", zones=zones)
    assert counts(tmp_path).sum().min() > 2000


def test_overlapping_folders_give_the_more_complete_counts(tmp_path):
    table = trips().eval("dropoff_lat = lat\ndropoff_lon = lon")
    table["dropoff_datetime"] = table["pickup_datetime"] + pd.Timedelta("20min")
    parts = table[table["pickup_datetime"] < "2024-01-12 11:57"], table[table["pickup_datetime"] >= "2024-01-12 06:00"]
    folders = [count_trips(part, tmp_path / str(index), **CITY) for index, part in enumerate(parts)]
    whole = read(count_trips(table, tmp_path / "all", **CITY))
    assert np.array_equal(read(folders).values, whole.values) and np.array_equal(
        read(folders[::-1]).values, whole.values
    )

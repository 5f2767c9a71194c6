import numpy as np
import pytest
import shapefile
import shapely

import maps
import samples
from citycast import CitycastError, Forecaster
from citycast.core.basemap import LAYERS, UNITS_A_DEGREE
from citycast.datasets import basemap
from citycast.io.locations import read_locations

PLACES = read_locations(samples.places())


def paths_of(found):
    """Each path's layer, name and points."""
    each = np.split(found.points / UNITS_A_DEGREE, found.sizes.cumsum()[:-1])
    return list(zip((LAYERS[one] for one in found.layers), found.names, each, strict=True))


def named(found):
    return sorted((layer, name) for layer, name, _ in paths_of(found) if name)


def square(west, south, size):
    return list(shapely.box(west, south, west + size, south + size).exterior.coords)


def test_an_extract_gives_streets_water_and_names_with_its_credit(tmp_path):
    found = basemap.basemap_of(maps.extract(tmp_path / "town.osm"), PLACES, None)
    expected = [("district", "Old Town"), ("motorway", "I 5"), ("spot", "Swan Lake"), ("street", "Mill Street")]
    assert named(found) == expected and found.credit == "© OpenStreetMap contributors"
    water = shapely.union_all([shapely.Polygon(ring) for layer, _, ring in paths_of(found) if layer == "water"])
    lake, sea, beyond_the_coasts_end, land = (-117.975, 34.005), (-118.02, 34.02), (-118.02, 34.065), (-118.0, 34.02)
    wet = shapely.contains_xy(water, [lake, sea, beyond_the_coasts_end, land])
    assert wet.tolist() == [True, True, True, False]


def test_geojson_and_shapefiles_go_by_their_classes_or_their_files_name(tmp_path):
    town = maps.geojson(
        tmp_path / "town.geojson",
        ({"name": "Ring", "type": "motorway"}, "MultiLineString", [[(-118, 34), (-117.9, 34)]]),
        ({"name": "Water Street"}, "LineString", [(-118, 34.01), (-117.99, 34.01)]),
        ({"name": "Docks"}, "Polygon", [square(-118, 34, 0.02), square(-117.995, 34.005, 0.01)]),
        ({}, "Point", (-118, 34)),
    )
    with shapefile.Writer(tmp_path / "lakes") as lakes:
        lakes.field("FULLNAME")
        lakes.poly([square(-117.98, 34.03, 0.01)[::-1]])
        lakes.record("Tarn")
    found = basemap.basemap_of([town, tmp_path / "lakes.shp"], PLACES, None)
    assert named(found) == [("district", "Docks"), ("motorway", "Ring"), ("spot", "Tarn"), ("street", "Water Street")]
    rings = [(layer, shapely.LinearRing(ring).is_ccw) for layer, _, ring in paths_of(found) if len(ring) > 3]
    assert rings == [("area", True), ("area", False), ("water", True)]
    assert found.points[:, 0].max() / UNITS_A_DEGREE == pytest.approx(-117.95) and not found.credit


def test_the_least_layers_are_left_out_of_a_map_that_is_too_large(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(basemap, "_MOST_PATHS", 20)
    streets = [({"name": f"S{n}"}, "LineString", [(-118, 34 + n / 1e3), (-117.99, 34 + n / 1e3)]) for n in range(30)]
    ring = {"name": "Ring", "highway": "motorway"}, "LineString", [(-118, 34), (-118, 34.05)]
    assert named(basemap.basemap_of(maps.geojson(tmp_path / "a.json", *streets, ring), PLACES, None)) == [
        ("motorway", "Ring")
    ]
    assert "no room for the layers street" in capfd.readouterr().err
    assert len(basemap.basemap_of(maps.geojson(tmp_path / "b.json", *streets), PLACES, None).sizes) == 20


@pytest.mark.parametrize(
    ("points", "places", "cause"),
    [
        ([(2.3, 48.8), (2.4, 48.9)], PLACES, "no streets, water or names near the places"),
        ([(9e5, 2e5), (9e5, 3e5)], PLACES, "not in degrees, and names no coordinate system. Save it in WGS 84"),
        ([(-118, 34), (np.nan, 34.1), (-118, 34.1)], PLACES, "a coordinate that is not a number"),
        ([(-118, 34), (-118, 34.1)], None, "--basemap needs the places' latitude and longitude"),
    ],
)
def test_a_map_that_cannot_be_drawn_is_refused(tmp_path, points, places, cause):
    with pytest.raises(CitycastError, match=cause):
        basemap.basemap_of(maps.geojson(tmp_path / "a.geojson", ({}, "LineString", points)), places, None)


def test_a_model_keeps_its_map_title_and_labels_also_through_a_warm_start(cli, table, tmp_path):
    table[:-48].to_csv(tmp_path / "early.csv", index=False)
    maps.labelled().to_csv(tmp_path / "places.csv", index=False)
    files = "--locations", tmp_path / "places.csv", "--basemap", maps.extract(tmp_path / "town.osm")
    flags = "--title", "Coast", "--horizon", 3, "--set", "fine_tune=false", "--out", tmp_path / "m"
    assert cli("fit", tmp_path / "early.csv", *files, *flags)[0] == 0
    model = Forecaster().fit(table, start_from=tmp_path / "m").fitted
    assert model.settings.task.title == "Coast" and ("district", "Old Town") in named(model.basemap)
    labels = model.locations.labels.select(["12", "new"])
    assert (labels.name, labels.road, labels.direction) == (("Río Bridge", ""), ("I-5", ""), ("S", ""))

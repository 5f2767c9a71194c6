"""Coordinates, shapes and graphs as other programs write them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shapefile
from numpy.testing import assert_array_equal

import citycast
import samples
from citycast import CitycastError
from citycast.io.formats.files import on_disk
from citycast.io.formats.pickles import read_pickled_matrix
from citycast.io.groups import read_groups, read_routes
from citycast.io.locations import read_locations
from citycast.io.shapes import read_features
from samples import write

PLACES = pd.DataFrame({"sensor_id": [1, 2, 3], "title": ["Mill", "High", "Park"], "lat": [50, 50.1, 50.2], "lon": 8})


def test_locations_are_matched_by_the_column_that_has_the_ids():
    found = citycast.inspect(samples.counts(["Park", "Mill", "High"], steps=9), locations=PLACES)
    assert found.summary["locations"]["placed"] == 3
    assert read_locations(PLACES, ids=["Park", "Mill"]).select(["Park"]).points.tolist() == [[50.2, 8]]


def test_the_named_id_stands_if_it_matches_and_a_row_number_never_does():
    assert read_locations(PLACES.assign(title=[3, 9, 8]), ids=["3", "9", "8"]).ids == ("1", "2", "3")
    numbered = PLACES.rename(columns={"sensor_id": "fid", "title": "id"})
    assert read_locations(numbered, ids=["1", "2", "3"]).ids == ("Mill", "High", "Park")


def test_a_lane_lies_where_its_site_does():
    ids = ["3/In", "3/Out", "1/In"]
    assert read_locations(PLACES, ids=ids).select(ids).points[:, 0].tolist() == [50.2, 50.2, 50]


def libcity(folder, geo):
    rows = [f"{row},state,2024-03-04T0{row // 2}:00:00Z,{row % 2},{50 + row}\n" for row in range(12)]
    write(folder / "X.dyna", "dyna_id,type,time,entity_id,traffic_speed\n" + "".join(rows))
    write(folder / "X.rel", "rel_id,type,origin_id,destination_id,cost\n0,geo,0,1,300\n")
    write(folder / "X.geo", geo)
    return citycast.inspect(folder).summary


@pytest.mark.parametrize(
    "geo",
    ["geo_id,type\n0,Point\n1,Point\n", *(f"geo_id,type,coordinates\n0,Point,{c}\n1,Point,{c}\n" for c in ("[]", ""))],
)
def test_a_libcity_folder_needs_no_coordinates(tmp_path, geo):
    summary = libcity(tmp_path, geo)
    assert summary["readings"]["sensors"] == 2
    assert summary["graphs"][0]["edges"] == 1
    assert not summary["locations"] or not summary["locations"]["placed"]


def test_a_libcity_region_may_be_several_polygons(tmp_path):
    rings = "[[[[8,50],[8.2,50],[8,50.2],[8,50]]],[[[8.3,50.3],[8.4,50.3],[8.4,50.4],[8.3,50.4],[8.3,50.3]]]]"
    summary = libcity(tmp_path, f'geo_id,type,coordinates\n0,MultiPolygon,"{rings}"\n1,Point,"[8.5, 50.5, 120]"\n')
    assert summary["locations"]["placed"] == 2
    assert read_locations(tmp_path / "X.geo").points.tolist() == [[50.2, 8.2], [50.5, 8.5]]


@pytest.mark.parametrize(
    ("page", "encoding", "name"),
    [
        *(("ANSI 1252", "cp1252", "Süd €"), ("ANSI 1250", "cp1250", "Łódź"), ("OEM 850", "cp850", "Süd")),
        *(("88591", "latin1", "Süd"), ("ISO 885915", "iso8859-15", "€"), ("65001", "utf-8", "Łódź")),
        *(("\ufeffUTF-8\r\n", "utf-8", "Łódź"), ("SJIS", "shift_jis", "東京"), ("", "utf-8", "Süd")),
    ],
)
def test_a_shapefile_s_code_page_is_understood(tmp_path, page, encoding, name):
    with shapefile.Writer(tmp_path / "s", encoding=encoding) as writer:
        writer.field("name", "C")
        writer.point(8, 50)
        writer.record(name)
    write(tmp_path / "s.cpg", page)
    assert read_features(tmp_path / "s.shp").table.text(0).tolist() == [name]
    write(tmp_path / "s.cpg", "Klingon")
    with pytest.raises(CitycastError, match=r"s\.cpg names the unknown encoding"):
        read_features(tmp_path / "s.shp")


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_is_read_with_either_line_end(tmp_path, protocol):
    matrix = np.frombuffer(b"\r\n\x80?" * 4, np.float32).reshape(2, 2)
    content = pickle.dumps([["a", "b"], {"a": 0, "b": 1}, matrix], protocol)
    for written in [content, content.replace(b"\n", b"\r\n")][: 2 if protocol < 4 else 1]:
        (tmp_path / "g.pkl").write_bytes(written)
        ids, found = read_pickled_matrix(on_disk(tmp_path / "g.pkl"))
        assert ids == ["a", "b"]
        assert_array_equal(found, matrix)


@pytest.mark.parametrize("respelt", ["NORTH", "North.", "\uff2eorth"])
def test_a_group_that_is_spelt_in_two_ways_is_refused(tmp_path, respelt):
    with pytest.raises(CitycastError, match="respellings of one group"):
        read_groups(write(tmp_path / "g.csv", f"id,group\n1,North\n2,{respelt}\n"))


def test_a_route_s_lengths_may_group_thousands_but_never_in_doubt(tmp_path):
    text = "Details;;Values\nroute;id;length\nA;1;1.250,5\nA;2;800\n"
    assert read_routes(write(tmp_path / "r.csv", text)).lengths["A"].tolist() == [1250.5, 800]
    with pytest.raises(CitycastError, match=r"decimals or thousands\. Save it") as refusal:
        read_routes(write(tmp_path / "r.csv", text.replace(",5", "")))
    assert "--decimal" not in str(refusal.value)


def test_a_sensor_named_total_keeps_its_place(tmp_path):
    (path := tmp_path / "l.csv").write_text("id,lat,lon\na,50.1,8.1\nTotal,50.2,8.2\n")
    assert read_locations(path, ids=("a", "Total")).ids == ("a", "Total")
    assert read_locations(path, ids=("a",)).ids == ("a",)


def test_metres_with_grouped_thousands_are_not_taken_for_decimals(tmp_path):
    (path := tmp_path / "l.csv").write_text('id,x,y\na,"530,100","180,200"\nb,"531,100","181,200"\n')
    with pytest.raises(CitycastError, match=r"'530,100'.*no comma"):
        read_locations(path)

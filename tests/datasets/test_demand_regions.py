"""Which regions trips are counted in, and on which clock."""

import h3
import numpy as np
import pandas as pd
import pytest
from test_demand import CITY, ZONES, counts, expected_counts, geojson, trips

import samples
from citycast import CitycastError, count_trips
from citycast.io.formats import delimited
from samples import STORED, read

WEST = "-74,40.7,-73.98,40.73"


def by_hexagon(table, resolution):
    return pd.Series(
        map(h3.latlng_to_cell, table["lat"], table["lon"], [resolution] * len(table), strict=True)
    ).value_counts()


@pytest.mark.parametrize("bbox", [None, WEST])
def test_hexagons_on_the_edge_of_the_box_are_counted_whole(tmp_path, bbox):
    table = trips()
    table["lon"] = np.random.default_rng(0).laplace(-73.98, 0.005, len(table))
    count_trips(table, tmp_path / "a", freq="1h", h3=7, bbox=bbox)
    count_trips(table, tmp_path / "b", regions=tmp_path / "a")
    for totals in (counts(tmp_path / name).sum() for name in "ab"):
        assert totals.to_dict() == by_hexagon(table, 7).reindex(totals.index, fill_value=0).to_dict()


def test_zones_on_the_edge_of_the_box_are_counted_whole(tmp_path):
    table, zones = trips(), geojson(tmp_path / "z.geojson", *((shape, {"id": n}) for n, (shape, _) in enumerate(ZONES)))
    count_trips(table, tmp_path, freq="1h", zones=zones, bbox=WEST)
    assert counts(tmp_path).sum().to_dict() == {
        "0": (table["lon"] < -73.99).sum(),
        "1": table["lon"].between(-73.99, -73.97, "left").sum(),
    }


def test_a_format_1_folder_of_clipped_hexagons_opens_and_goes_on_as_it_was_counted(tmp_path):
    earlier, table = STORED / "folder1-hexagons", trips(days=1, start="2024-01-12")
    count_trips(table, tmp_path / "a", regions=earlier)
    count_trips(table, tmp_path / "b", regions=tmp_path / "a")
    totals = counts(tmp_path / "b").sum()
    assert totals[totals > 0].to_dict() == by_hexagon(table[table["lon"] < -73.98], 7).to_dict()
    both = pd.concat([counts(earlier), counts(tmp_path / "a")])
    assert np.array_equal(read([earlier, tmp_path / "a"]).values[..., 0], both)


def rides(stations, **settings):
    """Trips from each station in turn to the next, whose names are letters."""
    table = trips(**settings).drop(columns=["lat", "lon"])
    for end, ids in (("start", np.resize(stations, len(table))), ("end", np.resize(np.roll(stations, 1), len(table)))):
        table[f"{end} station id"], table[f"{end} station name"] = ids, [chr(96 + one) for one in ids]
    return table


def test_a_new_station_is_named_and_counted(tmp_path, capsys):
    later = rides([1, 2, 10], start="2024-01-14")
    count_trips(rides([1, 2]), tmp_path / "a", freq="1h")
    result = count_trips(later, tmp_path / "b", regions=tmp_path / "a")
    assert (result.counted, result.outside_area) == (len(later), 0) and "too: '10'" in capsys.readouterr().err
    assert counts(tmp_path / "b").sum().to_dict() == dict.fromkeys(["1", "2", "10"], len(later) / 3)
    with pytest.raises(CitycastError, match=r"only others: 'a'.*--zone-col"):
        count_trips(later, tmp_path / "c", regions=tmp_path / "a", zone_col="start station name")


@pytest.mark.parametrize("floats", [["end station id"], ["start station id", "end station id"]])
def test_both_ends_of_a_trip_name_a_station_alike(tmp_path, floats):
    table = rides([1, 2])
    table.astype(dict.fromkeys(floats, float)).to_csv(tmp_path / "t.csv", index=False)
    for column, ids in ((None, ["1", "2"]), ("start station name", ["a", "b"])):
        count_trips(tmp_path / "t.csv", tmp_path / "out", freq="1h", zone_col=column)
        assert counts(tmp_path / "out", "dropoffs.csv").sum().to_dict() == dict.fromkeys(ids, len(table) / 2)


def test_the_box_holds_a_station_that_is_little_used_and_one_beyond_it_is_named(tmp_path, capsys):
    table = trips().assign(start_station_id=lambda rows: rows.index % 20)
    table.loc[2000:2004, ["lat", "start_station_id"]] = 40.745, 77
    assert count_trips(table, tmp_path / "a", freq="1h").outside_area == 0
    table.loc[3000:3002, ["lat", "start_station_id"]] = 40.8, 78
    assert count_trips(table, tmp_path / "b", regions=tmp_path / "a").outside_area == 3
    assert "3 trips from '78'" in capsys.readouterr().err


def test_a_zone_without_a_shape_is_named(tmp_path, capsys):
    zones = geojson(tmp_path / "z.geojson", *((shape, {"id": zone}) for shape, zone in ZONES))
    count_trips(rides([7, 12, 13]), tmp_path, freq="1h", zones=zones)
    assert "1,440 trips from '13'" in capsys.readouterr().err


def test_the_box_holds_places_that_come_late_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(delimited, "_BYTES_A_COLUMN", 0)
    trips().sort_values("lon").to_csv(tmp_path / "t.csv", index=False)
    assert count_trips(tmp_path / "t.csv", tmp_path / "out", freq="1h").outside_area == 0


def stamped(table, zone):
    """New York's trips, with their times as a clock in this zone shows them."""
    times = table["pickup_datetime"].dt.tz_localize("America/New_York").dt.tz_convert(zone)
    return table.assign(pickup_datetime=times.astype(str))


@pytest.mark.parametrize("zone", ["UTC", "-05:00", "Asia/Kolkata"])
@pytest.mark.parametrize("freq", ["1h", "1d"])
def test_trips_are_counted_on_the_clock_of_their_coordinates(tmp_path, zone, freq):
    table = trips(start="2024-07-01")
    count_trips(stamped(table, zone), tmp_path, **CITY | {"freq": freq})
    readings, expected = read(tmp_path), expected_counts(table).resample(freq.replace("d", "D")).sum()
    assert np.array_equal(readings.values[..., 0], expected) and (readings.local_times == expected.index).all()


def test_trips_in_utc_with_zone_ids_take_their_clock_from_the_shapes_or_the_user(tmp_path):
    table = stamped(rides([7, 12], days=14, each_hour=5), "UTC")
    zones = geojson(tmp_path / "z.geojson", *((shape, {"id": zone}) for shape, zone in ZONES))
    assert str(count_trips(table, tmp_path, freq="1h", zones=zones).times[0]) == "2024-01-11 00:00:00-05:00"
    with pytest.raises(CitycastError, match="--timezone Europe/Paris"):
        count_trips(table, tmp_path, freq="1d")
    assert samples.fit(count_trips(table, tmp_path, freq="1h", timezone="UTC")).fitted.layout.timezone == "UTC"


def test_the_offset_of_one_season_is_not_put_on_the_trips_of_another(tmp_path):
    winter, summer = (stamped(rides([1, 2], start=start), "America/New_York") for start in ("2024-01-11", "2024-07-11"))
    count_trips(winter, tmp_path / "a", freq="1h")
    assert str(count_trips(summer, tmp_path / "b", regions=tmp_path / "a").times[0]) == "2024-07-11 00:00:00-04:00"

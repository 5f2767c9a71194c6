"""Stations, the columns of drop-offs, durations, and tables that are counted already."""

import numpy as np
import pandas as pd
import pytest

from citycast import CitycastError, count_trips
from citycast.datasets.demand.binning import Binner
from citycast.io.shapes import read_outlines
from rides import PLACES, counts, rides, tables

TRIPS = rides(1, each_hour=40)
TAKEN = TRIPS["ended_at"] - TRIPS["started_at"]
SECONDS = TAKEN.dt.total_seconds()
PAIRS = (
    TRIPS.groupby([TRIPS["started_at"].dt.floor("h").rename("time"), "start_station_name", "end_station_name"])
    .size()
    .rename_axis(["time", "origin", "destination"])
    .reset_index(name="trips")
)


def by_hour(time, place):
    return pd.crosstab(time.dt.floor("h"), place.astype(str))[:24].to_numpy().tolist()


def assert_has_the_trips(folder):
    assert counts(folder).to_numpy().tolist() == by_hour(TRIPS["started_at"], TRIPS["start_station_id"])
    assert counts(folder, "dropoffs.csv").to_numpy().tolist() == by_hour(TRIPS["ended_at"], TRIPS["end_station_id"])


def test_stations_keep_their_names_and_places_whatever_a_few_rows_say(tmp_path):
    noisy = TRIPS.copy()
    noisy.loc[:20, ["start_lat", "start_lng"]], noisy.loc[30:40, "end_lat"] = 0, 52.5
    assert_has_the_trips(count_trips(noisy, tmp_path, freq="1h", stations=True).folder)
    assert pd.read_csv(tmp_path / "locations.csv").to_numpy().tolist() == [[one, *PLACES[one]] for one in (1, 2, 3)]


def test_coordinates_that_cannot_be_true_leave_the_stations_without_any(tmp_path, capsys):
    count_trips(TRIPS.assign(start_lat=5e6, end_lat=5e6), tmp_path, freq="1h", stations=True)
    assert "not kept" in capsys.readouterr().err and not (tmp_path / "locations.csv").exists()


def test_stations_must_be_named(tmp_path):
    with pytest.raises(CitycastError, match=r"names no station.*--zone-col"):
        count_trips(TRIPS.filter(regex="_at|_l"), tmp_path / "out", freq="1h", stations=True)
    assert not (tmp_path / "out").exists()


def test_columns_with_any_names_are_given_once(tmp_path):
    german = TRIPS[["ended_at", "end_station_id", "started_at", "start_station_id"]]
    german = german.set_axis(["Ende", "nach", "Beginn", "von"], axis=1)
    named = {"time_col": "Beginn", "zone_col": "von", "dropoff_time_col": "Ende", "dropoff_zone_col": "nach"}
    count_trips(german[:500], tmp_path, freq="1h", **named)
    assert_has_the_trips(count_trips(german[500:], tmp_path, append=True).folder)


def test_times_in_a_format_of_their_own_are_read_at_both_ends(tmp_path):
    odd = TRIPS.assign(**{end: TRIPS[end].dt.strftime("%H%M%S/%d%m%y") for end in ("started_at", "ended_at")})
    assert_has_the_trips(count_trips(odd, tmp_path, freq="1h", stations=True, time_format="%H%M%S/%d%m%y").folder)


def test_what_may_be_misread_is_named(tmp_path, capsys):
    sloppy = TRIPS.assign(start_lat="(52.2)", end_lat="", ended_at=TRIPS["ended_at"].where(TRIPS.index > 1))
    sloppy.loc[0, "start_station_name"] = "QUAY"
    count_trips(sloppy, tmp_path, freq="1h", zone_col="start_station_name")
    warnings = capsys.readouterr().err
    assert "'QUAY', 'Quay'" in warnings and "No station has readable" in warnings and "counts: 2 trips" in warnings


def test_the_coordinates_of_drop_offs_can_be_named(tmp_path):
    odd = TRIPS.rename(columns={"end_lat": "y2", "end_lng": "x2"})
    count_trips(odd, tmp_path / "odd", freq="1h", dropoff_lat_col="y2", dropoff_lon_col="x2")
    assert tables(tmp_path / "odd") == tables(count_trips(TRIPS, tmp_path / "usual", freq="1h").folder)
    with pytest.raises(CitycastError, match=r"no drop-off position.*--dropoff-lon-col"):
        count_trips(odd, tmp_path / "half", freq="1h", dropoff_lat_col="y2")


@pytest.mark.parametrize(
    ("column", "settings"),
    [
        ({"tripduration": SECONDS}, {}),
        ({"duration": SECONDS}, {}),
        ({"duration": SECONDS / 60}, {}),
        ({"Duration (ms)": SECONDS * 1000}, {}),
        ({"duration": SECONDS.map("{:e}".format)}, {}),
        ({"duration": TAKEN}, {}),
        ({"duration": TAKEN.astype(str).str[-8:]}, {}),
        ({"Total duration": [f"{one // 60:.0f}m {one % 60:.0f}s" for one in SECONDS]}, {}),
        ({"Dauer": SECONDS / 3600}, {"duration_col": "Dauer", "duration_unit": "h"}),
    ],
)
def test_a_duration_stands_in_for_the_end(tmp_path, column, settings):
    trips = TRIPS.drop(columns="ended_at").assign(**column)
    assert_has_the_trips(count_trips(trips, tmp_path, freq="1h", stations=True, **settings).folder)


@pytest.mark.parametrize(("duration", "message"), [(120, "--duration-unit"), ("12:30", "hours and minutes")])
def test_a_duration_in_no_clear_unit_is_a_question(tmp_path, duration, message):
    with pytest.raises(CitycastError, match=message):
        count_trips(TRIPS.drop(columns="ended_at").assign(duration=duration), tmp_path, freq="1h")


@pytest.mark.parametrize("as_text", [True, False])
def test_the_last_moment_of_an_hour_belongs_to_it(tmp_path, as_text):
    late = TRIPS.assign(started_at=TRIPS["started_at"].dt.floor("h") + pd.Timedelta("59min 59.8s"))
    count_trips(pd.concat([late, TRIPS]).astype(str if as_text else {}), tmp_path, freq="1h", stations=True)
    assert (counts(tmp_path) / 2).to_numpy().tolist() == by_hour(TRIPS["started_at"], TRIPS["start_station_id"])


def test_a_table_of_pairs_gives_the_pickups_and_the_flows_of_its_trips(tmp_path):
    result = count_trips(PAIRS, tmp_path / "pairs", freq="1h")
    count_trips(TRIPS, tmp_path / "trips", freq="1h", zone_col="start_station_name")
    assert result.counted == len(TRIPS) and counts(tmp_path / "pairs").equals(counts(tmp_path / "trips"))
    for name in ("pairs", "trips"):
        assert pd.read_parquet(tmp_path / name / "flows.parquet").to_numpy().tolist() == PAIRS.to_numpy().tolist()
    assert count_trips(PAIRS, tmp_path / "pairs", append=True).repeated == len(TRIPS)


def test_counts_under_an_unknown_name_are_a_question(tmp_path):
    pairs = PAIRS.rename(columns={"trips": "Fahrten"})
    with pytest.raises(CitycastError, match="--count-col Fahrten"):
        count_trips(pairs, tmp_path, freq="1h")
    assert count_trips(pairs, tmp_path, freq="1h", count_col="Fahrten").counted == len(TRIPS)
    assert count_trips(PAIRS, tmp_path, freq="1h", count_col="off").counted == len(PAIRS)
    with pytest.raises(CitycastError, match=r"row 1.*is no number of trips"):
        count_trips(PAIRS.assign(trips=0.5), tmp_path, freq="1h")


@pytest.mark.parametrize("regions", [{"stations": True}, {"grid": "3x2"}, {"h3": 8}])
def test_trips_are_binned_one_by_one_as_a_folder_counts_them(tmp_path, regions):
    table = counts(count_trips(TRIPS, tmp_path, freq="1h", **regions).folder)
    outlines = None if "stations" in regions else read_outlines(tmp_path / "regions.geojson")
    for binner in (Binner.of(tmp_path), Binner.of_model(list(table), outlines, pd.Timedelta("1h"), None)):
        binned = binner.bin(pd.concat([TRIPS, TRIPS[:1]]))
        found = pd.crosstab(binned["pickup_interval"][:-1], binned["pickup_region"][:-1])
        assert np.array_equal(found.reindex(columns=table.columns, fill_value=0), table)
        assert binned["fingerprint"].is_unique
        assert binner.bin(TRIPS[7:8].astype(str))["fingerprint"][0] == binned["fingerprint"][7]

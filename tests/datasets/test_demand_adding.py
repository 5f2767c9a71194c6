"""Adding trips to a demand folder."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from citycast import CitycastError, count_trips
from citycast.datasets.demand import fingerprints
from rides import counts, rides, tables
from samples import read

STORED = Path(__file__).parents[1] / "stored"
STATIONS = {"freq": "1h", "stations": True}
TRIPS = pd.concat([rides(), rides(1, "2024-01-13", stations=(1, 10, 3))], ignore_index=True)
FIRST, LAST = TRIPS[TRIPS["started_at"] < "2024-01-13"], TRIPS[TRIPS["started_at"] >= "2024-01-13"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tables(count_trips(TRIPS, tmp_path_factory.mktemp("whole"), **STATIONS).folder)


@pytest.fixture
def folder(tmp_path):
    return count_trips(FIRST, tmp_path / "folder", **STATIONS).folder


@pytest.mark.parametrize("seed", range(2))
def test_any_pieces_in_any_order_give_one_count_of_all(tmp_path, whole, seed):
    random = np.random.default_rng(seed)
    ordered = TRIPS.sort_values(random.choice(["started_at", "ended_at"]))
    edges = [0, *np.sort(random.integers(100, len(TRIPS) - 100, 2)), len(TRIPS)]
    pieces = [ordered.iloc[max(edges[at] - random.integers(0, 60), 0) : edges[at + 1]] for at in range(3)]
    on_time = [piece.sample(frac=0.95, random_state=seed) for piece in pieces]
    given = [*(on_time[at] for at in random.permutation(3)), *pieces]
    results = [count_trips(piece, tmp_path, append=True, **STATIONS) for piece in given]
    assert tables(tmp_path) == whole
    assert [one.rows for one in results] == list(map(len, given))
    assert sum(one.rows - (one.repeated or 0) for one in results) == len(TRIPS)


def test_a_day_that_is_added_twice_counts_once_in_any_format(folder, whole, tmp_path, cli):
    exact = LAST.assign(started_at=LAST["started_at"] + pd.Timedelta("700ms"))
    exact.astype({"end_station_id": float}).to_csv(tmp_path / "day.csv", index=False)
    status, printed, notes = cli("demand", tmp_path / "day.csv", "--append", "--out", folder)
    assert status == 0 and f"{len(LAST)} counted" in printed and "too: '10'" in notes
    assert count_trips(exact, folder, append=True).repeated == len(LAST)
    assert tables(folder) == whole


def test_equal_rows_and_rows_without_a_pickup_count_as_often_as_one_file_has_them(folder, tmp_path):
    day = pd.concat([LAST, LAST[:3], LAST[5:9].assign(start_station_id=None)])
    for _ in range(2):
        count_trips(day, folder, append=True)
    assert tables(folder) == tables(count_trips(pd.concat([FIRST, day]), tmp_path / "all", **STATIONS).folder)


def test_trips_of_the_folder_count_once_however_many_new_files_have_them(folder, whole):
    assert count_trips([FIRST[-200:], TRIPS], folder, append=True).repeated == 200 + len(FIRST)
    assert tables(folder) == whole


def test_an_export_whose_times_are_cut_short_is_not_counted_twice(folder, tmp_path):
    before, minutes = tables(folder), FIRST.assign(started_at=FIRST["started_at"].dt.floor("min"))
    for export in (minutes, FIRST.assign(ended_at=FIRST["ended_at"].dt.floor("2s"))):
        with pytest.raises(CitycastError, match="has these trips from 2024-01-11 to 2024-01-12"):
            count_trips(export, folder, append=True)
    assert tables(folder) == before
    with pytest.raises(CitycastError, match="hold the same trips"):
        count_trips([FIRST, minutes], tmp_path / "both", **STATIONS)
    fleet = rides(seed=1)
    fleet["started_at"] = fleet["started_at"].dt.floor("min")
    assert count_trips(fleet, folder, append=True).repeated == 0


def test_rows_whose_numbers_have_risen_are_not_taken_for_the_folders(tmp_path):
    ends = {"origin": FIRST["start_station_id"], "destination": FIRST["end_station_id"]}
    pairs = pd.DataFrame({"time": FIRST["started_at"].dt.floor("h"), **ends}).value_counts(sort=False).reset_index()
    count_trips(pairs, tmp_path, freq="1h")
    assert count_trips([pairs, pairs], tmp_path, append=True).repeated == 2 * len(FIRST)
    pairs.loc[len(pairs) - 1, "count"] += 5
    with pytest.raises(CitycastError, match="with 5 trips fewer"):
        count_trips(pairs, tmp_path, append=True)


def test_stations_of_any_name_take_more_trips(tmp_path):
    names = {1: "=A1", 2: 'a, "b"', 3: "Zoo\nNorth", 10: "007"}
    for piece in (FIRST, LAST):
        ids = {end: piece[end].map(names) for end in ("start_station_id", "end_station_id")}
        count_trips(piece.assign(**ids), tmp_path, append=True, **STATIONS)
    assert counts(tmp_path).shape[1] == 4 and counts(tmp_path).sum().sum() == len(TRIPS)


def test_another_fleet_is_added_although_rounded_times_make_its_trips_alike(tmp_path):
    fleets = [rides(1, each_hour=60, seed=seed) for seed in (1, 2)]
    fleets = [one.assign(**{end: one[end].dt.floor("15min") for end in ("started_at", "ended_at")}) for one in fleets]
    for fleet in [*fleets, fleets[1]]:
        count_trips(fleet, tmp_path, append=True, **STATIONS)
    assert counts(tmp_path).sum().sum() == 2 * 24 * 60


def test_trips_older_than_the_fingerprints_still_count_once(tmp_path, whole, monkeypatch):
    monkeypatch.setattr(fingerprints, "KEPT", 50)
    for piece in (FIRST, LAST, FIRST, LAST):
        count_trips(piece, tmp_path, append=True, **STATIONS)
    assert tables(tmp_path) == whole


def test_days_across_a_change_of_the_clocks_are_added_up_to_a_given_time(tmp_path):
    trips = rides(3, "2024-10-26")
    trips = trips.assign(**{end: trips[end].dt.tz_localize("UTC") for end in ("started_at", "ended_at")})
    for until in ("2024-10-27", "2024-10-27 12:20", "2024-10-29"):
        count_trips(trips, tmp_path / "days", append=True, until=until, **STATIONS)
    assert tables(tmp_path / "days") == tables(count_trips(trips, tmp_path / "all", until=until, **STATIONS).folder)
    assert str(read(tmp_path / "days").times.tz) == "Europe/London"


def test_an_interruption_at_any_moment_leaves_the_old_folder_or_the_new(folder, whole, tmp_path, monkeypatch):
    old, copies = tables(folder), []

    def copying(call):
        def copy_first(*arguments, **keywords):
            copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
            return call(*arguments, **keywords)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        count_trips(LAST, folder, append=True)
    is_new = ["10" in read(copy).ids for copy in copies]
    assert is_new == sorted(is_new) and 2 < sum(is_new) < len(copies) - 2
    assert [tables(copy) for copy in copies] == [whole if new else old for new in is_new]
    count_trips(LAST, copies[1], append=True)
    assert tables(copies[1]) == whole and not list(copies[1].glob(".*"))


def test_two_runs_at_once_both_count(folder, whole):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda half: count_trips(half, folder, append=True), [LAST[::2], LAST[1::2]]))
    assert tables(folder) == whole


def test_a_station_named_total_keeps_its_place(tmp_path):
    count_trips(
        FIRST.astype({"start_station_id": str, "end_station_id": str}).replace("2", "Total"), tmp_path, **STATIONS
    )
    before = pd.read_csv(tmp_path / "locations.csv", index_col="id").loc["Total"]
    count_trips(LAST, tmp_path, append=True)
    assert pd.read_csv(tmp_path / "locations.csv", index_col="id").loc["Total"].equals(before)


def test_a_corrected_station_stays_as_it_is(folder):
    stations = pd.read_csv(folder / "locations.csv").assign(latitude=lambda rows: rows["latitude"] + 0.001, docks=9)
    stations.to_csv(folder / "locations.csv", index=False)
    count_trips(LAST, folder, append=True)
    now = pd.read_csv(folder / "locations.csv")
    assert now[:3].to_numpy().tolist() == stations.to_numpy().tolist() and now["name"][3] == "New St"
    with pytest.raises(CitycastError, match=r"locations\.csv"):
        count_trips(TRIPS, folder, **STATIONS)


@pytest.mark.parametrize(
    ("trips", "settings", "message"),
    [
        (LAST, {"freq": "30min"}, "its own regions, step"),
        (LAST, {"grid": "2x2"}, "its own regions, step"),
        (LAST, {"until": "2024-01-12"}, "would cut off"),
        (LAST, {"from_time": "2024-01-13"}, "would change"),
        (LAST.filter(like="start"), {}, "has drop-offs, and none.*--dropoff-zone-col"),
        (LAST.assign(started_at=LAST["started_at"].dt.tz_localize("UTC")), {}, "have UTC offsets"),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(folder, trips, settings, message):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(CitycastError, match=message):
        count_trips(trips, folder, append=True, **settings)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_counts_that_were_edited_are_not_added_to(folder):
    counts(folder)[1:].to_csv(folder / "demand.csv")
    with pytest.raises(CitycastError, match=r"demand\.csv.*--regions"):
        count_trips(LAST, folder, append=True)


@pytest.mark.parametrize("name", ["folder1-demand", "folder1-hexagons", "folder2-stations", "folder3-stations"])
def test_a_stored_folder_keeps_its_counts_and_takes_more_once(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    before = counts(folder)
    start = before.index[-1] + before.index.diff()[-1]
    day = rides(1, start).assign(start_lat=40.71, start_lng=-73.99, end_lat=40.72, end_lng=-73.99)
    assert [count_trips(day, folder, append=True).repeated for _ in range(2)] == [0, len(day)]
    after = counts(folder)
    assert after.loc[before.index, before.columns].equals(before) and after[start:].sum().sum() == len(day)
    assert read(folder).values[..., 0].sum() == after.sum().sum()


def test_a_stored_folder_knows_its_own_trips(tmp_path, whole):
    folder = shutil.copytree(STORED / "folder3-stations", tmp_path / "folder")
    assert count_trips(TRIPS, folder, append=True).repeated == len(FIRST)
    assert tables(folder) == whole

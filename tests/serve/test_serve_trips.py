"""Live trips, held to what ``demand`` counts of the same trips."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal

import samples
from citycast import count_trips
from services import CSV, assert_same, client_of, held, post, saved, serving, table_of, until

DAY, NEXT = pd.Timestamp("2024-01-11"), pd.Timestamp("2024-01-12")
HOUR = pd.Timedelta("1h")


@pytest.fixture(scope="module")
def trips():
    """Eleven days at four stations, with none from 01:00 to 05:00 and about 20 an hour by day."""
    random, count = np.random.default_rng(0), 4400
    seconds = np.sort(random.integers(0, 11, count) * 86_400 + random.integers(5 * 3600, 25 * 3600, count) % 86_400)
    start, ends = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"), random.integers(0, 4, (2, count))
    table = pd.DataFrame(
        {"started_at": start, "ended_at": start + pd.to_timedelta(random.integers(60, 2400, count), "s")}
    )
    for name, own in zip(("start", "end"), ends, strict=True):
        place = {
            "station_id": np.array(list("abcd"))[own],
            "lat": 40.705 + own // 2 / 100,
            "lng": -74.045 + own % 2 / 100,
        }
        table = table.assign(**{f"{name}_{key}": value for key, value in place.items()})
    return table


@pytest.fixture(scope="module")
def day(trips):
    return trips[trips["started_at"] >= DAY]


def counted_and_fitted(trips, folder, **options):
    count_trips(trips[trips["started_at"] < DAY], folder / "past", freq="1h", until=str(DAY), **options)
    count_trips(trips, folder / "all", freq="1h", until=str(NEXT), **options)
    model = samples.fit(folder / "past", score="validation")
    return folder, model, saved(model, folder)


@pytest.fixture(scope="module")
def grid(trips, tmp_path_factory):
    return counted_and_fitted(trips, tmp_path_factory.mktemp("grid"), grid="2x2", bbox="-74.05,40.70,-74.03,40.72")


@pytest.fixture(scope="module")
def stations(trips, tmp_path_factory):
    return counted_and_fitted(trips, tmp_path_factory.mktemp("stations"), zone_col="start_station_id")


@pytest.fixture
def client(grid, trips, tmp_path):
    """It has been sent the trips up to the last day."""
    with client_of(grid[2], store=tmp_path / "s.sqlite") as client:
        post(client, "/trips", trips[trips["started_at"] < DAY], until=str(DAY))
        yield client


def send(client, rows, **options):
    reply = post(client, "/trips", rows, **options)
    assert reply.status_code == 200, reply.text
    return reply.json()


def between(trips, first, last, column="started_at"):
    return trips[trips[column].between(DAY + first * HOUR, DAY + last * HOUR, "left")]


def assert_counts(client, folder):
    ours, theirs = samples.read(table_of(client.get("/readings")), value_col="value"), samples.read(folder)
    assert ours.times.tolist() == theirs.times.tolist()
    assert_array_equal(ours.select(theirs.ids).values, theirs.values)


def pickups(client):
    return table_of(client.get("/readings")).groupby("start_time")["value"].sum()


def test_a_day_posted_live_gives_the_batch_runs_forecast_across_kill_9(grid, trips, day, tmp_path):
    folder, model, path = grid
    with serving(path, "--store", store := tmp_path / "s.sqlite") as (client, _):
        for rows in (trips[trips["started_at"] < DAY], between(day, 0, 9, "ended_at"), between(day, 9, 12, "ended_at")):
            send(client, rows)
    with client_of(path, store=store) as client:
        assert send(client, between(day, 9, 12, "ended_at"))["counted"] == 0
        assert send(client, between(day, 12, 25, "ended_at"), until=str(NEXT))["complete_until"] == NEXT.isoformat()
        assert_same(client.get("/forecast"), model.predict(folder / "all"))


@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_batches_that_overlap_and_come_in_any_order_give_one_count(stations, trips, day, tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    edges = np.r_[0, np.sort(random.integers(1, len(day), 4)), len(day)]
    batches = [day.iloc[max(edges[at] - random.integers(40), 0) : edges[at + 1] + 1] for at in random.permutation(5)]
    with client_of(stations[2], store=tmp_path_factory.mktemp("store") / "s.sqlite") as client:
        send(client, trips[trips["started_at"] < DAY])
        assert sum(send(client, rows.sample(frac=1, random_state=seed))["counted"] for rows in batches) == len(day)
        client.post("/trips", params={"until": str(NEXT)})
        assert_counts(client, stations[0] / "all")


def test_equal_trips_in_one_batch_are_two_in_csv_or_json_and_can_be_withdrawn(client, day):
    send(client, between(day, 0, 12))
    before, twins = pickups(client), between(day, 7, 8).iloc[[0, 0, 0]]
    assert send(client, twins).items() >= {"counted": 2, "repeated": 1}.items()
    assert client.post("/trips", json=twins.astype(str).to_dict("records")).json()["repeated"] == 3
    assert (pickups(client) - before).loc[lambda more: more != 0].to_dict() == {"2024-01-11T07:00:00": 2}
    assert send(client, twins, withdraw=True)["withdrawn"] == 3
    assert (pickups(client) - before).sum() == -1
    assert 'citycast_trips_total{outcome="withdrawn"} 3.0' in client.get("/metrics").text


def test_a_quiet_interval_is_zero_and_one_under_way_is_not_yet_read(client, day):
    assert send(client, between(day, 0, 8.2))["complete_until"] == "2024-01-11T08:00:00"
    assert pickups(client).loc["2024-01-11T01":].tolist()[:4] == [0, 0, 0, 0]
    assert client.get("/forecast").json()["cutoff"] == "2024-01-11T07:00:00"
    assert send(client, day[:0], until="2024-01-11 09:00")["newest_reading"] == "2024-01-11T08:00:00"


def test_it_waits_for_trips_that_are_reported_when_they_end(client, day):
    for quarter in range(32, 49):
        sent = between(day, 0, quarter / 4 + 0.25, "ended_at")
        found = send(client, sent)
    assert sent["started_at"].max() > DAY + 12 * HOUR and found["complete_until"] == "2024-01-11T11:00:00"
    assert send(client, between(day, 0, 12.9, "ended_at"))["complete_until"] == "2024-01-11T12:00:00"


def test_a_stray_date_closes_nothing_and_an_outage_is_missing(client, day):
    send(client, between(day, 0, 8.2))
    strays = day.head(3).assign(started_at=pd.to_datetime(["1970-01-01 00:00", "2024-01-11 16:30", "2099-01-01 00:00"]))
    found = send(client, strays)
    assert (found["complete_until"], found["in_the_future"]) == ("2024-01-11T08:00:00", 1)
    send(client, strays[1:2], withdraw=True)
    send(client, between(day, 10, 12).assign(started_at=lambda rows: rows["started_at"] + 24 * HOUR))
    times = pickups(client).index
    assert (times[0], *times[-2:]) == ("2024-01-01T00:00:00", "2024-01-11T07:00:00", "2024-01-12T10:00:00")


def test_withdrawing_what_moved_the_time_on_opens_its_intervals_again(client, day):
    send(client, between(day, 0, 8.2))
    before = client.get("/readings").text
    for rows, wrong, right in (
        (between(day, 14, 15), {}, {}),
        (day[:0], {"until": "2024-01-11 12:00"}, {"until": str(DAY)}),
    ):
        assert send(client, rows, **wrong)["newest_reading"] > "2024-01-11T10"
        assert send(client, rows, withdraw=True, **right)["newest_reading"] == "2024-01-11T07:00:00"
        assert client.get("/readings").text == before


def test_two_who_ride_together_are_two_in_separate_posts(client, day):
    one = between(day, 7, 8).head(1)
    pair = [one.assign(started_at=one["started_at"] + pd.Timedelta(milliseconds=later)) for later in (120, 300)]
    assert [send(client, rows)["counted"] for rows in pair] == [1, 1]
    assert client.post("/trips", json=pd.concat(pair).astype(str).to_dict("records")).json()["repeated"] == 2


def test_times_in_utc_are_counted_on_the_local_clock(client, grid, day):
    in_utc = {name: day[name].dt.tz_localize("America/New_York").dt.tz_convert("UTC") for name in day.columns[:2]}
    send(client, day.assign(**in_utc), until=str(NEXT))
    assert_counts(client, grid[0] / "all")


def test_a_new_station_is_counted_and_had_no_trips_before(stations, trips, tmp_path):
    trips = trips.assign(start_station_id=trips["start_station_id"].mask(trips.index >= len(trips) - 3, "e"))
    count_trips(trips, tmp_path / "all", freq="1h", until=str(NEXT), zone_col="start_station_id")
    with client_of(stations[2], store=tmp_path / "s.sqlite", regions=stations[0] / "past") as client:
        send(client, trips[:-3])
        assert "'e'" in send(client, trips[-3:], until=str(NEXT))["warnings"][0]
        assert_counts(client, tmp_path / "all")


@pytest.mark.parametrize("route", ["/readings", "/trips"])
def test_a_demand_folders_files_are_taken_and_their_trips_are_not_counted_again(grid, trips, tmp_path, route):
    folder, model, path = grid
    with client_of(path, store=tmp_path / "s.sqlite") as client:

        def outcome(name, **options):
            return client.post(route, content=(folder / "past" / name).read_bytes(), headers=CSV, params=options).json()

        assert outcome("demand.csv")["new"] == 240 * 4
        assert "?counts=dropoffs" in outcome("dropoffs.csv")["detail"]
        assert outcome("dropoffs.csv", counts="dropoffs")["new"] == 240 * 4
        assert_same(client.get("/forecast"), model.predict(folder / "past"))
        send(client, between(trips, -2.5, 24), until=str(NEXT))
        assert_counts(client, folder / "all")


def test_a_demand_folder_and_a_folder_of_trips_can_be_polled(grid, trips, tmp_path):
    (tmp_path / "trips").mkdir()
    between(trips, -1, 24).to_csv(tmp_path / "trips" / "today.csv", index=False)
    sources = {"poll": shutil.copytree(grid[0] / "past", tmp_path / "past"), "poll_trips": tmp_path / "trips"}
    with client_of(grid[2], store=tmp_path / "s.sqlite", **sources) as client:
        until(lambda: all(one["polls"] for one in client.get("/status").json()["sources"]))
        client.post("/trips", params={"until": str(NEXT)})
        assert_counts(client, grid[0] / "all")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.assign(start_lat=10), {}, "None of the"),
        (lambda rows: rows.assign(start_lat=0, start_lng=0), {}, "No row has a readable"),
        (lambda rows: rows[["started_at"]], {}, r"?lat_col"),
        (lambda rows: rows.assign(started_at="2099-01-01 10:00"), {}, "in the future"),
        (lambda rows: rows, {"until": "2099-01-01"}, "in the future"),
        (lambda rows: rows, {"lat": "x"}, "?lat="),
    ],
)
def test_bad_trips_are_refused_and_change_nothing(client, day, change, options, message):
    before, reply = client.get("/readings").text, post(client, "/trips", change(day), **options)
    assert reply.status_code == 422 and message in reply.json()["detail"]
    assert client.get("/readings").text == before and send(client, day)["repeated"] == 0


def test_columns_can_be_named_and_a_model_of_speeds_takes_no_trips(client, day, fitted, table, tmp_path):
    assert send(client, day.rename(columns={"start_lat": "p"}), lat_col="p")["counted"] == len(day)
    with client_of(saved(fitted, tmp_path)) as other:
        post(other, "/readings", table)
        assert "not numbers of trips" in post(other, "/trips", day).json()["detail"]
        samples.assert_holds(held(other), table)

"""What the service's store keeps, and who may open it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import samples
from citycast import CitycastError, Forecaster, create_app
from samples import STORED, net_flow
from services import assert_same, client_of, held, post, saved, serving, table_of, until


def test_a_second_service_on_an_existing_store_is_refused_and_the_first_goes_on(fitted, table, tmp_path):
    with client_of(path := saved(fitted, tmp_path)) as client:
        post(client, "/readings", table.iloc[:-1])
    with serving(path) as (first, _):
        with pytest.raises(CitycastError, match="Another service is using it"):
            create_app(path)
        assert post(first, "/readings", table.tail(1)).json()["new"] == 6
        samples.assert_holds(held(first), table)


def outcome(client, rows, **options):
    found = post(client, "/readings", rows, **options).json()
    return [found[name] for name in ("new", "corrected", "repeated", "too_old")]


@pytest.mark.parametrize("order", [1, -1])
def test_history_of_any_age_is_kept_in_whatever_parts_it_comes(fitted, tmp_path, order):
    long = samples.speeds(steps=400 * 48)
    with client_of(saved(fitted, tmp_path)) as client:
        for first in range(0, len(long), 100 * 48)[::order]:
            assert outcome(client, long.iloc[first : first + 100 * 48]) == [100 * 48 * 6, 0, 0, 0]
        samples.assert_holds(held(client), long)
        assert outcome(client, long.head(1).assign(time=pd.Timestamp("1999-01-01"))) == [6, 0, 0, 0]
        assert outcome(client, long.head(12).assign(time=lambda rows: rows["time"] + pd.Timedelta("500D")))[0] == 72
        assert len(table_of(client.get("/readings"))) == (len(long) + 13) * 6
        assert len(table_of(client.get("/readings", params={"from": "2024-01-02"}))) == (len(long) - 48 + 12) * 6


def test_keep_days_is_remembered_until_it_is_told_again(fitted, tmp_path):
    long, path = samples.speeds(steps=100 * 48), saved(fitted, tmp_path)

    def days_held_after(first, last, **options):
        with client_of(path, **options) as client:
            post(client, "/readings", long.iloc[first * 48 : last * 48])
            return len(held(client).times) // 48

    assert days_held_after(0, 90, keep_days=80) == days_held_after(90, 91) == 80
    assert days_held_after(91, 92, keep_days=10) == days_held_after(92, 95) == 10
    with client_of(path) as client:
        assert outcome(client, long.iloc[[0, 95 * 48 - 1]]) == [0, 0, 6, 6]
    assert days_held_after(95, 96, keep_days=0) == 11 and days_held_after(0, 100) == 100


@pytest.mark.parametrize("name", ["store1.sqlite", "store2.sqlite"])
def test_a_stored_store_opens_whole_and_goes_on(name, tmp_path):
    """These files stand for users' own. Never write them again: a new format adds a new one."""
    model, store = STORED / "format3-citynet.citycast", shutil.copy(STORED / name, tmp_path)
    recent = pd.read_csv(STORED / "format3-citynet-recent.csv", parse_dates=["time"])
    following = recent.tail(1).assign(time=recent["time"].max() + pd.Timedelta("30min"))
    with client_of(model, store=store) as client:
        samples.assert_holds(held(client), recent)
        assert_same(client.get("/forecast"), Forecaster.load(model).predict(recent))
        assert client.get("/scores").json()["last_day"]["model"]["count"] == 36
        post(client, "/readings", following)
    with client_of(model, store=store) as client:
        samples.assert_holds(held(client), pd.concat([recent, following]))


def test_a_model_with_other_sensors_or_in_another_unit_is_not_taken_up(fitted, table, tmp_path):
    others = {
        "none of which": samples.fit(samples.speeds(["x", "y"])),
        "another unit": samples.fit(scaled(table, 1.609)),
    }
    with client_of(path := saved(fitted, tmp_path)) as client:
        post(client, "/readings", table)
        for cause, other in others.items():
            other.save(path)
            until(lambda: cause in " ".join(client.get("/state").json()["warnings"]))  # noqa: B023
            assert_same(client.get("/forecast"), fitted.predict(table))
    for cause, other in others.items():
        with pytest.raises(CitycastError, match=cause):
            create_app(saved(other, tmp_path), keep_days=1)
    with client_of(saved(fitted, tmp_path)) as client:
        assert outcome(client, table.head(1).assign(a=1)) == [0, 1, 5, 0]


def scaled(table, factor):
    return (table.set_index("time") * factor).reset_index()


@pytest.mark.parametrize("factor", [2, 12, 1 / 4])
def test_a_model_of_counts_per_another_time_is_not_taken_up(tmp_path, factor):
    counts = samples.counts()
    with client_of(saved(samples.fit(counts), tmp_path)) as client:
        post(client, "/readings", counts)
    with pytest.raises(CitycastError, match="another unit"):
        create_app(saved(samples.fit(scaled(counts, factor), kind="count"), tmp_path))


def test_a_store_of_format_1_refuses_a_model_in_another_unit(table, tmp_path):
    with pytest.raises(CitycastError, match="another unit"):
        create_app(
            saved(samples.fit(scaled(table, 1.609)), tmp_path), store=shutil.copy(STORED / "store1.sqlite", tmp_path)
        )


def test_odd_readings_keep_out_no_model_in_the_same_unit(fitted, citynet, table, tmp_path):
    with client_of(saved(fitted, tmp_path)) as client:
        post(client, "/readings", scaled(table, 0.62), unit_check=False)
    for model in (fitted, citynet):
        with client_of(saved(model, tmp_path)) as client:
            assert client.get("/forecast").status_code == 200


def test_a_signed_models_negative_readings_are_held_like_any_other(tmp_path):
    table = net_flow()
    table.loc[575, samples.IDS] = -1
    with client_of(saved(model := samples.fit(table), tmp_path)) as client:
        assert outcome(client, table) == [576 * 6, 0, 0, 0]
        samples.assert_holds(held(client), table)
        assert_same(reply := client.get("/forecast"), model.predict(table))
        assert reply.json()["newest_reading"] == "2024-01-12T23:30:00"
        assert outcome(client, table.tail(2), withdraw=True) == [0, 12, 0, 0]
        samples.assert_holds(held(client), table.iloc[:-2])
        assert_same(client.get("/forecast"), model.predict(table.iloc[:-2]))
    with pytest.raises(CitycastError, match="another unit"):
        create_app(saved(samples.fit(scaled(table, 4)), tmp_path))


def test_a_model_that_takes_the_same_readings_for_a_truer_kind_is_taken_up(tmp_path):
    table = net_flow()
    with client_of(saved(samples.fit(table, kind="count"), tmp_path)) as client:
        post(client, "/readings", table.replace(-1, -2), unit_check=False)
    with client_of(saved(samples.fit(table), tmp_path)) as client:
        samples.assert_holds(held(client), table.replace(-1, -2))
        assert client.get("/forecast").json()["cutoff"] == "2024-01-12T23:30:00"


def test_minus_one_erases_a_reading_where_it_cannot_be_one(fitted, table, tmp_path):
    with client_of(saved(fitted, tmp_path)) as client:
        post(client, "/readings", table)
        assert outcome(client, table.tail(1).assign(a=-1, b=9999)) == [0, 2, 4, 0]
        assert_array_equal(held(client).select(["a", "b"]).values[-1, :, 0], [np.nan, 9999])


def test_a_stored_store_of_format_3_knows_its_trips_and_its_schedule(tmp_path):
    """It was sent the first three of these trips. A change to their fingerprints would count them again."""
    times = pd.to_datetime(["2024-01-12 22:31", "2024-01-12 23:05", "2024-01-12 23:05", "2024-01-12 23:40"])
    trips = pd.DataFrame({"started_at": times, "start_station_id": list("abba")})
    trips = trips.assign(ended_at=times + pd.Timedelta("9min"), end_station_id="s2")
    recent = pd.read_csv(STORED / "format4-counts-recent.csv", parse_dates=["time"])
    counted = samples.wide([[1, 0, 0], [0, 2, 0]], ["a", "b", "s2"], start="2024-01-12 22:30")
    model = shutil.copy(STORED / "format4-counts.citycast", tmp_path)
    with client_of(model, store=shutil.copy(STORED / "store3.sqlite", tmp_path), retrain="36500d") as client:
        found = post(client, "/trips", trips, until="2024-01-12 23:30").json()
        assert (found["counted"], found["repeated"]) == (1, 3)
        samples.assert_holds(held(client).joined(), pd.concat([recent, counted]))
        assert client.get("/status").json()["retraining"]["last"]["outcome"] == "skipped"


def test_a_misspelt_query_parameter_is_refused_and_a_foreign_one_is_passed_over(fitted, table, tmp_path):
    with client_of(saved(fitted, tmp_path)) as client:
        assert outcome(client, table[:-1], gateway_key="x") == [575 * 6, 0, 0, 0]
        refused = post(client, "/readings", table[-1:], withdrow=True)
        assert refused.status_code == 422 and "Did you mean 'withdraw'?" in refused.json()["detail"]
        samples.assert_holds(held(client), table[:-1])
        assert "Did you mean 'quantiles'?" in client.get("/forecast?quantile=0.5").json()["detail"]
        assert_same(client.get("/forecast?_=1700000000"), fitted.predict(table[:-1]))

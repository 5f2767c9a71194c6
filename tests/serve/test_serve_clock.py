"""The service follows the local clock, also with a model that was fitted on one season's offset."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import samples
from citycast import Forecaster
from samples import LA, commuters
from services import VALUES, assert_same, client_of, held, post, saved, table_of, until

TABLE = commuters("2024-02-01", "2024-04-20", LA)
WINTER = TABLE[:"2024-03-05"].tz_convert("-08:00")


@pytest.fixture(scope="module")
def winter():
    return samples.fit(WINTER)


def send(client, table, route="/readings"):
    return post(client, route, table.reset_index())


@pytest.mark.parametrize("first", ["2024-02-01", "2024-04-01"])
def test_it_follows_the_posted_offsets_also_after_a_restart(winter, tmp_path, first):
    table, path = TABLE[first:], saved(winter, tmp_path)
    with client_of(path) as client:
        send(client, table.iloc[:-27])
        for row in range(len(table) - 27, len(table)):
            send(client, table.iloc[[row]])
        assert client.get("/scores").json()["last_day"]["model"]["rmse"] < 9
    with client_of(path) as client:
        assert_same(client.get("/forecast"), winter.predict(table))
        morning = client.get("/forecast", params={"cutoff": "2024-04-19 06:00"})
        assert_same(morning, winter.predict(table[:"2024-04-19 06:00"]))
        assert held(client).local_times.tolist() == table.index.tz_localize(None).tolist()


@pytest.mark.parametrize(
    ("zone", "change"),
    [(LA, "2024-03-10 10:00Z"), (LA, "2024-11-03 09:00Z"), ("Europe/London", "2024-10-27 01:00Z")],
)
def test_a_feed_goes_through_a_clock_change_row_by_row(tmp_path, zone, change):
    day = pd.Timestamp(change).tz_localize(None).normalize()
    table = commuters(day - pd.Timedelta("20D"), day + pd.Timedelta("7h"), zone)
    before = table[table.index < pd.Timestamp(change)]
    model = samples.fit(before.tz_convert(before.index[0].isoformat()[-6:]))
    with client_of(saved(model, tmp_path)) as client:
        send(client, before)
        for row in range(len(before), len(table)):
            assert send(client, table.iloc[[row]]).json()["new"] == 6
        assert_same(client.get("/forecast"), model.predict(table))
        assert held(client).local_times.tolist() == table.index.tz_localize(None).tolist()


def test_a_retraining_learns_the_local_clock_and_is_taken_up(winter, tmp_path):
    with client_of(path := saved(winter, tmp_path)) as client:
        send(client, TABLE)
        (tmp_path / "held.csv").write_bytes(client.get("/readings").content)
        again = Forecaster(epochs=1).fit(tmp_path / "held.csv", start_from=winter)
        assert again.fitted.layout.timezone == LA and again.test_result.overall["citynet"].rmse < 9
        again.save(path)
        until(lambda: "citycast_model_loads 2" in client.get("/metrics").text)
        assert_same(client.get("/forecast"), again.predict(TABLE))


def test_stamps_that_do_not_show_the_local_clock_are_a_question_until_others_have(winter, tmp_path):
    april = TABLE["2024-04-01":]
    with client_of(saved(winter, tmp_path)) as client:
        for route in ("/readings", "/forecast"):
            reply = send(client, april.tz_convert("UTC"), route)
            assert reply.status_code == 422 and "--timezone" in reply.json()["detail"]
        assert send(client, WINTER.iloc[:-1].tz_convert("UTC")).status_code == send(client, WINTER).status_code == 200
        assert "fit no one zone" in send(client, WINTER.tail(1).tz_convert("+05:00")).json()["detail"]
        send(client, TABLE.iloc[:-3])
        for row, clock in enumerate(["UTC", None, "+05:00"], len(TABLE) - 3):
            rows = TABLE.iloc[[row]]
            assert send(client, rows.tz_convert(clock) if clock else rows.tz_localize(None)).json()["new"] == 6
        assert_same(client.get("/forecast"), winter.predict(TABLE))


def test_an_offset_that_the_user_named_stands_also_after_retraining(tmp_path):
    table = commuters("2024-02-01", "2024-04-20", "-07:00")
    first = samples.fit(table[:"2024-02-20"], timezone="-07:00")
    for model in (first, Forecaster(epochs=1).fit(table[:"2024-03-01"], start_from=first)):
        with client_of(saved(model, tmp_path)) as client:
            assert send(client, table.tz_convert("UTC")).status_code == 200
            assert_same(client.get("/forecast"), model.predict(table))


def test_a_model_that_has_its_clock_from_coordinates_gives_local_stamps_to_retrain_on(tmp_path):
    model = samples.fit(WINTER.tz_convert("UTC"), locations=samples.places())
    with client_of(saved(model, tmp_path)) as client:
        send(client, TABLE.tz_convert("UTC"))
        assert_allclose(table_of(client.get("/forecast"))[VALUES], model.predict(TABLE)[VALUES], atol=2e-3)
        assert held(client).local_times.tolist() == TABLE.index.tz_localize(None).tolist()


def test_several_rows_without_offsets_find_the_repeated_hours_second_pass(table, tmp_path):
    times = pd.date_range(end="2024-10-27 05:00", periods=len(table), freq="15min", tz="Europe/Paris")
    table = table.assign(time=times)
    with client_of(saved(samples.fit(table), tmp_path)) as client:
        feed = table.assign(time=times.tz_localize(None))
        post(client, "/readings", feed.iloc[:-21])
        for row in range(len(feed) - 21, len(feed), 2):
            assert post(client, "/readings", feed.iloc[row : row + 2]).json()["corrected"] == 0
        samples.assert_holds(held(client), table)

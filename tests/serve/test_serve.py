import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings, strategies as st

import samples
from citycast import CitycastError, Forecaster, create_app
from citycast.serve.store import Store
from samples import IDS
from services import CSV, assert_same, client_of, post, records, saved, serving, table_of, until

TOKEN = "a-token-of-16-or-more"


@pytest.fixture
def path(citynet, tmp_path):
    return saved(citynet, tmp_path)


@pytest.fixture
def client(path):
    with client_of(path, max_body=0.1) as client:
        yield client


@pytest.mark.parametrize("accept", ["*/*", "text/csv", "application/json", "text/csv;q=0.1, application/*"])
def test_post_forecast_is_predict_and_keeps_no_state(client, citynet, table, accept):
    recent = table.tail(30)
    as_csv = client.post("/forecast", content=recent.to_csv(index=False), headers=CSV | {"Accept": accept})
    as_json = client.post("/forecast", json=records(samples.long(recent)), headers={"Accept": accept})
    for reply, own in ((as_csv, "csv"), (as_json, "json")):
        assert_same(reply, citynet.predict(recent))
        assert {"*/*": own, "text/csv": "csv"}.get(accept, "json") in reply.headers["content-type"]
    assert client.get("/forecast").status_code == 409
    assert list(table_of(post(client, "/forecast", recent, quantiles="0.25")).columns[4:-1]) == ["forecast", "q0.25"]


def test_new_late_repeated_and_corrected_readings(client, citynet, table):
    def outcome(rows):
        found = post(client, "/readings", rows).json()
        return [found[name] for name in ("new", "corrected", "repeated", "too_old")]

    wrong = table.assign(a=table["a"].mask(table.index == 574, 20.0))
    assert outcome(wrong.drop(index=570)) == [575 * 6, 0, 0, 0]
    assert outcome(wrong.loc[[560, 570]]) == [6, 0, 6, 0]
    assert_same(client.get("/forecast"), citynet.predict(wrong))
    assert outcome(samples.long(table.loc[[574]]).query("id == 'a'")) == [0, 1, 0, 0]
    assert outcome(table.tail(1).assign(b=np.nan)) == [0, 0, 5, 0]
    reply = client.get("/forecast")
    assert_same(reply, citynet.predict(table))
    assert reply.json()["newest_reading"] == "2024-01-12T23:30:00" == reply.headers["Citycast-Newest-Reading"]
    assert reply.json()["age_seconds"] == pytest.approx(
        (pd.Timestamp.now() - table["time"].max()).total_seconds(), abs=60
    )
    samples.assert_holds(samples.read(table_of(client.get("/readings"))), table)
    assert_same(
        client.get("/forecast", params={"cutoff": "2024-01-12 08:00"}), citynet.predict(table.iloc[: 11 * 48 + 17])
    )


def test_a_step_that_few_have_reported_is_not_yet_the_cutoff(client, table):
    post(client, "/readings", table.iloc[:-5])
    post(client, "/readings", table.tail(1)[["time", "a"]])
    found = client.get("/forecast").json()
    assert (found["cutoff"], found["newest_reading"]) == ("2024-01-12T21:00:00", "2024-01-12T23:30:00")


def test_it_scores_its_forecasts_as_the_actual_values_arrive(client, citynet, table):
    table = table.assign(a=table["a"].mask(table.index == 560))
    post(client, "/readings", table.iloc[:545])
    assert client.get("/scores").json()["last_day"] is None
    for row in range(545, 576):
        post(client, "/readings", table.iloc[[row]].assign(b=table.loc[row, "b"] + 9 * (row == 570)))
    post(client, "/readings", table.iloc[[570]])
    later = samples.speeds(steps=579).tail(3).assign(**dict.fromkeys(IDS, np.nan))
    backtest = citynet.backtest(pd.concat([table, later]), table.loc[544, "time"]).dropna()
    scores = client.get("/scores").json()["last_day"]
    assert scores["model"]["count"] == scores["last value"]["count"] == len(backtest)
    errors = (backtest["forecast"] - backtest["actual"]).abs()
    assert (
        scores["model"]["mae"] == pytest.approx(errors.mean(), rel=0.03)
        and scores["model"]["mae"] < scores["last value"]["mae"]
    )
    metrics = client.get("/metrics").text
    assert 'citycast_score{method="model",metric="mae"}' in metrics
    assert 'citycast_requests_total{route="add_readings",status="200"} 33.0' in metrics


def far(table, year):
    return table.tail(1).assign(time=pd.Timestamp(year, 1, 1))


@pytest.mark.parametrize(
    ("route", "change", "message"),
    [
        *(
            (route, lambda t: t.tail(2).assign(stranger=50), "Unknown ids: 'stranger'")
            for route in ("/readings", "/forecast")
        ),
        *((route, lambda t: far(t, 2099), "is in the future") for route in ("/readings", "/forecast")),
        ("/readings", lambda t: pd.concat([t.tail(3), far(t, 2099)]), "2099-01-01"),
        ("/readings", lambda t: far(t, 2025), "far in the future of the newest one held"),
        ("/readings", lambda t: t.tail(1).assign(time=pd.Timestamp("2024-01-13 00:10")), "not on the model's steps"),
        ("/readings", lambda t: (t.set_index("time") * 1.609).reset_index(), "unit_check=false"),
        ("/readings", lambda t: t.tail(3).assign(a=[50, "fast", 51]), "'fast' is not a number"),
        ("/readings", lambda t: t.iloc[:0], "no readings"),
    ],
)
def test_bad_readings_are_refused_with_the_cause_and_change_nothing(client, table, route, change, message):
    post(client, "/readings", table.iloc[:-5])
    before, reply = client.get("/readings").text, post(client, route, change(table))
    assert reply.status_code == 422 and message in reply.json()["detail"]
    assert client.get("/readings").text == before


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": "x" * 200_000, "headers": CSV}, 413),
        ({"content": iter([b"x" * 60_000] * 3), "headers": CSV}, 413),
        ({"content": "time,a", "headers": {"Content-Type": "text/plain"}}, 415),
        ({"content": "", "headers": CSV | {"Origin": "http://elsewhere.invalid"}}, 403),
        ({"content": "", "headers": CSV | {"Origin": "null"}}, 403),
        ({"content": "", "headers": CSV | {"Sec-Fetch-Site": "cross-site"}}, 403),
        ({"content": "", "headers": CSV | {"Host": "elsewhere.invalid", "Origin": "http://elsewhere.invalid"}}, 403),
        ({"content": "", "headers": CSV | {"Origin": "http://localhost"}}, 422),
        ({"content": "[" * 50_000, "headers": {"Content-Type": "application/json"}}, 422),
        ({"json": "speeds.csv"}, 422),
        ({"json": {"readings": [{"time": "2024-01-01", "a": 1}], "covariates": "weather.csv"}}, 422),
    ],
)
def test_unsuitable_requests(client, request_, status):
    reply = client.post("/readings", **request_)
    assert reply.status_code == status and reply.json()["detail"]


CELLS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5)
)
CELLS |= st.sampled_from(["2024-01-12 10:00", "2024-01-12T10:30Z", "0001-01-01", "9999-12-31", "a", 50, [], {}])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.lists(st.dictionaries(st.sampled_from(["time", "id", "value", "a", ""]), CELLS), max_size=3))
def test_no_json_makes_it_fail(client, rows):
    assert {client.post(route, json=rows).status_code for route in ("/forecast", "/readings")} <= {200, 422}


def test_a_token_is_needed_wherever_one_is_set(path):
    with TestClient(create_app(path, token=TOKEN), base_url="http://city.invalid") as client:
        assert client.get("/healthz").json() == {"status": "ok", "model_refused": False}
        for route in ("/", "/forecast", "/readings", "/metrics", "/state", "/scores", "/openapi.json"):
            assert client.get(route, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
        paths = client.get("/openapi.json", headers={"Authorization": f"Bearer {TOKEN}"}).json()["paths"]
        assert set(paths["/readings"]["post"]["requestBody"]["content"]) == {"text/csv", "application/json"}
    with TestClient(create_app(path), base_url="http://localhost", client=("a-client-elsewhere", 1)) as client:
        assert client.get("/").status_code == 403
    with pytest.raises(CitycastError, match="at least 16"):
        create_app(path, token="short")


def test_a_replaced_model_is_taken_up_and_a_damaged_one_refused(client, path, table, citynet):
    post(client, "/readings", table)
    fewer = samples.fit(table.drop(columns="b"), horizon=2)

    def steps():
        assert post(client, "/readings", table.tail(1)).status_code == 200
        return table_of(client.get("/forecast"))["step"].max()

    fewer.save(path)
    until(lambda: steps() == 2)
    hourly = samples.fit(samples.speeds(freq="1h"))
    for spoil, cause in [
        (lambda: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda: hourly.save(path), "another --store"),
        (path.unlink, "no model file"),
    ]:
        spoil()
        until(lambda: steps() == 2 and cause in " ".join(client.get("/state").json()["warnings"]))  # noqa: B023
        assert client.get("/healthz").json()["model_refused"]
    citynet.save(path)
    until(lambda: steps() == 3)
    assert not client.get("/healthz").json()["model_refused"]


def test_names_stay_text(tmp_path):
    ids = ["x'); DROP TABLE readings;--", "=1+1", "a\r\nSet-Cookie: b", "Straße </script>"]
    table = samples.speeds(ids[:2] + ids[3:])
    samples.fit(table).save(tmp_path / "m")
    with client_of(tmp_path / "m") as client:
        assert post(client, "/readings", table).status_code == 200
        assert set(table_of(client.get("/forecast"))["id"]) == set(table.columns[1:])
        assert "'=1+1" in client.get("/forecast", headers={"Accept": "text/csv"}).text
        reply = client.post("/forecast?allow_unknown=true", json=records(table.tail(12).assign(**{ids[2]: 1, "Ω": 1})))
        assert "Set-Cookie" in reply.headers["Citycast-Warnings"] and "set-cookie" not in reply.headers
        again = samples.fit(table_of(client.get("/readings"))).predict(table.tail(12))
        assert set(table_of(reply)["id"]) > {*table.columns[1:], "Ω"} and set(again["id"]) >= set(table.columns[1:])


def test_zones_further_columns_resampling_and_covariates(tmp_path):
    fine = samples.speeds(steps=12 * 96, freq="15min", seed=2)
    fine["time"] = pd.date_range("2024-03-22", periods=len(fine), freq="15min", tz="Europe/Paris")
    rows = samples.long(fine, "speed").assign(flow=lambda rows: (100 - rows["speed"]).round()).sort_values("time")
    rain = pd.DataFrame(
        {"time": pd.date_range("2024-03-22", periods=300, freq="1h", tz="Europe/Paris"), "rain": np.arange(300) % 5}
    )
    model = samples.fit(
        rows, model="citynet", value_col="speed", resample="30min", known_ahead="rain", files={"covariates": rain}
    )
    model.save(tmp_path / "m")
    rain.iloc[:280].to_csv(tmp_path / "rain.csv", index=False)
    with client_of(tmp_path / "m", covariates=[tmp_path / "rain.csv"]) as client:
        assert post(client, "/readings", rows.assign(time=rows["time"].dt.tz_convert("UTC"))).json()["new"] == 2 * len(
            rows
        )
        assert "'rain' has no value" in (reply := client.get("/forecast")).json()["detail"] and reply.status_code == 409
        body = {"readings": records(rows.tail(600)), "covariates": records(rain)}
        assert_same(client.post("/forecast", json=body), model.predict(rows.tail(600), covariates=rain))
        rain.to_csv(tmp_path / "rain.csv", index=False)
        until(lambda: client.get("/forecast").status_code == 200)
        assert_same(client.get("/forecast"), model.predict(rows, covariates=rain))


def test_a_write_that_fails_is_refused_whole(client, table, monkeypatch):
    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "remember", full)
        assert post(client, "/readings", table).status_code == 507
    assert client.get("/readings").status_code == 409
    assert post(client, "/readings", table).json()["new"] == 576 * 6


def test_another_programs_database_and_a_store_in_use_are_left_alone(client, path, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE accounts (name)")
    before = (tmp_path / "other.db").read_bytes()
    for store, message in ((tmp_path / "other.db", "not a citycast store"), (None, "Another service")):
        with pytest.raises(CitycastError, match=message):
            create_app(path, store=store)
    assert (tmp_path / "other.db").read_bytes() == before


def test_a_replayed_day_gives_the_backtests_forecasts_across_kill_9(path, citynet, table):
    table = table.copy()
    table.loc[530:534, "a"], table.loc[520:560, "b"] = 0, 44.0
    backtest, rows = citynet.backtest(table), iter(range(525, 573))
    for history in (table.iloc[:525], None):
        with serving(path) as (client, _):
            assert history is None or post(client, "/readings", history).status_code == 200
            for _, row in zip(range(24), rows, strict=False):
                assert post(client, "/readings", table.iloc[[row]]).json()["new"] == 6
                if row != 548:  # the kill follows this acknowledgement at once
                    assert_same(client.get("/forecast"), backtest[backtest["cutoff"] == table.loc[row, "time"]])


def test_a_model_that_is_retrained_from_the_store_reads_the_feed_as_before(table, tmp_path):
    feed = samples.long(table).assign(time=lambda rows: rows["time"] + pd.Timedelta("30min"))
    first = samples.fit(feed, stamp="end")
    first.save(tmp_path / "m")
    with client_of(tmp_path / "m") as client:
        post(client, "/readings", feed)
        (tmp_path / "held.csv").write_bytes(client.get("/readings").content)
        samples.assert_holds(samples.read(tmp_path / "held.csv"), table)
        Forecaster(epochs=1, refit=True).fit(tmp_path / "held.csv", start_from=first).save(tmp_path / "m")
        until(lambda: client.get("/state").json()["model"]["learnt_until"] == "2024-01-13T00:00:00")
        assert post(client, "/readings", feed).json()["repeated"] == len(feed)


def test_a_pause_in_the_feed_deletes_nothing(client, table):
    post(client, "/readings", table)
    assert post(client, "/readings", table.tail(1).assign(time=pd.Timestamp.now().floor("30min"))).json()["new"] == 6
    assert len(table_of(client.get("/readings"))) == 577 * 6


def test_a_stray_date_stops_no_scoring_and_can_be_withdrawn(client, table):
    post(client, "/readings", table.iloc[:-2])
    stray = pd.DataFrame({"time": [pd.Timestamp("2024-01-22")], "a": 50.0})
    for rows in (stray, table.iloc[[-2]], stray.assign(a=-1), table.tail(1)):
        newest = post(client, "/readings", rows).json()["newest_reading"]
    assert newest == "2024-01-12T23:30:00" and client.get("/scores").json()["last_day"]["model"]["count"] == 18
    post(client, "/readings", table.tail(1).assign(**dict.fromkeys(IDS, -1)))
    assert client.get("/scores").json()["last_day"]["model"]["count"] == 6


def test_a_snowstorm_is_stored_with_a_warning(client, table):
    post(client, "/readings", table.iloc[:-1])
    found = post(client, "/readings", (table.tail(1).set_index("time") * 0.45).reset_index()).json()
    assert found["new"] == 6 and "another unit" in found["warnings"][0]
    assert post(client, "/readings", (table.tail(1).set_index("time") * 1.609).reset_index()).status_code == 422


@pytest.mark.parametrize("offsets", [False, True])
def test_a_feed_loses_no_reading_when_the_clocks_go_back(table, tmp_path, offsets):
    times = pd.date_range(end="2024-10-27 05:00", periods=len(table), freq="30min", tz="Europe/Paris")
    table = table.assign(time=times)
    samples.fit(table).save(tmp_path / "m")
    feed = table if offsets else table.assign(time=times.tz_localize(None))
    with client_of(tmp_path / "m") as client:
        post(client, "/readings", feed.iloc[:-12])
        for row in [*range(-12, 0), *[-9] * offsets]:
            assert post(client, "/readings", feed.iloc[[row]]).json()["corrected"] == 0
        samples.assert_holds(samples.read(table_of(client.get("/readings")), timezone="Europe/Paris"), table)

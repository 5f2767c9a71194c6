"""Flows between stations: their graph, and their forecasts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import citycast
from citycast import CitycastError, Forecaster, count_trips
from citycast.core.data import Forecast
from citycast.decisions.pairs import reconciled
from rides import counts, rides

TRIPS = rides(5, each_hour=30)
LATER = TRIPS["started_at"] >= "2024-01-14"
SPLIT = {"horizon": 3, "val_from": "2024-01-14", "test_from": "2024-01-15", "fine_tune": False, "score": "validation"}


def counted(trips, folder):
    return count_trips(trips, folder, freq="1h", stations=True).folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return counted(TRIPS, tmp_path_factory.mktemp("flows"))


@pytest.fixture(scope="module")
def model(folder):
    return Forecaster(**SPLIT).fit(folder)


def assert_add_up(pairs, origins):
    sums = pairs.groupby(["origin", "cutoff", "time"])["forecast"].sum()
    expected = origins.set_index(["id", "cutoff", "time"])["forecast"].sort_index()
    assert sums.index.tolist() == expected.index.tolist() and np.allclose(sums, expected, rtol=1e-5)


def test_the_busiest_pairs_and_the_rest_add_up_to_each_origin(folder):
    pairs = citycast.forecast(folder, horizon=3, pairs=3, above=5)
    assert pairs["id"].unique().tolist() == ["1/1", "1/2", "1/(other)", "2/1", "2/(other)", "3/(other)"]
    assert pairs.columns[:4].tolist() == ["id", "origin", "destination", "cutoff"]
    assert_add_up(pairs, citycast.forecast(folder, horizon=3))
    busiest = pairs[pairs["id"] == "1/1"]
    assert np.allclose(busiest["forecast"], 30 * (6 / 11) ** 2, rtol=0.25) and (busiest["p_above_5"] > 0.6).all()


def test_a_backtest_has_each_pairs_trips_and_the_forecasts_of_predict(model, folder):
    pairs = model.backtest(folder, pairs=3, stride=8)
    assert_add_up(pairs, model.backtest(folder, stride=8, quantiles=[]))
    own = TRIPS.query("start_station_id == 1 and end_station_id == 2")["started_at"].dt.floor("h").value_counts()
    rows = pairs[pairs["id"] == "1/2"]
    assert rows["actual"].tolist() == own.reindex(rows["time"], fill_value=0).tolist()
    first = pairs[pairs["cutoff"] == pairs["cutoff"].min()]
    alone = model.predict(folder, pairs=3, cutoff=first["cutoff"].iloc[0])
    assert np.allclose(alone["forecast"], first["forecast"], rtol=1e-3)
    scores = model.evaluate(folder, pairs=3, stride=8).set_index(["model", "step"])
    errors = pairs.query("destination != '(other)'").eval("forecast - actual")
    assert scores.loc[("citynet", "all"), "mae"] == pytest.approx(errors.abs().mean(), rel=1e-3)


def test_later_trips_change_neither_the_graphs_nor_the_pairs(model, folder, tmp_path):
    diverted = TRIPS.assign(end_station_id=TRIPS["end_station_id"].where(~LATER, 3))
    diverted = diverted.assign(end_lat=np.nan, end_lng=np.nan)
    other = Forecaster(**SPLIT).fit(counted(diverted, tmp_path))
    edges = model.graphs[-1].to_frame().set_index(["source", "target"])["weight"]
    to_zoo = TRIPS[~LATER].query("end_station_id == 3 != start_station_id")["start_station_id"]
    assert edges["1", "3"] == pytest.approx((to_zoo == 1).mean())
    assert len(model.graphs) == 3 and all(
        a.to_frame().equals(b.to_frame()) for a, b in zip(model.graphs, other.graphs, strict=True)
    )
    early = {"pairs": 3, "cutoff": "2024-01-13 23:00", "quantiles": []}
    assert model.predict(tmp_path, **early).equals(model.predict(folder, **early))


def test_folders_that_overlap_give_the_flows_of_one(model, folder, tmp_path):
    first = counted(TRIPS[~LATER], tmp_path / "first")
    second = count_trips(TRIPS[TRIPS["started_at"] >= "2024-01-13"], tmp_path / "second", regions=first)
    found, expected = (model.predict(one, pairs=3, quantiles=[]) for one in ([first, second], folder))
    assert found.equals(expected)


def test_the_shell_totals_pairs_by_the_day(cli, model, folder, tmp_path):
    model.save(tmp_path / "model.citycast")
    flags = "--pairs", "2", "--per", "1d", "--quantiles", "none", "--out", tmp_path / "days.csv"
    assert cli("predict", tmp_path / "model.citycast", folder, *flags)[0] == 0
    days = pd.read_csv(tmp_path / "days.csv", parse_dates=["cutoff", "time"], dtype={"origin": str})
    assert_add_up(days, model.predict(folder, per="1d", quantiles=[]))


def test_a_station_at_which_trips_only_end_is_a_destination(tmp_path):
    folder = counted(TRIPS[TRIPS["start_station_id"] != 2], tmp_path)
    pairs = Forecaster(**SPLIT).fit(folder).predict(folder, pairs=2, quantiles=[])
    assert pairs["id"].unique().tolist() == ["1/1", "1/2", "1/(other)", "2/(other)", "3/(other)"]


def test_pairs_need_the_flows_of_pickups(folder):
    with pytest.raises(CitycastError, match=r"has flows.*--flows"):
        citycast.forecast(counts(folder), pairs=3)
    with pytest.raises(CitycastError, match="model of pickups"):
        citycast.forecast(folder, pairs=3, value_col="dropoffs")
    with pytest.raises(CitycastError, match="cannot go with"):
        citycast.forecast(folder, pairs=3, samples=2)


@given(st.integers(0, 1000))
def test_reconciled_parts_add_up_and_keep_their_quantiles_in_order(seed):
    random = np.random.default_rng(seed)
    origin = np.sort(np.r_[np.arange(4), random.integers(0, 4, 6)])
    point, whole = (random.exponential(9, (2, 3, size)) * (random.random((2, 3, size)) < 0.6) for size in (10, 4))
    parts = Forecast(point, {0.1: np.floor(point / 2), 0.9: np.ceil(2 * point)}, np.zeros(point.shape, int))
    found = reconciled(parts, Forecast(whole, {}, np.zeros(whole.shape, int)), origin)
    assert np.allclose(found.point @ np.eye(4)[origin], whole) and (found.point >= 0).all()
    assert (found.quantiles[0.1] >= 0).all() and (found.quantiles[0.1] <= found.quantiles[0.9]).all()

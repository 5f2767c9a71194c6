"""Readings that are too many for memory, at a scale where a few thousand values are."""

from contextvars import ContextVar

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import citycast
import samples
from citycast import Forecaster
from citycast.core.notes import captured_warnings
from citycast.features import windows
from citycast.forecasting.backtests import score
from citycast.forecasting.spans import Span
from citycast.io import limits
from citycast.models.citynet.network import CityNet
from citycast.preprocessing import history
from citycast.preprocessing.portions import rows_at_once

IDS, DAY = [f"s{index}" for index in range(12)], 48
MOST = 22 * DAY * len(IDS) // 2
FROM = "2024-03-01"


@pytest.fixture(scope="module")
def months():
    table = samples.counts(IDS, 80 * DAY)
    table.loc[63 * DAY : 64 * DAY, "s1"], table.loc[70 * DAY : 71 * DAY, "s2"] = 0, 77
    table.loc[66 * DAY : 68 * DAY, "s3"] = np.nan
    return table


@pytest.fixture
def screened(monkeypatch):
    """How many values are screened at a time."""
    sizes, screen = [], windows.Screened
    monkeypatch.setattr(windows, "Screened", lambda *given: sizes.append(given[1].size) or screen(*given))
    return sizes


@pytest.mark.parametrize(("sensors", "days"), [(200, 833), (4000, 41), (8600, 22)])
def test_a_portion_is_what_memory_holds_and_at_least_three_weeks(sensors, days):
    assert rows_at_once(sensors, pd.Timedelta("5min")) // 288 == days


@pytest.mark.parametrize("options", [{}, {"resample": "2h"}])
def test_inspect_finds_the_same(months, little_memory, options):
    expected = citycast.inspect(months, **options)
    little_memory(MOST)
    found = citycast.inspect(months, **options)
    assert_frame_equal(found.sensors, expected.sensors, atol=3)  # the limits of faults are those of the latest weeks
    assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.summary["readings"]["total"] == expected.summary["readings"]["total"]
    assert found.summary["readings"]["stuck"] == {"s2": 49}


def test_a_backtest_in_portions_is_the_whole_one(months, little_memory, screened, tmp_path):
    model = samples.fit(months[: 40 * DAY], model="stgcn")
    model.save(tmp_path / "model")

    def tables():
        own, span = Forecaster.load(tmp_path / "model"), {"from_time": "2024-01-30", "stride": 7}
        return own.backtest(months, **span), own.evaluate(months, by="hour", **span), own.predict(months)

    expected = tables()
    little_memory(MOST)
    screened.clear()
    for found, table in zip(tables(), expected, strict=True):
        assert_frame_equal(found, table, rtol=1e-4)
    assert max(screened) < 28 * DAY * len(IDS)


def test_a_fit_holds_a_portion_and_trains_on_some_sensors(months, little_memory, screened, monkeypatch, capsys):
    little_memory(MOST)
    monkeypatch.setattr(history, "MOST_VALUES", MOST)
    monkeypatch.setattr(CityNet, "most_sensors", 5)
    rain = samples.long(samples.speeds(IDS[:7], len(months) + 9), "rain")
    events = pd.DataFrame({"name": ["fair"], "start": ["2024-02-20 10:00"], "end": ["2024-02-20 16:00"], "id": ["s4"]})
    table = months.assign(gone=months["s0"].where(months.index < 9 * DAY))
    files = {"covariates": rain, "events": events}
    model = samples.fit(table, files=files, epochs=1, batch_size=128, val_from=FROM, test_from="2024-03-17")
    assert "Training takes 5 of the 12 sensors" in capsys.readouterr().err
    assert max(screened) < 28 * DAY * (len(IDS) + 1)
    assert model.test_result.summary()["beat_baselines"] and len(model.test_result.cutoffs) == 4 * DAY - 2
    forecast = model.predict(table, covariates=rain)
    assert set(forecast["id"]) == {*IDS, "gone"} and forecast["forecast"].notna().all()


def test_training_a_part_of_the_network_trains_the_whole(citynet):
    whole = CityNet(citynet.graphs)
    part = whole.among(np.array([1, 2, 4]))
    with torch.no_grad():
        next(part.parameters()).fill_(7)
    assert (next(whole.parameters()) == 7).all() and (part.senders.shape[1], whole.senders.shape[1]) == (3, 6)


@pytest.fixture(scope="module")
def a_year():
    """With an outage five weeks before the end, and a sentinel just after the time of day of the last row."""
    table = samples.counts(IDS, 380 * DAY)
    table.loc[344 * DAY : 346 * DAY, "s1"], table.loc[352 * DAY, "s2"] = np.nan, -1
    return table


def test_a_forecast_reads_weeks_and_years_that_it_does_not_hold(a_year, little_memory, screened, tmp_path):
    Forecaster(fine_tune=False).fit(a_year[: 30 * DAY]).save(path := tmp_path / "model")
    expected, cut = (Forecaster.load(path).predict(one) for one in (a_year, a_year[-22 * DAY :]))
    little_memory(MOST)
    screened.clear()
    assert_frame_equal(Forecaster.load(path).predict(a_year), expected, rtol=1e-4)
    assert max(screened) <= 22 * DAY * len(IDS) and not np.allclose(cut["forecast"], expected["forecast"], rtol=1e-2)


def test_a_forecast_with_no_fit_reads_them_too(a_year, little_memory):
    expected = citycast.forecast(a_year)
    little_memory(45 * DAY * len(IDS))  # which holds the rows that neighbours and faults are learnt from
    assert_frame_equal(citycast.forecast(a_year), expected, rtol=1e-4)


def test_the_distant_past_has_each_target_and_sensor_and_the_history_before_it(a_year, little_memory, tmp_path):
    both = {"in": a_year, "out": a_year.assign(**{name: 2 * a_year[name] + 1 for name in IDS})}
    model = Forecaster(fine_tune=False, horizon=2).fit({name: one[: 340 * DAY] for name, one in both.items()})
    later = {name: one[340 * DAY :].iloc[:, [0, *range(len(IDS), 1, -1)]] for name, one in both.items()}
    model.save(tmp_path / "model")

    def tables():
        own = Forecaster.load(tmp_path / "model")
        return own.predict(later, why=True), own.backtest(later, from_time=str(a_year["time"].iloc[-9]))

    with captured_warnings():
        expected = tables()
        little_memory(MOST)
        found = tables()
    for one, table in zip(found, expected, strict=True):
        assert_frame_equal(one, table, rtol=1e-3, atol=1e-3)


def test_a_distant_zero_is_an_outage_only_where_much_is_usually_counted(a_year):
    rules = Forecaster(fine_tune=False).fit(a_year[: 30 * DAY]).fitted.preprocessor.rules
    slots = np.arange(7 * DAY)
    wrong = rules.plainly_wrong(np.zeros((len(slots), len(IDS)), np.float32), slots)
    assert wrong.any() and (wrong == (rules.usual_counts >= 15)).all()


@pytest.fixture(scope="module")
def spring():
    """Hourly, over a change of the clocks."""
    return samples.commuters("2024-01-01", "2024-04-20", "Europe/Paris").reset_index()


@pytest.fixture(scope="module")
def of_january(spring, tmp_path_factory):
    """Gives a model anew, since one remembers the size of a portion."""
    samples.fit(spring[: 24 * 20], score="validation").save(path := tmp_path_factory.mktemp("models") / "january")
    return lambda: Forecaster.load(path)


MONTH = 24 * 30 * len(samples.IDS)


def test_a_gap_before_one_portion_costs_the_scores_no_baseline(spring, of_january, little_memory):
    table = spring[~spring["time"].dt.strftime("%m-%d").between("03-11", "03-17")]
    span = {"from_time": "2024-03-01 07:00", "stride": "20d"}
    expected = of_january().evaluate(table, **span)
    little_memory(MONTH)
    assert_frame_equal(of_january().evaluate(table, **span), expected, rtol=1e-3)
    assert "same time last week" in set(expected["model"])
    scores = score({"citynet": [of_january().fitted]}, samples.read(table), span=Span(**span))
    assert set(scores.overall) == set(expected["model"])


def test_portions_refuse_cutoffs_from_which_no_period_ends(spring, of_january, little_memory, screened):
    little_memory(MONTH)
    with pytest.raises(citycast.CitycastError, match="No period ends"):
        of_january().backtest(spring, from_time="2024-03-01 05:00", stride="20d", per="1d", horizon=2)
    assert max(screened, default=0) < MONTH // 2  # before any portion is read


def test_scores_have_the_periods_of_every_portion(spring, of_january, little_memory):
    little_memory(MONTH)
    span = {"from_time": "2024-03-10 22:00", "to_time": "2024-04-01", "stride": "20d", "quantiles": []}
    scores = of_january().evaluate(spring, per="1d", horizon="1d", **span)
    assert scores.loc[scores["step"].astype(str) == "2", "mae"].notna().any()


@pytest.mark.parametrize("gap", ["no rows", "empty rows"])
def test_a_fit_learns_from_before_a_gap_that_ends_the_training_part(spring, little_memory, capsys, gap):
    little_memory(MONTH)
    table = spring[(spring.index < 24 * 35) | (spring["time"] >= "2024-04-18")]
    table = table if gap == "no rows" else spring[["time"]].merge(table, how="left")
    split = {"val_from": "2024-04-18", "test_from": "2024-04-19", "score": "validation"}
    model = samples.fit(table, epochs=1, batch_size=1024, **split)
    assert model.fitted.curve and model.fitted.preprocessor.profile.max() > 150
    assert "to 2024-02-07" in capsys.readouterr().err


def test_covariates_are_learnt_from_the_whole_training_part(spring, little_memory):
    snow = np.where(spring.index < 24 * 20, spring.index % 7, 0.0)
    city = spring[["time"]].assign(snow=snow, warmth=spring.index / 100)
    by_sensor = samples.long(spring.assign(**dict.fromkeys(samples.IDS, snow)), "ice")

    def rules():
        model = samples.fit(spring, files={"covariates": [city, by_sensor]}, score="validation")
        return [(rule.name, rule.low, rule.high) for rule in model.fitted.preprocessor.covariates]

    expected = rules()
    little_memory(MONTH)
    assert rules() == expected and len(expected) == 3


def test_a_table_of_forecasts_is_scored_only_against_what_memory_holds(spring, of_january, monkeypatch):
    table = of_january().backtest(spring[: 24 * 30], stride="3d")
    assert "last value" in set(citycast.evaluate(spring[: 24 * 30], forecasts=table)["model"])
    monkeypatch.setattr(limits, "most_values", ContextVar("most_values", default=MONTH - 1))
    monkeypatch.setattr(limits, "MOST_VALUES", MONTH - 1)
    with pytest.raises(citycast.CitycastError, match=r"The readings: .* past the limit"):
        citycast.evaluate(spring[: 24 * 30], forecasts=table)

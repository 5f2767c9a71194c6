"""What the readings are taken for, and what follows from that."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import citycast
import samples
from citycast import Forecaster
from citycast.preprocessing.kind import infer_kind
from citycast.preprocessing.runs import Runs, may_run_for
from samples import IDS, SPLIT, car_park, daily, net_flow, occupancy, travel_times


def with_codes(table, *codes):
    table = table.copy()
    table.loc[::7, "a"] = np.resize(codes, len(table.loc[::7]))
    return table


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (net_flow(), "net"),
        (samples.long(net_flow(), "flow"), "net"),
        (samples.long(samples.counts(), "net_flow"), "net"),
        (samples.wide(np.random.default_rng(0).poisson(0.3, (500, 6, 2)) @ [1, -1]), "net"),
        (with_codes(samples.counts(), -1), "count"),
        (with_codes(samples.counts(), -1, -2, -9999), "count"),
        (with_codes(samples.counts(), *range(-60_000, -40_000, 500)), "count"),
        (with_codes(samples.counts(peak=2), -1, -2), "count"),
        (daily(lambda hour: 2 + 30 * np.exp(-(((hour - 13) / 4) ** 2)), 1).round(dict.fromkeys(IDS, 0)), "level"),
        (travel_times().set_index("time").mul(12).round(), "travel_time"),
        (with_codes(samples.speeds(), -1, -2), "speed"),
        (occupancy(), "level"),
        (occupancy().set_index("time") / 100, "level"),
        (samples.long(occupancy().round(dict.fromkeys(IDS, 0)), "Occupancy"), "level"),
        (car_park(), "level"),
        (travel_times(), "travel_time"),
        (travel_times().set_index("time") * 60, "travel_time"),
        (samples.long(travel_times().round(dict.fromkeys(IDS, 0)), "travelTime"), "travel_time"),
    ],
)
def test_the_kind_is_told_from_the_name_or_the_values(table, kind):
    assert infer_kind(samples.read(table))[0] == kind


@pytest.mark.parametrize(
    ("table", "how"),
    [
        (occupancy(), "mean"),
        (daily(lambda hour: 26 + 22 * np.cos(hour * np.pi / 12), 1), "mean"),  # speeds in a congested centre
        (travel_times().set_index("time").mul(60).reset_index(), "mean"),
        (net_flow(), "sum"),
    ],
)
def test_only_flows_are_summed(table, how):
    found = citycast.inspect(table, resample="1d").readings.select(IDS).values[..., 0]
    assert_allclose(found, table.resample("1D", on="time").agg(how), rtol=1e-5)


def test_a_metro_with_no_rows_at_night_has_daily_sums():
    table = samples.counts()
    table = table[table["time"].dt.hour.between(5, 22)]
    found = citycast.inspect(table, resample="1d").readings.select(IDS).values[..., 0]
    assert_allclose(found, table.resample("1D", on="time").sum()[1:-1], rtol=1e-5)


@pytest.mark.parametrize("model", ["citynet", "stgcn"])
def test_a_net_flow_keeps_its_sign_in_forecasts_bands_and_scores(model, tmp_path):
    table = net_flow()
    table.loc[100, "a"] = -9999
    samples.fit(table, model=model, epochs=1 if model == "citynet" else 4, **SPLIT).save(tmp_path / "net")
    loaded = Forecaster.load(tmp_path / "net")
    backtest = loaded.backtest(table)
    assert backtest["actual"].notna().all() and 0.4 < (backtest["actual"] < 0).mean() < 0.6
    assert backtest["forecast"].min() < -70 and backtest["q0.9"].min() < -60
    error = (backtest["forecast"] - backtest["actual"]).abs().mean()
    assert loaded.evaluation(table).overall[model].mae == pytest.approx(error, rel=1e-4) and error < 7
    assert loaded.fitted.preprocessor.deviation[0] < 60


def test_a_code_for_no_reading_is_missing_and_not_in_the_total():
    table = samples.wide(np.c_[np.arange(100, 900, 100), [50, -1] * 4], "AB", "1h")
    facts = citycast.inspect(table).summary["readings"]
    assert (facts["total"], facts["missing_share"]) == (3800, 0.25)


@pytest.mark.parametrize(
    ("name", "scale", "kind"),
    [
        ("occupancy", 0.01, "share"),
        ("Occupancy (%)", 1, "share"),
        ("heavy_share", 0.01, "share"),
        ("occupancy", 1, "level"),  # it may be a number of cars
        ("occupancy_pct", 5, "level"),
    ],
)
def test_a_share_is_told_by_its_name_and_its_range(name, scale, kind):
    rows = samples.long(samples.occupancy(), name)
    assert infer_kind(samples.read(rows.assign(**{name: scale * rows[name]})))[0] == kind


@pytest.mark.parametrize("whole", [1, 100])
def test_no_forecast_or_quantile_of_a_share_is_over_the_whole(whole):
    table = samples.daily(lambda hour: 70 + 40 * np.sin(hour * np.pi / 12), 4).set_index("time").clip(0, 100)
    table.iloc[540:546, 0], table.iloc[550, 1] = 103, 180
    model = samples.fit(table * (whole / 100), kind="share")
    backtest = model.backtest(table * (whole / 100))
    assert backtest[["forecast", "q0.9"]].max().tolist() == [whole, whole] and backtest["q0.1"].min() >= 0
    assert backtest["actual"].max() == pytest.approx(1.03 * whole) and model.test_result.left_out.faults == 1


@pytest.mark.parametrize("seed", range(20))
def test_the_shortcut_past_short_runs_misses_no_long_one(seed):
    random = np.random.default_rng(seed)
    values = (random.random((90, 40)) < random.uniform(0.05, 0.4)).cumsum(axis=0).astype(np.float32) % 3
    values[random.random(values.shape) < random.choice([0, 0.2, 0.6])] = np.nan
    length = random.integers(4, 16)
    long = ((Runs(values).total() >= length) & (values != 0)).any(axis=0)
    assert may_run_for(values, np.array(length))[0, long].all()

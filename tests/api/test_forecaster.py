from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import citycast
import samples
from citycast import CitycastError, Forecaster
from citycast.models import MODELS
from samples import IDS, SPLIT

EVERY_PRESET = [f"{name}:{preset}" for name, model in MODELS.items() for preset in model.presets()]
OPTIONS = [
    {"yesterday": True, "day_of_week": True},
    {"yesterday": True, "mode": "rollout"},
    {"graph_conv": "attention", "padded": True, "history": 5},
]


def with_outages(table):
    table = table.copy()
    table.loc[490:510, "a"], table.loc[500, "b"], table.loc[[503, 505], "s2"] = 0, np.nan, -1
    return table.drop(index=[520, 521])


def assert_same_forecasts(first, second):
    columns = ["id", "cutoff", "time", "step", "forecast"]
    assert_frame_equal(first[columns].reset_index(drop=True), second[columns].reset_index(drop=True), atol=1e-3)


@pytest.mark.parametrize(
    "settings", [{"model": name} for name in EVERY_PRESET] + [{"model": "stgcn"} | one for one in OPTIONS], ids=str
)
def test_the_contract_of_every_model(table, tmp_path, settings):
    """Saved and loaded, given only the history that it declares, a model repeats its backtest."""
    table = with_outages(table)
    model = samples.fit(table, samples.chain(), **SPLIT, **settings)
    backtest = model.backtest(table)
    assert np.isfinite(backtest["forecast"]).all()
    assert (np.diff(backtest[["q0.1", "q0.5", "q0.9"]], prepend=0) >= 0).all()
    assert len(backtest) == (96 - 2 - 2) * len(IDS) * len(model.fitted.encoder.steps)
    assert (backtest["time"] == backtest["cutoff"] + backtest["step"] * pd.Timedelta("30min")).all()

    model.save(tmp_path / "m")
    loaded = Forecaster.load(tmp_path / "m")
    assert_frame_equal(loaded.backtest(table), backtest)
    for row in (479, 495, 503, 511, 522, 560):
        recent = table.loc[row + 1 - max(model.fitted.encoder.reach, model.fitted.memory) : row]
        assert_same_forecasts(loaded.predict(recent), backtest[backtest["cutoff"] == table.loc[row, "time"]])


@pytest.mark.parametrize("name", ["stgcn", "citynet"])
@pytest.mark.parametrize("make", [samples.speeds, samples.counts])
def test_changing_the_test_span_changes_neither_the_model_nor_an_earlier_forecast(make, name, tmp_path):
    table = make()
    table.loc[475:479, "a"] = 47.0  # the changed table continues this run until it is a stuck one
    changed = table.copy()
    changed.iloc[480:, 1:] = changed.iloc[480:, 1:] * 3 + 1
    changed.loc[480:, "a"], changed.loc[480:, "b"], changed.loc[480:, "new"] = 47.0, 0, 50.0
    model, other = samples.fit(table, model=name, **SPLIT), samples.fit(changed, model=name, **SPLIT)
    other._fitted = replace(other.fitted, history=model.fitted.history)  # which holds all readings, and trains nothing
    assert samples.model_bytes(model, tmp_path) == samples.model_bytes(other, tmp_path)
    changed = changed.drop(columns="new")
    before, after = (model.backtest(one, "2024-01-09", unit_check=False).query("in_sample") for one in (table, changed))
    assert_same_forecasts(before, after)
    assert_same_forecasts(
        *(model.backtest(one, unit_check=False).query("cutoff < '2024-01-11'") for one in (table, changed))
    )


@pytest.mark.parametrize("make", [samples.speeds, samples.counts])
def test_outages_as_zeros_and_as_empty_cells_give_the_same_model(make, tmp_path):
    def with_outage(value):
        table = make()
        for day, sensor in [(1, "a"), (2, "007"), (5, "a"), (8, "b")]:
            table.loc[48 * day + 20 : 48 * day + 30, sensor] = value
        return samples.model_bytes(samples.fit(table, **SPLIT), tmp_path)

    assert with_outage(0) == with_outage(np.nan)


def test_a_shuffled_long_table_and_a_wide_one_give_the_same_forecast(table, fitted, tmp_path):
    samples.long(table).to_csv(tmp_path / "long.csv", index=False)
    for other in (tmp_path / "long.csv", table[["time", *IDS[::-1]]]):
        assert_frame_equal(
            samples.fit(other, samples.chain(), **SPLIT).predict(other),
            fitted.predict(table),
            check_dtype=False,
            rtol=0,
            atol=0,
        )


def test_the_forecast_table(table, fitted):
    forecast = fitted.predict(table)
    assert list(forecast.columns) == ["id", "cutoff", "time", "step", "forecast", "q0.1", "q0.5", "q0.9", "status"]
    assert forecast["id"].tolist() == np.repeat(IDS, 3).tolist()
    assert set(forecast["cutoff"]) == {pd.Timestamp("2024-01-12 23:30")}
    assert forecast["time"].iloc[:3].dt.strftime("%d %H:%M").tolist() == ["13 00:00", "13 00:30", "13 01:00"]


def test_a_backtest_starts_after_what_the_model_saw_and_labels_anything_earlier(table, fitted, capsys):
    unseen = fitted.backtest(table)
    assert list(unseen.columns)[-2:] == ["actual", "status"]
    assert (unseen["time"].min(), unseen["time"].max()) == (pd.Timestamp("2024-01-11"), table["time"].max())
    expected = unseen.merge(samples.long(table), on=["id", "time"])
    assert_allclose(expected["actual"], expected["value"], rtol=1e-6)
    assert not fitted.evaluate(table).attrs["in_sample"] and "in-sample" not in capsys.readouterr().err

    early = fitted.backtest(table, "2024-01-10")
    assert early["cutoff"].min() == pd.Timestamp("2024-01-10")
    assert (~early["in_sample"]).sum() == len(unseen)
    assert "IN-SAMPLE" in str(fitted.evaluation(table, "2024-01-10")) and "in-sample" in capsys.readouterr().err
    with pytest.raises(CitycastError, match="earlier --from"):
        fitted.backtest(table.iloc[:400])


def test_an_outage_in_the_test_span_is_forecast_but_not_scored(table, fitted):
    dark = table.copy()
    dark.loc[500:503, ["a", "b"]] = 0
    dark.loc[530:550, IDS] = np.nan
    backtest = fitted.backtest(dark)
    assert len(backtest) == len(fitted.backtest(table)) and backtest["forecast"].between(20, 80).all()
    assert backtest["actual"].isna().sum() == 3 * (4 * 2 + 21 * 6)
    overall = fitted.evaluate(dark).query("step == 'all'").set_index("model")
    assert (overall["count"] == backtest["actual"].count()).all()
    assert overall.loc["citynet", "mae"] == pytest.approx(
        (backtest["forecast"] - backtest["actual"]).abs().mean(), rel=1e-5
    )


def test_an_empty_last_row_is_pointed_out(table, fitted, capsys):
    table = table.copy()
    table.loc[575, IDS] = np.nan
    assert set(fitted.predict(table)["cutoff"]) == {table.loc[575, "time"]}
    assert "at 1 of the 24 steps up to 2024-01-12 23:30" in capsys.readouterr().err


def test_a_weekend_that_is_absent_is_not_bridged(table):
    weekdays = table[table["time"].dt.day_of_week < 5]
    model = samples.fit(weekdays, model="stgcn")
    friday_changed = weekdays.assign(a=weekdays["a"].where(weekdays["time"].dt.day != 5, weekdays["a"] - 20))
    monday = "time <= '2024-01-08 01:00'"
    assert_frame_equal(model.predict(weekdays.query(monday)), model.predict(friday_changed.query(monday)))
    assert (model.backtest(weekdays, "2024-01-05")["cutoff"].dt.day_of_week < 5).all()


def test_the_graph_comes_from_edges_then_coordinates_then_readings(table, capsys):
    places = pd.DataFrame({"id": IDS, "lat": 34 + np.arange(6) / 100, "lon": -118.0})
    assert samples.fit(table, samples.chain(), places).graphs[0].weights.nnz == 5
    assert not samples.fit(table, locations=places).graphs[0].directed
    assert "from the coordinates" in capsys.readouterr().err
    assert samples.fit(table).graphs[0].weights.nnz > 0
    assert "from the training readings" in capsys.readouterr().err
    with pytest.raises(CitycastError, match=r"no coordinates for 1 .* 's10'"):
        samples.fit(table, locations=places.iloc[:-1])


@pytest.mark.parametrize(
    ("ids", "graph"),
    [(IDS, samples.chain().iloc[:0]), (IDS, samples.chain(IDS[:-1])), (IDS[:2], None), (IDS[:1], None)],
    ids=["empty graph", "isolated node", "two nodes", "one node"],
)
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "citynet"},
        *({"model": "stgcn", "graph_conv": one} for one in ("chebyshev", "first-order", "attention")),
    ],
    ids=str,
)
def test_degenerate_networks(table, ids, graph, settings):
    table = table[["time", *ids]]
    assert samples.fit(table, graph, **settings).predict(table)["forecast"].between(40, 80).all()


@pytest.mark.parametrize("ids", [IDS, IDS[:1]])
def test_a_constant_sensor_is_kept(table, ids):
    table = table.assign(**{"007": 50.0})[["time", *ids]]
    places = pd.DataFrame({"id": ids, "lat": 34.0, "lon": -118.0})
    forecast = samples.fit(table, locations=places, epochs=1).predict(table)
    assert_allclose(forecast.query("id == '007'")["forecast"], [50] * 3, atol=3)


def test_hourly_data_with_a_short_history_and_a_long_horizon():
    table = samples.speeds(freq="1h")
    with pytest.raises(CitycastError, match="shortest that works is --history 9"):
        samples.fit(table, model="stgcn", history=4, horizon=24)
    for settings in ({"history": 9}, {"history": 4, "padded": True}):
        assert (
            samples.fit(table, model="stgcn", horizon=24, **settings)
            .predict(table.tail(settings["history"]))["step"]
            .max()
            == 24
        )


def test_forecasts_of_sparse_counts_are_never_negative():
    table = samples.counts(peak=0.5)
    model = samples.fit(table, model="stgcn")
    assert model.test_result.metric == "rmse" and model.backtest(table)["forecast"].min() == 0


def test_further_channels_are_inputs_that_predict_needs(table):
    rows = samples.long(table, "speed").assign(flow=lambda rows: (100 - rows["speed"]).round(), lanes=3)
    model = samples.fit(rows, model="digestnet", value_col="speed")
    assert model.fitted.preprocessor.channels == ("speed", "flow")
    assert not model.predict(rows).equals(model.predict(rows.assign(flow=1)))
    for lacking in (rows.drop(columns="flow"), table):
        with pytest.raises(CitycastError, match="'flow'"):
            model.predict(lacking)
    with pytest.raises(CitycastError, match="no column 'speed'"):
        model.predict(rows.drop(columns="speed"))
    with pytest.raises(CitycastError, match="rollout cannot use 'flow'"):
        samples.fit(rows, value_col="speed", model="stgcn", mode="rollout")


def test_further_channels_have_their_faults_and_units_checked(table):
    rows = samples.long(table, "speed").assign(occupancy=lambda rows: 5 / rows["speed"])
    rows.loc[rows["time"].idxmin(), "occupancy"] = 65535
    model = samples.fit(rows)
    assert model.fitted.preprocessor.deviation[1] < 0.1

    def with_newest(value):
        return model.predict(rows.assign(occupancy=rows["occupancy"].mask(rows.index == rows["time"].idxmax(), value)))

    assert_frame_equal(with_newest(-1), with_newest(np.nan))
    with pytest.raises(CitycastError, match="'occupancy' far outside"):
        model.predict(rows.assign(occupancy=100 * rows["occupancy"]))


def test_a_change_of_unit_within_the_scored_span_is_pointed_out(table, fitted, capsys):
    changed = table.copy()
    changed.loc[480:, IDS] *= 1.609
    fitted.evaluate(changed)
    assert "from 2024-01-10 23:30 on are about 1.6 times" in capsys.readouterr().err


def test_a_test_part_without_a_cutoff_is_refused_before_training():
    table = samples.speeds(freq="1h", steps=15 * 24)
    weekdays = table[table["time"].dt.day_of_week < 5]
    with pytest.raises(CitycastError, match="the test part offers 23 steps"):
        samples.fit(weekdays, horizon=24, val_from="2024-01-10", test_from="2024-01-15")


def test_times_stay_on_the_users_clock(table):
    paris = table.assign(time=table["time"].dt.tz_localize("Europe/Paris"))
    model = samples.fit(paris, **SPLIT)
    forecast = model.predict(paris)
    assert forecast["time"].iloc[0].isoformat() == "2024-01-13T00:00:00+01:00"
    for same in (table, paris.assign(time=paris["time"].dt.tz_convert("UTC"))):
        assert_frame_equal(model.predict(same), forecast)
    in_utc = table.assign(time=table["time"] - pd.Timedelta("1h"))
    assert_frame_equal(model.predict(in_utc, timezone="UTC"), forecast)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.tail(11), "span 11 steps, and the model needs the last 12"),
        (lambda t: t.tail(1), "span 1 step,"),
        (lambda t: t.iloc[::2], "step of 1 h, but the model was trained on a step of 30 min"),
        (lambda t: t.set_index("time") * 1.609, "km/h for mph"),
        (lambda t: t.set_index("time") * 0.447, "m/s for mph"),
        (lambda t: t.set_index("time") * 20, "another unit"),
        (lambda t: t.set_index("time") / 100, "another unit"),
        (lambda t: t.set_index("time").add_prefix("x"), "None of these sensors"),
        (lambda t: samples.long(t, "flow"), "named 'flow', but the model forecasts speeds"),
        (lambda t: t.set_index("time").tz_localize("UTC"), "in UTC.*--timezone"),
    ],
)
def test_unsuitable_readings_at_predict_are_explained(table, stgcn, change, message):
    with pytest.raises(CitycastError, match=message):
        stgcn.predict(change(table))


def test_a_jam_or_a_holiday_is_not_taken_for_another_unit(table, fitted):
    jam = table.set_index("time").tail(12) * [0.3, 0.4, 0.5, 0.6, 0.6, 0.9]
    assert len(fitted.predict(jam)) == len(fitted.predict(table.set_index("time") * 1.609, unit_check=False)) == 18
    counts = samples.counts()
    model, afternoon = samples.fit(counts), counts.set_index("time").iloc[:-16]
    assert len(model.predict((afternoon * 0.2).round())) == len(model.predict((afternoon * 1.7).round())) == 18
    for other_unit in (afternoon * 12, afternoon / 12):
        with pytest.raises(CitycastError, match="another unit"):
            model.predict(other_unit)


def test_too_little_history_and_nothing_usable_are_explained(table):
    with pytest.raises(CitycastError, match=r"Too little history: the training part offers 14 steps.*at least 15"):
        samples.fit(table.head(20), model="stgcn")
    with pytest.raises(CitycastError, match="no usable reading"):
        samples.fit(table.set_index("time") * np.nan)
    with pytest.raises(CitycastError, match="takes 1 graph"):
        samples.fit(table, [samples.chain()] * 2, model="stgcn")
    with pytest.raises(CitycastError, match="no model yet"):
        Forecaster().predict(table)


def test_compare_scores_each_model_as_its_own_fit_would(table, stgcn):
    board = citycast.compare(
        table, ["stgcn", "stgcn:light", "last-value"], graph=samples.chain(), **samples.TINY, **SPLIT
    )
    overall = board.query("step == 'all'").set_index("model")
    assert {"stgcn", "stgcn:light", "last value", "seasonal average"} <= set(overall.index)
    assert overall["mae"].is_monotonic_increasing and overall["count"].nunique() == 1
    assert overall.loc["stgcn", "mae"] == stgcn.test_result.overall["stgcn"].mae

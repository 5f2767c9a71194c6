"""Several targets in one model."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import citycast
import samples
import services
from citycast import CitycastError, Forecaster
from citycast.models import MODELS
from samples import IDS, SPLIT

BOTH = {"value_col": ["speed", "flow"], "unit": ["mph", "vehicles"], **SPLIT}


@pytest.fixture(scope="module")
def rows():
    return samples.speeds_and_flows()


@pytest.fixture(scope="module")
def model(rows):
    return samples.fit(rows, locations=samples.places(), epochs=1, **BOTH)


def test_each_target_has_its_own_kind_unit_scores_and_bands(model, rows):
    result = model.test_result.by_target
    assert [(one.target.kind, one.target.unit, one.metric) for one in result.values()] == [
        ("speed", "mph", "mae"),
        ("count", "vehicles", "rmse"),
    ]
    backtest = model.backtest(rows)
    assert list(backtest.columns[:3]) == ["id", "target", "cutoff"]
    truth = backtest.merge(rows.melt(["id", "time"], var_name="target"))
    assert_allclose(truth["actual"], truth["value"], rtol=1e-6)
    for name, own in backtest.groupby("target"):
        scores = result[name].overall
        assert scores["citynet"].mae == pytest.approx((own["forecast"] - own["actual"]).abs().mean(), rel=1e-5)
        assert scores["citynet"].mae < 0.8 * scores["last value"].mae
        assert 72 < getattr(scores["citynet"], result[name].judged_coverage) < 90
        assert (own["q0.9"] % 1 == 0).all() == (name == "flow")
    assert "== flow (vehicles) ==\n\nScores in vehicles" in str(model.test_result)
    assert set(model.evaluate(rows)["target"]) == set(model.test_result.to_json()["targets"]) == {"speed", "flow"}


@pytest.mark.parametrize("name", [*MODELS, "stgcn:authors"])
def test_every_model_takes_several_targets_and_repeats_its_backtest_once_saved(rows, name, tmp_path):
    samples.fit(rows, samples.chain(), model=name, epochs=1 if name == "citynet" else 3, **BOTH).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    backtest, cutoff = model.backtest(rows), pd.Timestamp("2024-01-12 12:00")
    forecast = model.predict(rows[rows["time"] <= cutoff])
    expected = backtest[backtest["cutoff"] == cutoff].drop(columns="actual").reset_index(drop=True)
    assert_frame_equal(forecast, expected, atol=1e-2)
    means = forecast.groupby("target")["forecast"].mean()
    assert 50 < means["speed"] < 70 and 130 < means["flow"] < 260


def test_a_fault_in_one_target_leaves_the_other_as_it_is(model, rows, capsys):
    last = (rows["id"] == "a") & (rows["time"] >= "2024-01-12 10:00")
    spoilt = rows.assign(speed=rows["speed"].mask(last, -1))
    forecast = model.predict(spoilt).query("id == 'a'").groupby("target")["status"].first()
    assert forecast.to_dict() == {"speed": "dark", "flow": "ok"} and "'speed': Dark" in capsys.readouterr().err
    left_out = {name: one.left_out.faults for name, one in model.evaluation(spoilt).by_target.items()}
    assert left_out == {"speed": 28, "flow": 0}
    with pytest.raises(CitycastError, match="The readings of 'flow' are about 12 times"):
        model.predict(rows.assign(flow=12 * rows["flow"])[rows["time"] < "2024-01-12 14:00"])


def test_a_sensor_that_lacks_one_target_is_kept_and_named(rows, capsys):
    lacking = rows.assign(speed=rows["speed"].mask(rows["id"] == "a"))
    forecast = samples.fit(lacking, **BOTH).predict(lacking)
    assert "readings of 'speed', so forecast as an average sensor: 'a'" in capsys.readouterr().err
    assert len(forecast) == 36 and np.isfinite(forecast[["forecast", "q0.1", "q0.9"]]).all(axis=None)
    assert set(forecast.query("id == 'a' and target == 'speed'")["status"]) == {"unseen time"}


def test_a_sensor_that_lacks_one_target_follows_the_day_of_the_others_with_a_wide_band(rows):
    lacking = rows.assign(flow=rows["flow"].mask(rows["id"] == "a"))
    guessed = samples.fit(lacking, **BOTH).backtest(lacking).query("id == 'a' and target == 'flow'")
    truth = guessed.merge(rows, on=["id", "time"])["flow"].to_numpy()
    assert np.abs(guessed["forecast"] - truth).mean() < 0.2 * truth.mean()
    assert (guessed["q0.1"] == 0).all() and (guessed["q0.9"] > 190).all()


def test_targets_that_are_named_in_another_order_keep_their_places(rows):
    table = rows.assign(entries=rows["flow"], exits=rows["flow"] + 30).drop(columns=["speed", "flow"])
    model = samples.fit(table, value_col=["entries", "exits"], **SPLIT)
    assert_frame_equal(model.predict(table, value_col=["exits", "Entries"]), model.predict(table))
    assert_frame_equal(
        model.predict(table.rename(columns={"entries": "in"}), value_col=["exits", "in"]), model.predict(table)
    )
    again = Forecaster(epochs=1, value_col=["exits", "entries"], **SPLIT).fit(table, start_from=model)
    assert again.predict(table).groupby("target", observed=True)["forecast"].mean().idxmax() == "exits"
    assert again.fitted.target_names == model.fitted.target_names
    with pytest.raises(CitycastError, match="for each, or none"):
        model.predict(table, value_col="entries")


def test_a_targets_own_table_is_read_from_the_column_of_its_name(model, rows):
    assert_frame_equal(model.predict({"speed": rows, "flow": rows}), model.predict(rows))
    table = rows.rename(columns={"speed": "value", "flow": "exits"})
    found = citycast.inspect({"entries": table, "exits": table}).to_frame()
    assert found["exits"].sum() == rows["flow"].sum() and found["entries"].mean() == pytest.approx(rows["speed"].mean())


def test_files_named_for_the_targets_and_a_mapping_give_what_columns_do(cli, model, rows, tmp_path):
    tables = {"speed": samples.speeds(), "flow": samples.counts().iloc[:, ::-1]}
    files = [tmp_path / "flow.csv", tmp_path / "Speed.csv"]
    tables["flow"].to_csv(files[0], index=False), tables["speed"].to_csv(files[1], index=False)
    other = samples.fit(tables, locations=samples.places(), epochs=1, unit=BOTH["unit"], **SPLIT)
    for readings in (files, tables, rows):
        for one in (model, other):
            assert_frame_equal(one.predict(readings), model.predict(rows), check_dtype=False)
    flags = "--value-col", "speed", "--value-col", "flow", "--kind", "speed", "--kind", "level"
    status, out, _ = cli("fit", *files, *flags, "--epochs", 1, "--json", "--out", tmp_path / "m")
    assert status == 0 and [one["kind"] for one in json.loads(out)["targets"].values()] == ["speed", "level"]


def test_the_shell_names_each_targets_file_and_does_not_write_over_it(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    samples.speeds().to_csv("a=1.csv", index=False), samples.counts().to_csv("b.csv", index=False)
    named = "flow=b.csv", "speed=a=1.csv"
    assert cli("predict", "m", *named, "--out", "f.csv")[0] == 0
    expected = model.predict({"speed": "a=1.csv", "flow": "b.csv"})
    np.testing.assert_allclose(pd.read_csv("f.csv")["forecast"], expected["forecast"], atol=1e-2)
    assert "b.csv is also an input" in cli("predict", "m", *named, "--out", "b.csv")[2]
    assert "TARGET=FILE" in cli("inspect", "a=1.csv", "b.csv")[2]


def test_files_of_different_spans_and_sensors_are_joined_by_time_and_id():
    speeds, flows = samples.speeds().iloc[5:].drop(columns="a"), samples.counts().iloc[:-7]
    found = citycast.inspect({"speed": speeds, "flow": flows})
    expected = samples.long(speeds, "speed").merge(samples.long(flows, "flow"), how="outer")
    joined = found.to_frame().merge(expected, on=["id", "time"], how="outer")
    assert_allclose(joined[["speed_x", "flow_x"]], joined[["speed_y", "flow_y"]], rtol=1e-6)
    assert found.summary["targets"]["speed"]["dead"] == ["a"] and found.summary["targets"]["flow"]["kind"] == "count"


def test_each_target_is_resampled_by_its_own_kind_beside_further_inputs(rows):
    rows = rows.assign(occupancy=lambda rows: rows["flow"] / rows["speed"])
    model = samples.fit(rows, resample="1h", **BOTH)
    noon = model.backtest(rows).query("id == 'a' and time.dt.day == 12 and time.dt.hour == 12")
    actual = noon.groupby("target")["actual"].first()
    hour = rows.query("id == 'a' and '2024-01-12 12:00' <= time < '2024-01-12 13:00'")
    assert actual.to_dict() == pytest.approx({"speed": hour["speed"].mean(), "flow": hour["flow"].sum()})
    assert model.fitted.channels == ("speed", "flow", "occupancy")


def test_a_warm_start_and_a_refit_keep_all_targets(model, rows):
    again = Forecaster(epochs=1).fit(samples.speeds_and_flows(20 * 48), start_from=model, refit=True)
    assert [str(one.preprocessor.target) for one in again.fitted.targets] == ["speed (mph)", "flow (vehicles)"]
    assert again.held_out_score["targets"].keys() == {"speed", "flow"} and len(again.predict(rows)) == 36


@pytest.mark.parametrize(
    ("readings", "settings", "message"),
    [
        (None, {"kind": ["speed", "count", "level"]}, "--kind has 3 values for 2 targets"),
        (None, {"kind": ["speed", "cuont"]}, "it should be 'speed', 'travel_time'"),
        (None, {"value_col": ["speed", "flwo"]}, "flwo"),
        (None, {"value_col": ["speed", "Speed"]}, "one column twice"),
        (samples.speeds(), {}, "has no column 'speed'"),
        ({"speed": samples.speeds(), "flow": samples.counts().iloc[::2]}, {}, "need the same steps"),
        ({"speed": samples.speeds(), "flow": samples.counts("xy")}, {}, "in common"),
        (
            {"speed": samples.speeds(), "flow": samples.counts()[:300]},
            {},
            "validation part has no usable reading of 'flow'",
        ),
        ({"speed": samples.speeds(), "time": samples.counts()}, {"value_col": None}, "cannot be called 'time'"),
        ({"speed": samples.speeds(), "volume": samples.counts()}, {}, "given for 'speed', 'volume'"),
    ],
)
def test_targets_that_do_not_go_together_are_explained(rows, readings, settings, message):
    with pytest.raises(CitycastError, match=message):
        samples.fit(rows if readings is None else readings, **BOTH | settings)


def test_one_service_stores_forecasts_and_scores_every_target(model, rows, tmp_path):
    early, times = rows[rows["time"] < "2024-01-12 12:00"], pd.date_range("2024-01-12 12:00", periods=5, freq="30min")
    with services.client_of(services.saved(model, tmp_path)) as client:
        services.post(client, "/readings", early)
        for time in times:
            assert services.post(client, "/readings", rows[rows["time"] == time]).json()["new"] == 2 * len(IDS)
        so_far = rows[rows["time"] <= times[-1]]
        services.assert_same(client.get("/forecast"), model.predict(so_far))
        services.assert_same(services.post(client, "/forecast", so_far), model.predict(so_far))
        assert_frame_equal(
            model.predict(services.table_of(client.get("/readings"))), model.predict(so_far), check_dtype=False
        )

        scored = model.backtest(rows, "2024-01-12 11:30").query("time <= @times[-1]")
        errors = (scored["forecast"] - scored["actual"]).abs().groupby(scored["target"]).mean()
        found = {name: one["last_day"]["model"]["mae"] for name, one in client.get("/scores").json()["targets"].items()}
        assert found == pytest.approx(errors.to_dict(), rel=1e-4)
        assert 'target="flow"' in client.get("/metrics").text

        only_flows = rows[rows["time"] == times[-1] + pd.Timedelta("30min")].assign(speed=np.nan)
        services.post(client, "/readings", only_flows)
        assert client.get("/forecast").json()["cutoff"] == "2024-01-12T14:30:00"


def test_a_store_refuses_a_model_whose_targets_have_changed_places(tmp_path):
    rows = samples.long(samples.counts(), "entries").merge(samples.long(samples.counts(seed=1), "exits"))
    with services.client_of(services.saved(samples.fit(rows, value_col=["entries", "exits"]), tmp_path)) as client:
        services.post(client, "/readings", rows)
    with pytest.raises(CitycastError, match="have 'entries' as their first target"):
        citycast.create_app(services.saved(samples.fit(rows, value_col=["exits", "entries"]), tmp_path))


def test_a_plot_has_a_panel_for_each_target(model, rows):
    speed, flow = model.plot(rows, "a").axes
    assert (speed.get_ylabel(), flow.get_ylabel()) == ("speed (mph)", "flow (vehicles)")
    assert flow.lines[1].get_ydata().tolist() == model.predict(rows).query("id == 'a'")["forecast"].tolist()[3:]

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import samples
import services
from citycast import Forecaster
from samples import IDS, NETWORKS, STORED


def run_onnx(path, table, calendar=None, further=(), dated=True, **more):
    """As docs/export.md says, with nothing from citycast."""
    session = onnxruntime.InferenceSession(path)
    about = json.loads(session.get_modelmeta().custom_metadata_map["citycast"])
    assert [(one.name, one.shape) for one in session.get_inputs()] == [
        (one["name"], one["shape"])
        for one in about["inputs"]
        if one["name"] != "date" or (calendar and calendar.holidays)
    ]
    rows, times = about["inputs"][0]["shape"][0], about["inputs"][1]["shape"][0]
    step = pd.Timedelta(about["step"])
    times = pd.date_range(table["time"].iloc[-1] - (rows - 1) * step, periods=times, freq=step)
    tables = (one.set_index("time").reindex(times[:rows])[about["ids"]] for one in (table, *further))
    readings = np.stack([one.to_numpy(np.float32) for one in tables], axis=-1)
    if calendar and calendar.holidays:
        more["holiday"] = pd.Series(calendar.is_holiday(times), times)
    clock = (
        (calendar.days(times) if calendar else times).day_of_week * 86_400
        + times.hour * 3600
        + times.minute * 60
        + times.second
    )
    inputs = {"readings": readings, "clock": clock.to_numpy(np.int64)}
    inputs |= {name: one.reindex(times).to_numpy(np.float32)[:, None] for name, one in more.items()}
    if dated and about["inputs"][-1]["name"] == "date":
        inputs["date"] = np.array([times[rows - 1].date()], "datetime64[D]").astype(np.int64)
    return {
        one["name"]: values.T.ravel() for one, values in zip(about["outputs"], session.run(None, inputs), strict=True)
    }


def assert_same(outputs, forecast):
    assert list(outputs) == list(forecast.loc[:, "forecast":].columns[:-1])
    for name, values in outputs.items():
        assert_allclose(values, forecast[name], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        *({"model": name} for name in NETWORKS if name not in ("stgcn", "citynet", "digestnet")),
        {"model": "stgcn", "mode": "rollout", "graph_conv": "attention", "horizon": 2},
    ],
    ids=str,
)
def test_onnxruntime_gives_the_same_forecasts(settings, tmp_path):
    ids = [f"s{index}" for index in range(12)]
    table = samples.speeds(ids)
    shorter = {"layers": 1, "history": 4} if settings.get("model") == "stsgcn" else {}
    model = samples.fit(table, samples.chain(ids), **settings | shorter | samples.SPLIT)
    model.export(tmp_path / "m.onnx")
    table.loc[570:, "s1"], table.loc[572, "s2"], table.loc[575, "s3"], table.loc[573, "s4"] = np.nan, 0, -1, 9999
    table.loc[572:, "s5"] = [3.1, 2.9, 3.3, 3.0]  # slower than any in training, and so followed
    for recent in (table, table.iloc[:500], *[table.tail(3)] * model.fitted.encoder.takes_short_history):
        assert_same(run_onnx(tmp_path / "m.onnx", recent), model.predict(recent))
    assert (
        str(tmp_path).encode() not in (content := (tmp_path / "m.onnx").read_bytes())
        and b"site-packages" not in content
    )


def test_citynet_is_exported_with_its_history_its_covariates_and_its_calibration(tmp_path):
    whole = samples.speeds(steps=40 * 48)
    rain = pd.Series(
        np.arange(2000.0) % 7, pd.date_range("2024-01-01", periods=2000, freq="30min", name="time"), name="rain"
    )
    table = whole.head(576).copy()
    model = samples.fit(table, files={"covariates": rain}, known_ahead="rain", **samples.SPLIT)
    torch.nn.init.normal_(model.network.adapters[0].output.weight, std=0.002)
    model.export(tmp_path / "m.onnx")
    cases = [(table.tail(3), False), (whole.iloc[570:600], False), (table.iloc[300:400], True), (whole.tail(30), True)]
    for recent, dated in [*cases, (faulty_speeds(table.copy()).tail(400), True)]:
        outputs = run_onnx(tmp_path / "m.onnx", recent, dated=dated, covariate_0=rain)
        assert_same(outputs, model.predict(recent, covariates=rain))


def test_covariates(cli, tmp_path):
    table = samples.speeds()
    rain = pd.Series(
        np.arange(600.0) % 7, pd.date_range("2024-01-01", periods=600, freq="30min", name="time"), name="rain"
    )
    model = samples.fit(table, model="digestnet", files={"covariates": rain}, known_ahead="rain")
    model.save(tmp_path / "m")
    status, out, _ = cli("export", tmp_path / "m", "--quantiles", "0.95", "--out", tmp_path / "m.onnx")
    assert status == 0 and json.loads(out)["ids"] == IDS
    outputs = run_onnx(tmp_path / "m.onnx", table.iloc[:-20], covariate_0=rain)
    assert_same(outputs, model.predict(table.iloc[:-20], covariates=rain, quantiles=0.95))


def test_several_targets_are_the_last_axis(tmp_path):
    rows = samples.speeds_and_flows()
    model = samples.fit(rows, model="digestnet", value_col=["speed", "flow"])
    about, tables = (
        model.export(tmp_path / "m.onnx"),
        {"speed": faulty_speeds(samples.speeds()), "flow": samples.counts()},
    )
    assert [one["name"] for one in about["targets"]] == about["channels"] == ["speed", "flow"]
    assert_same(run_onnx(tmp_path / "m.onnx", tables["speed"], further=[tables["flow"]]), model.predict(tables))


def faulty_speeds(table):
    table.loc[540:, "007"], table.loc[570:, "12"], table.loc[574, "a"] = 46.3, 0, 255
    table.loc[568:, "b"] = [40, 22, 9, 0, 0, 0, 0, 0]  # a jam
    table.loc[300:, "s2"], table.loc[[560, 575], "s10"] = 0, np.nan
    return table


def faulty_counts(table):
    hours = table["time"].dt.hour
    table.loc[hours.between(22, 23) & (table.index > 700), "007"] = 0  # a closure each night
    table.loc[890:, "12"], table.loc[930:, "a"], table.loc[954:, "b"] = 0, 57, 0
    table.loc[956:, "s2"], table.loc[958, "s10"] = [2900, 3100, 3050, 2950], 9999
    return table


@pytest.mark.parametrize(
    ("make", "spoil", "settings", "statuses"),
    [
        (samples.speeds, faulty_speeds, {"model": "stgcn"}, {"dark", "unusual"}),
        (
            samples.steady_counts,
            faulty_counts,
            {"model": "digestnet", "holidays": "JP"},
            {"closure", "zeros", "unusual", "dark"},
        ),
    ],
    ids=["speeds", "counts"],
)
def test_onnx_the_service_and_predict_agree_on_faulty_readings(make, spoil, settings, statuses, tmp_path):
    model, table = samples.fit(make(), samples.chain(), **settings), spoil(make())
    model.export(tmp_path / "m.onnx")
    seen, calendar = set(), model.fitted.preprocessor.calendar
    with services.client_of(services.saved(model, tmp_path)) as client:
        services.post(client, "/readings", table, unit_check=False)
        for dropped in (0, 1, 3, 7, 25, 49, 200, 400):
            recent = table.iloc[: len(table) - dropped]
            forecast = model.predict(recent, unit_check=False)
            seen |= set(forecast["status"])
            assert_same(run_onnx(tmp_path / "m.onnx", recent, calendar), forecast)
            services.assert_same(client.get("/forecast", params={"cutoff": str(recent["time"].iloc[-1])}), forecast)
            services.assert_same(services.post(client, "/forecast", recent, unit_check=False), forecast)
    assert statuses <= seen


def test_a_stored_model_without_intervals_is_exported(tmp_path):
    model = Forecaster.load(STORED / "format1-speeds.citycast")
    recent = pd.read_csv(STORED / "format1-speeds-recent.csv", parse_dates=["time"])
    model.export(tmp_path / "m.onnx")
    assert_same(run_onnx(tmp_path / "m.onnx", recent), model.predict(recent))

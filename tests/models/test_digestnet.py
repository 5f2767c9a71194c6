import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st

import citycast
import samples
from citycast import DigestNetConfig, Forecaster, Graph
from citycast.core.task import Task
from citycast.graphs.kernel import neighbour_table
from citycast.models.base import Size
from citycast.models.digestnet import DigestNet
from citycast.training.optimizer import Muon
from samples import IDS, SPLIT

MANY = [f"s{index}" for index in range(30)]


def fit(table, **settings):
    return samples.fit(table, **{"model": "digestnet", "learning_rate": 4e-3, "epochs": 8} | settings)


def plain_member(network, x, member):
    """One member with dense matrices, as docs/digestnet.md describes it: (B, 1, N, C) to (3, B, H, N)."""
    x, table, nodes = x[:, 0], network.table, x.shape[2]
    near = x[:, table, :4]
    z = (
        torch.cat([x, near.mean(2), near.amax(2) - near.mean(2), near.amin(2) - near.mean(2)], -1)
        @ network.input[member]
    )
    z = z + network.input_bias[member]
    for layer in range(3):
        z = z + (z @ network.up[layer, member] + network.up_bias[layer, member]).relu() @ network.down[layer, member]
        if layer < 2:
            shares = (10 * network.edges[layer, member]).view(table.shape).softmax(1)
            z = z + z.new_zeros(nodes, nodes).scatter_add(1, table, shares) @ z @ network.mix[layer, member]
        if layer == 1:
            groups = (10 * network.gathering[member]).softmax(1) @ z @ network.mix[2, member]
            z = z + (10 * network.sharing[member]).softmax(1) @ torch.nn.functional.silu(groups)
    return (z @ network.output[member] + network.output_bias[member]).unflatten(-1, (3, -1)).permute(2, 0, 3, 1)


def test_outputs_and_gradients_equal_those_of_plain_dense_members():
    torch.manual_seed(0)
    graphs = [Graph.from_matrix(samples.weights(13, 0.2))]
    network = DigestNet(graphs, DigestNetConfig(members=3, width=8), horizon=2, channels=6).double()
    torch.nn.init.normal_(network.output)
    x, found = torch.randn(4, 1, 13, 6, dtype=torch.float64), []
    point, spreads = network.predict(x)
    for outputs in (
        torch.stack([point, *spreads], dim=1),
        torch.stack([plain_member(network, x, member) for member in range(3)]),
    ):
        found.append([outputs, *torch.autograd.grad(outputs.sin().sum(), list(network.parameters()))])
    torch.testing.assert_close(*found)
    torch.testing.assert_close(network(x), found[1][0][:, 0].mean(0))


def test_the_neighbours_are_each_graphs_strongest_in_turn():
    first = Graph.from_edges("abcde", np.array([1, 2, 3]), np.zeros(3, int), np.array([1.0, 3.0, 2.0]))
    second = Graph.from_edges("abcde", np.array([0, 0]), np.array([1, 2]), np.array([0.9, 0.1]))
    assert neighbour_table([first, second], 2).tolist() == [[2, 1], [0, 1], [0, 2], [0, 3], [4, 4]]


def test_muon_steps_along_an_orthogonal_matrix():
    network = DigestNet(
        [Graph.from_matrix(np.ones((3, 3)))], DigestNetConfig(members=2, width=8), horizon=1, channels=6
    )
    torch.manual_seed(0)
    before, gradient = network.down.detach().clone(), torch.randn_like(network.down) * torch.logspace(0, -1, 8)
    network.down.grad = gradient
    Muon([network.down], lr=1, weight_decay=0, dtype=torch.float32).step()
    step = before - network.down.detach()
    assert (torch.linalg.svdvals(step) - 1).abs().max() < 0.35
    assert ((step * gradient).sum(dim=(2, 3)) > 0).all()


@pytest.mark.parametrize(
    ("windows", "sensors", "seconds", "members"),
    [(7000, 228, None, 4), (7000, 228, 180, 8), (7000, 228, 10, 1), (1400, 8600, None, 1), (100, 1, None, 4)],
)
def test_more_time_goes_to_more_members(windows, sensors, seconds, members):
    task, size = Task(24, 12, pd.Timedelta("5min")), Size(windows, windows, sensors, seconds)
    assert DigestNetConfig().suited_to(task, size).members == members


def test_it_learns_what_only_a_neighbour_can_tell():
    random = np.random.default_rng(0)
    wave = 60 + random.normal(0, 6, 1210)
    table = samples.wide(np.stack([wave[10 - lag :][:1200] for lag in range(6)], axis=1).round(1))
    result = Forecaster("digestnet", horizon=1, members=1, epochs=8).fit(table, graph=samples.chain()).test_result
    assert (
        result.overall["digestnet"].mae
        < 0.55 * result.overall["last value"].mae
        < result.overall["seasonal average"].mae
    )


def test_in_pure_noise_it_finds_nothing_to_read_its_targets_from():
    noise = samples.wide(np.random.default_rng(0).normal(60, 5, (28 * 24, 30)), MANY, "1h")
    model = fit(noise, epochs=10, width=32, members=1)
    assert model.fitted.curve[-1].validation < 1.08 * model.test_result.overall["seasonal average"].mae


@pytest.mark.parametrize(
    ("freq", "steps", "ids", "horizon"),
    [("5min", 7 * 288, IDS, 288), ("1h", 24 * 21, IDS[:1], 24), ("1D", 3 * 365, IDS[:2], 1), ("7D", 60, IDS, 2)],
)
@pytest.mark.parametrize("kind", ["speed", "count"])
def test_it_sizes_itself_to_any_step_and_horizon(freq, steps, ids, horizon, kind):
    times = pd.date_range("2024-01-01", periods=steps, freq=freq)
    rate = 40 + 20 * np.sin(np.asarray(times.hour) / 24 * 2 * np.pi) - 15 * (np.asarray(times.day_of_week) >= 5)
    table = samples.wide(np.random.default_rng(0).poisson(rate[:, None], (steps, len(ids))), ids, freq)
    model = fit(table, horizon=horizon, kind=kind, epochs=1 if horizon > 24 else 4)
    scores = model.test_result.overall
    assert scores["digestnet"].rmse < 1.15 * scores["seasonal average"].rmse or horizon == 288
    assert scores["digestnet"].rmse < scores["last value"].rmse
    assert np.isfinite(model.predict(table.tail(1), unit_check=False)[["forecast", "q0.1", "q0.9"]]).all(axis=None)


def test_sparse_counts_add_up_and_their_quantiles_are_whole_and_in_order():
    table = samples.counts(MANY, 30 * 48, peak=0.8)
    backtest = fit(table, horizon=1, epochs=2).backtest(table)
    assert backtest["forecast"].sum() == pytest.approx(backtest["actual"].sum(), rel=0.05)
    quantiles = backtest[["q0.1", "q0.5", "q0.9"]].to_numpy()
    assert (quantiles == quantiles.round()).all() and (np.diff(quantiles, prepend=0) >= 0).all()
    assert backtest["actual"].between(backtest["q0.1"], backtest["q0.9"]).mean() > 0.8


def test_a_count_follows_its_sensors_recent_level():
    table = samples.counts()
    model, noon = fit(table, epochs=2), table.set_index("time").iloc[:-22]
    busier = noon.astype(float)
    busier.iloc[-48:] = (busier.iloc[-48:] * 1.5).round()
    assert model.predict(busier)["forecast"].sum() / model.predict(noon)["forecast"].sum() > 1.25


@given(rows=st.integers(1, 400), dark=st.sets(st.sampled_from(IDS), max_size=5))
def test_any_history_gives_a_forecast(digestnet, table, rows, dark):
    forecast = digestnet.predict(table.tail(rows).drop(columns=list(dark)))
    assert len(forecast) == 18 and forecast[["forecast", "q0.1", "q0.9"]].stack().between(40, 80).all()


def test_a_short_history_is_pointed_out(digestnet, table, capsys):
    digestnet.predict(table.tail(2))
    assert "span 1 h, and the model can use 7 d" in capsys.readouterr().err
    digestnet.predict(table.tail(7 * 48))
    assert capsys.readouterr().err == ""


def test_compare_has_the_rivals_and_a_spread_over_seeds(table):
    settings = {"epochs": 2, "width": 8, "horizon": 3, "precision": "float32", **SPLIT}
    board = citycast.compare(table, "digestnet,lstm,lightgbm", seeds=2, **settings)
    overall, runs = board.query("step == 'all'").set_index("model"), board.attrs["seeds"]
    assert overall["count"].nunique() == 1 and set(runs) == {"digestnet", "lstm", "lightgbm"}
    assert overall.loc["lightgbm", "mae"] < 0.7 * overall.loc["last value", "mae"]
    second = Forecaster("lstm", seed=1, **settings).fit(table).test_result.overall["lstm"].mae
    assert runs["lstm"][0] != runs["lstm"][1] == pytest.approx(second)
    assert overall.loc["lstm", "mae"] == pytest.approx(np.mean(runs["lstm"]))


def test_lightgbm_shares_boosters_over_a_long_horizon():
    board = citycast.compare(samples.counts(), "lightgbm", horizon=14).query("step == 'all'").set_index("model")
    assert board.loc["lightgbm", "rmse"] < 1.3 * board.loc["seasonal average", "rmse"]


def test_lightgbm_is_stored_under_its_own_name_and_refuses_what_trees_cannot_do(table, tmp_path):
    samples.fit(table, model="lightgbm").save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    assert model.settings.task.model == "lightgbm" and 70 < model.evaluation(table).overall["lightgbm"].coverage < 90
    model.report(table, tmp_path / "r.html")
    with pytest.raises(citycast.CitycastError, match="cannot be exported"):
        model.export(tmp_path / "m.onnx")
    for settings in ({"start_from": model}, {"refit": True}):
        with pytest.raises(citycast.CitycastError, match="cannot be trained further"):
            Forecaster("lightgbm").fit(table, **settings)


def test_the_lstm_reads_each_sensor_alone(table):
    model = samples.fit(table, model="lstm")
    moved = model.predict(table.assign(a=table["a"] - 5))["forecast"] != model.predict(table)["forecast"]
    assert moved.tolist() == (np.repeat(IDS, 3) == "a").tolist()


def test_steady_large_counts_train():
    table = samples.wide(np.random.default_rng(0).poisson(1e6, (300, 6)))
    assert fit(table, kind="count").test_result.overall["digestnet"].rmse < 1400

"""A researcher's own module."""

import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from torch import nn

import citycast
import samples
import services
from citycast import CitycastError, Forecaster
from samples import IDS, SPLIT

TASK = {"history": 6, "horizon": 3, **SPLIT}
QUICK = {"epochs": 5, "learning_rate": 0.03, **TASK}


class Linear(nn.Module):
    def __init__(self, outputs=3):
        super().__init__()
        self.map = nn.LazyLinear(outputs)

    def forward(self, x):
        return self.map(x.transpose(1, 2).flatten(2)).transpose(1, 2)


class Squeezing(nn.Module):
    def forward(self, x):
        return x.squeeze()[:, -3:, :]


class Last(nn.Module):
    def forward(self, x):
        return x[:, -1:, :, 0].expand(-1, 3, -1)


class Diffusion(nn.Module):
    """It has what modules in papers have: a sparse matrix, a batch norm, a frozen weight and dropout."""

    def __init__(self, spec):
        super().__init__()
        self.register_buffer("matrix", spec.adjacency().to_sparse())
        self.frozen = nn.Parameter(torch.ones(spec.nodes), requires_grad=False)
        width = 2 * spec.history * spec.channels
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, spec.horizon))

    def forward(self, x):
        x = x.permute(2, 0, 1, 3).flatten(2)
        both = torch.cat([x, (self.matrix @ x.flatten(1)).view(x.shape)], dim=-1)
        return self.head(both.flatten(0, 1)).unflatten(0, x.shape[:2]).permute(1, 2, 0) * self.frozen


def test_a_module_gets_the_same_split_scaling_and_scores_as_a_baseline_does(table):
    model = Forecaster(Last(), **TASK).fit(table)
    ours, theirs = (model.test_result.overall[name] for name in ("Last", "last value"))
    assert (ours.count, ours.mae) == (theirs.count, pytest.approx(theirs.mae, rel=1e-5)) and 72 < ours.coverage < 88


@pytest.mark.parametrize(
    ("module", "settings"), [(Linear(), {}), (Diffusion, {"averaging": 0.2})], ids=["instance", "class"]
)
def test_a_module_is_trained_saved_without_a_pickle_and_served(table, module, settings, tmp_path):
    model = Forecaster(module, time_of_day=True, **QUICK | settings).fit(table, graph=samples.chain())
    name = model.settings.label
    assert type(model.network).__name__ == name and model.network is not module
    assert model.test_result.overall[name].mae < model.test_result.overall["last value"].mae
    path = services.saved(model, tmp_path)
    assert json.loads(path.read_bytes()[8 : 8 + int.from_bytes(path.read_bytes()[:8], "little")])["__metadata__"]
    assert_frame_equal(Forecaster.load(path, module=module).backtest(table), model.backtest(table))
    with services.client_of(path, module=module) as client:
        services.assert_same(services.post(client, "/forecast", table), model.predict(table))
    for earlier in (model, path):
        again = Forecaster(None if earlier is model else module, epochs=1, **SPLIT).fit(table, start_from=earlier)
        assert again.fitted.curve[0].validation == pytest.approx(min(one.validation for one in model.fitted.curve))

    with pytest.raises(CitycastError, match=rf"your own \({name}\).*module=MyNetwork"):
        Forecaster.load(path)
    with pytest.raises(CitycastError, match="those of another network"):
        Forecaster.load(path, module=Last())


def test_the_nodes_are_the_columns_in_their_order_dead_ones_included(table):
    seen, shuffled = [], table[["time", *IDS[::-1]]].assign(b=np.nan)
    model = Forecaster(lambda spec: seen.append(spec) or Last(), **TASK).fit(shuffled, graph=samples.chain())
    assert seen[0].ids == tuple(IDS[::-1]) and seen[0].adjacency().nonzero().tolist()[0] == [1, 0]
    forecast = model.predict(table.assign(b=np.nan)).query("step == 1 and id != 'b'")
    assert_allclose(forecast["forecast"], table[forecast["id"]].iloc[-1], rtol=1e-5)

    board = citycast.compare(shuffled, ["lstm", Last()], epochs=1, **TASK).query("step == 'all'").set_index("model")
    assert board.loc["Last", "mae"] == pytest.approx(board.loc["last value", "mae"], rel=1e-5)


def test_several_targets_are_the_last_axis():
    class Both(nn.Module):
        def forward(self, x):
            return x[:, -1:, :, :2].expand(-1, 3, -1, -1)

    result = Forecaster(Both(), value_col=["speed", "flow"], **TASK).fit(samples.speeds_and_flows()).test_result
    for one in result.by_target.values():
        assert one.overall["Both"].mae == pytest.approx(one.overall["last value"].mae, rel=1e-2)


@pytest.mark.parametrize(
    ("module", "settings", "message"),
    [
        (Linear(4), {}, r"must give \(batch, horizon, node\) = \(2, 3, 6\), not \(2, 4, 6\)"),
        (nn.Linear(5, 3), {}, r"failed on an input of \(batch, history, node, channel\) = \(2, 6, 6, 1\)"),
        (lambda spec: 3, {}, "should give a torch.nn.Module"),
        (Last(), {"loss": "quantile"}, "cannot take the quantile loss"),
        (Squeezing(), {}, r"= \(1, 6, 6, 1\)"),
        (Last, {}, "could not be called with a ModuleSpec"),
        (Last(), {"name": "Last value"}, "the name of a baseline"),
        (Last(), {"width": 3}, "setting of digestnet"),
    ],
)
def test_a_module_that_does_not_fit_is_explained(table, module, settings, message):
    with pytest.raises(CitycastError, match=message):
        Forecaster(module, **TASK | settings).fit(table)


def test_compare_gives_each_model_its_own_settings(cli, table, tmp_path):
    models = {"mine": Linear(), "narrow": {"model": "lstm", "width": 2}, "lstm": {"epochs": 1}}
    board = citycast.compare(table, models, width=8, **QUICK).query("step == 'all'").set_index("model")["mae"]
    for label, model, own in (
        ("mine", Linear(), {}),
        ("narrow", "lstm", {"width": 2}),
        ("lstm", "lstm", {"width": 8, "epochs": 1}),
    ):
        alone = Forecaster(model, **QUICK | own).fit(table).test_result
        assert board[label] == pytest.approx(alone.overall[alone.models[0]].mae)

    table.to_csv(tmp_path / "r.csv", index=False)
    command = "compare", tmp_path / "r.csv", "--models", "lstm,stgcn:light", "--epochs", 1, "--set"
    _, _, notes = cli(*command, "lstm.width=2")
    assert "Training 116 weights" in notes and "Did you mean 'lstm'" in cli(*command, "lstn.width=2")[2]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([Last(), Last()], "Two methods are called 'Last'"),
        ({"last value": Last()}, "Two methods"),
        ({"lstm": {"test_from": "2024-01-10"}}, "must be the same for all models"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(table, models, message):
    with pytest.raises(CitycastError, match=message):
        citycast.compare(table, models)

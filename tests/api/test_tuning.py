"""What a search for settings needs: validation scores, a callback, and the windows as data sets."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import citycast
import samples
from citycast import CitycastError, Forecaster
from samples import IDS, SPLIT


@pytest.mark.parametrize("name", ["digestnet", "stgcn"])
def test_validation_scores_are_those_that_chose_the_weights_and_owe_nothing_to_the_test_part(table, name):
    changed = table.copy()
    changed.iloc[480:, 1:] = 5.0
    model, other = (samples.fit(one, model=name, epochs=2, score="validation", **SPLIT) for one in (table, changed))
    result = model.validation_result
    assert (
        model.test_result is None and str(result) == str(other.validation_result) and "validation part" in str(result)
    )
    assert (result.cutoffs[0], result.cutoffs[-1]) == (
        pd.Timestamp("2024-01-08 23:30"),
        pd.Timestamp("2024-01-10 22:00"),
    )
    assert result.overall[name].mae == pytest.approx(min(point.validation for point in model.fitted.curve), rel=1e-3)
    assert str(samples.fit(table, model=name, epochs=2, **SPLIT).validation_result) == str(result)


def test_fit_and_compare_score_the_validation_part_on_request(cli, table, tmp_path):
    table.to_csv(tmp_path / "r.csv", index=False)
    flags = tmp_path / "r.csv", "--epochs", 1, "--score", "validation", "--json"
    fitted = json.loads(cli("fit", *flags, "--model", "lstm", "--out", tmp_path / "m")[1])
    assert fitted["part"] == "validation" and json.loads(cli("compare", *flags, "--models", "lstm")[1]) == fitted
    with pytest.raises(CitycastError, match="cannot go with scoring on validation"):
        Forecaster(score="validation", refit=True)


def test_a_callback_hears_of_each_validation_and_may_stop_or_abort_the_fit(table):
    heard = []
    model = samples.fit(
        table, model="digestnet", epochs=9, files={"callback": lambda report: heard.append(report) or report.step == 2}
    )
    assert [(one.step, one.epoch, one.updates) for one in heard] == [(0, 1, 13), (1, 2, 26), (2, 3, 39)]
    assert [one.metrics["validation"] for one in heard] == [point.validation for point in model.fitted.curve]
    assert 0 < heard[-1].learning_rate <= 0.02 and model.test_result.overall["digestnet"].coverage > 60

    class Pruned(Exception):
        pass

    def prune(report):
        raise Pruned(report.model)

    with pytest.raises(Pruned, match="small"):
        citycast.compare(table, {"small": "lstm"}, epochs=9, callback=prune)


def test_the_windows_are_those_that_a_module_is_trained_and_scored_on(table):
    table = table.copy()
    table.loc[490, "a"], table.loc[100, "b"] = -1, np.nan
    task = {"history": 4, "horizon": 2, "time_of_day": True, **SPLIT}
    parts = citycast.split_windows(table, graph=samples.chain(), **task)
    assert [len(one) for one in (parts.training, parts.validation, parts.test)] == [379, 95, 95]
    assert (parts.spec.channels, parts.spec.ids, parts.spec.adjacency().sum()) == (3, tuple(IDS), 5)
    x, y = parts.training[0]
    training = table.iloc[:384, 1:]
    scaled = (table.iloc[:6, 1:].to_numpy() - training.stack().mean()) / training.stack().std(ddof=0)
    np.testing.assert_allclose(torch.cat([x[..., 0], y]), scaled, atol=1e-4)

    class Mean(torch.nn.Module):
        def forward(self, x):
            return x[..., 0].mean(dim=1, keepdim=True).expand(-1, 2, -1)

    x, y = (torch.cat(same) for same in zip(*torch.utils.data.DataLoader(parts.test, batch_size=32), strict=True))
    errors = parts.test.unscale(Mean()(x)) - parts.test.unscale(y)
    result = Forecaster(Mean(), **task).fit(table).test_result
    assert y.isnan().sum() == 2 and parts.test.cutoffs.equals(result.cutoffs)
    assert errors.abs().nanmean().item() == pytest.approx(result.overall["Mean"].mae, rel=1e-4)


def test_windows_of_several_targets_have_them_as_a_last_axis():
    rows = samples.speeds_and_flows()
    test = citycast.split_windows(rows, value_col=["speed", "flow"], anchor="auto", horizon=1).test
    actual = rows[rows["time"] == test.cutoffs[7] + pd.Timedelta("30min")].set_index("id").loc[IDS, ["speed", "flow"]]
    np.testing.assert_allclose(test.unscale(test[7][1][None], [7])[0, 0], actual, atol=1e-3)

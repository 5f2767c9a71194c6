import copy
import itertools
import math
import time

import numpy as np
import pytest
import torch

import samples
from citycast import DivergenceError, Forecaster
from citycast.forecasting.recipe import RECIPES, Recipe
from citycast.training.losses import summed_loss
from citycast.training.optimizer import make_optimizers
from citycast.training.schedule import Schedule
from citycast.training.updates import Updater


def fit(*files, **settings):
    """DigestNet unless another model is named: it trains soonest, and from nothing."""
    return samples.fit(*files, **{"model": "digestnet"} | settings)


@pytest.mark.parametrize(("name", "expected"), [("mae", 1.75), ("mse", 4.625), ("huber", (0.125 + 2 * (3 - 1)) / 2)])
def test_losses_leave_out_missing_targets(name, expected):
    forecast = torch.tensor([1.5, 100.0, 5.0], requires_grad=True)
    loss = summed_loss(forecast, torch.tensor([1.0, math.nan, 8.0]), name, huber_delta=2) / 2
    assert loss.item() == pytest.approx(expected)
    assert torch.autograd.grad(loss, forecast)[0][1] == 0
    assert summed_loss(forecast, torch.full((3,), math.nan), name) == 0


@pytest.mark.parametrize(
    ("name", "kinds", "decays"),
    [
        ("adamw", ["AdamW"], [0.15]),
        ("adam", ["Adam"], [0]),
        ("rmsprop", ["RMSprop"], [0]),
        ("muon", ["AdamW", "Muon"], [0.15, 0.05]),
    ],
)
def test_each_weight_goes_to_one_optimizer(fitted, name, kinds, decays):
    optimizers = make_optimizers(fitted.network, Recipe(optimizer=name))
    assert [type(one).__name__ for one in optimizers] == kinds
    assert [one.defaults["weight_decay"] for one in optimizers] == pytest.approx(decays)
    given = [id(weight) for one in optimizers for weight in one.param_groups[0]["params"]]
    learnt = (one for name, one in fitted.network.named_parameters() if not name.startswith("backbone.layers."))
    assert sorted(given) == sorted(map(id, learnt))


def test_schedules():
    cycle = [Schedule(Recipe(learning_rate=1), 10).rate(step / 100) for step in range(101)]
    assert cycle[0] < 0.1 and max(cycle) == pytest.approx(1) and cycle[-1] == pytest.approx(0)
    paper = Schedule(Recipe(**RECIPES["paper"]), 50)
    assert [paper.rate(epoch / 50) for epoch in (0, 4.9, 5, 10)] == pytest.approx([1e-3, 1e-3, 7e-4, 4.9e-4])
    plateau = Schedule(Recipe(schedule="plateau", learning_rate=1, decay_epochs=2), 10)
    rates = [plateau.validated(since_best) or plateau.rate(0.5) for since_best in (0, 1, 0, 1, 2, 3, 4)]
    assert rates == [1, 1, 1, 1, 0.5, 0.5, 0.25]


def test_the_same_seed_and_epochs_give_the_same_file(table, tmp_path):
    settings = {"model": "stgcn", "epochs": 2, "dropout": 0.3, "precision": "auto"}
    first, again, other = (samples.model_bytes(fit(table, seed=seed, **settings), tmp_path) for seed in (1, 1, 2))
    assert first == again != other


def test_fitting_and_loading_leave_the_callers_random_numbers_alone(table, tmp_path):
    state = torch.get_rng_state()
    fit(table).save(tmp_path / "m")
    Forecaster.load(tmp_path / "m")
    assert torch.equal(state, torch.get_rng_state())


@pytest.fixture
def updates(monkeypatch):
    """Replaces the clock by one on which an update takes a second. Gives the updates' cutoffs and rates."""
    seen, update = [], Updater.__call__
    monkeypatch.setattr(time, "monotonic", lambda: float(len(seen)))
    monkeypatch.setattr(Updater, "__call__", lambda self, *batch: seen.append(batch) or update(self, *batch))
    return seen


@pytest.mark.parametrize("epochs", [None, 1000])
def test_the_schedule_fits_itself_into_the_time_limit(table, updates, epochs):
    fit(table, epochs=epochs, time_limit=60, patience=None, learning_rate=0.01)
    rates = [rate for _, rate in updates]
    assert 50 <= len(rates) <= 60
    assert max(rates) > 0.009 and rates[-1] < 0.0002


def test_a_time_limit_that_is_not_reached_changes_nothing(table, updates):
    limited, free = (fit(table, time_limit=limit).network.state_dict() for limit in (1000, None))
    torch.testing.assert_close(limited, free, rtol=0, atol=0)


def test_an_epoch_is_every_training_window_once_shuffled(table, updates):
    fit(table, **samples.SPLIT)
    cutoffs = np.concatenate([cutoffs for cutoffs, _ in updates]).tolist()
    assert sorted(cutoffs) == list(range(8 * 48 - 3)) != cutoffs


def test_early_stopping_keeps_the_best_weights(table, monkeypatch):
    errors, weights = itertools.chain([3.0, 1.0], itertools.repeat(2.0)), []

    def validate(self):
        weights.append(copy.deepcopy(self.network.state_dict()))
        return next(errors)

    monkeypatch.setattr("citycast.training.validation.Validation.__call__", validate)
    model = fit(table, epochs=50, patience=3)
    assert [point.epoch for point in model.fitted.curve] == [1, 2, 3, 4, 5]
    torch.testing.assert_close(model.network.state_dict(), weights[1], rtol=0, atol=0)


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_stops_with_a_message(table, rate):
    with pytest.raises(DivergenceError, match="--learning-rate"):
        fit(table, learning_rate=rate)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_learns_a_rush_hour(table, precision):
    scores = Forecaster("stgcn", horizon=3, epochs=8, precision=precision).fit(table).test_result.overall
    assert scores["stgcn"].mae < 0.6 * scores["last value"].mae

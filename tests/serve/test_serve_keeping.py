"""What the service keeps from one step to the next changes no answer."""

import numpy as np
import pytest

import samples
from citycast.forecasting.model import TrainedModel
from citycast.models.citynet.network import CityNet
from citycast.serve import intake
from citycast.serve.files import Files
from citycast.serve.service import Service
from services import assert_same, client_of, post, saved


def counting(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments[1]) or method(*arguments))
    return calls


def test_after_steps_gaps_and_corrections_the_forecast_is_that_of_predict(fitted, table, tmp_path):
    table, random, rows = table.copy(), np.random.default_rng(0), len(table) - 30
    with client_of(saved(fitted, tmp_path)) as client:
        post(client, "/readings", table[:rows])
        for change in random.permutation(["step", "gap", "correction", "withdrawal"] * 2):
            past = slice(start := rows - random.integers(8, 60), start + 6)
            if change == "correction":
                table.iloc[past, 1:] -= 9
                post(client, "/readings", table[past])
            elif change == "withdrawal":
                post(client, "/readings", table[past], withdraw=True)
                table.iloc[past, 1:] = np.nan
            else:
                rows += (skipped := 2 * (change == "gap")) + 1
                table.iloc[rows - 1 - skipped : rows - 1, 1:] = np.nan
                post(client, "/readings", table[rows - 1 : rows])
            assert_same(client.get("/forecast"), fitted.predict(table[:rows]))
        earlier = client.get("/forecast", params={"cutoff": str(table["time"][rows - 70])})
        assert_same(earlier, fitted.predict(table[: rows - 69]))


def test_a_step_needs_few_replays_and_a_value_after_the_cutoff_no_forecast(fitted, table, tmp_path, monkeypatch):
    with client_of(saved(fitted, tmp_path)) as client:
        post(client, "/readings", table[:-2])
        client.get("/forecast")
        questions = counting(monkeypatch, CityNet, "forward")
        post(client, "/readings", table[-2:-1])
        before = client.get("/forecast").json()
        assert 1 <= sum(len(one.rows) for one in questions) <= 2
        forecasts = counting(monkeypatch, TrainedModel, "forecast")
        post(client, "/readings", table[["time", "a"]].tail(1))
        after = client.get("/forecast").json()
        assert not forecasts and after["forecast"] == before["forecast"]
        assert after["newest_reading"] == table["time"].iloc[-1].isoformat()


@pytest.mark.parametrize("seed", range(3))
def test_a_restart_finds_how_far_each_sensor_had_reported(fitted, table, tmp_path, seed):
    files, random = Files(saved(fitted, tmp_path), [], {}, "cpu", None), np.random.default_rng(seed)
    service, rows = Service(files, tmp_path / "store", None), dict.fromkeys(samples.IDS, 99)
    intake.take(service, table[:100], intake.Terms())
    for _ in range(5):
        for name in random.choice(samples.IDS, 7).tolist():
            rows[name] = random.choice([rows[name] + 1, max(rows.values())])
            intake.take(service, table.loc[[rows[name]], ["time", name]].astype({"time": str}), intake.Terms())
        before = service.store.progress.stored()
        service.store.close()
        service = Service(files, tmp_path / "store", None)
        assert service.store.progress.stored() == before
    service.store.close()

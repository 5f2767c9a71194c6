"""Retraining on a schedule. Its programs run in the tests' own process, which saves their start."""

import gc
import json
import shutil
import threading
import time
from contextlib import contextmanager
from datetime import datetime

import pytest

import samples
from citycast import CitycastError, Forecaster
from citycast.cli import main
from citycast.serve.retraining.attempt import Attempt
from citycast.serve.retraining.trial import trial
from services import assert_same, client_of, post, saved, until


@pytest.fixture(scope="module")
def later():
    """Four more days, after a rush hour has appeared in the afternoons."""
    table = samples.speeds(steps=16 * 48)
    table.loc[(table.index >= 11 * 48) & table["time"].dt.hour.between(14, 17), samples.IDS] -= 30
    return table


@contextmanager
def retraining(path, rows):
    """Gives a client, and a function that retrains and gives what came of it."""
    with client_of(path, retrain="7d") as client:
        post(client, "/readings", rows)
        retrainer = client.app.state.chores.retrainer
        yield client, lambda: retrainer.retrain(threading.Event()) or client.get("/status").json()["retraining"]["last"]


def in_this_process(monkeypatch, fit):
    def run(attempt, module, *arguments):
        return fit(attempt, arguments) if module == "citycast" else json.dumps(trial(**json.loads(arguments[0])))

    monkeypatch.setattr(Attempt, "_run", run)


def standing_in(monkeypatch, candidate, meanwhile=lambda: None):
    """The fit gives this model."""
    in_this_process(monkeypatch, lambda attempt, _: (meanwhile(), shutil.copy(candidate, attempt.candidate)))


@pytest.fixture(scope="module")
def models(later, tmp_path_factory):
    """One that has seen the new rush hour, and one that has not."""
    lengths = {"good": 15, "poor": 10}
    fits = {
        name: samples.fit(later[: days * 48], model="lstm", refit=True, epochs=days - 9)
        for name, days in lengths.items()
    }
    return {name: saved(model, tmp_path_factory.mktemp(name)) for name, model in fits.items()}


def test_it_retrains_when_it_is_due_and_scores_on_a_day_that_neither_model_learnt(models, later, tmp_path, monkeypatch):
    def fit(attempt, arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--epochs", "4"])
        gc.unfreeze()

    in_this_process(monkeypatch, fit)
    with client_of(path := shutil.copy(models["poor"], tmp_path / "m.citycast")) as client:
        post(client, "/readings", later)
    before = path.read_bytes()
    with client_of(path, retrain="1s") as client:
        until(lambda: time.sleep(0.1) or client.get("/status").json()["retraining"]["last"])
        assert client.get("/status").json()["problems"] == []
        until(lambda: client.get("/state").json()["model"]["learnt_until"] == "2024-01-16T00:00:00")
        assert 'citycast_retrainings_total{outcome="replaced"} 1.0' in client.get("/metrics").text
        assert_same(client.get("/forecast"), Forecaster.load(path).predict(later))
    assert [one.read_bytes() for one in (tmp_path / "m-earlier").iterdir()] == [before]


def test_a_program_gives_its_output_or_its_error_and_ends_with_the_service(tmp_path):
    attempt = Attempt(None, tmp_path, None, threading.Event())
    assert attempt._run("json.tool", samples.write(tmp_path / "in.json", "1")).strip() == "1"
    with pytest.raises(CitycastError, match="Expecting value"):
        attempt._run("json.tool", samples.write(tmp_path / "in.json", "?"))
    attempt.stopping.set()
    with pytest.raises(CitycastError, match="stopped"):
        attempt._run("timeit", "import time; time.sleep(60)")


def test_a_worse_model_is_not_taken_up(models, later, tmp_path, monkeypatch):
    standing_in(monkeypatch, models["poor"])
    path = shutil.copy(models["good"], tmp_path / "m.citycast")
    with retraining(path, later) as (client, retrain):
        assert (last := retrain())["outcome"] == "kept"
        assert last["scores"][0]["values"] == (48 - 2) * 3 * 6
        assert last["scores"][0]["candidate"] > last["scores"][0]["serving"]
        assert 'citycast_retrainings_total{outcome="kept"} 1.0' in client.get("/metrics").text
    assert path.read_bytes() == models["good"].read_bytes()
    assert sorted(one.name for one in tmp_path.iterdir()) == ["m.citycast", "m.sqlite"]


def test_a_failure_is_shown_and_a_model_that_the_operator_put_there_stays(models, later, tmp_path, monkeypatch):
    def fail():
        raise CitycastError("The disk is full.")

    path = shutil.copy(models["poor"], tmp_path / "m.citycast")
    with retraining(path, later[: 10 * 48 + 5]) as (client, retrain):
        assert retrain()["outcome"] == "skipped" and client.get("/status").json()["problems"] == []
        post(client, "/readings", later)
        standing_in(monkeypatch, models["good"], fail)
        assert "The disk is full" in retrain()["detail"]
        assert "citycast_retraining_failed 1.0" in client.get("/metrics").text
        standing_in(monkeypatch, models["good"], lambda: shutil.copy(models["poor"], path))
        assert "has been changed" in retrain()["detail"]
        assert path.read_bytes() == models["poor"].read_bytes()


def test_the_schedule_is_on_the_models_clock_and_outlives_a_restart(table, tmp_path):
    path = saved(samples.fit(table, timezone="Asia/Kolkata", score="validation"), tmp_path)

    def next_time(when):
        with client_of(path, retrain=when) as client:
            return datetime.fromisoformat(client.get("/status").json()["retraining"]["next"]).timestamp()

    first = next_time("7d")
    assert next_time("8d") == first + 86_400
    assert next_time("03:15") % 86_400 == 21.75 * 3600 and 0 <= next_time("03:15") - (first - 7 * 86_400) <= 86_400

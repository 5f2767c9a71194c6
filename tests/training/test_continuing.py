"""Warm starts, refits, checkpoints, and training in several processes."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import samples
from citycast import CitycastError, Forecaster
from citycast.features.windows import Windows
from citycast.training.distributed import ProcessGroup
from citycast.training.updates import Updater
from citycast.training.warm_start import carried_graphs, carry_over
from samples import IDS, NETWORKS, SPLIT

LONGER = samples.speeds([*IDS, "new"], 20 * 48).drop(columns="12")


def fit(*files, **settings):
    """DigestNet unless another model is named: it trains soonest, and from nothing."""
    return samples.fit(*files, **{"model": "digestnet"} | settings)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_warm_start_takes_in_new_weeks_and_sensors(table, name, tmp_path, capsys):
    fit(table, samples.chain(), model=name, epochs=1 if name == "citynet" else 3).save(tmp_path / "m")
    model = Forecaster(epochs=1).fit(LONGER, start_from=tmp_path / "m")
    assert "1 sensor added and 1 retired" in capsys.readouterr().err
    assert model.settings.task.model == name and model.fitted.curve[0].epoch == 0
    assert set(model.predict(LONGER)["id"]) == set(LONGER.columns[1:])
    assert model.graphs[0].undirected().weights[[model.fitted.preprocessor.ids.index("new")]].nnz > 0
    assert model.fitted.curve[0].validation < 0.9 * model.test_result.overall["last value"].mae


@pytest.mark.parametrize("name", ["digestnet", "stgcn:authors", "stsgcn"])
def test_weights_follow_their_sensors(table, name):
    model = fit(table, samples.chain().assign(weight=np.arange(1.0, 6)), model=name).fitted
    order = [3, 0, 5, 1, 4, 2]
    ids, x = tuple(IDS[at] for at in order), torch.randn(2, *model.trained.network.input_shape)
    moved = model.settings.network.build(model.task, carried_graphs(model.held_out, ids, None), x.shape[-1]).eval()
    carry_over(model.held_out, moved, ids)
    torch.testing.assert_close(moved(x[:, :, order]), model.trained.network(x)[..., order], atol=1e-4, rtol=0)


def test_a_warm_start_takes_a_quarter_of_the_updates(table):
    first = fit(table.iloc[:200], model="lstm", epochs=None, patience=None)
    again = Forecaster().fit(table.iloc[:200], start_from=first)
    assert again.fitted.curve[-1].epoch == first.fitted.curve[-1].epoch / 4


def test_a_warm_start_never_scores_what_the_earlier_model_learnt_from(table):
    first = fit(table, val_from="2024-01-11", test_from="2024-01-12")
    assert Forecaster(epochs=1).fit(table, start_from=first).fitted.trained.split == first.fitted.trained.split
    for readings, settings, message in [
        (table, SPLIT, "cannot be earlier"),
        (table.iloc[:400], {}, "needs readings after 2024-01-12"),
        (table.set_index("time") * 1.609, {}, "another unit"),
        (LONGER.iloc[-4 * 48 :], {}, "has no Monday or"),
        (table.iloc[::2], {}, "step of 1 h"),
        (table.set_index("time").add_prefix("x"), {}, "None of these sensors"),
        (table, {"layers": 1}, "layers = 3"),
    ]:
        with pytest.raises(CitycastError, match=message):
            Forecaster().fit(readings, start_from=first, **settings)


def test_a_refit_learns_from_all_and_keeps_its_held_out_score(table, tmp_path):
    table = table.assign(late=table["a"].where(table["time"] >= "2024-01-11") - 10)
    plain = fit(table, model="digestnet", **SPLIT)
    fit(table, model="digestnet", refit=True, **SPLIT).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    assert model.held_out_score == json.loads(json.dumps(plain.test_result.to_json())) and plain.held_out_score is None
    assert model.predict(table).query("id == 'late'")["forecast"].between(45, 55).all()
    assert str(model.evaluation(table)) == str(plain.test_result) and model.evaluation(table, "2024-01-10").in_sample
    assert_frame_equal(model.predict(table.iloc[:500]), plain.predict(table.iloc[:500]))

    # The next night starts from the weights that have not seen the test part, so its score is honest too.
    nights = [Forecaster(epochs=1).fit(table, start_from=one) for one in (model, plain)]
    assert_frame_equal(*(night.predict(table) for night in nights))


def interrupt_at(monkeypatch, count, how):
    update = Updater.__call__

    def interrupted(self, *batch):
        if self.done == count:
            how()
        return update(self, *batch)

    monkeypatch.setattr(Updater, "__call__", interrupted)


@pytest.fixture
def ctrl_c():
    """A process that a script starts in the background would ignore it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize(
    "settings",
    [{"model": "digestnet"}, {"model": "stgcn", "dropout": 0.3, "schedule": "plateau", "decay_epochs": 1}],
    ids=str,
)
@pytest.mark.parametrize("count", [5, 23, 35])
def test_after_ctrl_c_a_run_resumes_to_the_weights_of_an_unbroken_one(
    table, tmp_path, monkeypatch, ctrl_c, settings, count
):
    settings, files = settings | {"epochs": 3, **SPLIT}, {"checkpoint": tmp_path / "c", "resume": True}
    unbroken = samples.model_bytes(fit(table, **settings), tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, count, ctrl_c)
        fit(table, files=files, **settings)
    with pytest.raises(CitycastError, match="other readings or settings"):
        fit(table.assign(a=table["a"] + 1), files=files, **settings)
    assert samples.model_bytes(fit(table, files=files, **settings), tmp_path) == unbroken
    assert not (tmp_path / "c").exists()


def test_ctrl_c_leaves_the_best_model_so_far_and_spares_a_whole_one(cli, table, tmp_path, monkeypatch, ctrl_c):
    monkeypatch.chdir(tmp_path)
    table.to_csv("speeds.csv", index=False)
    interrupt_at(monkeypatch, 20, ctrl_c)
    command = "fit", "speeds.csv", "--epochs", 5, *DIGESTNET, "--out", "m.citycast"
    status, _, err = cli(*command)
    assert status == 130 and "--resume" in err
    first = (tmp_path / "m.citycast").read_bytes()
    assert "will be replaced" in cli(*command, "--seed", 1)[2]
    assert (tmp_path / "m.citycast").read_bytes() == first
    assert "q0.9" in Forecaster.load("m.interrupted.citycast").predict(table)


def test_a_full_disk_stops_no_training_and_harms_no_checkpoint(table, tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    settings, files = {"epochs": 2, "checkpoint_every": 0}, {"checkpoint": tmp_path / "c", "resume": True}
    with monkeypatch.context() as patch:
        interrupt_at(patch, 20, lambda: patch.setattr(os, "fsync", full))
        model = fit(table, files=files, **settings)
        with pytest.raises(CitycastError, match="No space left"):
            model.save(tmp_path / "m")
    assert "Training goes on" in capsys.readouterr().err and list(tmp_path.iterdir()) == [tmp_path / "c"]
    resumed = fit(table, files=files, **settings)
    assert "Resuming at 77%" in capsys.readouterr().err
    torch.testing.assert_close(resumed.network.state_dict(), model.network.state_dict(), rtol=0, atol=0)


TWO_PROCESSES = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
TWO_PROCESSES += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
FIT = ["-m", "citycast", "fit", "speeds.csv", "--horizon", "3", "--json"]
FIT += ["--set", "precision=float32", "--device", "cpu"]
DIGESTNET = ["--model", "digestnet", "--set", "members=2", "--set", "width=8"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=ONE_THREAD, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_after_kill_9_a_run_resumes_to_the_same_file(table, tmp_path):
    table.to_csv(tmp_path / "speeds.csv", index=False)
    command = [*FIT, *DIGESTNET, "--epochs", "12", "--set", "checkpoint_every=0.2", "--refit"]
    with subprocess.Popen(
        [sys.executable, *command, "--out", "m"], cwd=tmp_path, env=ONE_THREAD, stderr=subprocess.DEVNULL
    ) as doomed:
        while not (tmp_path / "m.checkpoint").exists() and doomed.poll() is None:
            time.sleep(0.01)
        doomed.kill()
    assert "Resuming at" in run(tmp_path, *command, "--out", "m", "--resume").stderr
    run(tmp_path, *command, "--out", "unbroken")
    assert (tmp_path / "m").read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert not list(tmp_path.glob("*checkpoint*"))


@pytest.mark.parametrize(
    "more",
    [
        ["--test-from", "2024-01-06", "--batch-size", "31"],
        [*DIGESTNET, "--batch-size", "1", "--test-from", "2024-01-03", "--loss", "rmse"],
    ],
    ids=["uneven", "idle"],
)
def test_two_processes_give_the_scores_of_one_and_one_of_them_writes(table, tmp_path, more):
    table.assign(a=table["a"].mask(table.index % 5 == 0)).to_csv(tmp_path / "speeds.csv", index=False)
    command = [*FIT, "--epochs", "1", "--set", "optimizer=adamw", *more]
    one, two = run(tmp_path, *command, "--out", "one"), run(tmp_path, *TWO_PROCESSES, *command, "--out", "two")
    assert "in 2 processes" in two.stderr and two.stderr.count("Wrote two") == 1
    alone, together = (pd.DataFrame(json.loads(done.stdout)["scores"]) for done in (one, two))
    assert together["count"].tolist() == alone["count"].tolist()
    assert_allclose(together["mae"], alone["mae"], rtol=1e-3)
    curves = [Forecaster.load(tmp_path / name).fitted.curve[-1] for name in ("one", "two")]
    assert (curves[1].loss, curves[1].validation) == pytest.approx((curves[0].loss, curves[0].validation), rel=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "speeds.csv", "two"]


def test_two_processes_share_out_a_backtest(table, stgcn, tmp_path):
    table.to_csv(tmp_path / "speeds.csv", index=False)
    stgcn.save(tmp_path / "model")
    done = run(tmp_path, *TWO_PROCESSES, "-m", "citycast", "backtest", "model", "speeds.csv", "--out", "all.parquet")
    found, expected = pd.read_parquet(tmp_path / "all.parquet"), stgcn.backtest(table)
    assert done.stderr.count("Wrote") == 1
    assert found[["id", "cutoff", "step"]].to_numpy().tolist() == expected[["id", "cutoff", "step"]].to_numpy().tolist()
    assert_allclose(found["forecast"], expected["forecast"], rtol=1e-4)


@pytest.mark.parametrize(("items", "size"), [(7, 2), (1, 3), (32, 5)])
def test_the_processes_shares_hold_each_window_once(items, size):
    assert [item for rank in range(size) for item in range(items)[ProcessGroup(rank, size).share(items)]] == list(
        range(items)
    )


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "citynet"])
def test_an_update_never_reads_from_its_device(table, name, monkeypatch):
    """Tensors on the meta device have no values, so anything that would make a GPU wait fails there."""
    table = table.assign(
        a=table["a"].mask(table.index.isin(range(100, 130)), 47.0), b=table["b"].mask(table.index == 7)
    )
    model, meta = fit(table, samples.chain(), model=name).fitted, torch.device("meta")
    windows = Windows(model.preprocessor, model.encoder, samples.read(table), 400, meta)
    assert Updater(model.trained.network.to(meta), [windows], model.settings.training, ProcessGroup())(
        np.arange(120, 128), 0.01
    ).is_meta


def test_a_loaded_model_can_start_from_itself_and_keeps_resampling(table, tmp_path):
    fit(table, resample="1h").save(tmp_path / "m")
    hourly = table.set_index("time").resample("1h").mean()
    assert len(Forecaster.load(tmp_path / "m").fit(hourly, start_from=tmp_path / "m").predict(table)) == 18

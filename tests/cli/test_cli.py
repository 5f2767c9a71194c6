import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import samples
from citycast import Forecaster
from citycast.cli import simulation

TINY = ["--epochs", 1, "--horizon", 3, "--set", "widths=8,4,8", "--set", "network.head_width=8"]
QUICK = ["--model", "stgcn", *TINY]


@pytest.fixture
def folder(tmp_path, monkeypatch, table, fitted):
    monkeypatch.chdir(tmp_path)
    table.to_csv("speeds.csv", index=False)
    samples.chain().to_csv("edges.csv", index=False)
    fitted.save("old.citycast")
    return tmp_path


def test_fit_then_predict_backtest_and_evaluate(cli, folder):
    status, out, err = cli("fit", "speeds.csv", "--graph", "edges.csv", *QUICK, "--set", "activation=gtu", "--out", "m")
    assert status == 0
    assert all(word in out for word in ("MAE", "RMSE", "MAPE", "WAPE", "last value", "seasonal average", "90 min"))
    assert all(word in err for word in ("Kind: speed", "Zeros: missing", "Graph: ", "Split: "))
    assert Forecaster.load("m").settings.network.activation == "gtu"
    assert cli("evaluate", "m", "speeds.csv")[1] == out

    status, out, err = cli("predict", "m", "speeds.csv")
    assert (status, err) == (0, "")
    assert out.startswith(
        "id,cutoff,time,step,forecast,q0.1,q0.5,q0.9,status\n007,2024-01-12T23:30:00,2024-01-13T00:00:00,1,"
    )

    for name in ("b.csv", "b.parquet"):
        assert cli("backtest", "m", "speeds.csv", "--from", "2024-01-12", "--out", name)[:2] == (0, "")
    backtest = pd.read_parquet("b.parquet")
    np.testing.assert_allclose(pd.read_csv("b.csv")["forecast"], backtest["forecast"], rtol=1e-6)
    result = json.loads(cli("evaluate", "m", "speeds.csv", "--from", "2024-01-12", "--json")[1])
    (overall,) = (row for row in result["scores"] if (row["model"], row["step"]) == ("stgcn", "all"))
    assert overall["mae"] == pytest.approx((backtest["forecast"] - backtest["actual"]).abs().mean(), rel=1e-5)
    assert (result["cutoffs"], result["in_sample"]) == (45, False)


def test_compare_prints_one_leaderboard_at_the_steps_that_all_forecast(cli, folder):
    status, out, err = cli("--quiet", "compare", "speeds.csv", *TINY, "--models", "stgcn,stgcn:port")
    assert (status, err) == (0, "")
    assert "90 min ahead" in out
    assert {line.split("  ")[0] for line in out.splitlines()} >= {"stgcn", "stgcn:port", "last value"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit edges.csv --out old.citycast", "edges.csv has no time column"),
        ("fit nowhere.csv --out old.citycast", "No such file"),
        ("fit speeds.csv --graph speeds.csv --out old.citycast", "not a square matrix"),
        ("fit speeds.csv --model stgcn --history 4 --out old.citycast", "--history 9"),
        ("fit speeds.csv --preset light --out old.citycast", "Pass --model stgcn"),
        ("fit speeds.csv --set widths=8,4,8 --out old.citycast", "Pass --model stgcn"),
        ("fit speeds.csv --holidays Atlantis --out old.citycast", "ISO 3166"),
        ("fit speeds.csv --known-ahead rain --out old.citycast", "no --covariates"),
        ("fit speeds.csv --loss poisson --out old.citycast", "is for counts"),
        ("fit speeds.csv --start-from old.citycast --history 6 --out old.citycast", "cannot change to 6"),
        ("predict old.citycast speeds.csv --quantiles 10,90", "less than or equal to 0.999"),
        ("report old.citycast speeds.csv --out edges.csv", ".html"),
        ("export old.citycast --out edges.csv", ".onnx"),
        ("serve old.citycast --host 0.0.0.0", "needs a token"),
        ("serve old.citycast --port 0 --store speeds.csv", "not a database"),
        ("compare speeds.csv --models stgcn --seeds 0", "from 1 to"),
        ("fit speeds.csv --set epoch=3 --out old.citycast", "Did you mean 'epochs'"),
        ("fit speeds.csv --kind fast --out old.citycast", "'speed', 'travel_time', 'count'"),
        ("fit speeds.csv --device cuda:9 --out old.citycast", "no such GPU"),
        ("fit speeds.csv --learning-rate 1e9 --out old.citycast", "diverged"),
        ("fit speeds.csv --out speeds.csv", "also an input"),
        ("fit speeds.csv --out edges.csv", "a name for data"),
        ("fit speeds.csv --freq 1h --out old.citycast", "--resample 1h"),
        ("fit speeds.csv --resample 45min --out old.citycast", "whole number of the readings' steps"),
        ("fit speeds.csv --protocol metr --out old.citycast", "Did you mean 'metr-la'"),
        ("fit speeds.csv --protocol metr-la --val-from 2024-01-05 --out old.citycast", "its own split"),
        ("inspect", "nothing to inspect"),
        ("inspect speeds.csv --out speeds.csv", "also an input"),
        ("inspect . --out edges.csv", "also an input"),
        ("inspect --graph edges.csv --out tidy.csv", "needs readings"),
        ("graph", "nothing to make a graph from"),
        ("graph --graph edges.csv --out edges.csv", "also an input"),
        ("graph --osm city.osm.pbf", "--locations"),
        ("fetch los-lop", "Did you mean 'los-loop'"),
        ("fit speeds.csv --out nowhere/m", "does not exist"),
        ("predict speeds.csv old.citycast", "not a citycast model"),
        ("predict old.citycast speeds.csv --out old.citycast", "Cannot tell the format"),
        ("predict old.citycast speeds.csv --out forecast.xls", ".parquet"),
        ("backtest old.citycast speeds.csv --from 2030-01-01 --out edges.csv", "no cutoff from 2030"),
        ("compare speeds.csv --models stgcn,nothing", "Unknown model 'nothing'"),
    ],
)
def test_a_mistake_gives_a_message_and_harms_no_file(cli, folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, err = cli(*arguments.split())
    assert (status, out) == (1, "")
    assert "\nError: " in f"\n{err}" and message in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def start(*arguments, **how):
    command = [sys.executable, "-m", "citycast", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **how)


def test_a_new_process_needs_only_the_model_and_the_last_readings(folder, table, fitted):
    (folder / "speeds.csv").unlink()
    (folder / "edges.csv").unlink()
    table.tail(12).drop(columns="b").assign(stranger=50.0).iloc[:, ::-1].to_csv("recent.csv", index=False)
    out, err = start("predict", "old.citycast", "recent.csv").communicate()
    forecast = pd.read_csv(io.StringIO(out), dtype={"id": str})
    expected = fitted.predict(table.tail(12).assign(b=np.nan, stranger=50.0))
    assert forecast["id"].tolist() == expected["id"].tolist()
    np.testing.assert_allclose(forecast["forecast"], expected["forecast"], atol=1e-3)
    assert "like sensors: 'stranger'" in err and "neighbours: 'b'" in err


def test_two_runs_at_once_from_a_read_only_folder_leave_no_stray_files(folder, tmp_path_factory):
    out, scratch = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("scratch")
    before = sorted(folder.iterdir())
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TORCHINDUCTOR")}
    environment |= {"TMPDIR": str(scratch), "HOME": str(scratch), "OMP_NUM_THREADS": "1"}
    folder.chmod(0o555)
    try:
        runs = [start("fit", "speeds.csv", *QUICK, "--out", out / "m", env=environment) for _ in range(2)]
        outputs = [run.communicate()[0] for run in runs]
    finally:
        folder.chmod(0o755)
    assert [run.returncode for run in runs] == [0, 0] and outputs[0] == outputs[1]
    assert (sorted(folder.iterdir()), list(scratch.iterdir()), list(out.iterdir())) == (
        before,
        [],
        [out / "m"],
    )
    assert Forecaster.load(out / "m").fitted.preprocessor.ids == tuple(samples.IDS)


def test_help_loads_no_heavy_library():
    code = "import sys, citycast.cli; print(sorted({'torch', 'pandas', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_demo_leaves_files_that_give_its_forecast(cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path, "--epochs", 1)
    assert status == 0 and "simulated" in out
    assert all(path.name.startswith("simulated") and path.name in out for path in tmp_path.iterdir())
    again = cli("predict", tmp_path / "simulated.citycast", tmp_path / "simulated_last_hour.csv")[1]
    assert again == (tmp_path / "simulated_forecast.csv").read_text()


def test_simulated_queues_start_at_the_bottleneck_and_travel_upstream():
    speeds = simulation.speeds().set_index("time").filter(like="sim-AN")
    weekdays = speeds[speeds.index.day_of_week < 5]
    usual = weekdays.groupby(weekdays.index.time).median()
    onset = (usual.iloc[:, [8, 6, 4]] < 60).to_numpy().argmax(axis=0)
    assert 0 < onset[0] < onset[1] < onset[2]
    assert usual.iloc[:, 9].min() > 80 and speeds[speeds.index.day_of_week >= 5].median().min() > 90

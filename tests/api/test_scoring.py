"""Scoring a table of forecasts, with no model."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import citycast
from citycast import CitycastError
from citycast.cli import main
from samples import IDS, counts, fit, long, speeds, speeds_and_flows

READINGS = speeds()
ACTUAL = long(READINGS).sort_values(["id", "time"], ignore_index=True)
HALF_HOUR = pd.Timedelta("30min")


def one_forecast(day="2024-01-10", error=2.0, steps=4):
    """A forecast from midnight that is always too high by ``error``."""
    start = pd.Timestamp(day)
    rows = ACTUAL[ACTUAL["time"].between(start, start + (steps - 1) * HALF_HOUR)]
    return rows.assign(cutoff=start - HALF_HOUR, forecast=rows["value"] + error).drop(columns="value")


def overall(forecasts, readings=READINGS, **options):
    scores = citycast.evaluate(readings, forecasts=forecasts, **options)
    return scores[scores["step"] == "all"].set_index("model")


def test_a_backtest_scores_as_its_model_does():
    model = fit(READINGS, horizon=3, refit=False)
    expected = model.evaluate(READINGS).set_index(["model", "step"])
    found = citycast.evaluate(READINGS, forecasts=model.backtest(READINGS)).set_index(["model", "step"])
    for ours, theirs in (("forecast", "citynet"), ("last value",) * 2, ("same time yesterday",) * 2):
        pd.testing.assert_frame_equal(found.loc[ours], expected.loc[theirs], rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_scattered_rows_score_as_plain_arithmetic_does(seed):
    random = np.random.default_rng(seed)
    rows = ACTUAL[ACTUAL["time"] > "2024-01-09"].sample(80, random_state=seed)
    rows = rows.assign(step=random.integers(1, 9, 80), forecast=rows["value"] + random.normal(0, 3, 80))
    scores = overall(rows.drop(columns="value"))
    assert scores.loc["forecast", "mae"] == pytest.approx((rows["forecast"] - rows["value"]).abs().mean(), rel=1e-4)
    assert (scores["count"] == 80).all()
    earlier = rows.assign(time=rows["time"] - rows["step"] * HALF_HOUR).merge(ACTUAL, on=["id", "time"])
    assert scores.loc["last value", "mae"] == pytest.approx(
        (earlier["value_x"] - earlier["value_y"]).abs().mean(), 1e-4
    )
    assert scores.attrs["left_out"]["without_forecast"] == rows["time"].nunique() * len(IDS) - 80


def test_each_of_nixtlas_columns_is_a_model():
    table = one_forecast().rename(columns={"id": "unique_id", "time": "ds", "forecast": "ETS"})
    table = table.assign(y=0, Naive=table["ETS"] + 3, **{"ETS-lo-80": table["ETS"] - 3, "ETS-hi-80": table["ETS"] + 3})
    scores = overall(table)
    assert scores.loc[["ETS", "Naive"], "mae"].tolist() == pytest.approx([2, 5], 1e-4)
    assert scores.loc["ETS", "coverage"] == 100 and scores.attrs["quantiles"] == [0.1, 0.9]
    assert "y" not in scores.index


def test_tables_without_a_cutoff_are_one_forecast():
    table = one_forecast().drop(columns="cutoff")
    chronos = table.rename(columns={"id": "item_id", "time": "timestamp", "forecast": "predictions"})
    for other in (chronos.assign(target_name="target"), table.pivot(index="time", columns="id", values="forecast")):
        pd.testing.assert_frame_equal(overall(other), overall(one_forecast()))


def test_forecasts_may_be_a_frame_of_another_library():
    pd.testing.assert_frame_equal(overall(pa.table(one_forecast().reset_index(drop=True))), overall(one_forecast()))


def test_a_folder_of_forecasts_counts_each_once(tmp_path, capsys):
    (folder := tmp_path / "made").mkdir()
    for name, day, error in (("a", "2024-01-09", 1), ("b", "2024-01-10", 3), ("again", "2024-01-10", 3)):
        one_forecast(day, error).to_csv(folder / f"{name}.csv", index=False)
    READINGS.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "--forecasts", str(folder), str(tmp_path / "r.csv"), "--json", "--unit", "mph"])
    found = json.loads(capsys.readouterr().out)
    row = next(one for one in found["scores"] if one["model"] == "forecast")
    assert (found["cutoffs"], row["count"], round(row["mae"], 3), found["unit"]) == (2, 8 * len(IDS), 2, "mph")


def test_files_as_people_save_them_score_alike(tmp_path):
    readings = READINGS.rename(columns=dict(zip(IDS, map(str, range(len(IDS))), strict=True)))
    for day in ("2024-01-09", "2024-01-10"):
        table = one_forecast(day).assign(id=lambda rows: rows["id"].map(IDS.index) * 1.0)
        table = table.assign(p10=table["forecast"] - 3, p90=table["forecast"] + 1)
        text = table.iloc[:, :: 1 if day.endswith("9") else -1].to_csv(index=False, date_format="%d/%m/%Y %H:%M")
        (tmp_path / f"{day}.csv").write_text(text + "Total\n")
    with pytest.raises(CitycastError, match="date-order"):
        overall(tmp_path, readings)
    scores = overall(tmp_path, readings, date_order="dmy").loc["forecast"]
    assert scores[["mae", "width", "coverage"]].tolist() == pytest.approx([2, 4, 100], 1e-4)


def test_readings_of_only_the_forecast_span_give_no_baseline():
    scores = overall(one_forecast(), READINGS[READINGS["time"] >= "2024-01-10"])
    assert scores["mae"].to_dict() == pytest.approx({"forecast": 2}, 1e-4)
    assert "No baseline" in scores.attrs["verdict"]


def test_rows_that_cannot_be_scored_are_counted(caplog):
    table = one_forecast().reset_index(drop=True)
    table.loc[0, "id"], table.loc[1, "forecast"] = "stranger", np.nan
    scores = overall(table, READINGS[READINGS["time"] < "2024-01-10 01:30"])
    assert scores.loc["forecast", "count"] == 3 * len(IDS) - 2
    assert f"1 at ids that the readings lack (stranger); {len(IDS)} outside" in caplog.text.replace("'", "")


def test_times_in_utc_meet_readings_on_the_local_clock():
    table = one_forecast()
    for key in ("time", "cutoff"):
        table[key] = table[key].dt.tz_localize("Europe/Paris").dt.tz_convert("UTC").dt.strftime("%FT%TZ")
    with pytest.raises(CitycastError, match="timezone"):
        overall(table)
    assert overall(table, timezone="Europe/Paris").loc["forecast", "mae"] == pytest.approx(2, 1e-4)


def test_another_tools_stamps_end_intervals_as_the_readings_do():
    assert overall(one_forecast(), stamp="end").loc["forecast", "mae"] == pytest.approx(2, 1e-4)


def test_each_target_has_its_own_scores():
    readings = speeds_and_flows()
    rows = readings[readings["time"] == "2024-01-10 12:00"].melt(["id", "time"], var_name="target")
    table = rows.assign(step=1, value=rows["value"] + rows["target"].map({"speed": 1, "flow": 7}))
    scores = overall(table, readings, value_col=["speed", "flow"]).loc["forecast"]
    assert dict(zip(scores["target"], scores["mae"], strict=True)) == pytest.approx({"speed": 1, "flow": 7}, 1e-4)


def test_forecasts_of_longer_intervals_need_resampling():
    readings = counts()
    hourly = readings.set_index("time").resample("1h").sum().loc["2024-01-10"] + 4
    with pytest.raises(CitycastError, match="resample"):
        overall(hourly, readings)
    assert overall(hourly, readings, resample="1h").loc["forecast", "mae"] == pytest.approx(4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: pd.concat([table, table.assign(forecast=0)]), "different forecasts"),
        (lambda table: table.assign(time=table["time"] + pd.Timedelta("1min")), "between the readings"),
        (lambda table: table.assign(id="x" + table["id"]), "No forecast can be scored"),
        (lambda table: table.assign(step=1), "not counted in the readings' steps"),
        (lambda table: table.assign(sample=1), "sample paths"),
        (lambda table: table.assign(time="soon"), "'soon' is not a time"),
        (lambda table: table.drop(columns="forecast"), "needs a column named forecast"),
        (lambda table: table.drop(columns="id"), "needs a column named id"),
        (lambda table: table.iloc[:0], "no forecasts"),
    ],
)
def test_a_doubtful_table_is_refused(change, message):
    with pytest.raises(CitycastError, match=message):
        overall(change(one_forecast()))

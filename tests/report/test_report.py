"""What the report holds, without a browser."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import samples
from citycast import CitycastError, Forecaster
from citycast.core.data import Forecast
from citycast.io.locations import read_locations
from citycast.report.breakdown import Breakdown
from citycast.report.corridors import corridors
from citycast.report.selection import Selection
from samples import HOSTILE, IDS


def test_the_verdict_comes_first_and_in_sample_scores_are_labelled(cli, citynet, table, tmp_path):
    citynet.save(tmp_path / "m")
    table.to_csv(tmp_path / "speeds.csv", index=False)
    command = "report", tmp_path / "m", tmp_path / "speeds.csv", "--out", tmp_path / "r.html"
    status, out, _ = cli(*command)
    text = (tmp_path / "r.html").read_text()
    assert status == 0 and out.strip() == citynet.test_result.verdicts and "In-sample" not in text
    assert re.search(r'<h2 id="verdict">\s*The forecasts .* their intervals', text)
    cli(*command, "--from", "2024-01-05")
    assert "In-sample" in (tmp_path / "r.html").read_text()


def test_the_breakdowns_equal_those_of_the_backtest(fitted, table):
    table = table.assign(a=table["a"].mask(table.index % 7 == 0), b=table["b"].mask(table.index % 9 == 0, 21.0))
    model, backtest = fitted.fitted, fitted.backtest(table).dropna()
    windows, cutoffs = model.windows(samples.read(table))[0], np.arange(479, 573)
    breakdown = Breakdown(windows, cutoffs, windows.encoder.steps)
    for batch in np.array_split(cutoffs, 3):
        breakdown.add(batch, Forecast(model.forecast([windows], batch)[0].point, {}))
    errors, top = (
        (backtest["forecast"] - backtest["actual"]).abs(),
        backtest["id"].map(dict(zip(IDS, model.preprocessor.units.top, strict=True))),
    )
    groups = {
        "hour": backtest["time"].dt.hour,
        "sensor": backtest["id"].map(IDS.index),
        "traffic": backtest["actual"] >= 0.6 * top,
    }
    for name, group in groups.items():
        assert [one.mae for one in breakdown.by(name)] == pytest.approx(errors.groupby(group).mean().tolist(), rel=1e-4)


def test_episodes_are_the_runs_of_large_errors_and_the_worst_is_first(fitted, table):
    windows, cutoffs = fitted.fitted.windows(samples.read(table))[0], np.arange(479, 573)
    breakdown, rows = Breakdown(windows, cutoffs, (1, 2, 3)), cutoffs[:, None] + [1, 2, 3]
    errors = np.ones(576)
    errors[500:505], errors[540:547] = [2, 6, 7, 6, 2], [8, 9, 1, 8, 3, 1, 1]
    breakdown.add(cutoffs, Forecast(windows.actual(cutoffs, (1, 2, 3)) + errors[rows, None], {}))
    first, second = breakdown.episodes(2)
    assert (first, second) == ((540, 541, 543), (501, 502, 503))
    assert breakdown.during(second).mae == pytest.approx(19 / 3)


def model_of(fitted, horizon):
    return replace(fitted.fitted, settings=Forecaster(horizon=horizon).settings, step=pd.Timedelta(minutes=5))


@pytest.mark.parametrize("room", [30, 90, 500, 19_000, 120_000])
@pytest.mark.parametrize("horizon", [1, 7, 12, 288])
def test_a_page_holds_no_more_than_it_has_room_for_and_only_round_times(fitted, room, horizon):
    model, cutoffs = model_of(fitted, horizon), np.arange(1001, 2500)
    shown = Selection.of_span(model, cutoffs, 300 * cutoffs, room)
    assert shown.with_extras(model, np.arange(1152, 2400, 288), room).size <= room and shown.steps[-1] == horizon
    assert not (np.r_[shown.cutoffs, shown.steps] % shown.stride).any() and shown.stride in (
        1,
        2,
        3,
        6,
        12,
        24,
        36,
        48,
        72,
    )
    assert np.isin(shown.cutoffs[:, None] + np.r_[0, shown.steps], shown.rows).all()


def test_a_road_is_put_in_the_order_of_travel_around_a_bend():
    turn = np.radians([200, 20, 110, 290, 65, 245, 155])
    places = pd.DataFrame({"id": list("abcdefg"), "x": -1000 * np.sin(turn), "y": -1000 * np.cos(turn), "road": "Ring"})
    found = {}
    for direction in ("N", "S"):
        locations = read_locations(places.assign(direction=direction))
        (found[direction],) = corridors(locations, locations.labels)
    assert found["N"].places.tolist() == [1, 4, 2, 6, 0, 5, 3] == found["S"].places.tolist()[::-1]
    assert found["N"].along == pytest.approx(np.arange(7) * 2000 * np.sin(np.pi / 8))


@pytest.mark.parametrize("tiles", ["ftp://a/{z}/{x}/{y}", "https://a.org/{z}/{x}", "https://a.org; *;/{z}/{x}/{y}"])
def test_tiles_need_a_whole_address(fitted, table, tmp_path, tiles):
    with pytest.raises(CitycastError, match="should be none, or an address like"):
        fitted.report(table, tmp_path / "r.html", tiles=tiles)


def test_a_plot_takes_names_as_text():
    table = samples.speeds(HOSTILE)
    figure = samples.fit(table).plot(table, HOSTILE)
    assert [axes.get_title("left") for axes in figure.axes] == HOSTILE and figure._repr_png_().startswith(b"\x89PNG")


def test_a_plot_shows_the_forecast_of_the_sensors_that_are_named(citynet, table):
    (axes,) = citynet.plot(table, "a").axes
    read, forecast = axes.lines
    assert read.get_ydata()[-1] == pytest.approx(table["a"].iloc[-1]) and len(axes.collections) == 1
    assert forecast.get_ydata().tolist() == citynet.predict(table).query("id == 'a'")["forecast"].tolist()
    assert len(citynet.plot(table).axes) == 4
    with pytest.raises(CitycastError, match="Did you mean 's10'"):
        citynet.plot(table, "s100")

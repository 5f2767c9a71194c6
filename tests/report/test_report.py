import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import samples
from citycast import CitycastError, Forecaster
from citycast.core.data import Forecast
from citycast.report import scene
from citycast.report.breakdown import Breakdown
from samples import IDS, STORED
from services import post, serving

HOSTILE = [
    "</script><script>document.title='run'</script>",
    '<img src=x onerror="document.title=1">',
    "{{ 7 * 7 }}",
    "$x^$",
]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on any console error, and on any request to another address."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)

    def opened(address):
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        page.goto(address)
        expect(page.locator("#explorer")).to_be_visible()
        return page

    yield opened
    page.close()
    assert problems == []


def click_place(page, index):
    x, y = page.evaluate(f"explorer.map.spots?.[{index}] ?? explorer.map.at({index})")
    page.locator("#map").click(position={"x": x, "y": y})


def figures(page):
    return [float(one) for one in re.findall(r"[\d.]+", " ".join(page.locator("#place-figures b").all_inner_texts()))]


def test_clicking_a_sensor_and_moving_the_slider_show_the_backtests_values(visit, citynet, table, tmp_path):
    citynet.report(table, tmp_path / "r.html")
    page, backtest = visit((tmp_path / "r.html").as_uri()), citynet.backtest(table)
    click_place(page, 3)
    expect(page.locator("#place")).to_have_value("b")
    pictures = set()
    for frame, when in ((0, "Thu 11 Jan, 01:00"), (14, "Thu 11 Jan, 08:00")):
        page.locator("#slider").fill(str(frame))
        assert page.locator("#when").inner_text().replace("Thu,", "Thu").endswith(when)
        row = backtest.query("id == 'b' and step == 3").iloc[frame]
        assert figures(page) == pytest.approx(row[["forecast", "q0.1", "q0.9", "actual"]].tolist(), abs=0.06)
        pictures.add(page.locator("#map").screenshot())
    for mode in ("Error", "Mean error"):
        page.get_by_role("button", name=mode, exact=True).click()
        pictures.add(page.locator("#map").screenshot())
    assert len(pictures) == 4 and page.locator("[data-chart] svg").count() == 4


def test_without_coordinates_there_is_no_map_and_names_stay_text(visit, tmp_path):
    table = samples.speeds(HOSTILE)
    table.iloc[100:110, 1] = np.nan
    model = samples.fit(table)
    model.report(table, tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri())
    expect(page.locator("#map")).to_be_hidden()
    for name in HOSTILE:
        page.get_by_role("button", name=name).first.click()
        expect(page.locator("#place")).to_have_value(name)
    assert page.title() == "Forecast report" and page.locator("img").count() == 0
    figure = model.plot(table, HOSTILE)
    assert [axes.get_title("left") for axes in figure.axes] == HOSTILE and figure._repr_png_().startswith(b"\x89PNG")


def test_regions_are_drawn_from_the_outlines_in_the_model(visit, tmp_path):
    folder = STORED / "folder1-demand"
    samples.fit(folder, model="citynet", horizon=1).save(tmp_path / "m")
    Forecaster.load(tmp_path / "m").report(folder, tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri())
    for index, name in enumerate(samples.read(folder).ids):
        click_place(page, index)
        expect(page.locator("#place")).to_have_value(name)
    assert page.evaluate("explorer.map.shapes.length") == 6


def test_the_live_page(visit, citynet, table, tmp_path):
    citynet.save(tmp_path / "m")
    with serving(tmp_path / "m") as (client, _):
        for rows in (table.iloc[:-1], table.tail(1)):
            post(client, "/readings", rows)
        page = visit(str(client.base_url))
        expect(page.locator("#headline")).to_have_text("Forecast from 2024-01-12 23:30")
        click_place(page, 2)
        page.locator("#slider").fill("1")
        row = citynet.predict(table).query("id == 'a' and step == 2").iloc[0]
        assert figures(page)[:3] == pytest.approx(row[["forecast", "q0.1", "q0.9"]].tolist(), abs=0.06)
        expect(page.locator("#scores-table")).to_contain_text("last value")
        page.close()


def test_the_live_page_switches_between_targets(visit, tmp_path):
    rows = samples.speeds_and_flows().rename(columns={"flow": HOSTILE[0]})
    model = samples.fit(rows, locations=samples.places(), value_col=["speed", HOSTILE[0]], unit=["mph", HOSTILE[1]])
    model.save(tmp_path / "m")
    with serving(tmp_path / "m") as (client, _):
        post(client, "/readings", rows)
        page = visit(str(client.base_url))
        page.locator("#targets button").nth(1).click()
        expect(page.locator("#legend-title")).to_have_text(f"Forecast {HOSTILE[0]} ({HOSTILE[1]})")
        page.close()


def test_the_report_shows_one_target_at_a_time(visit, tmp_path):
    rows = samples.speeds_and_flows()
    result = samples.fit(rows, locations=samples.places(), model="digestnet", value_col=["speed", "flow"]).report(
        rows, tmp_path / "r.html"
    )
    page = visit((tmp_path / "r.html").as_uri())
    for index, (name, own) in reversed(list(enumerate(result.by_target.items()))):
        page.locator("#targets button").nth(index).click()
        expect(page.locator("header:visible")).to_contain_text(own.verdict)
        expect(page.locator("#legend-title")).to_have_text(f"Forecast {name}")
        expect(page.locator("[data-chart] svg:visible")).to_have_count(4)


def test_the_verdict_comes_first_and_in_sample_scores_are_labelled(cli, citynet, table, tmp_path):
    citynet.save(tmp_path / "m")
    table.to_csv(tmp_path / "speeds.csv", index=False)
    command = "report", tmp_path / "m", tmp_path / "speeds.csv", "--out", tmp_path / "r.html"
    status, out, _ = cli(*command)
    text = (tmp_path / "r.html").read_text()
    assert status == 0 and out.strip() == citynet.test_result.verdicts and "In-sample" not in text
    assert re.search(r'<h1 id="verdict">\s*The forecasts .* their intervals', text)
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
        "period": backtest["actual"] >= 0.6 * top,
    }
    for name, group in groups.items():
        assert [one.mae for one in breakdown.by(name)] == pytest.approx(errors.groupby(group).mean().tolist(), rel=1e-4)


@pytest.mark.parametrize("sensors", [1, 228, 8600, 50_000])
@pytest.mark.parametrize("horizon", [1, 12, 288])
def test_the_map_holds_a_bounded_number_of_values(fitted, sensors, horizon):
    (target,), settings = fitted.fitted.targets, Forecaster(horizon=horizon).settings
    target = replace(target, preprocessor=replace(target.preprocessor, ids=("a",) * sensors))
    model = replace(fitted.fitted, targets=(target,), settings=settings)
    cutoffs = scene.shown_cutoffs(model, np.arange(1000, 100_000))
    values = sensors * (3 * len(cutoffs) * len(scene.shown_steps(model)) + len(scene.shown_rows(model, cutoffs)))
    assert len(cutoffs) >= 1 and values * 2 * 4 / 3 < 12e6


def test_a_plot_shows_the_forecast_of_the_sensors_that_are_named(citynet, table):
    (axes,) = citynet.plot(table, "a").axes
    read, forecast = axes.lines
    assert read.get_ydata()[-1] == pytest.approx(table["a"].iloc[-1]) and len(axes.collections) == 1
    assert forecast.get_ydata().tolist() == citynet.predict(table).query("id == 'a'")["forecast"].tolist()
    assert len(citynet.plot(table).axes) == 4
    with pytest.raises(CitycastError, match="Did you mean 's10'"):
        citynet.plot(table, "s100")

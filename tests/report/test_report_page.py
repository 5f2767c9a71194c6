"""The report in each browser."""

import io
import itertools
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver import Keys
from starlette.responses import Response

import maps
import samples
from citycast import Forecaster
from citycast.report import document
from samples import HOSTILE, IDS, STORED
from services import listening

JAM = slice(522, 525)
"""Thursday 11 January, from 21:00 to 22:30."""
LONG_IDS = [f"district-7-northbound-{index}" for index in range(6)]


def written(model, table, path, **options):
    model.report(table, path, **options)
    return path.as_uri()


@pytest.fixture(scope="module")
def jammed(table):
    table = table.copy()
    table.loc[JAM, ["a", "b"]] = np.array([[33.0, 31], [12, 15], [11, 14], [30, 32]])
    table.loc[530:531, "s2"] = np.nan
    return table


@pytest.fixture(scope="module")
def report(coast, jammed, folder):
    return written(coast, jammed, folder / "coast.html")


@pytest.fixture(scope="module")
def town(folder):
    """With a base map and long ids, and four sensors at one spot. It has room for only every other forecast."""
    table, places = samples.speeds(LONG_IDS, 4 * 288, "5min"), samples.places(LONG_IDS)
    table.iloc[1000:1010, 1] = np.nan
    places.loc[1:4, ["lat", "lon"]] = 34.015, -117.99
    model = samples.fit(table, locations=places, horizon=12, files={"basemap": maps.extract(folder / "town.osm")})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "_room", lambda *_: 4000)
        return written(model, table, folder / "town.html", from_time="2024-01-04 12:05")


@pytest.fixture(scope="module")
def demand(folder):
    counts = pd.read_csv(STORED / "folder1-demand/demand.csv")
    counts.iloc[-2, 2] = 141
    samples.fit(STORED / "folder1-demand", horizon=1, input_col=[]).save(folder / "demand.citycast")
    return written(Forecaster.load(folder / "demand.citycast"), counts, folder / "demand.html")


@pytest.fixture(scope="module")
def hostile(folder):
    """Two targets with no coordinates, in which every text is markup."""
    rows = (
        samples.speeds_and_flows().rename(columns={"flow": HOSTILE[0]}).replace(dict(zip(IDS, HOSTILE, strict=False)))
    )
    model = samples.fit(rows, value_col=["speed", HOSTILE[0]], unit=["mph", HOSTILE[1]], title=HOSTILE[0])
    return written(model, rows, folder / "hostile.html")


def choose(page, place):
    page.point("#map", *page.value(f"explorer.map.spotOf({place})"), click=True)


def figures(page):
    return [float(one) for one in re.findall(r"[\d.]+", page.text("#place-figures b"))]


def position(page):
    return page.value("[explorer.map.leaflet.getZoom(), ...Object.values(explorer.map.leaflet.getCenter())]")


@pytest.fixture(scope="module")
def backtest(coast, jammed):
    return coast.backtest(jammed).set_index(["id", "step", "time"]).sort_index()


def test_a_sensor_shows_its_name_its_place_and_the_backtests_values_in_their_unit(page, report, backtest, table):
    choose(page.open(report), 1)
    assert page.browser.title == "Coast road · forecast report" and page.text("h1") == "Coast road"
    assert page.text("#place-name") == "Sensor 12"
    assert page.text("#place-about") == "Río Bridge · I-5 southbound · 34.00000, -118.00000"
    page.slide(14)
    assert page.text("#when") == "Thu 11 Jan 2024, 08:00 · forecast 90 min before"
    expected = backtest.loc["12", 3, "2024-01-11 08:00"][["forecast", "q0.1", "q0.9", "actual"]].tolist()
    usual = table.set_index("time").loc[[f"2024-01-{day} 08:00" for day in (2, 3, 4, 9, 10)], "12"].median()
    assert figures(page) == pytest.approx([*expected, usual], abs=0.06)
    assert page.texts("#place-figures small") == ["mph"] * 4 and "Forecast speed (mph)" in page.text("#legend")
    assert page.texts("#place-chart .entry") == ["forecast", "actual", "usual", "80% band"]
    assert "MAE is how far a forecast is from the actual value" in page.text(".summary")
    assert "The band is the range that the actual value should fall in" in page.text("#terms")


def test_each_view_colours_the_map_by_its_own_figure(page, report, backtest):
    page.open(f"{report}#time=2024-01-11T22:00&ahead=30min&place=a")
    forecast, *_, actual, usual = figures(page)
    mean = (backtest.loc["a", "forecast"] - backtest.loc["a", "actual"]).abs().mean()
    expected = [forecast, actual, forecast - 12, forecast - usual, forecast - actual, mean]
    pictures = set()
    for name, value in zip(page.texts("#views button"), expected, strict=True):
        page.click("#views button", name)
        page.point("#map", *page.value("explorer.map.spotOf(2)"))
        shown = re.search(r": (\S+) mph", page.text("#tip"))[1]
        assert float(shown.replace("−", "-")) == pytest.approx(value, abs=0.15), name
        pictures.add(page.value("document.querySelector('canvas.marks').toDataURL()"))
    assert len(pictures) == 6


def test_with_no_base_map_the_road_is_drawn_and_has_its_diagram(page, report):
    page.open(f"{report}#time=2024-01-11T22:30&ahead=30min&place=a")
    assert "I-5" in page.value("explorer.map.names")
    assert page.text("#diagram-title") == "I-5 southbound: speed along the road"
    _, _, width, height = page.box("#diagram svg")
    page.point("#diagram svg", 38 + (width - 56) * 48.5 / 52, height - 42)
    assert page.text("#tip") == "a · Airport · I-5 southbound Thu 11 Jan, 22:00 · 0 miles read: 11 mph"
    page.point("#diagram svg", width - 20, 24, click=True)
    assert page.text("#place-name") == "Sensor 12"
    page.point("#diagram svg", width - 21, 25)
    assert re.fullmatch(r"12 .* 23:30 · 3\.5 miles forecast: [\d.]+ mph", page.text("#tip"))


def test_a_base_map_is_drawn_named_and_credited_and_can_be_searched(page, town):
    page.open(town)
    assert {"I 5", "Old Town"} <= set(page.value("explorer.map.names"))
    assert page.text("#credit") == "© OpenStreetMap contributors"
    at = "explorer.map.view.point(mercator(-118.02, 34.02)).map((one) => Math.round(one * devicePixelRatio))"
    red, _, blue, _ = page.value(
        f"[...document.querySelector('.ground').getContext('2d').getImageData(...{at}, 1, 1).data]"
    )
    assert blue > red + 30
    page.type("#search", "mil stret", Keys.ENTER)
    assert position(page)[1] == pytest.approx(34.025, abs=1e-3) and "Mill Street" in page.value("explorer.map.names")
    page.type("#search", "old town", Keys.ENTER)
    assert page.text("#place-name") == f"Sensor {LONG_IDS[5]}" and "near Old Town" in page.text("#place-about")


def test_sensors_at_one_spot_can_each_be_seen_and_chosen(page, town):
    page.open(town)
    spots = np.array([page.value(f"explorer.map.spotOf({place})") for place in range(1, 5)])
    nearest = min(np.hypot(*(one - other)) for one, other in itertools.combinations(spots, 2))
    assert nearest > 1.8 * page.value("explorer.map.marks.radius")
    for place in range(1, 5):
        choose(page, place)
        assert page.text("#place-name") == f"Sensor {LONG_IDS[place]}"


def test_tiles_are_asked_for_only_once_the_viewer_turns_them_on(page, citynet, table, tmp_path):
    asked, picture = [], io.BytesIO()
    Image.new("RGB", (256, 256)).save(picture, "png")

    async def tiles(scope, receive, send):
        asked.append(scope["path"])
        await Response(picture.getvalue(), media_type="image/png")(scope, receive, send)

    with listening(tiles) as server:
        options = {"tiles": f"{server.base_url}{{z}}/{{x}}/{{y}}.png", "tiles_credit": HOSTILE[1]}
        page.open(written(citynet, table, tmp_path / "r.html", from_time="2024-01-12 20:00", **options))
        page.type("#map", "+")
        assert not asked and not page.value("performance.getEntriesByType('resource').length")
        page.click("#tiles")
        page.until(lambda: page.texts(".leaflet-tile-loaded"))
    zoom, x, _ = map(int, re.findall(r"\d+", asked[0]))
    assert 360 * x / 2**zoom - 180 == pytest.approx(-118, abs=0.1) and page.text("#credit") == HOSTILE[1]


def test_regions_are_chosen_by_their_shapes_and_the_scale_reaches_the_largest(page, demand):
    page.open(demand)
    for place, name in enumerate(samples.read(STORED / "folder1-demand").ids):
        choose(page, place)
        assert page.text("#place-name") == f"Region {name}"
    assert page.texts("#legend .scale span") == ["Forecast demand (per 3 h)", "0", "40", "160"]
    assert page.texts("#legend .entry") == ["no reading"] and page.text("h1") == "Demand in 6 regions"


def test_a_mistyped_id_is_never_taken_for_another(page, town):
    choose(page.open(town), 0)
    page.type("#search", "district-7-northbound-77", Keys.ENTER)
    assert page.text("#found") == "Nothing matches “district-7-northbound-77”."
    assert page.text("#place-name") == f"Sensor {LONG_IDS[0]}"
    page.type("#search", Keys.ESCAPE, "distrct 7 northbound 5", Keys.ENTER)
    assert "Did you mean" in page.text("#found") and page.text("#place-name") == f"Sensor {LONG_IDS[0]}"
    page.type("#search", Keys.DOWN, Keys.ENTER)
    assert page.text("#place-name") == f"Sensor {LONG_IDS[5]}" and not page.text("#found")


def test_a_search_by_id_name_or_road_pans_there(page, report):
    page.open(report)
    for text, name, latitude in (("S10", "s10", 34.02), ("rio brigde", "12", 34), ("stad", "b", 34.01)):
        page.type("#search", text, Keys.ENTER)
        assert page.text("#place-name") == f"Sensor {name}" and position(page)[1] == pytest.approx(latitude, abs=1e-3)
    page.type("#search", "i5 south")
    assert page.texts("#found b")[0] == "I-5 southbound" and len(page.texts("#found b")) == 7


def test_the_hardest_period_and_the_worst_sensors_lead_to_their_time(page, report):
    page.open(report)
    assert re.fullmatch(r"Thu 11 Jan 2024, 21:\d0 to 2\d:\d0", page.texts(".hardest button")[0])
    page.click(".hardest button")
    assert re.match("Thu 11 Jan 2024, (21:30|22:00)", page.text("#when")) and "minus actual" in page.text("#legend")
    page.slide(0)
    page.click(".worst button", "b")
    assert page.text("#place-name") == "Sensor b" and re.match("Thu 11 Jan 2024, (21:30|22:00)", page.text("#when"))


def test_a_thinned_slider_says_so_and_keeps_a_round_time_at_every_lead(page, town):
    page.open(f"{town}#time=2024-01-04T17:30")
    assert page.text("#held") == "To keep this file small, the slider has the forecasts made every 10 min."
    for lead in ("10 min", "30 min", "1 h"):
        page.click("#lead option", lead)
        assert page.text("#when") == f"Thu 4 Jan 2024, 17:30 · forecast {lead} before"


def test_the_slider_has_day_marks_steps_play_and_a_spoken_value(page, report):
    page.open(f"{report}#time=2024-01-11T23:30")
    assert page.texts("#marks span") == ["Thu 11 Jan", "Fri 12 Jan"] and not page.text("#held")
    page.click("#later")
    page.type("#slider", Keys.RIGHT)
    assert page.one("#slider").get_attribute("aria-valuetext") == "Fri 12 Jan 2024, 00:30 · forecast 90 min before"
    page.click("#earlier")
    assert "Fri 12 Jan 2024, 00:00" in page.text("#when")
    page.click("#play")
    page.until(lambda: "00:00" not in page.text("#when"))


def test_the_address_keeps_the_view(page, report):
    page.open(report).click("#views button", "Change")
    page.click("#lead option", "1 h")
    page.slide(30)
    page.type("#search", "quarry", Keys.ENTER)
    page.until(lambda: "map=" in page.browser.current_url)
    seen = page.texts("#when, #place-name, #place-figures"), position(page)
    assert "#view=change&time=2024-01-11T15:30&ahead=1h&place=s10&map=" in page.browser.current_url
    page.open(page.browser.current_url)
    assert page.texts("#when, #place-name, #place-figures") == seen[0]
    assert position(page) == pytest.approx(seen[1], abs=0.01) and "change in 1 h" in page.text("#legend")
    page.browser.get(f"{report}#view=nonsense&time=never&place=gone&target=9&map=1/2")
    page.until(lambda: "Forecast speed" in page.text("#legend"))


def test_charts_have_dates_and_give_values_under_the_pointer(page, report, jammed):
    page.open(f"{report}#time=2024-01-12T06:00&place=a")
    assert {"Thu 11 Jan", "Fri 12 Jan", "mph"} <= set(page.texts("#place-chart text"))
    page.point("#place-chart svg", 200, 100)
    day, time, actual = re.fullmatch(
        r"\w+ (\d+) Jan, (\S+) actual: (\S+) mph usual: \S+ mph", page.text("#tip")
    ).groups()
    assert float(actual) == pytest.approx(jammed.set_index("time").loc[f"2024-01-{day} {time}", "a"], abs=0.06)
    page.point("[data-chart=step] svg", 40, 100)
    assert re.match(r"30 min citynet: [\d.]+ mph", page.text("#tip"))


def test_the_map_takes_the_keyboard(page, report):
    page.open(f"{report}#place=12").type("#later", Keys.TAB * 2)
    assert page.value("document.activeElement.id") == "map"
    zoom, latitude, _ = position(page)
    page.type("#map", Keys.UP)
    page.until(lambda: position(page)[1] > latitude and "map=" in page.browser.current_url)
    page.type("#map", Keys.ENTER)
    assert page.text("#place-name") == "Sensor 007"
    page.type("#map", "=")
    page.until(lambda: position(page)[0] > zoom + 0.5)


def test_a_phone_needs_no_sideways_scrolling_and_ids_stay_readable(page, town, hostile):
    for address in (hostile, town):
        page.open(address, 320, 640)
        assert page.value("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    for width in page.value("[...document.querySelectorAll('td [data-place]')].map((one) => one.offsetWidth)"):
        assert width > 70


def test_fingers_drag_the_map_upwards_and_pinch_it(page, report):
    zoom, latitude, _ = position(page.open(report, 360, 740))
    page.touch("#map", ((0, 80), (0, -60)))
    page.until(lambda: position(page)[1] < latitude - 0.005)
    page.touch("#map", ((0, 20), (0, 90)), ((0, -20), (0, -90)))
    page.until(lambda: position(page)[0] > zoom + 1)


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs Poppler")
def test_on_paper_the_first_page_has_the_verdict_and_an_unsquashed_map_with_its_key(page, report):
    page.open(report)
    page.value("""addEventListener("beforeprint", () => {
        const canvas = document.querySelector("canvas.marks");
        window.squash = (canvas.width / canvas.height) / (canvas.offsetWidth / canvas.offsetHeight);
    })""")
    pdf = page.pdf()

    def first_page(*command):
        return subprocess.run([command[0], "-l", "1", *command[1:]], input=pdf, capture_output=True, check=True).stdout

    text = " ".join(first_page("pdftotext", "-", "-").decode().split())
    assert "The forecasts" in text and "Forecast speed (mph)" in text and "Show all" not in text
    pixels = np.asarray(Image.open(io.BytesIO(first_page("pdftoppm", "-r", "60", "-"))), int)
    for colour in ((198, 42, 42), (240, 138, 48), (43, 122, 155)):
        assert (np.abs(pixels - colour).max(axis=-1) < 16).sum() > 10
    assert page.value("squash") == pytest.approx(1, abs=0.01) and page.text("#search, #whole")


def test_each_target_has_its_own_part_and_all_names_stay_text(page, hostile):
    page.open(hostile)
    assert not page.texts("#map") and page.browser.title == f"{HOSTILE[0]} · forecast report"
    time, summary = page.text("#when"), page.text(".summary")
    page.click("#targets button", f"{HOSTILE[0]} ({HOSTILE[1]})")
    assert page.text("#when") == time and summary != page.text(".summary") and "RMSE" in page.texts(".figures span")[0]
    assert len(page.texts("[data-chart] svg.plot")) == 3 and set(page.texts("#place-figures small")) == {HOSTILE[1]}
    for name in HOSTILE:
        page.click(".worst button", name)
        assert page.text("#place-name") == f"Sensor {name}"
    page.type("#search", "img")
    assert page.text("#found b") == HOSTILE[1] and not page.value("document.images.length")

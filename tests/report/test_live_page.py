"""The service's page in each browser, directly and through a proxy."""

import asyncio
import re
from contextlib import contextmanager

import httpx2
import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys
from starlette.requests import Request
from starlette.responses import Response

import samples
from citycast import create_app
from citycast.serve import cache
from citycast.serve.timeline import Timeline
from samples import HOSTILE, IDS
from services import client_of, listening, post, saved, until

TOKEN = "a-token-for-these-tests"
MORNING = 11 * 48 + 14
"""The row of Friday 12 January, 07:00, as the rush hour sets in."""


@pytest.fixture(autouse=True)
def no_view_is_kept(monkeypatch):
    monkeypatch.setattr(cache, "SHARE_OF_THE_TIME", 1)


@pytest.fixture
def clock(monkeypatch, table):
    """Sets the service's clock to four minutes after a row."""

    def set_to(row):
        monkeypatch.setattr(Timeline, "now", lambda _: table["time"][row].timestamp() + 240)

    set_to(MORNING)
    return set_to


@pytest.fixture
def files():
    return {}


@pytest.fixture
def service(coast, table, tmp_path, clock, files):
    """It has the readings up to the morning."""
    paths = {name: samples.write(tmp_path / f"{name}.csv", text) for name, text in files.items()}
    with listening(create_app(saved(coast, tmp_path), **paths)) as client:
        post(client, "/readings", table.loc[:MORNING])
        yield client


def opened(page, address, *size):
    page.open(str(address), *size).until(lambda: page.text("#headline"))
    return page


def updated(page, client=None, rows=None):
    """Post the rows one by one, and have the page ask now and not in a few seconds."""
    for row in [] if rows is None else rows.index:
        assert post(client, "/readings", rows.loc[[row]]).status_code == 200
    page.value("update()")
    return page


def later(page, seconds):
    page.value(f"(Date.now = ((now) => () => now() + {1000 * seconds})(Date.now), drawStatus())")


def listed(page, name):
    return sorted(page.texts(f"#{name} .row b:first-child"))


def test_it_opens_on_the_present_and_lists_what_is_building_clearing_and_unusual(page, service, table):
    opened(page, service.base_url).type("#below", "42")
    assert page.browser.title == "Coast road · live forecast" and page.text("#status") == "Live"
    assert page.text("#when") == "Now · Fri 12 Jan, 07:00" and "Speed now (mph)" in page.text("#legend")

    def crossing(row):
        now = table.loc[row, IDS].astype(float)
        then = pd.DataFrame(service.get("/forecast").json()["forecast"]).query("step == 1").set_index("id")["forecast"]
        return sorted(now.index[(now >= 42) & (then < 42)]), sorted(now.index[(now < 42) & (then >= 42)])

    assert (listed(page, "building"), listed(page, "clearing")) == crossing(MORNING) and listed(page, "building")
    page.click("#building .row")
    assert page.text("#place-name") == f"Sensor {page.texts('#building .row b')[0]}"
    updated(page, service, table.loc[MORNING + 1 : MORNING + 3])
    assert (listed(page, "building"), listed(page, "clearing")) == crossing(MORNING + 3) and listed(page, "clearing")
    assert not listed(page, "unusual")

    updated(page, service, samples.changed(table, MORNING + 4, [8]).loc[[MORNING + 4]])
    assert listed(page, "unusual") == ["a"] and re.search(r"8 mph, usually \d\d", page.text("#unusual"))
    page.click("#unusual .row")
    assert page.texts("#place-figures div")[0] == "Now 8mph"
    pixel = "getContext('2d').getImageData(...explorer.map.marks.spots[2].map(Math.round), 1, 1).data"
    red, green, *_ = page.value(f"[...document.querySelector('canvas.marks').{pixel}]")
    assert red > 3 * green


@pytest.mark.parametrize(
    "files", [{"routes": "route,id,length\nTo town,a,2\nTo town,s2,3\n", "groups": "id,group\n12,South\nb,South\n"}]
)
def test_forecasts_groups_and_routes_have_the_services_figures(page, service, table):
    def expected(name, **query):
        rows = pd.DataFrame(service.get("/forecast", params=query).json()["forecast"])
        return pytest.approx(
            rows.query("id == @name and step == 2").iloc[0][["forecast", "q0.1", "q0.9"]].tolist(), abs=0.06
        )

    def figures():
        return [float(one) for one in re.findall(r"[\d.]+", page.text("#place-figures b"))]

    opened(page, f"{service.base_url}#group=South").until(lambda: page.text("#place-name") == "South")
    page.type("#search", "stadium", Keys.ENTER)
    page.slide(2)
    assert page.text("#when") == "In 1 h · Fri 12 Jan, 08:00" and figures()[1:4] == expected("b")
    page.click("#groups .row")
    updated(page)
    assert page.text("#place-name") == "South" and figures()[1:4] == expected("South", groups=True)
    assert figures()[0] == pytest.approx(table.loc[MORNING, ["12", "b"]].mean(), abs=0.06)
    page.click("#routes .row")
    updated(page)
    assert figures()[:3] == expected("To town", routes=True) and set(page.texts("#place-figures small")) == {"min"}
    updated(page, service, table.loc[[MORNING + 1]])
    assert page.text("#place-name") == "To town" and page.text("#when") == "In 1 h · Fri 12 Jan, 08:30"


@pytest.mark.parametrize("dark", [IDS[:2], IDS[:5]])
def test_dark_sensors_are_counted_after_two_steps_marked_and_all_listed(page, service, table, dark):
    rows = table.drop(columns=dark)
    assert not updated(opened(page, service.base_url), service, rows.loc[[MORNING + 1]]).text("#notice-dark")
    updated(page, service, rows.loc[[MORNING + 2]])
    assert page.text("#notice-dark").startswith(f"{len(dark)} of 6 sensors are dark")
    page.click("#notice-dark button")
    assert listed(page, "dark") == sorted(dark) and "silent after 07:00" in page.text("#dark")
    assert "dark" in page.texts("#legend .entry") and page.value("explorer.map.painting.dark.length") == len(dark)
    assert f"citycast_dark_sensors {len(dark)}.0" in service.get("/metrics").text
    assert not updated(page, service, table.loc[[MORNING + 3]]).text("#notice-dark, #dark")


@pytest.mark.parametrize("rows", [slice(MORNING + 1, MORNING + 9), [MORNING + 9], [MORNING + 2]])
def test_one_sensor_or_one_value_ahead_does_not_make_an_old_forecast_fresh(page, service, table, clock, rows):
    clock(MORNING + 9)
    updated(opened(page, service.base_url), service, table.loc[rows, ["time", "a"]])
    assert "last reported for Fri 12 Jan 2024, 07:00, 4 hours ago" in page.text("#notice-stale")
    assert page.text("#status") == "Out of date" and bool(page.text("#notice-dark")) == isinstance(rows, slice)


def test_it_tells_of_a_refused_post_and_of_a_new_model(page, service, table, citynet, tmp_path):
    assert not opened(page, service.base_url).text("#notices")
    post(service, "/readings", table.loc[[MORNING + 1]].rename(columns={"a": HOSTILE[1]}))
    assert re.match(
        r"A post of readings was refused \d+ seconds? ago: Unknown ids: '<img", updated(page).text(".alarm.notice")
    )
    updated(page, service, table.loc[[MORNING + 1]])
    assert page.text("#notice-refused.warning").endswith("A later one was taken.")
    saved(citynet, tmp_path)
    until(lambda: updated(page).text("#notice-replaced"))
    assert "learnt from readings up to 2024-01-11 00:00" in page.text("#notice-replaced")
    assert page.text("h1") == "Speed at 6 sensors" and not page.texts("#diagram")


def test_scores_count_forecast_values_and_uneven_times_stand_apart(page, service, table):
    rows = table.loc[[*range(MORNING + 1, MORNING + 5), *range(MORNING + 22, MORNING + 26)]]
    updated(opened(page, service.base_url), service, rows)
    count = service.get("/scores").json()["last_day"]["model"]["count"]
    assert page.text("#scores-hint").startswith(f"{count} forecast values checked") and "MAE (mph)" in page.text(
        "#scores"
    )
    line = page.value("[...document.querySelectorAll('#drift .plot path')].at(-1).getAttribute('d')")
    across = np.array(re.findall(r"[ML]([\d.]+)", line), float)
    hours = pd.to_datetime([one["from"] for one in service.get("/scores").json()["periods"]]).hour.to_numpy()
    assert (across - across[0]) / np.ptp(across) == pytest.approx((hours - hours[0]) / np.ptp(hours), abs=1e-3)
    assert line.count("M") == 2 and len(set(np.diff(hours))) > 1


def test_groups_that_cannot_be_totalled_leave_the_rest_of_the_page(coast, table, tmp_path):
    with client_of(saved(coast, tmp_path), groups=samples.write(tmp_path / "g.csv", "id,group\nx,South\n")) as client:
        post(client, "/readings", table)
        assert client.get("/state").json()["view"]["scene"]
        assert "The groups cannot be shown" in client.get("/state/boards").json()["problems"][0]


def test_a_view_that_took_long_is_kept_a_while_unless_the_model_changes(coast, table, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SHARE_OF_THE_TIME", 1e-9)
    with client_of(saved(coast, tmp_path)) as client:
        post(client, "/readings", table[:-1])
        have = {"have": client.get("/state").json()["version"]}
        post(client, "/readings", table[-1:])
        assert client.get("/state", params=have).json()["view"] is None
        saved(coast, tmp_path)
        until(lambda: client.get("/state", params=have).json()["view"])


def test_it_fits_a_small_phone_and_switches_between_targets(page, tmp_path):
    rows = samples.speeds_and_flows().rename(columns={"flow": HOSTILE[0]})
    places = samples.places().assign(name=HOSTILE[1], road=HOSTILE[0])
    model = samples.fit(rows, locations=places, value_col=["speed", HOSTILE[0]], unit=["mph", HOSTILE[1]])
    with listening(create_app(saved(model, tmp_path))) as client:
        post(client, "/readings", rows)
        opened(page, client.base_url, 320, 640).click("#targets button:last-child")
        page.until(lambda: f"{HOSTILE[0]} now ({HOSTILE[1]})" in page.text("#legend"))
        assert page.value("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
        assert page.text("#place-about").startswith(HOSTILE[1]) and not page.value("document.images.length")


class Proxy:
    """Passes on what is asked under /city, with its Host. It may hang, or answer that the service is down."""

    def __init__(self, client):
        self.client, self.state = client, "passing"

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        while self.state == "hanging":
            await asyncio.sleep(0.02)
        reply = httpx2.Response(502)
        if self.state == "passing":
            path, body = f"{request.url.path.removeprefix('/city')}?{request.url.query}", await request.body()
            reply = self.client.request(request.method, path, content=body, headers=request.headers.items())
        await Response(reply.content, reply.status_code, reply.headers)(scope, receive, send)


@contextmanager
def behind_a_proxy(model):
    """Gives the proxy, its address with the token, and a client of it that has the token."""
    with listening(create_app(model, token=TOKEN)) as direct, listening(proxy := Proxy(direct)) as client:
        client.base_url, client.headers = client.base_url.join("city/"), {"Authorization": f"Bearer {TOKEN}"}
        yield proxy, str(client.base_url.copy_with(username="anyone", password=TOKEN)).rstrip("/"), client


def test_behind_a_proxy_it_signs_in_gives_the_curl_line_and_tells_of_wrong_tokens(page, coast, table, tmp_path, clock):
    with behind_a_proxy(saved(coast, tmp_path)) as (proxy, address, client):
        assert opened(page, address).text("#curl") == (
            "curl --fail-with-body -H \"Authorization: Bearer $CITYCAST_TOKEN\" -H 'Content-Type: text/csv' "
            f"--data-binary @readings.csv '{client.base_url}readings'"
        )
        post(client, "/readings", table.loc[:MORNING])
        assert client.post("/readings", headers={"Authorization": "Bearer another"}).status_code == 401
        assert updated(page).text("#notice-refused").endswith("The token is wrong.") and not page.text("#empty")
        with listening(create_app(tmp_path / "m.citycast", store=tmp_path / "b", token=TOKEN[::-1])) as proxy.client:
            assert updated(page).text("#notice-lost").startswith("The token is wrong, or has changed.")


def test_the_age_goes_on_while_the_service_hangs_and_the_page_recovers(page, coast, table, tmp_path, clock):
    with behind_a_proxy(saved(coast, tmp_path)) as (proxy, address, client):
        post(client, "/readings", table.loc[:MORNING])
        assert opened(page, address).text("#freshness") == "Readings 4 minutes old"
        proxy.state = "hanging"
        page.value("void update()")
        later(page, 3 * 3600)
        assert page.text("#freshness") == "Readings 3 hours old" and page.text("#notice-stale")
        assert page.text("#notice-lost") == "The service does not answer. Nothing here has been updated for 3 hours."
        proxy.state = "down"
        assert "status 502" in updated(page).text("#notice-lost") and page.text("#status") == "No connection"
        proxy.state = "passing"
        assert not updated(page).text("#notices") and page.text("#status") == "Live"

"""The report's size, and how fast it is drawn, for a large network."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from timing import city

import browsers
from citycast import Forecaster
from citycast.core.notes import captured_warnings

SENSORS = 8600
CHANGES = {
    "another time": "slider.value = turn, slider.dispatchEvent(new Event('input'))",
    "another view": "views.children[turn % 6].click()",
    "another sensor": "explorer.set({ place: 400 * turn })",
    "a zoom": "explorer.map.leaflet[turn % 2 ? 'zoomOut' : 'zoomIn'](0.5, { animate: false })",
}
TIMED = """new Promise((done) => requestAnimationFrame(() => {
    const turn = %d, started = performance.now();
    %s;
    setTimeout(() => done(performance.now() - started));
}))"""
"""From the start of a frame until it has been laid out and painted."""


def time_report(path):
    for name in filter(browsers.programs, browsers.BROWSERS):
        with browsers.launched(name) as page:
            opened = page.open(path.as_uri()).value("performance.now()")
            times = {
                label: [page.value(TIMED % (turn, change)) for turn in range(18)] for label, change in CHANGES.items()
            }
        each = (f"{label} {statistics.median(own):.0f} ms (at most {max(own):.0f})" for label, own in times.items())
        print(f"  {name}: opens in {opened / 1e3:.1f} s", *each, sep="; ")


def pages(_):
    """The report of 8,600 named sensors along roads: its size, and its median time to redraw in each browser."""
    table, places = city(SENSORS, 3 * 288)
    places = places.assign(name="Junction " + places["id"], road=np.arange(SENSORS) // 50, direction="N")
    with tempfile.TemporaryDirectory() as folder, captured_warnings():
        Forecaster("stgcn", time_limit=10).fit(table, locations=places).report(table, path := Path(folder) / "r.html")
        print(f"  {path.stat().st_size / 1e6:.1f} MB")
        time_report(path)

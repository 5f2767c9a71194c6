"""The demo: from simulated input files to a forecast, leaving both for the user to look at."""

from pathlib import Path

import pandas as pd

from citycast.api.forecaster import Forecaster
from citycast.cli import simulation
from citycast.core.notes import note
from citycast.io.output import write_table

FILES = {
    "simulated_speeds.csv": "readings: a time column, then a column for each sensor",
    "simulated_locations.csv": "where the sensors are",
    "simulated_last_hour.csv": "recent readings, here as a row for each sensor and time",
    "simulated_routes.csv": "each carriageway's sensors in order, for travel times",
    "simulated_groups.csv": "the same sensors as groups, for totals",
    "simulated_events.csv": "roadworks and a closure to come, for asking what if",
    "simulated.citycast": "the trained model",
    "simulated_forecast.csv": "its forecast of the next hour",
    "simulated_report.html": "its report, with a map: open it in a browser",
}

_SPEEDS, _LOCATIONS, _LAST_HOUR, _ROUTES, _GROUPS, _EVENTS, _MODEL, _FORECAST, _REPORT = FILES
_TIME_LIMIT = 10
_EVENTS_TO_COME = pd.DataFrame(
    [
        ("2025-03-21 07:15", "2025-03-21 09:00", "roadworks", "sim-AS-04", 0.5),
        ("2025-03-21 07:30", "2025-03-21 07:45", "closure", "sim-BW-02", None),
    ],
    columns=["start", "end", "event", "id", "factor"],
)


def run_demo(folder: Path, epochs: int | None = None) -> str:
    """Write the demo's files into a folder, and give the text that presents them."""
    folder.mkdir(parents=True, exist_ok=True)
    note("Simulating two freeways for three weeks. All data here is simulated; speeds are in km/h.")
    speeds = simulation.speeds()
    speeds = speeds[speeds["time"] <= "2025-03-21 07:00"]  # a Friday, as the morning queues form
    write_table([speeds], folder / _SPEEDS)
    write_table([simulation.locations()], folder / _LOCATIONS)
    write_table([speeds.tail(12).melt("time", var_name="id", value_name="speed")], folder / _LAST_HOUR)
    places = simulation.locations()
    ways = (places["road"] + " " + places["direction"]).rename("way")
    write_table([pd.DataFrame({"route": ways, "id": places["id"], "length": 1.0})], folder / _ROUTES)
    write_table([pd.DataFrame({"id": places["id"], "group": ways})], folder / _GROUPS)
    write_table([_EVENTS_TO_COME], folder / _EVENTS)

    forecaster = Forecaster(epochs=epochs, time_limit=_TIME_LIMIT, unit="km/h", title="Two simulated freeways")
    forecaster.fit(folder / _SPEEDS, locations=folder / _LOCATIONS).save(folder / _MODEL)
    forecast = forecaster.predict(folder / _LAST_HOUR)
    write_table([forecast], folder / _FORECAST)
    forecaster.report(folder / _SPEEDS, folder / _REPORT)

    files = "\n".join(f"  {name:<25}{meaning}" for name, meaning in FILES.items())
    return (
        f"Results on simulated data.\n{forecaster.test_result}\n\n{_queue_picture(speeds, forecast)}\n\n"
        f"In {folder}:\n{files}\n\nTo do the same yourself, in that folder:\n"
        f"  citycast fit {_SPEEDS} --locations {_LOCATIONS} --out my.citycast\n"
        f"  citycast predict my.citycast {_LAST_HOUR}"
    )


def _queue_picture(speeds: pd.DataFrame, forecast: pd.DataFrame) -> str:
    """One carriageway now and at each quarter of an hour to come."""
    ahead = forecast[forecast["id"].str.startswith("sim-AN") & (forecast["step"] % 3 == 0)]
    table = ahead.pivot(index="time", columns="id", values="forecast")
    table = pd.concat([speeds.set_index("time")[table.columns].tail(1), table])
    labels = [f"{time:%H:%M} {'forecast' if row else 'read':<8}" for row, time in enumerate(table.index)]
    lines = [
        label + "".join(f"{speed:5.0f}" for speed in row) for label, row in zip(labels, table.to_numpy(), strict=True)
    ]
    return "\n".join(["Simulated freeway A northbound, km/h at its ten sensors. Traffic runs left to right:", *lines])

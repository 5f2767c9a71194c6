"""The four public sets. docs/benchmarks.md says what their folder holds."""

import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import citycast
from citycast.forecasting.spans import Span

SCRATCH = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Set:
    """``first_cutoff`` is where other toolkits start to score, and ``dating`` dates a file without times."""

    readings: Path
    arguments: dict
    first_cutoff: str | None = None
    dating: dict = field(default_factory=dict)

    @property
    def span(self):
        return Span(from_time=self.first_cutoff)


def pemsd7m(data):
    files = {"locations": data / "pemsd7m/PeMSD7_M_Station_Info.csv"}
    task = {"horizon": 12, "val_from": "2012-06-04", "test_from": "2012-06-11"}
    return Set(data / "pemsd7m/speed.csv.gz", files | task, "2012-06-11 00:55")


def los_loop(data):
    files, dating = {"graph": data / "los-loop/los_adj.csv"}, {"start": "2012-03-01", "freq": "5min"}
    task = {"horizon": 3, "val_from": "2012-03-06", "test_from": "2012-03-06 14:20"}
    return Set(data / "los-loop/los_speed.csv", files | task | dating, "2012-03-06 15:15", dating)


def scats(data):
    task = {"horizon": 4, "val_from": "2006-10-22", "test_from": "2006-10-26"}
    return Set(data / "scats-boroondara/Scats Data October 2006.csv", task)


@cache
def uber(data):
    nyc = data / "nyc-uber-2014"
    area = {"freq": "30min", "bbox": "-74.03,40.68,-73.91,40.82", "grid": "14x10"}
    layers = {"poi": nyc / "Point_Of_Interest.csv", "transport": nyc / "subway-lines.geojson"}
    folder = citycast.count_trips(sorted(nyc.glob("uber-raw-data-*")), SCRATCH.name, **area, **layers).folder
    return Set(folder, {"horizon": 1, "val_from": "2014-06-03", "test_from": "2014-06-17"})


SETS = {"pemsd7m": pemsd7m, "los-loop": los_loop, "scats": scats, "uber": uber}

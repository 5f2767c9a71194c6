"""Time the readers and measure their memory, each in a process of its own. Run it on an idle Linux machine.

python benchmarks/reading.py [tables] [refusals] [roads] [trips]

The files are generated in a temporary folder, and take up to 5 GB.
"""

import gzip
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

MEASURE = """
import json, re, sys, time
started = time.perf_counter()
import citycast
from citycast.io.readings import read_readings
citycast.quiet()
try:
    result = {}
except citycast.CitycastError as error:
    result = str(error)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([time.perf_counter() - started, peak / 1e3, result]))
"""
LOAD = "f'an array of {read_readings(sys.argv[1]).readings.values.nbytes / 1e6:.0f} MB'"


def measure(label, *paths, call=LOAD):
    output = subprocess.check_output([sys.executable, "-c", MEASURE.format(call), *map(str, paths)])
    seconds, megabytes, result = json.loads(output)
    size, result = paths[0].stat().st_size / 1e6, result.replace(f"{paths[0].parent}/", "")
    print(f"  {label:<46}{size:7.1f} MB {seconds:6.1f} s {megabytes:6.0f} MB peak   {result[:90]}")


def long_pieces(steps, sensors, shuffled):
    random = np.random.default_rng(0)
    times = pa.array(pd.date_range("2024-01-01", periods=steps, freq="5min").strftime("%Y-%m-%d %H:%M:%S"))
    ids = pa.array([f"{index:06}" for index in random.choice(10**6, sensors, replace=False)])
    cells = random.permutation(steps * sensors) if shuffled else np.arange(steps * sensors)
    for piece in np.array_split(cells, 50):
        speeds = random.normal(60, 8, len(piece)).round(1)
        yield pa.table({"id": ids.take(piece % sensors), "time": times.take(piece // sensors), "speed": speeds})


def write_long(path, steps, sensors, shuffled=False):
    with path.open("wb") as file:
        file.write(b"id,time,speed\n")
        for piece in long_pieces(steps, sensors, shuffled):
            pyarrow.csv.write_csv(piece, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
    return path


def wide(steps, sensors):
    values = np.random.default_rng(0).normal(60, 8, (steps, sensors)).round(1)
    return pd.DataFrame(values, pd.date_range("2024-01-01", periods=steps, freq="5min", name="time")).add_prefix("s")


def tables(folder):
    print("Loading, imports included")
    path = folder / "long.csv"
    measure("50 million rows, 1,000 sensors, by time", write_long(path, 50_000, 1000))
    measure("  the whole of inspect on it", path, call="str(citycast.inspect(sys.argv[1]).readings.step)")
    measure("50 million rows, 500 sensors, shuffled", write_long(path, 100_000, 500, shuffled=True))
    pyarrow.parquet.write_table(pa.concat_tables(long_pieces(50_000, 1000, True)), folder / "long.parquet")
    measure("50 million rows, shuffled, Parquet", folder / "long.parquet")
    pyarrow.csv.write_csv(pa.Table.from_pandas(wide(2016, 8600).reset_index()), path)
    measure("8,600 columns for a week", path)
    wide(8640, 100).to_excel(folder / "wide.xlsx")
    measure("100 columns for a month, Excel", folder / "wide.xlsx")
    wide(12, 207).to_csv(path)
    measure("207 columns for an hour", path)


def refusals(folder):
    print("Refusals")
    path = write_long(folder / "stray.csv", 2016, 500)
    with path.open("a") as file:
        file.write("000001,2099-01-01 00:00:00,60\n")
    measure("a million rows and one stamp in 2099", path)
    for label, row in {"rows": b"a,2024-01-01 00:00,1\n", "blank lines": b"\n", "one line": b"0"}.items():
        path = folder / "endless.csv.gz"
        path.write_bytes(gzip.compress(b"id,time,value\n") + gzip.compress(row * (100_000_000 // len(row))) * 200)
        measure(f"gzip of 20 GB: {label}", path)
    with (
        zipfile.ZipFile(folder / "endless.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as file,
    ):
        for _ in range(10):
            file.write(b"0" * 100_000_000)
    measure("zip of 1 GB", folder / "endless.zip")


def roads(folder):
    import osmium

    print("Driving distances on a grid of streets 100 m apart, every other one of them one-way")
    for side, sensors in ((60, 200), (500, 5000)):
        path, degrees = folder / f"{side}.osm.pbf", 100 / 111_195
        nodes = np.arange(side * side).reshape(side, side) + 1
        with osmium.SimpleWriter(path) as writer:
            for (row, column), node in np.ndenumerate(nodes):
                writer.add_node(osmium.osm.mutable.Node(id=int(node), location=(10 + column * degrees, row * degrees)))
            for way, street in enumerate([*nodes, *nodes.T], 1):
                tags = {"highway": "residential", "oneway": "yes" if way % 2 else "no"}
                writer.add_way(osmium.osm.mutable.Way(id=way, nodes=street.tolist(), tags=tags))
        lat, lon = np.random.default_rng(0).uniform(0, (side - 1) * degrees, (2, sensors))
        pd.DataFrame({"id": range(sensors), "lat": lat, "lon": 10 + lon}).to_csv(folder / "sensors.csv", index=False)
        call = "f'{len(citycast.edge_list(graph=sys.argv[1], locations=sys.argv[2])):,} edges'"
        measure(f"{side * side:,} junctions, {sensors:,} sensors", path, folder / "sensors.csv", call=call)


def trip_pieces(count, pieces):
    """Half a year of trips to the second, around one centre. Each piece is a stretch of time, in no order."""
    random, span = np.random.default_rng(0), 182 * 86_400 // pieces
    for piece in range(pieces):
        seconds = 1_704_067_200 + piece * span + random.integers(0, span, count // pieces)
        lon, lat = random.normal((-73.97, 40.75), (0.03, 0.04), (len(seconds), 2)).round(5).T
        yield pa.table({"pickup_datetime": seconds.astype("datetime64[s]"), "lat": lat, "lon": lon})


def trips(folder):
    print("Counting trips every 30 minutes, to a written folder")
    text, parquet = folder / "trips.csv", folder / "trips.parquet"
    schema = next(trip_pieces(1, 1)).schema
    with pyarrow.csv.CSVWriter(text, schema) as one, pyarrow.parquet.ParquetWriter(parquet, schema) as other:
        for piece in trip_pieces(100_000_000, 100):
            one.write(piece), other.write(piece)
    for label, path, regions in (
        ("100 million, CSV, 14 by 10 cells", text, "grid='14x10'"),
        ("100 million, Parquet, 14 by 10 cells", parquet, "grid='14x10'"),
        ("100 million, Parquet, H3 cells of resolution 8", parquet, "h3=8"),
    ):
        settings = f"freq='30min', bbox='-74.03,40.68,-73.91,40.82', {regions}"
        call = f"str(citycast.count_trips(sys.argv[1], sys.argv[2], {settings}).counted) + ' counted'"
        measure(label, path, folder / "out", call=call)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, refusals, roads, trips)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))

"""The service under a live feed, on loopback and on generated speeds. Run it on an idle Linux machine.

python benchmarks/service.py [PART]... [--sensors N] [--model NAME] [--keep FOLDER]
"""

import argparse
import http.client
import json
import os
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from timing import city, megabytes

from citycast import Forecaster
from citycast.core.notes import captured_warnings
from services import serving

DAY, TRAINED_DAYS, HELD_DAYS = 288, 3, 10
POSTS_A_SECOND, READS_A_SECOND = 200, 5


class Client:
    """One connection. It does little itself, since it shares the processor with the service."""

    def __init__(self, port):
        self.connection, self.buffer = http.client.HTTPConnection("127.0.0.1", port), bytearray(1 << 20)

    def seconds(self, route, body=None, kind="text/csv"):
        """Until the whole reply is in. A refusal raises."""
        started = time.perf_counter()
        self.connection.request("POST" if body else "GET", route, body, {"Content-Type": kind})
        if (reply := self.connection.getresponse()).status != 200:
            raise RuntimeError(f"{route} gave {reply.status}: {reply.read()}")
        while reply.readinto(self.buffer):
            pass
        return time.perf_counter() - started

    def json(self, route):
        self.connection.request("GET", route)
        return json.load(self.connection.getresponse())


@dataclass
class Feed:
    """Generated speeds, a week of which repeats with new noise for as long as is needed."""

    ids: list[str]
    week: np.ndarray
    row: int = 0

    def next_rows(self, count=1):
        """Stamps, each with its values."""
        rows, self.row = np.arange(self.row, self.row + count), self.row + count
        noise = np.random.default_rng(self.row).normal(0, 0.5, (count, len(self.ids)))
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(5 * rows, "min")
        return zip(
            times.strftime("%Y-%m-%dT%H:%M"), (self.week[rows % len(self.week)] + noise).round(1).tolist(), strict=True
        )

    def steps(self, count=1):
        """A body with a column for each sensor."""
        lines = (",".join([stamp, *map(str, values)]) for stamp, values in self.next_rows(count))
        return "\n".join([",".join(["time", *self.ids]), *lines, ""]).encode()

    def single_values(self, count):
        """Bodies with one value each, which fill one step after another."""
        for stamp, values in self.next_rows(-(-count // len(self.ids))):
            for name, value in zip(self.ids, values, strict=True):
                yield f"id,time,value\n{name},{stamp},{value}\n".encode()


@contextmanager
def running(folder, sensors, model, *flags):
    """Gives a service that holds ten days of readings, as its port and its process; its feed; and its store."""
    table, places = city(sensors, 7 * DAY)
    feed = Feed(list(places["id"]), table.iloc[:, 1:].to_numpy())
    path, store = folder / f"{model}-{sensors}.citycast", folder / f"{sensors}.sqlite"
    if not path.exists():
        brief = {"fine_tune": False} if model == "citynet" else {"time_limit": 4}  # which is no quicker to run
        split = {
            name: str(table["time"].iloc[TRAINED_DAYS * DAY - back])
            for name, back in (("val_from", 48), ("test_from", 24))
        }
        with captured_warnings():
            Forecaster(model, **brief, **split).fit(table[: TRAINED_DAYS * DAY], locations=places).save(path)
    if not store.exists():
        with serving(path, "--store", store) as (client, process):
            for _ in range(HELD_DAYS):
                Client(client.base_url.port).seconds("/readings", feed.steps(DAY))
            process.terminate()
            process.wait()
    feed.row = HELD_DAYS * DAY
    with tempfile.TemporaryDirectory(dir=folder) as own:
        copies = [Path(shutil.copy(one, own)) for one in (path, store)]
        with serving(copies[0], "--store", copies[1], *flags) as (client, process):
            try:
                Client(client.base_url.port).seconds("/forecast")
                yield client.base_url.port, process, feed, copies[1]
            finally:
                process.terminate()  # so that it ends any retraining
                process.wait()


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def spread(times):
    median, high, longest = 1e3 * np.quantile(times, [0.5, 0.99, 1])
    return f"median {median:.1f} ms, 99th percentile {high:.0f} ms, longest {longest:.0f} ms, of {len(times):,}"


def paced(call, rate, duration):
    """Each call's seconds. They are made at this rate, or as soon as the last is over."""
    times, started = [], time.perf_counter()
    while (elapsed := time.perf_counter() - started) < duration:
        time.sleep(max(len(times) / rate - elapsed, 0))
        times.append(call())
    return times


def poster(port, bodies):
    """A function that posts the next body."""
    client = Client(port)
    client.seconds("/readings", next(bodies))
    return lambda: client.seconds("/readings", next(bodies))


def under_posts(port, feed, duration):
    """Posts of one value and reads of the forecast, side by side."""
    post, reader = poster(port, feed.single_values(2 * POSTS_A_SECOND * duration)), Client(port)
    with ThreadPoolExecutor(1) as pool:
        reads = pool.submit(paced, lambda: reader.seconds("/forecast"), READS_A_SECOND, duration)
        times = paced(post, POSTS_A_SECOND, duration)
    print(f"  {len(times) / duration:.0f} posts a second: {spread(times)}")
    print(f"  GET /forecast meanwhile: {spread(reads.result())}")


def posts(start, duration=5):
    """One value at a time, as fast as they are acknowledged."""
    with start() as (port, process, feed, _):
        bodies = iter(list(feed.single_values(4000 * duration)))
        for clients in (1, 4):
            calls, before = [poster(port, bodies) for _ in range(clients)], processor_seconds(process)
            with ThreadPoolExecutor(clients) as pool:
                times = np.concatenate(list(pool.map(lambda call: paced(call, np.inf, duration), calls)))
            each = 1e3 * (processor_seconds(process) - before) / len(times)
            print(
                f"  {clients} at once, {len(times) / duration:.0f} a second: {spread(times)}; {each:.1f} ms of CPU each"
            )


def reads(start):
    """200 such posts a second for 45 s, in which the cutoff moves, and five reads a second."""
    with start() as (port, _, feed, _):
        under_posts(port, feed, 45)


def steps(start):
    """From the start of a whole step's post until its forecast has been received as JSON."""
    with start() as (port, _, feed, _):
        client, times = Client(port), []
        for _ in range(7):
            client.seconds("/scores")  # which waits until the last step has been dealt with
            times.append((client.seconds("/readings", feed.steps()), client.seconds("/forecast")))
        post, whole = np.median(times, axis=0)[0], np.median(np.sum(times, axis=1))
        print(f"  median {whole * 1e3:.0f} ms, of which the post {post * 1e3:.0f} ms")


def retraining(start):
    """The same posts and reads for 30 s from the start of a retraining."""
    with start("--retrain", "10s") as (port, _, feed, _):
        client = Client(port)
        while not client.json("/status")["retraining"]["running"]:
            time.sleep(0.2)
        under_posts(port, feed, 30)
        print(f"  the retraining: {Client(port).json('/status')['retraining']}")


def month(start):
    """30 days, posted three hours or a day at a time. The forecast is read after each post, and the metrics daily."""
    with start() as (port, process, feed, store):
        client, at_once = Client(port), DAY // 8 if len(feed.ids) < 1000 else DAY
        for day in range(1, 31):
            for _ in range(DAY // at_once):
                client.seconds("/readings", feed.steps(at_once))
                client.seconds("/forecast")
            client.seconds("/metrics")
            if day in (2, 5, 10, 20, 30):
                held = sum(one.stat().st_size for one in store.parent.glob(f"{store.name}*")) / 1e6
                print(
                    f"  day {day}: the process has {megabytes('VmRSS', process.pid):.0f} MB and the store "
                    f"{held:.1f} MB, with {4e-6 * feed.row * len(feed.ids):.1f} MB of readings",
                    flush=True,
                )


def routes(start):
    """Each route's answer once a new step has been forecast."""
    with start() as (port, process, feed, _):
        client, held = Client(port), feed.row
        feed.row -= DAY
        day, hour = feed.steps(DAY - 12), feed.steps(12)
        gappy = re.sub(rb",\d+\.3\b", b",", day)
        requests = [(route, None) for route in ("/", "/state", "/anomalies", "/scores", "/metrics", "/status")]
        requests += [(f"/forecast?{one}", None) for one in ("below=40", "horizon=3h", "per=1h", "why=true")]
        requests += [("/readings?from=2024-01-10", None), ("/forecast", hour), ("/fill", gappy), ("/readings", day)]
        feed.row = held
        for route, body in requests:
            if route in ("/state", "/anomalies", "/metrics"):  # these share their work
                client.seconds("/readings", feed.steps())
                client.seconds("/scores")
            before, taken = processor_seconds(process), client.seconds(route, body)
            used = processor_seconds(process) - before
            print(f"  {'POST' if body else 'GET'} {route}: {taken:.2f} s; {used:.2f} s of a processor", flush=True)
        print(f"  the process held at most {megabytes('VmHWM', process.pid):.0f} MB")


if __name__ == "__main__":
    parts = {one.__name__: one for one in (posts, reads, steps, retraining, routes, month)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--sensors", type=int, default=8600)
    parser.add_argument("--model", default="citynet")
    parser.add_argument("--keep", type=Path, help="A folder in which the model and the store are kept for later runs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        where = options.keep or Path(scratch)
        for name in options.parts or parts:
            print(f"{name}: {parts[name].__doc__}", flush=True)
            parts[name](lambda *flags: running(where, options.sensors, options.model, *flags))

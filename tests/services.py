"""The service in this process or in one of its own, on a free port of this machine, and its replies."""

import io
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import pandas as pd
import uvicorn
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose

import samples
from citycast import create_app

CSV = {"Content-Type": "text/csv"}
VALUES = ["forecast", "q0.1", "q0.5", "q0.9"]


@contextmanager
def serving(model, *flags, **environment):
    """Gives a client and the process, which is killed without warning at the end."""
    command = [sys.executable, "-m", "citycast", "serve", str(model), "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            address = re.search(r"http://\S+", line := process.stderr.readline())
            assert address, line
            with httpx2.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


@contextmanager
def listening(app):
    """An ASGI application in a thread of this process, for a browser. Gives a client."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            with httpx2.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def post(client, path, table, **options):
    return client.post(path, content=table.to_csv(index=False), headers=CSV, params=options)


@contextmanager
def client_of(path, **options):
    with TestClient(create_app(path, **options), base_url="http://localhost", client=("127.0.0.1", 1)) as client:
        yield client


def records(table):
    return table.assign(time=table["time"].astype(str)).to_dict("records")


def table_of(reply):
    assert reply.status_code == 200, reply.text
    if "json" in reply.headers["content-type"]:
        return pd.DataFrame(reply.json()["forecast"])
    return pd.read_csv(io.StringIO(reply.text), dtype={"id": str})


def assert_same(reply, expected):
    found = table_of(reply)
    assert found["id"].tolist() == expected["id"].tolist()
    assert found["time"].tolist() == [time.isoformat() for time in expected["time"]]
    assert_allclose(found[VALUES], expected[VALUES], atol=2e-3)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline


def saved(model, folder):
    model.save(folder / "m.citycast")
    return folder / "m.citycast"


def held(client):
    """The store's readings, as ``fit`` reads them."""
    return samples.read(table_of(client.get("/readings")))

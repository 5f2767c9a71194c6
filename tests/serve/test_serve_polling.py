"""Files, folders, queries and addresses that the service polls. The web server is the tests' own."""

import os
import sqlite3
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import samples
from citycast import CitycastError, create_app
from citycast.serve import intake
from citycast.serve.polling import urls
from services import client_of, held, saved, until

SECRET = "a-very-secret-key"


@pytest.fixture
def polling(fitted, tmp_path):
    """Gives a client, and a function that polls once more and gives the source's status."""

    @contextmanager
    def start(source, **options):
        with client_of(saved(fitted, tmp_path), poll=source, poll_every="1d", **options) as client:
            (poller,) = client.app.state.chores.pollers
            until(lambda: poller.polls)
            yield client, lambda: poller.poll(threading.Event()) or client.get("/status").json()["sources"][0]

    return start


@pytest.fixture
def takes(monkeypatch):
    """The tables that reach the store."""
    calls, take = [], intake.take
    monkeypatch.setattr(intake, "take", lambda *arguments: calls.append(arguments[1]) or take(*arguments))
    return calls


def test_a_file_that_is_half_written_does_no_harm(polling, table, tmp_path):
    text = table.tail(20).to_csv(index=False, lineterminator="\n")
    with polling(path := samples.write(tmp_path / "feed.csv", text[:-3])) as (client, poll):
        samples.assert_holds(held(client), table[-20:-1])
        for part in ("", text[:10], text[:-1]):
            samples.write(path, part)
            assert poll()["problem"] is None
            samples.assert_holds(held(client), table[-20:-1])
        os.utime(path, (0, 0))
        assert poll()["new_data_age_seconds"] <= 60
        samples.assert_holds(held(client), table.tail(20))


def test_a_folders_files_are_each_read_once_and_a_bad_one_keeps_none_out(polling, table, tmp_path, takes):
    (folder := tmp_path / "drop").mkdir()
    table[:100].to_csv(folder / "a.csv", index=False)
    samples.places().to_csv(folder / "sensors.csv", index=False)
    whole = table[100:200].to_parquet()
    (folder / "b.parquet").write_bytes(whole[:-20])
    table[200:].assign(new=1).to_csv(folder / "c.csv", index=False)
    with polling(folder) as (client, poll):
        assert len(table[:100]) + len(table[200:]) == held(client).listed.sum()
        assert "b.parquet" in (problem := poll()["problem"]) and "sensors.csv" not in problem
        assert problem in client.get("/state").json()["warnings"]
        assert f'citycast_source_failing{{source="{folder}"}} 1.0' in client.get("/metrics").text
        (folder / "b.parquet").write_bytes(whole)
        assert poll()["problem"] is None and client.get("/status").json()["problems"] == []
        samples.assert_holds(held(client).select(samples.IDS), table)
    takes.clear()
    with polling(folder) as (client, poll):
        assert poll()["failed_polls"] == 0 and not takes


def test_a_folders_subfolders_are_read_as_fit_reads_them(polling, table, tmp_path):
    for name in ("2024/01", "notes", ".hidden"):
        (tmp_path / "drop" / name).mkdir(parents=True)
    table[:100].to_csv((folder := tmp_path / "drop") / "2024/01/a.csv", index=False)
    table.assign(a=1.0).to_csv(folder / ".hidden/a.csv", index=False)
    with polling(folder) as (client, poll):
        samples.assert_holds(held(client), table[:100])
        table[100:200].to_csv(folder / "b.csv", index=False)
        table[200:].to_parquet(folder / "2024/c.parquet")
        table[["time", "a"]].assign(a=2.0).to_csv(folder / "notes/unlike.csv", index=False)
        assert poll()["problem"] is None
        samples.assert_holds(held(client), table)


def test_a_file_that_is_absent_too_large_or_of_other_sensors_is_shown_and_tried_again(polling, table, tmp_path):
    with polling(path := tmp_path / "feed.csv", max_body=0.01) as (client, poll):
        assert "Cannot read" in poll()["problem"]
        for rows, cause in ((table, "past the limit"), (samples.speeds(["x", "y"], 5), "None of its ids")):
            rows.to_csv(path, index=False)
            assert cause in poll()["problem"] and client.get("/readings").status_code == 409
        table.tail(5).to_csv(path, index=False)
        assert poll()["problem"] is None
        samples.assert_holds(held(client), table.tail(5))


def test_a_query_is_asked_for_what_is_new_and_changes_nothing(polling, table, tmp_path, takes):
    rows = samples.long(table)
    with closing(sqlite3.connect(path := tmp_path / "feed.db")) as db:
        rows[rows["time"] < table["time"].max()].to_sql("feed", db, index=False)
        with polling(f"sqlite:///{path}", query="SELECT * FROM feed WHERE time >= :since") as (client, poll):
            rows[rows["time"] == table["time"].max()].to_sql("feed", db, index=False, if_exists="append")
            assert [poll()["problem"] for _ in range(4)] == [None] * 4
            assert [len(one) for one in takes[1:]] == [8 * 6, 7 * 6]
            samples.assert_holds(held(client)[-48:], table.tail(48))
        with polling(path, query="DELETE FROM feed RETURNING *") as (client, poll):
            assert "readonly" in poll()["problem"]
        assert db.execute("SELECT count(*) FROM feed").fetchone() == (len(rows),)


@pytest.fixture
def site():
    """Answers with its ``reply``, a status, headers and a body; or with nothing until it is shut."""
    closed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.headers)
            if not server.reply:
                return closed.wait()
            status, headers, body = server.reply
            is_same = self.headers.get("If-None-Match", "none") == headers.get("ETag")
            self.send_response(304 if is_same else status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if is_same else body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://me:{SECRET}@127.0.0.1:{server.server_port}/feed?key={SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        closed.set()
        server.shutdown()


def test_an_address_is_fetched_and_not_read_again_while_it_is_unchanged(polling, site, table, takes):
    site.reply = 200, {"ETag": '"1"'}, table[:-1].to_csv(index=False)
    with polling(site.url) as (client, poll):
        poll()
        assert site.asked[-1]["If-None-Match"] == '"1"' and site.asked[-1]["Authorization"].startswith("Basic")
        site.reply = 200, {"Content-Type": "application/json"}, table[-1:].to_json(orient="records", date_format="iso")
        assert [poll()["problem"], poll()["problem"], len(takes)] == [None, None, 2]
        samples.assert_holds(held(client), table)


def test_a_failing_address_is_shown_without_its_secrets(polling, site, table, monkeypatch, capfd):
    text = table.tail(3).to_csv(index=False)
    site.reply = 500, {}, ""
    with polling(site.url, max_body=0.01) as (client, poll):
        for site.reply, cause in [
            ((401, {}, ""), "401 Unauthorized"),
            ((302, {"Location": f"/other?key={SECRET}"}, ""), "the address that it leads to"),
            ((200, {"Content-Length": 999}, text), "cannot be fetched"),
            ((200, {}, text * 100), "past the limit"),
            ((200, {"Content-Type": "text/html"}, "<p>Sign in</p>"), "web page"),
            ((200, {}, f"time,a\n2024-01-12 10:00,{SECRET}\n"), "***"),
            (None, "no whole answer"),
        ]:
            monkeypatch.setattr(urls, "SECONDS_TO_ANSWER", 60 if site.reply else 0.05)
            assert cause in poll()["problem"]
            assert SECRET not in "".join(client.get(route).text for route in ("/status", "/metrics", "/state"))
        assert client.get("/readings").status_code == 409
        site.reply = 200, {}, text
        monkeypatch.undo()
        assert poll()["problem"] is None
    assert SECRET not in (log := capfd.readouterr().err) and "works again" in log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poll": "a.csv", "poll_every": "often"}, "should be a duration"),
        ({"poll": "a.csv", "query": "SELECT 1"}, "needs a database"),
        ({"time_col": "t"}, "is for a source to --poll"),
        ({"pol": "a.csv"}, "Unknown setting"),
        ({"poll_trips": "a.csv"}, "not numbers of trips"),
        ({"retrain": "25:00"}, "time of day"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(fitted, tmp_path, options, message):
    with pytest.raises(CitycastError, match=message):
        create_app(saved(fitted, tmp_path), **options)

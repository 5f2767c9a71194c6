"""Fetching, from a server on loopback that holds a generated set."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import samples
from citycast import CitycastError, Forecaster
from citycast.datasets import public
from citycast.io.bundles import Manifest


@pytest.fixture
def server(tmp_path, monkeypatch, table):
    files = {
        "/o/r/c/all%20speeds.csv": table.drop(columns="time")
        .set_axis(range(10, 16), axis=1)
        .to_csv(index=False)
        .encode(),
        "/o/r/c/edges.csv": samples.chain(list(range(10, 16))).to_csv(index=False).encode(),
    }
    downloads = [
        public.Download(p[1:].replace("%20", " "), len(b), hashlib.sha256(b).hexdigest()) for p, b in files.items()
    ]
    manifest = Manifest(
        format=1,
        readings=["all speeds.csv"],
        graphs=["edges.csv"],
        credit="a simulation",
        start="2024-01-01",
        freq="30min",
        horizon=2,
        **samples.SPLIT,
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.requests += 1
            self.send_response(http.status)
            self.send_header("Content-Length", str(len(files[self.path])))
            self.end_headers()
            self.wfile.write(http.spoil(files[self.path]))

        def log_message(self, *_):
            pass

    monkeypatch.setattr(public, "SETS", {"town": public.PublicSet("A town", tuple(downloads), manifest)})
    monkeypatch.setenv("CITYCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.status, http.spoil = 0, 200, bytes
        monkeypatch.setattr(public, "HOST", f"http://127.0.0.1:{http.server_port}")
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield http
        http.shutdown()


def test_a_set_is_fetched_credited_and_fitted_in_two_lines(server, cli):
    status, _, notes = cli("fetch", "town")
    assert status == 0 and "From a simulation" in notes and "citycast fit town" in notes
    assert cli("fit", "town", "--epochs", 1, "--out", "town/m.citycast")[0] == 0
    model = Forecaster.load("town/m.citycast")
    assert (str(model.fitted.trained.split.test_from), model.graphs[0].weights.nnz) == ("2024-01-11 00:00:00", 5)
    assert model.predict("town")["time"].astype(str).unique().tolist() == ["2024-01-13 00:00:00", "2024-01-13 00:30:00"]
    assert samples.fit("town", test_from="2024-01-08").fitted.trained.split.val_from.day == 6


def test_the_cache_spares_a_download_unless_it_is_damaged(server, tmp_path):
    public.fetch("town")
    public.fetch("town", "again")
    assert server.requests == 2
    next((tmp_path / "cache").iterdir()).write_bytes(b"damaged")
    public.fetch("town")
    assert server.requests == 3


@pytest.mark.parametrize(
    ("status", "spoil"),
    [(404, bytes), (200, lambda b: b[: len(b) // 2]), (200, lambda b: b"<html>Sign in</html>".ljust(len(b)))],
    ids=["not found", "half a file", "an error page"],
)
def test_a_bad_download_is_refused_and_not_cached(server, tmp_path, status, spoil):
    server.status, server.spoil = status, spoil
    with pytest.raises(CitycastError, match=r"all%20speeds\.csv"):
        public.fetch("town")
    assert not list(tmp_path.iterdir())


def test_a_users_own_file_is_not_overwritten(server, tmp_path):
    (public.fetch("town") / "edges.csv").write_text("source,target\n")
    with pytest.raises(CitycastError, match="is kept"):
        public.fetch("town")
    assert (tmp_path / "town/edges.csv").read_text() == "source,target\n"


def test_a_folder_of_a_newer_format_or_with_a_file_gone_is_explained(server):
    folder = public.fetch("town")
    (folder / "edges.csv").unlink()
    with pytest.raises(CitycastError, match=r"lacks 'edges\.csv'"):
        samples.read(folder)
    (folder / "citycast.toml").write_text("format = 99")
    with pytest.raises(CitycastError, match="Upgrade"):
        samples.read(folder)


def test_the_catalogue_pins_and_credits_every_file(cli):
    listed = cli("fetch")[1]
    for name, one in public.SETS.items():
        assert name in listed and one.manifest.credit in listed
        assert {file.name for file in one.downloads} >= {*one.manifest.readings, *one.manifest.graphs}
        assert all(len(file.path.split("/")[2]) == 40 and len(file.sha256) == 64 for file in one.downloads)

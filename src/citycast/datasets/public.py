"""Public data sets by name: where they are, what they must hash to, and whom to credit."""

import hashlib
import http.client
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from citycast.core.errors import CitycastError, unknown
from citycast.core.notes import note
from citycast.core.spill import cache_folder
from citycast.core.wording import option
from citycast.io.atomic import atomic
from citycast.io.bundles import MANIFEST, Manifest
from citycast.io.tables import FilePath

HOST = "https://raw.githubusercontent.com"
_PATIENCE_SECONDS = 30
_FORMAT = 1
"""The public sets use nothing of a later format, so one that was fetched before stays as it is."""


@dataclass(frozen=True)
class Download:
    """A file at one commit of a public repository."""

    path: str
    """``owner/repository/commit/path``."""
    size: int
    sha256: str

    @property
    def name(self) -> str:
        """The file's own name."""
        return PurePosixPath(self.path).name

    def matches(self, content: bytes) -> bool:
        """Whether these bytes have the published file's checksum."""
        return hashlib.sha256(content).hexdigest() == self.sha256


@dataclass(frozen=True)
class PublicSet:
    """The files of a set, and the description that makes a data folder of them."""

    about: str
    downloads: tuple[Download, ...]
    manifest: Manifest


_T_GCN = "lehaifeng/T-GCN/219a2346f5bf68d54d91a948e7a41a08f9edc46b/data"
_DCRNN = "liyaguang/DCRNN/602afd9d767d3aa1c9b3eac51710d6aeee12c227/data/sensor_graph"
_SCATS = "MagmaArcade/Traffic-Flow-Prediction/c069f282441a529daf4e6712f15c682abd0a1b1c/data"
SETS = {
    "los-loop": PublicSet(
        "Los Angeles: speeds in mph at 207 freeway sensors, every 5 minutes for a week of March 2012",
        (
            Download(
                f"{_T_GCN}/los_speed.csv", 3_402_125, "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4"
            ),
            Download(
                f"{_T_GCN}/los_adj.csv", 111_686, "7a6eb41e10677992b5af50f5ab187c6c05c5c3a92cb973950cfddbf857361e76"
            ),
            Download(
                f"{_DCRNN}/graph_sensor_locations.csv",
                6_341,
                "eb8ea96e07358b45d0e4ba3b89c2673fa20c54af50150249e627389e749ade6f",
            ),
        ),
        Manifest(
            format=_FORMAT,
            readings=("los_speed.csv",),
            graphs=("los_adj.csv",),
            locations="graph_sensor_locations.csv",
            credit="Los Angeles County loop detectors, prepared by Li et al. (github.com/liyaguang/DCRNN) and "
            "Zhao et al. (github.com/lehaifeng/T-GCN)",
            start="2012-03-01",
            freq="5min",
            kind="speed",
            horizon=3,
            val_from="2012-03-06",
            test_from="2012-03-06 14:20",
        ),
    ),
    "scats-boroondara": PublicSet(
        "Melbourne: vehicles at 140 approaches to 40 intersections, every 15 minutes for October 2006",
        (
            Download(
                f"{_SCATS}/Scats Data October 2006.csv",
                1_757_030,
                "2e790feba9a88b97420707b9fc4d52bccb85d76372e0871df70adca67be1827b",
            ),
        ),
        Manifest(
            format=_FORMAT,
            readings=("Scats Data October 2006.csv",),
            credit="VicRoads SCATS counts, as published at github.com/MagmaArcade/Traffic-Flow-Prediction",
            kind="count",
            horizon=4,
            val_from="2006-10-22",
            test_from="2006-10-26",
        ),
    ),
}


def catalogue() -> str:
    """The sets, with their sizes and credits."""
    megabytes = {name: sum(file.size for file in one.downloads) / 1e6 for name, one in SETS.items()}
    return "\n\n".join(
        f"{name}  ({megabytes[name]:.1f} MB)\n  {one.about}.\n  From {one.manifest.credit}."
        for name, one in SETS.items()
    )


def fetch(name: str, out: FilePath | None = None, *, mirror: str | None = None) -> Path:
    """Put a public set in a data folder, by default one of its name, and give that folder.

    ``mirror`` is an address that serves the same paths as the usual host.
    """
    if name not in SETS:
        raise unknown("data set", name, SETS)
    chosen, folder = SETS[name], Path(out or name)
    if folder.is_file():
        raise CitycastError(f"{folder} is a file. Give {option('out')} a folder.")
    files = {download.name: _cached(download, mirror or HOST) for download in chosen.downloads}
    files[MANIFEST] = chosen.manifest.to_toml().encode()
    for file, content in files.items():
        if (folder / file).exists() and (folder / file).read_bytes() != content:
            raise CitycastError(
                f"{folder / file} differs from the published file, and is kept. Give {option('out')} a new folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        with atomic(folder / file) as stream:
            stream.write(content)
    note(f"{chosen.about}.\nFrom {chosen.manifest.credit}. Ask them before you pass it on.")
    return folder


def _cached(download: Download, host: str) -> bytes:
    """The file's bytes: from the cache if they are whole there, and else downloaded, checked and then cached."""
    path = cache_folder() / download.sha256
    if path.is_file() and download.matches(content := path.read_bytes()):
        return content
    if urllib.parse.urlsplit(host).scheme not in ("http", "https"):
        raise CitycastError(f"{option('mirror')} {host!r} must start with https:// or http://.")
    address = f"{host.rstrip('/')}/{urllib.parse.quote(download.path)}"
    note(f"Downloading {address}")
    try:
        with urllib.request.urlopen(address, timeout=_PATIENCE_SECONDS) as response:
            content = response.read(download.size + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise CitycastError(
            f"Cannot download {address}: {error}. Check the connection, or give {option('mirror')}."
        ) from error
    if not download.matches(content):
        raise CitycastError(
            f"What came from {address} is not the published file: its checksum differs. It may be an error page, or "
            f"cut short. Nothing was kept; try again, or give {option('mirror')}."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as stream:
        stream.write(content)
    return content

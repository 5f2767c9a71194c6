"""The parsed readings of large files, kept on the disk so that a later run need not parse them again.

An entry is one file: a line with the source's path, its arrays, a description in JSON, and that description's length.
It is named by the source, its state, and how it was read. Whatever goes wrong with one, the source is parsed anew.
"""

import hashlib
import json
import mmap
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core import spill
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.notes import warn
from citycast.core.wording import interface
from citycast.io.atomic import atomic
from citycast.io.formats.files import File
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import Block, FileReadings
from citycast.io.readings.sketches import Sketch
from citycast.io.tables import Table, as_text

_DAYS_KEPT, _SHARE_OF_DISK = 30, 0.25
_LONGEST_PATH = 1 << 16
_SECONDS_TO_SETTLE = 2
"""A file that has just changed may change again with no new time to show it."""
_USED_AFTER_PARSING = {"timezone", "freq", "date_order", "rounding", "rounded_to", "unit_check"}
"""Unless rows are dated by counting them."""


@dataclass(frozen=True)
class Entry:
    """The place in the cache of one file, as it is now and as it is to be read."""

    stored_in: Path
    source: str
    state: str
    options: str
    remembered: ReadOptions
    counts_rows: bool
    """Whether the rows are dated from a start, which takes a model's step and clock."""

    @classmethod
    def of(cls, file: File, options: ReadOptions, remembered: ReadOptions) -> Entry | None:
        """None for what is no file on a disk, has only just been written, or takes its ids from another."""
        with suppress(OSError):
            if (
                file.stored_in
                and not options.ids
                and time.time() - (now := file.stored_in.stat()).st_mtime > _SECONDS_TO_SETTLE
            ):
                state = now.st_size, now.st_mtime_ns, now.st_ctime_ns, now.st_ino, _readers_state()
                source = (path := file.stored_in.resolve()), file.path, file.part
                digests = _digest(source), _digest(state), _digest((file.name, options, interface.get()))
                return cls(path, *digests, remembered, bool(options.start))
        return None

    def _path(self, remembered: ReadOptions) -> Path:
        return _folder() / f"{self.source}-{self.state}-{_digest((self.options, remembered))}"

    def recalled(self) -> FileReadings | None:
        """The file's readings, with the warnings that they gave. Those of a fit also do for its model."""
        others = () if self.counts_rows else _without_model(self.remembered)
        for remembered in dict.fromkeys([self.remembered, *others]):
            with suppress(OSError, ValueError, KeyError):
                found, warnings = _read(path := self._path(remembered))
                if remembered == self.remembered or _agrees(found, self.remembered):
                    path.touch()
                    for warning in warnings:
                        warn(warning)
                    return found
        return None

    def keep(self, readings: FileReadings, warnings: Sequence[str]) -> FileReadings:
        """Store a file's readings, and give them mapped from the disk; or as they are, if they cannot be stored."""
        with suppress(OSError, CitycastError, pa.ArrowException):
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            for outdated in _folder().glob(f"{self.source}-*"):
                if self.state not in outdated.name:
                    outdated.unlink()
            size = sum(one.time.nbytes + one.sensor.nbytes + one.values.nbytes for one in readings.blocks)
            if size < shutil.disk_usage(_folder()).free / 2:
                with atomic(path := self._path(self.remembered)) as file:
                    file.write(json.dumps(str(self.stored_in)).encode() + b"\n")
                    _write(file, readings, warnings)
                return replace(readings, blocks=_read(path)[0].blocks)
        return readings


def trim() -> None:
    """Remove the entries whose source is gone or long unused, and the oldest beyond a share of the disk."""
    with suppress(OSError):
        entries = sorted(((path.stat(), path) for path in _folder().iterdir()), key=lambda one: -one[0].st_mtime)
        sizes = np.cumsum([stat.st_size for stat, _ in entries])
        room = _SHARE_OF_DISK * (shutil.disk_usage(_folder()).free + sizes[-1:].sum())
        for (stat, path), so_far in zip(entries, sizes, strict=True):
            if so_far > room or time.time() - stat.st_mtime > _DAYS_KEPT * 86_400 or _is_orphaned(path):
                path.unlink()


def _is_orphaned(entry: Path) -> bool:
    with entry.open("rb") as file, suppress(ValueError, TypeError):  # another process may be writing it
        return not Path(json.loads(file.readline(_LONGEST_PATH))).exists()
    return False


def _folder() -> Path:
    return spill.cache_folder() / "readings"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:20]


@cache
def _readers_state() -> tuple[object, ...]:
    """What changes when citycast or a library that parses is upgraded."""
    readers = Path(__file__).parents[1]
    return readers, max(path.stat().st_mtime_ns for path in readers.rglob("*.py")), pd.__version__, pa.__version__


def _without_model(remembered: ReadOptions) -> Iterator[ReadOptions]:
    """What a fit remembers: nothing, and after its first file the columns that name the sensors."""
    yield from (ReadOptions(), ReadOptions().model_copy(update={"id_col": remembered.id_col}))


def _agrees(found: FileReadings, remembered: ReadOptions) -> bool:
    """Whether a table was read, unaided, just as a model's layout would have it."""
    own = found.layout.model_copy(update={"input_col": found.channels[1:]})
    return own.model_dump(exclude=_USED_AFTER_PARSING) == remembered.model_dump(exclude=_USED_AFTER_PARSING)


def _write(file: IO[bytes], readings: FileReadings, warnings: Sequence[str]) -> None:
    def array(values: Array) -> list[Any]:
        file.write(bytes(-file.tell() % mmap.ALLOCATIONGRANULARITY))
        place = [file.tell(), values.dtype.str, values.shape]
        file.write(np.ascontiguousarray(values).data)
        spill.release()
        return place

    def frame(cells: pd.DataFrame) -> list[Any]:
        return array(np.frombuffer(pa.ipc.serialize_pandas(cells), np.uint8))

    def lines(index: pd.Index[int]) -> list[Any]:
        return [index.start, index.stop, index.step] if isinstance(index, pd.RangeIndex) else [array(index.to_numpy())]

    sketch, places = readings.sketch or Sketch(readings.name), readings.places
    rows = {
        str(line): [None if pd.isna(cell) is True else as_text(cell) for cell in row]
        for line, row in sketch.rows.items()
    }
    description = {
        "plain": {name: getattr(readings, name) for name in ("name", "ids", "channels", "conclusions", "unit")},
        "stamps": frame(pd.DataFrame({"stamps": readings.stamps})),
        "blocks": [[*map(array, (one.time, one.sensor, one.values)), lines(one.lines)] for one in readings.blocks],
        "layout": readings.layout.model_dump(mode="json"),
        "places": places and vars(places) | {"cells": frame(places.cells)},
        "sketch": vars(sketch) | {"rows": rows},
        "warnings": warnings,
    }
    file.write((text := json.dumps(description).encode()) + len(text).to_bytes(8))


def _read(path: Path) -> tuple[FileReadings, list[str]]:
    """The arrays are mapped, so that only what is used is read. Changes to them stay in this process."""

    def array(offset: int, dtype: str, shape: list[int]) -> Array:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size < mmap.ALLOCATIONGRANULARITY << 4:
            return np.fromfile(path, dtype, int(np.prod(shape)), offset=offset).reshape(shape)
        return np.ndarray(shape, dtype, spill.mapping(file, size, mmap.ACCESS_COPY, offset))

    def frame(place: list[Any]) -> pd.DataFrame:
        return pd.DataFrame(pa.ipc.deserialize_pandas(array(*place).tobytes()))

    def block(time: list[Any], sensor: list[Any], values: list[Any], lines: list[Any]) -> Block:
        index: pd.Index[Any] = pd.RangeIndex(*lines) if lines[1:] else pd.Index(array(*lines[0]))
        return Block(array(*time), array(*sensor), array(*values), index)

    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(-8 - (length := int.from_bytes(file.read(8))), os.SEEK_END)
        found = json.loads(file.read(length))
        plain, places, sketch = found["plain"], found["places"], found["sketch"]
        readings = FileReadings(
            **plain | {"ids": tuple(plain["ids"]), "channels": tuple(plain["channels"])},
            stamps=pd.Index(frame(found["stamps"])["stamps"]).rename(None),
            blocks=[block(*one) for one in found["blocks"]],
            layout=ReadOptions.model_validate(found["layout"]),
            places=places and Table(**places | {"header": tuple(places["header"]), "cells": frame(places["cells"])}),
            sketch=Sketch(**sketch | {"header": tuple(sketch["header"])}),
        )
    return readings, found["warnings"]

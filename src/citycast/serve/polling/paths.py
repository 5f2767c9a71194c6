"""A file or a folder as a source."""

import io
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from citycast.core.notes import captured_warnings
from citycast.io.bundles import MANIFEST, folder_manifest, role_of
from citycast.io.databases import is_database
from citycast.io.formats import Source, files, is_data
from citycast.io.formats.files import File, reading
from citycast.io.subfolders import at_any_depth, belongs_to
from citycast.serve.bodies import CSV, has_no_rows
from citycast.serve.files import stamp_of
from citycast.serve.polling.source import Part, check_size

_LINES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".jsonl", ".ndjson")
_SECONDS_TO_FINISH_A_LINE = 60


@dataclass(frozen=True)
class PathSource:
    """Each file of a folder is a part, but a data folder is one. Formats without lines show if they are cut short."""

    name: str
    most_bytes: int
    secrets: Sequence[str] = ()

    def parts(self) -> list[Part]:
        """Only the files' stamps are read."""
        path = files.split_pick(self.name)[0]
        with reading(self.name):
            if not path.is_dir():
                return [self._part(self.name, path)]
            if manifest := folder_manifest(path):
                own = [path / name for name in (MANIFEST, *manifest.readings, *manifest.inputs)]
                return [
                    Part(self.name, " ".join(str(stamp_of(one)) for one in own), partial(self._whole, self.name, own))
                ]
            with captured_warnings():  # or each poll would repeat them
                folders = [path, *at_any_depth(files.subfolders(path))]
            found = [Path(file.name) for folder in folders for file in files.in_folder(folder)]
            found = [one for one in found if is_data(one) and not is_database(one) and one.suffix != ".toml"]
            return [self._part_of(path, one) for one in sorted(found, key=lambda one: one.stat().st_mtime)]

    def _part_of(self, folder: Path, path: Path) -> Part:
        """A file in a subfolder is taken if ``fit`` would take it."""
        part = self._part(str(path), path)

        def content() -> Source | File | None:
            return part.content() if path.parent == folder or belongs_to(folder, path) else None

        return replace(part, content=content, may_be_other=partial(_is_graph_or_locations, path))

    def _part(self, name: str, path: Path) -> Part:
        is_fresh = abs(time.time() - path.stat().st_mtime) < _SECONDS_TO_FINISH_A_LINE
        if path.suffix.lower() not in _LINES:
            return Part(name, str(stamp_of(path)), partial(self._whole, name, [path]))
        is_cut = is_fresh and not _ends_a_line(path)
        return Part(name, f"{stamp_of(path)}{' cut' * is_cut}", partial(self._lines, path, is_fresh, stamp_of(path)))

    def _whole(self, name: str, paths: Sequence[Path]) -> Source:
        with reading(name):
            check_size(name, sum(path.stat().st_size for path in paths), self.most_bytes)
        return name

    def _lines(self, path: Path, is_fresh: bool, stamp: str | None) -> File | None:
        """A last line that has no end may be half written, so it waits until the file has been left alone."""
        with reading(str(path)), path.open("rb") as file:
            content = file.read(self.most_bytes + 1)
        check_size(str(path), len(content), self.most_bytes)
        if is_fresh or stamp_of(path) != stamp:
            end = content.rfind(b"\n") + 1
            content = content[: end + (content[end : end + 1] == b"\0")]  # in UTF-16 a line's end is two bytes
        is_empty = has_no_rows(content, CSV) and not content.startswith(b"{")
        return None if is_empty else replace(files.on_disk(path), raw=partial(io.BytesIO, content))


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read(1) == b"\n"


def _is_graph_or_locations(path: Path) -> bool:
    return role_of(files.on_disk(path), None) is not None

"""HDF5 files, through h5py. Nothing in them is unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError, require
from citycast.io.formats.files import File, check_unpacking
from citycast.io.limits import check_values

SUFFIXES = (".h5", ".hdf5", ".hdf")
_LZO = 305


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """The file's root group."""
    import h5py

    with file.open(KeyError, TypeError, RuntimeError, seekable=True) as stream, h5py.File(stream, "r") as store:
        yield store


def is_of_pandas(file: File) -> bool:
    """Whether pandas wrote anything in the file."""
    with opened(file) as store:
        return bool(
            store.visititems(lambda path, item: "pandas_type" in item.attrs or path.endswith("block0_values") or None)
        )


def members(group: Any) -> Iterator[tuple[str, Any]]:
    """What a group holds itself, without links to elsewhere."""
    import h5py

    return ((key, group[key]) for key in group if isinstance(group.get(key, getlink=True), h5py.HardLink))


def attribute(stored: Any, name: str) -> str:
    """An attribute as text, which is empty if there is none."""
    return np.bytes_(stored.attrs.get(name, b"")).decode("ascii", "replace")


def prepare(dataset: Any, name: str) -> None:
    """Refuse a data set that is past the limits, and load the filters that it is compressed with, such as Blosc."""
    import h5py

    check_values(name, dataset.size)
    check_unpacking(name, dataset.id.get_storage_size(), dataset.nbytes)
    pipeline = dataset.id.get_create_plist()
    filters = [pipeline.get_filter(index)[0] for index in range(pipeline.get_nfilters())]
    if _LZO in filters:
        raise CitycastError(f"{name} is compressed with LZO. Save it with zlib or Blosc, or as Parquet.")
    if not all(map(h5py.h5z.filter_avail, filters)):
        require("hdf5", "hdf5plugin")
        import_module("hdf5plugin")


def values(dataset: Any, name: str) -> Array:
    """All of a data set."""
    prepare(dataset, name)
    return np.asarray(dataset[()])


def read_datasets(file: File) -> dict[str, Array]:
    """The arrays of numbers and of plain text, by their paths."""
    found: dict[str, Array] = {}

    def visit(path: str, item: Any) -> None:
        if getattr(item, "shape", None) and (item.dtype.kind in "Sbiuf" or item.dtype.metadata == {"vlen": str}):
            array = values(item, file.name)
            found[path] = array if array.dtype.kind in "biuf" else np.strings.decode(array.astype(bytes), "utf-8")

    with opened(file) as store:
        store.visititems(visit)
    return found

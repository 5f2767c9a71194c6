"""Arrays by name: those of NumPy and SciPy files, read without pickle, and those of MATLAB and HDF5."""

import zipfile
from typing import IO, Any

import numpy as np
from scipy import sparse

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.places import Matrix
from citycast.io.formats import hdf5, matlab
from citycast.io.formats.files import File, check_archive
from citycast.io.formats.supplied import HeldArray
from citycast.io.limits import MOST_SENSORS, check_values

NUMPY = (".npy", ".npz")
SUFFIXES = (*NUMPY, matlab.SUFFIX)


def holds_arrays(file: File) -> bool:
    """Whether a source is arrays, and not a table. An HDF5 file is, unless pandas wrote it."""
    if file.suffix in hdf5.SUFFIXES:
        return not hdf5.is_of_pandas(file)
    return isinstance(file, HeldArray) or file.suffix in SUFFIXES


def read_arrays(file: File) -> dict[str, Array | Matrix]:
    """The arrays by name, or the one that is picked. A file of one array gives it the name ''."""
    if isinstance(file, HeldArray):
        return {"": file.array}
    if file.suffix in NUMPY:
        return _of_numpy(file)
    found: dict[str, Any] = matlab.read_variables(file) if file.suffix == matlab.SUFFIX else hdf5.read_datasets(file)
    if file.part and file.part not in found:
        raise CitycastError(f"There is no array {file.name}. The file has {listing(found, 12)}.")
    if file.part and found[file.part].ndim == 1:
        return {file.part: found[file.part]}
    return {name: one for name, one in found.items() if not file.part or name == file.part or one.ndim == 1}


def _of_numpy(file: File) -> dict[str, Array | Matrix]:
    with file.open(KeyError, MemoryError, NotImplementedError, seekable=True) as stream:
        if not zipfile.is_zipfile(stream):
            return {"": _array(stream, file.name)}
        with zipfile.ZipFile(stream) as archive:
            check_archive(file.name, archive)
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            if {"format", "shape", "data"} <= set(names):
                return {"": _sparse(stream, file.name)}
            if file.part and file.part not in names:
                raise CitycastError(f"There is no array {file.name}. The file has {listing(names, 12)}.")
            arrays: dict[str, Array | Matrix] = {}
            for name in [file.part] if file.part else names:
                with archive.open(f"{name}.npy") as member:
                    arrays[name] = _array(member, file.name)
            return arrays


def _array(stream: IO[bytes], name: str) -> Array:
    stream.seek(0)
    version = np.lib.format.read_magic(stream)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = header(stream)
    if dtype.hasobject:
        raise CitycastError(f"{name} holds pickled Python objects, which citycast never loads. Save plain numbers.")
    check_values(name, *shape)
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _sparse(stream: IO[bytes], name: str) -> Matrix:
    stream.seek(0)
    matrix: Any = sparse.load_npz(stream)
    if max(matrix.shape) > MOST_SENSORS:
        raise CitycastError(f"{name} is for {max(matrix.shape):,} sensors, past the limit of {MOST_SENSORS:,}.")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix.tocsr().astype(np.float64)

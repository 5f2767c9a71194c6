"""MATLAB files: those up to version 7 through SciPy, and those of 7.3, which are HDF5."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from scipy import sparse

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.places import Matrix
from citycast.io.formats import hdf5
from citycast.io.formats.files import File, reading
from citycast.io.limits import MOST_SENSORS, check_values

SUFFIX = ".mat"
_NUMBERS = ("double", "single", "int", "uint", "logical")


def read_variables(file: File) -> dict[str, Array | Matrix]:
    """The arrays of numbers and the lists of text, with MATLAB's order of axes. A field goes by STRUCT.FIELD."""
    from scipy.io import matlab

    with file.open(matlab.MatReadError, TypeError, IndexError, MemoryError, seekable=True) as stream:
        is_hdf5 = matlab.matfile_version(stream)[0] == 2  # type: ignore[arg-type]
        found = {} if is_hdf5 else dict(_older(stream, file.name))
    if is_hdf5:
        with hdf5.opened(file) as store:
            found = dict(_of_group(store, "", file.name))
    if not found:
        raise CitycastError(
            f"{file.name} holds no array of numbers. Save a table or a timetable with writetable or writetimetable."
        )
    for name, array in found.items():
        if not isinstance(array, np.ndarray):
            if max(array.shape) > MOST_SENSORS:
                raise CitycastError(f"{file.name}: {name} is past the limit of {MOST_SENSORS:,} sensors.")
            with reading(file.name):
                sparse.csc_array(array).check_format(full_check=True)
            found[name] = sparse.csr_array(array, dtype=np.float64)
        elif array.ndim == 2 and 1 in array.shape:
            found[name] = array.ravel()
    return found


def _older(stream: IO[bytes], name: str) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat, whosmat

    kinds = (*_NUMBERS, "sparse", "struct", "cell", "char")
    listed = [one for one in whosmat(stream) if one[2].startswith(kinds) and not one[0].startswith("__")]
    for _, shape, kind in listed:
        check_values(name, *(shape if kind != "sparse" else ()))
    stream.seek(0)
    wanted = [one[0] for one in listed]
    variables = loadmat(stream, variable_names=wanted, spmatrix=False) if wanted else {}
    return _of_struct({key: variables[key] for key in wanted}, "")


def _of_struct(fields: Mapping[str, Any], above: str) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if value is None:
            continue
        if value.dtype.kind in "biufU":
            yield above + key, np.strings.strip(value) if value.dtype.kind == "U" else value
        elif value.dtype.names and value.size == 1 and type(value) is np.ndarray:
            yield from _of_struct({name: value[name].item() for name in value.dtype.names}, f"{above}{key}.")
        elif value.dtype.kind == "O" and all(
            np.size(one) == 1 and np.asarray(one).dtype.kind == "U" for one in value.flat
        ):
            yield above + key, np.array([one.item() for one in value.flat], str)


def _of_group(group: Any, above: str, name: str) -> Iterator[tuple[str, Any]]:
    """HDF5 has MATLAB's axes the other way round."""
    for key, item in hdf5.members(group):
        kind = hdf5.attribute(item, "MATLAB_class")
        if "MATLAB_sparse" in item.attrs and "data" in item:
            data, rows, starts = (hdf5.values(item[part], name) for part in ("data", "ir", "jc"))
            shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
            yield above + key, sparse.csc_array((data, rows.astype(np.int64), starts.astype(np.int64)), shape)
        elif kind == "struct" and hasattr(item, "keys"):
            yield from _of_group(item, f"{above}{key}.", name)
        elif "MATLAB_empty" in item.attrs or not hasattr(item, "dtype"):
            continue
        elif kind.startswith(_NUMBERS) and item.dtype.kind in "biuf":
            yield above + key, hdf5.values(item, name).T
        elif kind == "cell" and item.size <= MOST_SENSORS and item.size in item.shape:
            cells = [group[reference] for reference in item[()].flat]
            if all(hdf5.attribute(one, "MATLAB_class") == "char" for one in cells):
                texts = (hdf5.values(one, name).astype("<u2").tobytes().decode("utf-16-le") for one in cells)
                yield above + key, np.array(list(texts), str)

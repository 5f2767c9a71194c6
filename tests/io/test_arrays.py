import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import samples
from citycast import CitycastError, edge_list
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings
from samples import assert_holds, read

DATED = {"start": "2024-01-01", "freq": "30min"}
TABLE = samples.speeds(steps=30)
VALUES = TABLE[samples.IDS].to_numpy()


def counts(*shape):
    return np.random.default_rng(0).poisson(20, shape)


def test_an_array_in_memory_is_dated_by_its_start():
    assert_holds(read(VALUES, **DATED), TABLE.set_axis(["time", *"012345"], axis=1))
    assert read(VALUES[:, 0], **DATED).values.shape == (30, 1, 1)
    assert read(VALUES[:6], **DATED).values.shape == (6, 6, 1)
    hidden = np.ma.masked_greater(counts(30, 2), 22)
    assert_array_equal(read(hidden, **DATED).mask, ~hidden.mask)
    assert_array_equal(read(hidden.filled(9999), missing=9999, **DATED).mask, ~hidden.mask)
    with pytest.raises(CitycastError, match="--start"):
        read(VALUES)


def test_a_grid_brings_its_eight_neighbours():
    grid = counts(60, 4, 5)
    assert_array_equal(read(grid, **DATED).select(["2/3"]).values[:, 0, 0], grid[:, 2, 3])
    cells = list(np.ndindex(4, 5))
    touching = {(a, b) for a in cells for b in cells if np.abs(np.subtract(a, b)).max() == 1}
    found = edge_list(grid, **DATED)
    assert {(f"{a[0]}/{a[1]}", f"{b[0]}/{b[1]}", 1) for a, b in touching} == set(found.itertuples(False, None))


@pytest.mark.parametrize(
    ("array", "axes"),
    [
        (counts(99, 8, 16), "time,row,column"),
        (counts(99, 2, 6, 6), "time,channel,row,column"),
        (counts(99, 6, 6, 2), "time,row,column,channel"),
        (counts(99, 40, 2), "time,sensor,channel"),
        (counts(99, 5, 3) * [10, 1, 3], "time,sensor,channel"),
        (counts(99, 6, 5) * [1, 1, 0.01, 1, 1], "time,sensor,channel"),
        (counts(99, 3, 3), None),
        (counts(99, 60, 5), None),
        (counts(99, 10, 4), None),
        (counts(300, 31, 24), None),
        (counts(20, 30, 40), None),
    ],
)
def test_the_axes_are_evident_or_asked_for(array, axes):
    if axes:
        assert read_readings(array, ReadOptions(**DATED)).layout.axes == axes
    else:
        with pytest.raises(CitycastError, match=r"--axes time,row,column or --axes time,sensor,channel"):
            read(array, **DATED)


@given(st.permutations(["day", "time", "row", "column", "channel"]))
def test_named_axes_may_come_in_any_order(axes):
    array = counts(2, 4, 3, 5, 2)
    turned = array.transpose([["day", "time", "row", "column", "channel"].index(one) for one in axes])
    readings = read(turned, axes=",".join(axes), **DATED)
    assert_array_equal(readings.values, array.reshape(8, 15, 2))
    assert readings.ids[6] == "1/1"


def test_a_model_remembers_the_axes_and_wrong_ones_are_refused():
    layout = read_readings(counts(99, 4, 4), ReadOptions(**DATED)).layout
    assert len(read_readings(counts(3, 4, 4), ReadOptions(**DATED), layout).readings.ids) == 16
    for axes, cause in (("time,row", "both row and column"), ("time,sensor", "has 3 axes")):
        with pytest.raises(CitycastError, match=cause):
            read(counts(9, 4, 4), axes=axes, **DATED)


def as_version_7_3(path, variables):
    """As MATLAB writes it: HDF5 behind a header, with the axes the other way round."""
    with h5py.File(path, "w", userblock_size=512) as store:

        def add(name, kind, data):
            store.create_dataset(name, data=data).attrs["MATLAB_class"] = np.bytes_(kind)
            return store[name].ref

        for name, value in variables.items():
            if sparse.issparse(value):
                group = store.create_group(name)
                group.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
                group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=value.shape[0])
            elif value.dtype == object:
                texts = [add(f"#refs#/{one}", "char", np.array([*map(ord, one)], "u2")[:, None]) for one in value]
                add(name, "cell", np.array([texts], h5py.ref_dtype))
            else:
                add(name, "double", np.atleast_2d(value).T)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("save", [scipy.io.savemat, as_version_7_3])
def test_matlab_files_with_their_times_ids_and_graph(tmp_path, save):
    path, datenum = tmp_path / "city.mat", 739_252 + np.arange(30) / 48
    graph = sparse.csc_array(np.eye(6) + np.eye(6, k=1) / 2)
    save(path, {"speed": VALUES, "time": datenum, "sensor_ids": np.array(samples.IDS, object), "W": graph})
    assert_holds(read(path), TABLE)
    assert edge_list(path).equals(samples.chain().assign(weight=0.5))

    save(path, {"speed": VALUES.T, "flow": VALUES.T})
    with pytest.raises(CitycastError, match=r"Pick one, as in '.*city.mat::"):
        read(path, **DATED)
    with pytest.raises(CitycastError, match="--axes sensor,time"):
        read(f"{path}::speed", **DATED)
    assert_array_equal(read(f"{path}::speed", axes="sensor,time", **DATED).values[..., 0], np.float32(VALUES))

    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(CitycastError, match="Cannot read"):
        read(path, **DATED)


def test_the_fields_of_a_struct(tmp_path):
    scipy.io.savemat(tmp_path / "s.mat", {"data": {"speed": VALUES, "title": "speeds"}})
    assert_array_equal(read(f"{tmp_path}/s.mat::data.speed", **DATED).values[..., 0], np.float32(VALUES))


def test_plain_hdf5_compressed_with_blosc_whose_days_have_numbered_steps(tmp_path):
    blosc, grid = pytest.importorskip("hdf5plugin").Blosc(), counts(48, 2, 4, 4)
    with h5py.File(tmp_path / "taxis.h5", "w") as store:
        store.create_dataset("data", data=grid, **blosc)
        store["date"] = np.array([f"201307{day:02}{step:02}" for day in (1, 3) for step in range(1, 25)], "S")
    readings = read(tmp_path / "taxis.h5")
    assert readings.times[[0, -1]].astype(str).tolist() == ["2013-07-01 00:00:00", "2013-07-03 23:00:00"]
    assert_array_equal(readings.values[48], grid[24].reshape(2, 16).T)


@pytest.mark.parametrize("printed", ["-03:30", "UTC-03:30", "pytz.FixedOffset(-210)", "tzoffset(None, -12600)"])
def test_parquet_with_a_fixed_offset_however_its_writer_printed_that(tmp_path, printed):
    table = pa.Table.from_pandas(TABLE.set_index(pd.DatetimeIndex(TABLE["time"], tz="-03:30")).drop(columns="time"))
    notes = table.schema.metadata[b"pandas"].replace(b'"-03:30"', f'"{printed}"'.encode())
    notes = notes.replace(b"datetime64[us]", f"datetime64[ns, {printed}]".encode())
    pyarrow.parquet.write_table(table.replace_schema_metadata({b"pandas": notes}), tmp_path / "r.parquet")
    assert read(tmp_path / "r.parquet").times[0].isoformat() == "2024-01-01T00:00:00-03:30"

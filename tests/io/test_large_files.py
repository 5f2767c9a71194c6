"""Files that are too large for memory, at a scale where a few thousand values are."""

import mmap
import os
import shutil
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from numpy.testing import assert_array_equal

import citycast.io.readings
import samples
from citycast import CitycastError
from citycast.core import spill
from citycast.core.notes import captured_warnings
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings, scan
from citycast.io.readings.targets import read_targets

COUNTS = samples.counts(steps=28 * 48)
WEEKS = [COUNTS[start : start + 7 * 48] for start in range(0, len(COUNTS), 7 * 48)]


def settled(*paths):
    for path in paths:
        os.utime(path, (time.time() - 60,) * 2)
    return paths[0]


def folder_of(folder, tables, ending="csv"):
    for index, table in enumerate(tables):
        getattr(table, f"to_{ending}")(folder / f"{index}.{ending}", index=False)
    settled(*folder.iterdir())
    return folder


def entries():
    return sorted((spill.cache_folder() / "readings").glob("*"))


@pytest.fixture
def parsed(monkeypatch):
    """Grows by one for each table that is parsed."""
    calls, parse = [], citycast.io.readings.read_file_readings
    monkeypatch.setattr(citycast.io.readings, "read_file_readings", lambda *given: calls.append(1) or parse(*given))
    return calls


def as_seen(source, **options):
    with captured_warnings() as warnings:
        found = read_targets(source, ReadOptions(**options))
    readings, places = found.readings, [one.cells.to_numpy().tolist() for one in found.places]
    grid = np.nan_to_num(readings.values, nan=-7).tolist(), readings.times.tolist(), readings.listed.tolist()
    return grid, readings.ids, readings.channels, found.layout, found.conclusions, places, warnings


def through_autumn(table):
    times = pd.date_range("2024-10-14", periods=len(table), freq="30min", tz="Europe/Paris")
    return table.assign(time=times.tz_localize(None))


LAYOUTS = {
    "wide": (WEEKS, "parquet", {}),
    "long, with places": ([samples.long(one).merge(samples.places()) for one in WEEKS], "csv", {}),
    "two targets": ([samples.speeds_and_flows()], "csv", {"value_col": ["speed", "flow"]}),
    "day first": ([one.assign(time=one["time"].dt.strftime("%d/%m/%Y %H:%M")) for one in WEEKS], "csv", {}),
    "an hour twice": ([through_autumn(COUNTS)], "csv", {"timezone": "Europe/Paris"}),
    "repeats": ([pd.concat([samples.long(COUNTS)] * 2)], "parquet", {"duplicates": "sum"}),
    "a code": ([COUNTS.assign(a=COUNTS["a"].mask(COUNTS.index % 9 == 0, 7777))], "csv", {}),
    "a total": ([COUNTS.assign(total=COUNTS[samples.IDS].sum(axis=1))], "csv", {}),
}


@pytest.mark.parametrize(("tables", "ending", "options"), LAYOUTS.values(), ids=LAYOUTS)
def test_large_files_read_as_small_ones_do_and_are_parsed_once(
    tables, ending, options, tmp_path, little_memory, parsed, monkeypatch
):
    expected = as_seen(folder_of(tmp_path, tables, ending), **options)
    assert not entries()
    little_memory(2000)
    monkeypatch.setattr(scan, "_WORTH_A_FILE", 1)
    assert as_seen(tmp_path, **options) == expected
    parsed.clear()
    assert [as_seen(tmp_path, **options) for _ in range(2)] == [expected] * 2
    assert not parsed
    assert isinstance(read_targets(tmp_path, ReadOptions(**options)).readings.values.base, mmap.mmap)


def test_an_archive_and_its_warnings_are_cached(tmp_path, little_memory, parsed):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.csv", COUNTS[samples.IDS].mask(COUNTS["a"] == 0).to_csv(index=False))
    little_memory(2000)
    path = settled(tmp_path / "all.zip")
    first, second = (as_seen(path, start="2024-01-01", freq="30min") for _ in range(2))
    assert first == second and "rows of empty cells" in second[-1][0] and len(parsed) == 1


def test_only_a_changed_file_is_parsed_again_even_with_its_old_size_and_time(tmp_path, little_memory, parsed):
    little_memory(2000)
    samples.read(folder_of(tmp_path, WEEKS))
    before, changed = (tmp_path / "1.csv").stat(), WEEKS[1].assign(a=WEEKS[1]["b"], b=WEEKS[1]["a"])
    changed.to_csv(tmp_path / "1.csv", index=False)
    os.utime(tmp_path / "1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    samples.assert_holds(samples.read(tmp_path), pd.concat([WEEKS[0], changed, *WEEKS[2:]]))
    assert (len(parsed), len(entries())) == (5, 4)


def test_other_options_parse_again_and_a_models_own_layout_does_not(tmp_path, little_memory, parsed):
    little_memory(2000)
    layout = read_readings(folder_of(tmp_path, map(samples.long, WEEKS))).layout
    layout = layout.model_copy(update={"freq": "30 min", "input_col": ()})
    samples.assert_holds(read_readings(tmp_path, remembered=layout).readings, COUNTS)
    assert len(parsed) == 4
    coded = read_readings(tmp_path, remembered=layout.model_copy(update={"missing": ("0",)})).readings
    assert not (coded.values == 0).any() and not (samples.read(tmp_path, missing="1").values == 1).any()


@pytest.mark.parametrize("kept", [0, 5, 5000, -3])
def test_a_damaged_entry_is_made_anew(tmp_path, little_memory, kept):
    little_memory(2000)
    samples.read(folder_of(tmp_path, WEEKS))
    entries()[0].write_bytes(entries()[0].read_bytes()[:kept])
    samples.assert_holds(samples.read(tmp_path), COUNTS)


def test_the_cache_is_private_and_forgets(tmp_path, little_memory):
    little_memory(2000)
    samples.read(folder_of(tmp_path, WEEKS))
    assert os.name != "posix" or not entries()[0].parent.stat().st_mode & 0o077
    (tmp_path / "3.csv").unlink()
    samples.read(tmp_path / "0.csv")
    assert len(entries()) == 3
    for entry in entries():
        os.utime(entry, (0, 0))
    samples.read(tmp_path / "0.csv")
    assert len(entries()) == 1


def test_reading_needs_no_cache_but_says_when_the_disk_is_full(tmp_path, little_memory, monkeypatch):
    little_memory(2000)
    monkeypatch.setenv("CITYCAST_CACHE", str(folder_of(tmp_path, WEEKS) / "0.csv" / "no folder"))
    samples.assert_holds(samples.read(tmp_path), COUNTS)
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(tmp_path)._replace(free=100))
    with pytest.raises(CitycastError, match="another folder in CITYCAST_CACHE"):
        samples.read(tmp_path)


def test_files_that_end_before_the_needed_span_are_left_out_whatever_their_names(tmp_path, little_memory):
    folder_of(tmp_path, WEEKS[::-1])
    samples.assert_holds(read_readings(tmp_path, last=pd.Timedelta(days=8)).readings, COUNTS)
    little_memory(2000)
    samples.assert_holds(read_readings(tmp_path, last=pd.Timedelta(days=8)).readings, pd.concat(WEEKS[2:]))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 400))
def test_blocks_and_bands_hold_every_value_once(little_memory, rows, columns, most):
    little_memory(most)
    values = np.arange(rows * columns * 2, dtype=np.float32).reshape(rows, columns, 2)
    assert_array_equal(spill.by_rows(lambda block: values[block] + 1, values), values + 1)
    bands = list(spill.column_bands(values))
    assert_array_equal(np.concatenate([own for _, own in bands], axis=1), values)
    assert_array_equal(np.concatenate([values[:, band] for band, _ in bands], axis=1), values)


def test_the_needed_span_may_be_centuries_as_a_daily_models_is(tmp_path, little_memory):
    folder_of(tmp_path, [one.assign(time=one["time"].dt.as_unit("ns")) for one in WEEKS], "parquet")
    little_memory(2000)
    samples.assert_holds(read_readings(tmp_path, last=240_000 * pd.Timedelta(days=1).as_unit("s")).readings, COUNTS)


def test_a_column_to_skip_may_be_only_in_files_that_are_left_out(tmp_path, little_memory):
    folder_of(tmp_path, [WEEKS[0].assign(gone=1), *WEEKS[1:]])
    little_memory(2000)
    found = read_readings(tmp_path, ReadOptions(skip_col=("gone",)), last=pd.Timedelta(days=8))
    samples.assert_holds(found.readings, pd.concat(WEEKS[2:]))


def test_rows_are_counted_on_the_models_clock_whatever_was_cached(tmp_path, little_memory):
    options = ReadOptions(start="2024-03-20", freq="30min")
    layout = read_readings(folder_of(tmp_path, [COUNTS[samples.IDS]]), options).layout
    layout = layout.model_copy(update={"freq": "30 min", "input_col": (), "timezone": "Europe/Paris"})
    expected = read_readings(tmp_path, options, layout).readings.times
    little_memory(2000)
    read_readings(tmp_path, options)
    assert read_readings(tmp_path, options, layout).readings.times.equals(expected)

"""The quick reader of plain posts, held to the general one."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import samples
from citycast.core.notes import captured_warnings
from citycast.forecasting.model_file import load_model
from citycast.forecasting.new_readings import read_as_given, read_as_written
from citycast.serve import bodies
from citycast.serve.plain_posts import PlainPosts
from services import saved

IDS = ["a", "s10", "s2", "773869", "007", "12.0", "Main St", "Süd/2", "I-5 (N)", "08:00", "loop_id", "x;y", "23", "-"]
LAYOUTS = {
    "wide": {},
    "long": {"id_col": ("station",), "value_col": "speed", "time_col": "stamp"},
    "zoned": {"timezone": "Europe/Paris", "missing": ("99",)},
    "one offset": {"timezone": "UTC+01:00", "decimal": ","},
    "end stamps": {"timezone": "Europe/Paris", "stamp": "end"},
}
TIMES = ["2024-01-13 00:00", "2024-03-31 02:30", "2024-10-27 02:00", "2024-10-27 12:30", "2024-07-01 23:59"]
SPELLINGS = ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M+02:00"]
NUMBERS = st.one_of(st.integers(-2, 100), st.floats(0, 1e4).map(lambda one: round(one, 3)), st.none())
ODD = st.sampled_from(["NA", "1e3", " 5", "1,5", 20240301, True, "x", '"7"', 10**30, "٣"])


@pytest.fixture(scope="module")
def readers(fitted, tmp_path_factory):
    """For each layout, the model and its quick reader."""
    model = load_model(saved(fitted, tmp_path_factory.mktemp("plain")), "cpu")
    target = replace(model.targets[0], preprocessor=replace(model.preprocessor, ids=tuple(IDS)))
    models = {
        name: replace(model, targets=(target,), layout=model.layout.model_copy(update=own))
        for name, own in LAYOUTS.items()
    }
    pairs = ((name, read) for name in models for read in (read_as_given, read_as_written))
    return {(name, read): (models[name], PlainPosts(models[name], read)) for name, read in pairs}


def body(rows, kind):
    lines = [",".join("" if cell is None else str(cell) for cell in row) for row in [rows[0], *map(dict.values, rows)]]
    return bodies.parse(("\n".join(lines) if kind == bodies.CSV else json.dumps(rows)).encode(), kind).readings


def assert_as_the_general_reader(model, read, source, found):
    with captured_warnings() as warnings:
        expected = read(model, source, freq="30min")
    np.testing.assert_array_equal(found.values, expected.values, strict=True)
    pd.testing.assert_index_equal(found.times, expected.times, check_freq=False)
    assert not warnings and found.listed.tolist() == expected.listed.tolist()
    assert replace(found, values=None, times=None, listed=None) == replace(
        expected, values=None, times=None, listed=None
    )


@settings(max_examples=150)
@given(
    st.sampled_from([(name, read) for name in LAYOUTS for read in (read_as_given, read_as_given, read_as_written)]),
    st.sampled_from([None, ("id", "time", "value"), ("station", "stamp", "speed")]),
    st.lists(st.tuples(st.sampled_from([*IDS, 773869, "new"]), NUMBERS | NUMBERS | NUMBERS), min_size=1, max_size=6),
    st.lists(ODD, max_size=1) | st.just([]),
    st.builds(lambda time, spelling: pd.Timestamp(time).strftime(spelling), *map(st.sampled_from, (TIMES, SPELLINGS))),
    st.sampled_from([bodies.CSV, bodies.JSON]),
)
def test_what_it_reads_is_what_the_general_reader_gives(readers, which, header, cells, odd, stamp, kind):
    (model, quick), cells = readers[which], [*cells[len(odd) :], *((cells[0][0], one) for one in odd)]
    if header:
        rows = [dict(zip(header, (name, stamp, value), strict=True)) for name, value in cells]
    else:
        rows = [{"time": stamp} | {str(name): value for name, value in cells}]
    if found := quick.quickly(source := body(rows, kind), freq="30min"):
        assert_as_the_general_reader(model, which[1], source, found)


@pytest.mark.parametrize("kind", [bodies.CSV, bodies.JSON])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_posts_are_read_quickly(readers, layout, kind):
    (model, quick), stamp = readers[layout, read_as_given], "2024-01-13 08:00"
    long = [{"id": name, "time": stamp, "value": 50.5 + at} for at, name in enumerate(IDS[:4])]
    for rows in (long, long[:1], *([[{"time": stamp, "s2": 99, "a": 3.5}]] if layout != "long" else [])):
        assert_as_the_general_reader(
            model, read_as_given, source := body(rows, kind), quick.quickly(source, freq="30min")
        )


def test_a_post_with_several_measures_is_read_quickly(tmp_path):
    table = samples.speeds_and_flows(4 * 48)
    model = load_model(saved(samples.fit(table, files={"value_col": ["speed", "flow"]}), tmp_path), "cpu")
    source = body([{"flow": 7, "time": "2024-01-05 08:00", "id": name, "speed": 51.5} for name in "ba"], bodies.CSV)
    assert_as_the_general_reader(
        model, read_as_given, source, PlainPosts(model, read_as_given).quickly(source, freq="30min")
    )

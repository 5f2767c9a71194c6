"""Every writer of text gives back the very values, whatever they are and however they are cut."""

import csv
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from citycast.io.output import write_table
from citycast.io.writers import texts

WORDS = ["a,b", 'say "x"', "two\nlines", "back\rthere", " spaced ", "<v>&amp;", "Münster 東", "_x0041_", "\x01", "007"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(texts.worded, "__defaults__", (7,))


@pytest.fixture(params=range(3))
def table(request):
    random, rows = np.random.default_rng(request.param), 200
    any_bits = random.integers(2**32, size=rows, dtype=np.uint32).view(np.float32)
    columns = {
        "id, quoted": random.choice(WORDS, rows),
        "single": np.where(np.isfinite(any_bits), any_bits, np.float32(0)),
        "double": random.choice([np.nan, 0, 10, 100.05, -0.5, 1e-7, 1e22, 1 / 3], rows),
        "whole": random.integers(-100, 100, rows) * 10,
        "optional": pd.array(random.choice([None, 3, 20], rows), "Int64"),
        "open": random.random(rows) < 0.5,
    }
    return pd.DataFrame(columns)


def written(table, path):
    write_table([table[:0], table[:33], table[33:34], table[34:]], path)
    return path


def assert_same(rows, table):
    """The rows begin with the header."""
    assert list(rows[0]) == list(table)
    found = pd.DataFrame(rows[1:], columns=table.columns).replace({"": None, "true": True, "false": False})
    numbers = found.astype(dict.fromkeys(["single", "double", "optional"], float))
    pd.testing.assert_frame_equal(numbers.astype(table.dtypes), table, check_exact=True)


def test_csv(table, tmp_path):
    with written(table, tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        assert_same(rows := list(csv.reader(file)), table)
    assert {"0", "10", "100.05", ""} < {row[2] for row in rows}


@pytest.mark.parametrize("ending", ["json", "jsonl"])
def test_json(table, tmp_path, ending):
    text = written(table, tmp_path / f"t.{ending}").read_bytes()
    records = json.loads(text) if ending == "json" else list(map(json.loads, text.splitlines()))
    assert_same([list(records[0]), *(list(one.values()) for one in records)], table)
    assert {type(one["double"]) for one in records} == {float, type(None)}


def test_excel(table, tmp_path):
    path = written(table, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert_same([[unescape(one) if isinstance(one, str) else one for one in row] for row in sheet.values], table)
    assert sheet.auto_filter.ref == "A1:F201" and (sheet["A2"].number_format, sheet["B2"].number_format) == (
        "@",
        "General",
    )
    with zipfile.ZipFile(path) as book:
        assert b'<dimension ref="A1:F201"' in book.read("xl/worksheets/sheet1.xml")


def test_only_csv_holds_an_infinite_number(tmp_path):
    table = pd.DataFrame({"id": ["a", None], "value": [np.inf, 2]})
    for ending in ("csv", "jsonl", "xlsx"):
        write_table([table], tmp_path / f"t.{ending}")
    assert (tmp_path / "t.csv").read_text() == "id,value\na,inf\n,2\n"
    assert (tmp_path / "t.jsonl").read_text() == '{"id":"a","value":null}\n{"id":null,"value":2.0}\n'
    assert list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)[1:] == [("a", None), (None, 2)]

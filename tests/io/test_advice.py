"""A refusal shows how the table was seen, and the flags that it names read the table."""

import gzip
import re
import shlex
import sqlite3

import numpy as np
import pytest

from citycast import CitycastError
from citycast.io.options import ReadOptions
from samples import read, write

_FLAG = r"""--[a-z-]+(?:[ =](?:'[^']*'|(?!--|or |if |to |takes )[\w.,/:+-]*[\w,]))?"""


def hours(header, *rows):
    """A table with these rows at each of six hours, which stand in for {h}."""
    return "\n".join([header, *(row.format(h=hour) for hour in range(6) for row in rows)]) + "\n"


def advice_in(message):
    """Each run of flags in a message that leaves no value open, as settings."""
    message = re.sub(r"[.,;](?= |$)", " |", re.sub(r"--decimal ([.,])", r"--decimal '\1'", message))
    for run in re.findall(rf"{_FLAG}(?: {_FLAG})*", message):
        settings = {}
        for flag, *value in (shlex.split(one.replace("=", " ", 1)) for one in re.findall(_FLAG, run)):
            name = flag[2:].replace("-", "_")
            is_repeatable = name in ("id_col", "skip_col")
            settings[name] = [*settings.get(name, []), *value] if is_repeatable else value[0] if value else True
        is_open = any(value in (True, []) for name, value in settings.items() if name not in ("wide", "no_header"))
        if not is_open and set(settings) <= set(ReadOptions.model_fields):
            yield settings


AT = "2024-03-04 0{h}:00"


@pytest.mark.parametrize(
    ("text", "given", "totals"),
    [
        (hours("a,b", "1,2"), {}, [18]),
        (hours("time,a", "{h},2"), {}, [12]),
        (hours("time,a", "0{h}:00,2"), {}, [12]),
        (hours("hour,a", "{h},2"), {}, [12]),
        (hours("", f"{AT},2,3").lstrip(), {}, [30]),
        (hours("when,a", "04|03|2024 0{h}:00,2"), {}, [12]),
        (hours("time,a", "04032024 0{h}00,2"), {}, [12]),
        (hours("time,a", "2024年3月4日 {h}時,2"), {}, [12]),
        (hours("time,a", "2024_03_04 0{h}:00,2"), {"time_format": "%Y|%m|%d"}, [12]),
        (hours("time,a", "04/03/2024 0{h}:00,2"), {}, [12, 12]),
        (hours("time,a", "04-03-04 0{h}:00,2"), {}, [12, 12, 12]),
        (hours("made,sent,a", "2024031{h},2024032{h},2"), {}, [12]),
        (hours("time,flow,speed", f"{AT},2,50"), {}, [12, 312]),
        (hours("time,site_id,street,cars,bikes", f"{AT},1,High,2,3", f"{AT},2,Low,2,3"), {}, [24, 60]),
        (hours("time,id,flow", f"{AT},x,2", f"{AT},x,3"), {}, [30, 18, 0]),
        (hours("time;a", f"{AT};1,500"), {}, [9, 9000]),
        (hours("time,a", f'{AT},"1,5"'), {}, [9]),
        (hours("time,a", f"{AT},2") + "2024-03-04 06:00,offline\n", {}, [12]),
        (hours("time,a", f"{AT},2") + "2024-03-04 06:25,2\n", {}, [14]),
        (hours("time,a", "2024-03-31 0{h}:00,2"), {"timezone": "Europe/Paris"}, [12]),
        (hours("time,id,flow", "2024-03-04 0{h}:00,7,2") + "2024-03-04 06:00,07,2\n", {}, [14]),
        ("date,time,a\n" + "".join(f"2024-03-04,{hour % 24:02}:00,2\n" for hour in range(6, 30)), {}, [48, 48]),
        (hours("date," + ",".join(map(str, range(24))), "2024-03-1{h}" + ",1" * 24), {}, [144, 144]),
    ],
)
def test_each_flag_that_a_refusal_spells_out_reads_the_table(tmp_path, text, given, totals):
    path = write(tmp_path / "r.csv", text)
    with pytest.raises(CitycastError) as refusal:
        read(path, **given)
    assert f"How {path} was seen" in refusal.value.__notes__[0]
    advice = [one for one in advice_in(str(refusal.value)) if "stamp" not in one]
    assert [np.nansum(read(path, **given | one).values[..., 0]) for one in advice] == totals


def test_a_refusal_shows_the_roles_and_the_first_rows(tmp_path, cli):
    text = hours("time;id;flow;temp;note", f"{AT};x;2;9;\x1b[2Jok", f"{AT};x;3;9;")
    status, _, errors = cli("inspect", write(tmp_path / "r.csv", text))
    lines = [line.split() for line in errors.splitlines()[1:7]]
    assert status == 1
    assert "cut at semicolons" in errors
    assert lines[2:] == [
        ["id", "id", "x", "x", "x"],
        ["flow", "value", "2", "3", "2"],
        ["temp", "input", "9", "9", "9"],
        ["note", "not", "used", r"\x1b[2Jok", r"\x1b[2Jok"],
    ]


def test_among_several_files_the_one_at_fault_is_shown(tmp_path):
    write(tmp_path / "a.csv", hours("time,x", f"{AT},1"))
    write(tmp_path / "b.csv", hours("time,z", f"{AT},1") + "2024-02-30 00:00,1\n")
    with pytest.raises(CitycastError) as refusal:
        read(tmp_path)
    assert "b.csv was seen" in refusal.value.__notes__[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\n", "is a PDF"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "is an image"),
        (gzip.compress(b"time,a\n"), "ending .csv.gz"),
        (b"II*\0" + bytes(range(256)) * 9, "is not text"),
    ],
)
def test_a_binary_file_is_not_asked_for_its_encoding(tmp_path, content, message):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(CitycastError, match=message) as refusal:
        read(tmp_path / "r.csv")
    assert "encoding" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_database_under_another_name_is_told_its_ending(tmp_path):
    database = sqlite3.connect(tmp_path / "r.bak")
    database.executescript("create table r as select '2024-03-04' time, 2 a union select '2024-03-05', 3")
    database.close()
    with pytest.raises(CitycastError, match=r"a SQLite database.*ending \.sqlite"):
        read(tmp_path / "r.bak")
    assert read((tmp_path / "r.bak").rename(tmp_path / "r.sqlite")).values.sum() == 5

"""One table, written in the many ways in which people save one."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import samples
from citycast import CitycastError
from citycast.io.formats import delimited
from citycast.io.readings import read_readings
from samples import assert_holds, read, write

IDS = ["007", "12", "Straße, Nord", "café", "s2", 'the "bend"']
STAMPS = {
    "iso": lambda t: [f"{t:%Y-%m-%d %H:%M:%S}"],
    "iso with T": lambda t: [f"{t:%Y-%m-%dT%H:%M}"],
    "day first": lambda t: [f"{t:%d/%m/%Y %H:%M}"],
    "dotted": lambda t: [f"{t.day}.{t.month}.{t.year} {t.hour}:{t:%M}"],
    "american": lambda t: [f"{t:%m/%d/%y %I:%M %p}"],
    "named": lambda t: [f"{t:%a, %d %b %Y %H:%M}"],
    "spreadsheet": lambda t: [f"{t:%d-%b-%y %H:%M}"],
    "compact": lambda t: [f"{t:%Y%m%d%H%M}"],
    "serial": lambda t: [repr((t - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))],
    "two columns": lambda t: [f"{t:%d/%m/%Y}", f"{t:%H:%M}"],
    "midnight and clock": lambda t: [f"{t:%Y-%m-%d} 00:00:00", f"{t:%I:%M:%S %p}"],
    "range": lambda t: [f"{t:%Y-%m-%d}", f"{t:%H:%M}-{t + pd.Timedelta('30min'):%H:%M}"],
    "fields": lambda t: [t.year, t.month, t.day, t.hour, t.minute],
    "up to 24:00": lambda t: [f"{t:%Y-%m-%d} {t.hour + t.minute // 30:02}:{(t.minute + 30) % 60:02}"],
    "last minute": lambda t: [f"{t + pd.Timedelta('29min'):%Y-%m-%d %H:%M}"],
    "last second": lambda t: [f"{t + pd.Timedelta('1799s'):%Y-%m-%d %H:%M:%S}"],
}
TIME_NAMES = {1: ["time"], 2: ["date", "time"], 5: ["year", "month", "day", "hour", "minute"]}


def sample(seed):
    random = np.random.default_rng(seed)
    values = np.where(random.random((48, 6)) < 0.1, np.nan, random.uniform(1, 99, (48, 6)).round(1))
    return samples.wide(values, IDS, start="2024-01-13")


def as_rows(table, layout, stamp, random):
    """The header and the rows, with numbers still as numbers."""
    times, values = table["time"], table[IDS].to_numpy().tolist()
    names = TIME_NAMES[len(stamp(times[0]))]
    if layout == "wide":
        return [*names, *IDS], [[*stamp(time), *row] for time, row in zip(times, values, strict=True)]
    if layout == "long":
        rows = [
            [name, *stamp(time), row[at]]
            for time, row in zip(times, values, strict=True)
            for at, name in enumerate(IDS)
        ]
        return ["sensor id", *names, "speed"], [rows[at] for at in random.permutation(len(rows))]
    if layout == "by sensor":
        return ["id", *(f"{time:%d/%m/%Y %H:%M}" for time in times)], [[name, *table[name]] for name in IDS]
    slots = [f"V{slot:02}" for slot in range(48)] if layout == "numbered day" else [f"{time:%H:%M}" for time in times]
    return ["site", "date", *slots], [[name, "13/01/2024", *table[name]] for name in IDS]


LAYOUTS = st.sampled_from(["wide", "long", "wide", "long", "by sensor", "numbered day", "clock day"])


@settings(max_examples=300)
@given(
    seed=st.integers(0, 999),
    layout=LAYOUTS,
    stamp=st.sampled_from(list(STAMPS)),
    separator=st.sampled_from([",", ";", "\t", "|"]),
    decimal_comma=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    blank=st.sampled_from(["", "NaN", "n/a"]),
    habits=st.sets(
        st.sampled_from(["title", "padded title", "blank rows", "shouting", "footer", "spare column", "trim"])
    ),
    block=st.sampled_from([4096, delimited.BLOCK_BYTES]),
)
def test_any_text_dialect_gives_the_same_readings(
    tmp_path_factory, seed, layout, stamp, separator, decimal_comma, ending, encoding, quoting, blank, habits, block
):
    table, random = sample(seed), np.random.default_rng(seed)
    header, rows = as_rows(table, layout, STAMPS[stamp], random)
    mark = "," if decimal_comma and separator != "," else "."
    rows = [
        [blank if c != c else str(c).replace(".", mark) if isinstance(c, float) else c for c in row] for row in rows
    ]
    if "shouting" in habits:
        header = [name if name in IDS else f" {name.upper()} " for name in header]
    above = [["Counts"], ["Site", "Main St", "north"], []] * ("title" in habits)
    above += [["Exported: 2024-02-01"] + [""] * (len(header) - 1)] * ("padded title" in habits)
    if "blank rows" in habits:
        rows[3:3] = [[], [""] * len(header)]
    if "trim" in habits:
        rows = [row[:-1] if row and row[-1] == "" else row for row in rows]
    if "footer" in habits and layout != "by sensor":
        rows += [
            ["Total" if name.strip().lower() in ("time", "date", "year") else 5 for name in header],
            ["Source: DOT"],
        ]
    if "spare column" in habits:
        header, rows = [*header, ""], [[*row, ""] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows([*above, header, *rows])
    path = tmp_path_factory.mktemp("dialect") / "readings.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block)
        patch.setattr(delimited, "_BYTES_A_COLUMN", 0)
        assert_holds(read(path), table)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell != cell else cell for cell in row])
    book.save(path)
    return path


@given(
    seed=st.integers(0, 999),
    layout=LAYOUTS,
    stamp=st.sampled_from([lambda t: [t], lambda t: [t.date(), t.time()], STAMPS["day first"]]),
    indent=st.integers(0, 2),
    title=st.booleans(),
)
def test_any_workbook_gives_the_same_readings(tmp_path_factory, seed, layout, stamp, indent, title):
    table = sample(seed)
    header, rows = as_rows(table, layout, stamp, np.random.default_rng(seed))
    rows = [["Speeds"], []] * title + [[None] * indent + row for row in (header, *rows)]
    assert_holds(read(workbook(tmp_path_factory.mktemp("book") / "r.xlsx", data=rows)), table)


def test_sheets_are_read_together_and_one_can_be_picked(tmp_path, capsys):
    table = sample(0)
    header, rows = as_rows(table, "wide", lambda t: [t], None)
    path = workbook(tmp_path / "r.xlsx", notes=[["Made by hand"]], am=[header, *rows[:24]], pm=[header, *rows[24:]])
    assert_holds(read(path), table)
    assert "r.xlsx::notes" in capsys.readouterr().err
    assert_holds(read(f"{path}::pm"), table.iloc[24:])
    with pytest.raises(CitycastError, match="The workbook has 'Sheet', 'notes'"):
        read(f"{path}::night")
    other = [[row[0], *[1] * 6] for row in rows]
    with pytest.raises(CitycastError, match=r"r\.xlsx::flow, row 2: .*two readings.*FILE::NAME"):
        read(workbook(path, speed=[header, *rows], flow=[header, *other]))


def test_another_code_page_is_named_by_a_flag(tmp_path):
    (tmp_path / "r.csv").write_bytes("time,Мост\n2024-01-01,1\n2024-01-02,2\n".encode("cp1251"))
    assert read(tmp_path / "r.csv", encoding="cp1251").ids == ("Мост",)
    with pytest.raises(CitycastError, match="--encoding"):
        read(tmp_path / "r.csv", encoding="utf-8")


def test_units_totals_and_joined_exports_are_not_readings(tmp_path):
    text = "time,a,b\n,mph,mph\n2024-01-01 00:00,1,2\nTotal,1,2\ntime,a,b\n2024-01-01 00:30,3,4\n(2 rows)\n"
    assert_holds(read(write(tmp_path / "r.csv", text)), samples.wide([[1, 2], [3, 4]], "ab"))


def test_spaces_after_the_last_separator_are_no_cell(tmp_path):
    text = "time; a\n2024-01-01 00:00; 1; \n2024-01-01 00:30; 3; \n"
    assert_holds(read(write(tmp_path / "r.csv", text)), samples.wide([1, 3], "a"))


def test_exact_repeats_count_once(capsys):
    table = samples.speeds(steps=30)
    for layout in (table, samples.long(table)):
        assert_holds(read(pd.concat([layout, layout.iloc[:2]], ignore_index=True)), table)
        assert "exact repeats" in capsys.readouterr().err


def test_a_direction_or_a_lane_joins_the_id_where_it_must():
    rows = (
        samples.long(samples.speeds(["N", "S"], steps=5)).rename(columns={"id": "direction"}).assign(site="7", lane=1)
    )
    assert read(rows).ids == ("7/N", "7/S")


@pytest.mark.parametrize(
    "names",
    [
        [
            f"{hour % 12 or 12}:00-{(hour + 1) % 12 or 12}:00{'AM' if (hour + 1) % 24 < 12 else 'PM'}"
            for hour in range(24)
        ],
        [f"{hour:02}:00" for hour in range(1, 25)],
        [f"{hour % 24:02}:00" for hour in range(1, 25)],
        [f"Hour {hour}" for hour in range(1, 25)],
    ],
)
def test_the_hours_of_a_row_for_each_day(names):
    days = pd.DataFrame(np.arange(48).reshape(2, 24), columns=names).assign(date=["2024-01-01", "2024-01-02"], id="a")
    assert_holds(read(days), samples.wide(np.arange(48), "a", "1h"))


def test_a_daily_table_of_24_numbered_sensors_stays_wide():
    table = samples.wide(np.ones((3, 24)), [f"s{index}" for index in range(1, 25)], "1D")
    assert_holds(read(table), table)


@pytest.mark.parametrize(("separator", "group"), [(",", ","), (";", "."), (";", " "), ("\t", "'"), ("\t", "\u202f")])
def test_counts_with_grouped_thousands(tmp_path, separator, group):
    table = samples.counts(peak=3000, steps=48)
    grouped = table.set_index("time").map(lambda count: f"{count:,.0f}".replace(",", group))
    grouped.to_csv(tmp_path / "r.csv", sep=separator)
    assert_holds(read(tmp_path / "r.csv"), table)


HOURS = samples.wide(np.arange(48.0), ["volume"], "1h", "2024-03-13")
ONE_HOUR = pd.Timedelta("1h")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,End Time", lambda t: f"{t:%Y-%m-%d},{t + ONE_HOUR:%H:%M}"),
        ("Date,From,To", lambda t: f"{t:%Y-%m-%d},{t:%H:%M},{t + ONE_HOUR:%H:%M}"),
        ("Start Time,End Time", lambda t: f"{t},{t + ONE_HOUR}"),
        ("Date,Time", lambda t: f"{t:%Y-%m-%d} 00:00:00,1899-12-30 {t:%H:%M:%S}"),
        ("Date,Time", lambda t: f"{t:%Y-%m-%d},{100 * t.hour}"),
        ("Date,Time", lambda t: f"{t:%Y-%m-%d},{t:%I:%M %p} - {t + ONE_HOUR:%I:%M %p}"),
        ("Date,Time", lambda t: f"{t:%Y-%m-%d}" * (t.hour == 0) + f",{t:%H.%M}"),
        ("Date,Time,AM/PM", lambda t: f"{t:%Y-%m-%d,%I:%M,%p}"),
        ("Interval", lambda t: f"{t:%Y-%m-%d %H:%M}-{t + ONE_HOUR:%H:%M}"),
        ("Zählstelle,Hauptstraße\nRichtung,Nord\n\nZeit", lambda t: f"{t:%d.%m.%Y %H:%M}"),
        ("ID,time", lambda t: f"{24 * t.day + t.hour},{t}"),
    ],
)
def test_the_habits_of_counter_software(tmp_path, header, row):
    text = "".join(f"{row(time)},{volume}\n" for time, volume in HOURS.itertuples(index=False))
    assert_holds(read(write(tmp_path / "r.csv", f"{header},volume\n{text}")), HOURS)


@pytest.mark.parametrize("separator", ",\t")
def test_three_decimals_beside_counts_are_not_thousands(tmp_path, separator):
    table = samples.wide(np.c_[np.linspace(50.001, 97.048, 48).round(3), np.arange(200, 248)], "ab")
    table.loc[3, "a"] = np.nan
    table.to_csv(tmp_path / "r.csv", sep=separator, index=False, na_rep="-", float_format="%g")
    assert_holds(read(tmp_path / "r.csv"), table)


def test_an_empty_row_is_a_step_where_rows_are_counted(tmp_path):
    readings = read(write(tmp_path / "r.csv", "a,b\n1,2\n,\n3,4\n,\n"), start="2024-01-01", freq="30min")
    assert_holds(readings, samples.wide([[1, 2], [np.nan] * 2, [3, 4]], "ab"))


def test_one_repeated_row_makes_no_id_of_a_remark():
    assert_holds(read(pd.concat([HOURS.assign(weather="dry"), HOURS.head(1).assign(weather="wet")])), HOURS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,date,11:00,12:00,1:00,2:00\na,2024-01-01,1,2,3,4\n", "'1:00' follows '12:00'"),
        ("time,a\n24/03/13,1\n24/03/14,2\n", "--date-order ymd"),
        ("time,a\n2024-11-03,1\n2024-12-03,1\n13/03/2024,2\n", "seems to have swapped"),
        ('time,a,note\n2024-01-01,1,"x\n2024-01-02,1,\n2024-01-03,1,"y\n', "quote that is not closed"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(tmp_path, text, message):
    with pytest.raises(CitycastError, match=message):
        read(write(tmp_path / "r.csv", text))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_a_short_and_very_wide_table(tmp_path, separator, decimal):
    table = samples.speeds([f"s{index}" for index in range(60)], steps=6)
    table.loc[2, "s7"], table["s9"] = None, float("nan")
    table.to_csv(tmp_path / "t.csv", index=False, sep=separator, decimal=decimal)
    samples.assert_holds(samples.read(tmp_path / "t.csv"), table)
    table.astype({"s3": object}).assign(s3=[1, 2, "x", 4, 5, 6]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(CitycastError, match="line 4, column 's3'"):
        samples.read(tmp_path / "t.csv")


@pytest.mark.parametrize(("separator", "mark"), [("\t", "."), (";", "."), (";", ","), (",", ",")])
def test_a_batch_groups_its_thousands_as_the_training_file_did(tmp_path, separator, mark):
    counts = range(900, 1140, 10)
    table = pd.DataFrame({"time": pd.date_range("2024-03-04", periods=len(counts), freq="h")})
    table["a"] = [f"{count:,}".replace(",", mark) for count in counts]
    table.to_csv(path := tmp_path / "r.csv", sep=separator, index=False)
    layout = read_readings(path).layout
    table.tail(2).to_csv(path, sep=separator, index=False)
    assert read_readings(path, remembered=layout).readings.values.ravel().tolist() == [1120, 1130]

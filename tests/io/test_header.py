"""Which row is the header, where rows of data or titles look like one."""

import pytest

from citycast.io.formats.header import find_header


def header_of(*lines):
    return find_header([line.split(",") for line in lines])


@pytest.mark.parametrize("name", ["time", "DS", "Date"])
@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize(
    ("header", "row", "others"),
    [
        ("id,latitude,longitude", "{},50.1,8.1", ["a", "b"]),
        ("id,latitude,longitude", "{},50.1,8.1", ["773869", "767541"]),
        ("source,target,weight", "a,{},0.5", ["s1", "s2"]),
        ("group,id", "north,{}", ["s1", "s2"]),
    ],
)
def test_an_id_that_is_named_like_a_time_makes_no_header(name, at, header, row, others):
    assert header_of(header, *map(row.format, [*others[:at], name, *others[at:]])) == 0


@pytest.mark.parametrize("row", ["a,50.1,8.1,", "a,50.1,8.1,unknown", "a,b,c,", "a,b,c,4 March 2024"])
def test_a_row_that_lacks_its_date_is_no_header(row):
    assert header_of("id,lat,lon,installed", row, "b,50.2,8.2,2020-01-01", "c,50.3,8.3,2021-01-01") == 0


@pytest.mark.parametrize("header", ["time,a,b", "time,101,102"])
@pytest.mark.parametrize(
    "time", ["2024-03-04", "2024-03", "08:00", "4 March 2024", "04MAR2024", "Mar 4 2024", "1709510400", "45355.25"]
)
def test_a_time_s_name_over_times_is_the_header_under_any_title(header, time):
    assert header_of("Report,Counts,March", header, f"{time},1,2", f"{time},3,4") == 1

"""Tables that a caller has worked on before ``write_table`` gets them."""

import pandas as pd
import pytest

import samples
from citycast import CitycastError, write_table

TIMES = pd.date_range("2024-10-27 02:00+01:00", periods=2, freq="h")
TABLE = pd.DataFrame({"id": ["007", "b"], "time": TIMES, "value": pd.array([61.3, None], "Float32")})
ODD = TABLE.convert_dtypes(dtype_backend="pyarrow").assign(
    id=TABLE["id"].astype(object),
    day=TIMES.date,
    late=TIMES - TIMES[0],
    open=[True, None],
    lane=pd.Categorical([1, 2]),
    remark=[5, "=A1"],
)


def test_columns_of_any_type(tmp_path):
    write_table(ODD.rename(columns={"lane": 7}), path := tmp_path / "t.csv")
    assert path.read_text().splitlines() == [
        "id,time,value,day,late,open,7,remark",
        "007,2024-10-27T02:00:00+01:00,61.3,2024-10-27,0 days 00:00:00,true,1,5",
        "b,2024-10-27T03:00:00+01:00,,2024-10-27,0 days 01:00:00,,2,'=A1",
    ]


@pytest.mark.parametrize("ending", ["xlsx", "json", "gpkg", "sqlite"])
def test_every_format_takes_them(tmp_path, ending):
    pytest.importorskip("pyogrio")
    write_table(ODD, path := tmp_path / f"t.{ending}", locations=samples.places(["007", "b"]))
    if ending == "xlsx":
        found = pd.read_excel(path, dtype=object, engine="openpyxl")
    else:
        found = (
            pd.read_json(path, dtype=False)
            if ending == "json"
            else pd.read_sql("SELECT * FROM forecast", f"sqlite:///{path}")
        )
    assert found.loc[0, ["id", "day", "lane", "remark"]].tolist() == ["007", "2024-10-27", 1, "5"]
    assert found["value"][0] == 61.3


def test_an_index_and_the_order_of_a_chunks_columns_change_nothing(tmp_path):
    write_table(TABLE[["time", "id", "value"]], plain := tmp_path / "plain.csv")
    later = TABLE[1:].set_index(["id", "time"])
    write_table([TABLE[:1].set_index("time").rename_axis(None), later], path := tmp_path / "t.csv")
    assert path.read_text() == plain.read_text()


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "no table"),
        ([TABLE, TABLE[["id"]]], "Only some chunks"),
        ([TABLE[["id", "id"]]], "several columns"),
        ([TABLE, TABLE.assign(time=TIMES.tz_localize(None))], "time zone"),
    ],
)
def test_chunks_that_make_no_table_leave_the_earlier_file(tmp_path, chunks, cause):
    path = samples.write(tmp_path / "t.csv", "earlier")
    with pytest.raises(CitycastError, match=cause):
        write_table(iter(chunks), path)
    assert (tmp_path / "t.csv").read_text() == "earlier"

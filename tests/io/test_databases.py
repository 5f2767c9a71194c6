import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import postgres
import samples
from citycast import CitycastError, Forecaster, write_table
from citycast.core.errors import without_passwords
from citycast.io.databases import Database, reading
from citycast.io.locations import read_locations
from citycast.io.readings.file_readings import NotReadingsError
from samples import assert_holds, read

sql = pytest.importorskip("sqlalchemy")
TABLE = samples.speeds(steps=96)


@pytest.fixture(scope="module")
def server():
    with postgres.server() as url:
        yield url


def run(url, statement):
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return list(map(tuple, result)) if result.returns_rows else None


def store(url, name, table, **options):
    table.to_sql(name, sql.create_engine(url, poolclass=sql.NullPool), index=False, **options)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """A database with one table, of speeds."""
    if request.param == "sqlite":
        address = f"sqlite:///{tmp_path}/my city #1.sqlite"
    else:
        run(address := request.getfixturevalue("server"), "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    store(address, "speeds", samples.long(TABLE, "speed"))
    return address


def rows(cutoff="2024-01-01", forecast=61.3):
    times = pd.date_range(cutoff, periods=3, freq="1h", tz="Europe/Paris")
    columns = {"id": ["007", "'); DROP TABLE speeds; --"], "cutoff": times[0], "time": times[1:], "step": [1, 2]}
    return pd.DataFrame(columns | {"forecast": np.float32(forecast), "q0.1": np.float32([1, np.nan])})


def test_a_query_a_named_table_and_the_only_table_are_readings(url, monkeypatch):
    monkeypatch.setattr(reading, "_CELLS_AT_ONCE", 1)
    assert_holds(read(url), TABLE)
    store(url, 'my "wide" %s', TABLE)
    assert_holds(read(f'{url}::my "wide" %s'), TABLE)
    chosen = "SELECT time, id, speed FROM speeds WHERE id LIKE 's%' AND id <> ':a';"
    assert_holds(read(url, query=chosen), TABLE[["time", "s2", "s10"]])
    with pytest.raises(CitycastError, match=r"the tables .*'speeds'.*--query"):
        read(url)
    with pytest.raises(CitycastError, match=r"no table 'sped'.*'speeds'"):
        read(f"{url}::sped")
    with pytest.raises(NotReadingsError):
        read(url, query="SELECT * FROM speeds WHERE speed < 0")


def test_a_result_comes_in_pieces(url, monkeypatch):
    monkeypatch.setattr(reading, "_CELLS_AT_ONCE", 1)
    query = "SELECT a.speed FROM speeds a, speeds b WHERE b.id = :id AND a.id = :id"
    assert [len(one) for one in reading.frames(Database.at(url), query, {"id": "a"})] == [4096, 4096, 1024]


def test_a_slow_query_is_stopped_at_its_limit(url):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    with pytest.raises(CitycastError, match=r"interrupted|timeout"):
        list(reading.frames(Database.at(url), endless, seconds=0.05))


def test_reading_changes_and_makes_nothing(url, tmp_path):
    for query in [
        "DELETE FROM speeds RETURNING *",
        "DROP TABLE speeds",
        "SELECT 1; COMMIT; DELETE FROM speeds",
        "WITH gone AS (DELETE FROM speeds RETURNING *) SELECT * FROM gone",
        f"ATTACH '{tmp_path}/other.db' AS other",
    ]:
        with pytest.raises(CitycastError, match="Cannot read"):
            read(url, query=query)
    with pytest.raises(CitycastError, match="no file"):
        read(f"sqlite:///{tmp_path}/other.db", query="SELECT 1")
    assert_holds(read(url), TABLE)
    assert not (tmp_path / "other.db").exists()


def test_the_types_of_postgresql(server):
    query = """SELECT t AS time, n::int AS id, (n * 1.5)::numeric(6, 2) AS speed
        FROM generate_series('2024-10-26 22:00Z'::timestamptz, '2024-10-27 04:00Z', '1h') t, generate_series(1, 2) n"""
    readings = read(server.replace("postgresql:", "postgres:"), query=query)
    assert readings.times.strftime("%H%z").tolist()[2:4] == ["02+0200", "02+0100"]
    assert readings.ids == ("1", "2") and (readings.values[..., 0] == [1.5, 3]).all()
    daily = read(server, query="SELECT DATE '2024-01-01' + n AS day, n * n AS count FROM generate_series(0, 9) n")
    assert daily.step == pd.Timedelta("1D") and daily.values.sum() == 285


def test_other_tables_come_from_a_database_too(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "city.db")) as connection:
        samples.places().to_sql("places", connection, index=False)
        TABLE.to_sql("speeds", connection, index=False)
    assert read_locations(f"{path}::places").points[1].tolist() == [34.01, -117.99]
    with pytest.raises(CitycastError, match="--query needs a database"):
        read(TABLE, query="SELECT 1")


def test_a_nightly_job_adds_its_rows_and_a_repeat_takes_their_place(url):
    out, name = f'{url}::My "table" 100%', '"My ""table"" 100%"'
    write_table(rows(), out)
    run(url, f"ALTER TABLE {name} ADD remark TEXT")
    run(url, f"UPDATE {name} SET remark = 'seen'")
    write_table(rows("2024-01-02", 5), out)
    write_table(rows(forecast=7.1), out)
    found = run(url, f'SELECT id, forecast, "q0.1", remark FROM {name} ORDER BY time')
    assert [row[0] for row in found] == 2 * rows()["id"].tolist()
    assert [row[1:] for row in found] == [(7.1, 1, "seen"), (7.1, None, "seen"), (5, 1, None), (5, None, None)]
    assert pd.Timestamp(run(url, f"SELECT min(time) FROM {name}")[0][0]) == rows()["time"][0]
    for other, cause in ((rows().drop(columns="q0.1"), "also has 'q0.1'"), (rows().assign(more=1), "no column 'more'")):
        with pytest.raises(CitycastError, match=cause):
            write_table(other, out)


def test_a_table_of_the_users_loses_nothing(url, capsys):
    with pytest.raises(CitycastError, match="has no column 'cutoff'"):
        write_table(rows(), f"{url}::speeds")
    assert_holds(read(url), TABLE)
    store(url, "mine", pd.DataFrame({"id": ["a", "b"], "value": [1.0, 2.0]}))
    write_table(pd.DataFrame({"id": ["b", "c"], "value": [9.0, 3.0]}), f"{url}::mine")
    assert run(url, "SELECT * FROM mine ORDER BY id") == [("a", 1), ("b", 2), ("c", 3)]
    assert "already had 1 row" in capsys.readouterr().err


def test_edges_take_the_place_of_the_whole_graph(url):
    for ids in (["a", "b", "c"], ["a", "c"]):
        write_table(samples.chain(ids), f"{url}::edges")
    assert run(url, "SELECT * FROM edges") == [("a", "c", 1)]


def test_a_column_named_source_does_not_make_forecasts_a_graph(tmp_path):
    url = f"sqlite:///{tmp_path}/city.db"
    for day in ("2024-01-01", "2024-01-02"):
        write_table(rows(day).assign(source="nightly", target="speed"), url)
    assert run(url, "SELECT count(*) FROM forecast") == [(4,)]


def test_a_write_that_fails_leaves_nothing(url, tmp_path):
    def failing():
        yield rows("2024-01-02")
        raise CitycastError("no more")

    write_table(rows(), f"{url}::old")
    for out in (f"{url}::old", f"{url}::new", tmp_path / "new.sqlite"):
        with pytest.raises(CitycastError, match="no more"):
            write_table(failing(), out)
    assert run(url, "SELECT count(*) FROM old") == [(2,)]
    assert sorted(sql.inspect(sql.create_engine(url, poolclass=sql.NullPool)).get_table_names()) == ["old", "speeds"]
    assert {file.name for file in tmp_path.iterdir()} <= {"my city #1.sqlite"}


def test_times_with_a_zone_and_without_are_not_mixed(server):
    run(server, "CREATE SCHEMA plans")
    write_table(rows(), f"{server}::plans.forecast")
    assert run(server, "SELECT count(*) FROM plans.forecast") == [(2,)]
    with pytest.raises(CitycastError, match="time zone"):
        write_table(rows().assign(time=pd.Timestamp("2024-01-01")), f"{server}::plans.forecast")


def test_the_shell_reads_and_writes_one_database(url, road, cli, tmp_path):
    road.save(model := tmp_path / "m.citycast")
    query = "SELECT time, id, speed FROM speeds WHERE id <> 'x=y'"
    for flags in (["--query", query], []):
        status, _, said = cli("predict", model, url, *flags, "--out", url)
        assert status == 0 and "::forecast." in said and postgres.PASSWORD not in said
        stored = run(url, "SELECT forecast FROM forecast")
        assert sorted(np.float32(stored).ravel()) == sorted(road.predict(TABLE)["forecast"])
        status, _, said = cli("inspect", url, *flags, "--out", f"{url}::speeds")
        assert status == 1 and "also an input" in said


def test_a_model_remembers_neither_the_database_nor_the_query(server, table, tmp_path):
    store(server, "history", table, if_exists="replace")
    samples.fit(server, model="lstm", query="SELECT * FROM history").save(path := tmp_path / "m.citycast")
    assert not any(word.encode() in path.read_bytes() for word in (postgres.PASSWORD, "SELECT", "postgres"))
    assert len(Forecaster.load(path).predict(table)) == 18


def test_no_message_has_the_password(server, cli):
    wrong, place = server.replace(postgres.PASSWORD, "wr0ng"), server.partition("@")[2]
    for arguments in [
        ["inspect", wrong],
        ["inspect", server, "--query", "SELEC"],
        ["inspect", f"postgresql://city@{place}&password=wr0ng"],
        ["inspect", f"postgresql://city:p@wr0ng@{place}"],
        ["inspect", f"nosuch://city:wr0ng@{place}"],
        ["inspect", server, "--out", wrong],
        ["predict", wrong, "m.citycast"],
    ]:
        status, printed, said = cli(*arguments)
        assert status == 1 and "wr0ng" not in printed + said and postgres.PASSWORD not in printed + said


def test_only_passwords_are_hidden():
    assert without_passwords("at pg://u:a/b@c@h:5/d?password=x&y=1") == "at pg://u:***@h:5/d?password=***&y=1"
    for plain in ("postgresql://me@host:5432/city", "sqlite:///a@b.db::t", "C:/data/a:b@c.csv"):
        assert without_passwords(plain) == plain

"""The questions from the shell and from the service."""

import io
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import samples
import services
from citycast import CitycastError
from citycast.io.groups import read_groups, read_routes
from services import assert_same, client_of, post, records


@pytest.fixture
def files(tmp_path, road, table):
    table.to_csv(tmp_path / "speeds.csv", index=False)
    samples.write(tmp_path / "groups.csv", "id,group\n007,=west\na,=west\nb,east\n")
    samples.write(tmp_path / "routes.csv", "route,id,length\nr,007,3\nr,a,2.5\n")
    samples.write(tmp_path / "events.csv", "start,end,event,id\n2024-01-13 00:00,2024-01-13 00:30,closure,b\n")
    return {one.stem: one for one in (services.saved(road, tmp_path), *tmp_path.glob("*.csv"))}


def test_the_shell_gives_what_python_does(cli, files, road, table):
    status, out, _ = cli(
        "predict",
        files["m"],
        files["speeds"],
        "--groups",
        files["groups"],
        "--below",
        35,
        "--below",
        59.5,
        "--why",
        "--events",
        files["events"],
    )
    found = pd.read_csv(io.StringIO(out))
    expected = road.predict(table, groups=files["groups"], below=[35, 59.5], why=True, events=files["events"])
    assert status == 0 and list(found.columns) == list(expected.columns) and found["id"][0] == "'=west"
    assert_allclose(found.select_dtypes("number"), expected.select_dtypes("number"), atol=1e-4)


def test_each_command_takes_its_flags(cli, files):
    model, speeds = files["m"], files["speeds"]
    scores = json.loads(
        cli(
            "evaluate",
            model,
            speeds,
            "--routes",
            files["routes"],
            "--to",
            "2024-01-11",
            "--stride",
            "6h",
            "--by",
            "hour",
            "--by",
            "place",
            "--json",
        )[1]
    )
    assert scores["unit"] == "minutes" and scores["cutoffs"] == 5 and scores["scores"][-1]["place"] == "r"
    assert cli("forecast", speeds, "--per", "1d")[1].count("\n") == 7
    assert cli("backtest", model, speeds, "--samples", 2, "--stride", "1d")[1].startswith(
        "id,cutoff,time,step,forecast,sample,actual,status"
    )
    assert cli("fill", speeds, "--per", "1d")[1].count("\n") == 1 + 6 * 12
    assert (
        cli("anomalies", model, speeds)[1]
        == cli("anomalies", speeds)[1]
        == "id,start,end,kind,expected,actual,incident,open\n"
    )
    before = files["groups"].read_text()
    assert cli("predict", model, speeds, "--groups", files["groups"], "--out", files["groups"])[0] == 1
    assert files["groups"].read_text() == before


def test_the_service_gives_what_python_does(files, road, table):
    samples.write(files["groups"], "id,group\n007,west\na,west\nb,east\n")
    served = {name: files[name] for name in ("groups", "routes", "events")}
    with client_of(files["m"], **served) as client:
        post(client, "/readings", table)
        for query in ({"groups": True, "per": "1h"}, {"routes": True}, {"horizon": "3h", "below": 50}):
            expected = road.predict(
                table, events=files["events"], **{key: served.get(key, one) for key, one in query.items()}
            )
            assert_same(client.get("/forecast", params=query), expected)
            assert_same(post(client, "/forecast", table, **query), expected)
        body = {"readings": records(table), "groups": [{"id": "a", "group": "g"}]}
        assert_same(client.post("/forecast", json=body), road.predict(table, groups={"g": ["a"]}))
        assert "?per=45min" in client.get("/forecast?per=45min").json()["detail"]
        assert client.get("/forecast?samples=10000&horizon=2d").status_code == 422


def test_the_service_lists_and_counts_open_anomalies_and_fills(files, table):
    with client_of(files["m"]) as client:
        assert (
            "citycast_open_incidents NaN" in client.get("/metrics").text and client.get("/anomalies").status_code == 409
        )
        post(client, "/readings", samples.changed(samples.changed(table, len(table) - 2, [20, 21]), 520, [20], "b"))
        assert [(one["id"], one["start"]) for one in client.get("/anomalies").json()["anomalies"]] == [
            ("a", "2024-01-12T23:00:00")
        ]
        assert len(client.get("/anomalies?from=2024-01-11").json()["anomalies"]) == 2
        assert 'citycast_open_anomalies{kind="drop"} 1.0' in client.get("/metrics").text
        assert "no groups" in client.get("/forecast?groups=true").json()["detail"]
        filled = services.table_of(post(client, "/fill", samples.changed(table, 300, [float("nan")] * 3))).query(
            "filled"
        )
        assert len(filled) == 3 and filled["id"].eq("a").all()


def test_groups_and_routes_are_read_as_people_write_them(tmp_path):
    assert read_groups(samples.write(tmp_path / "g.csv", "Sensor ID;Borough\n007;x\n12;\n007;y\n007;y\n")) == {
        "x": ["007"],
        "y": ["007"],
    }
    routes = read_routes(
        samples.write(tmp_path / "r.csv", "Route;Order;ID;Length (km)\nr;2;a;1,5\nr;1;b;0,25\nTotal;;;1,75\n")
    )
    assert (routes.sensors, routes.lengths["r"].tolist(), routes.unit) == ({"r": ["b", "a"]}, [0.25, 1.5], "km")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("route,id,length\nr,a,1\nr,b,\n", "line 3.*no number"),
        ("route,id\nr,a\n,b\n", "line 3.*empty"),
        ("route,id,length_yards\nr,a,1\n", "unit of 'length_yards'"),
        ("id,length\na,1\n", "needs the columns route and id"),
        ("a,b,c\n1,2,3\n", "needs the columns route and id"),
    ],
)
def test_a_wrong_table_of_routes_is_refused(text, message, tmp_path):
    with pytest.raises(CitycastError, match=message):
        read_routes(samples.write(tmp_path / "r.csv", text))

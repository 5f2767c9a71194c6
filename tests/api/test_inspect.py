import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import citycast
import samples
from samples import IDS, assert_holds, read


@pytest.fixture
def troubled(table):
    table = table.drop(index=range(200, 210))
    table.loc[50:53, "007"], table.loc[300:330, "12"], table["a"], table.loc[400:, "b"] = 0, 44.0, np.nan, np.nan
    table.loc[100, "s2"], table.loc[120, "s10"] = 999, 130
    return table


def test_every_kind_of_trouble_is_found_and_named(troubled):
    found = citycast.inspect(troubled)
    facts = found.summary["readings"]
    assert {key: facts[key] for key in ("outages", "stuck", "dead", "stopped", "impossible", "spikes")} == {
        "outages": {"007": 4},
        "stuck": {"12": 31},
        "dead": ["a"],
        "stopped": ["b"],
        "impossible": {"s2": 1},
        "spikes": {"s10": 1},
    }
    assert (facts["step_seconds"], facts["absent_steps"], facts["kind"], facts["zeros"]) == (
        1800,
        10,
        "speed",
        "missing",
    )
    assert facts["missing_share"] == pytest.approx(1 - (troubled[IDS].count().sum() - 1) / (576 * 6))
    assert facts["total"] == pytest.approx(troubled[IDS].sum().sum() - 999)
    assert "1 lone peak at 1 sensor, up to 130" in str(found) and found.sensors.loc["12", "stuck"] == 31


def test_the_tidy_table_holds_what_was_read(troubled, tmp_path, cli):
    troubled.to_csv(tmp_path / "r.csv", index=False)
    status, out, _ = cli("inspect", tmp_path / "r.csv", "--out", tmp_path / "tidy.csv", "--json")
    assert status == 0 and json.loads(out)["readings"]["sensors"] == 6
    assert (tmp_path / "tidy.csv").read_text().startswith("id,time,value\n007,2024-01-01T00:00:00,")
    assert_holds(
        read(tmp_path / "tidy.csv"), troubled.drop(columns="a").set_index("time").asfreq("30min").reset_index()
    )


@pytest.mark.parametrize("values", [[1, 2], [0, 0, 0], [np.nan] * 3, [-1, np.inf, 1e30]])
def test_the_smallest_and_emptiest_tables_are_inspected_too(values):
    summary = citycast.inspect(samples.wide(values, "a")).summary
    assert json.loads(json.dumps(summary, allow_nan=False))["readings"]["steps"] == len(values)


def test_a_graph_by_itself(tmp_path, cli):
    path = samples.write(tmp_path / "e.csv", "source,target\na,b\nb,c\nb,d\ne,f\ng,g\n")
    (graph,) = citycast.inspect(graph=path).summary["graphs"]
    assert (graph["edges"], graph["most_degree"], graph["components"], graph["isolated"]) == (4, 3, [4, 2, 1], ["g"])
    assert cli("inspect", path)[1] == cli("inspect", "--graph", path)[1]


@pytest.mark.parametrize("source", ["locations", "graph", "readings"])
def test_a_written_edge_list_gives_the_graph_that_fit_would_make(table, tmp_path, cli, source):
    table.to_csv(tmp_path / "r.csv", index=False)
    pd.DataFrame({"id": IDS, "lat": 34 + np.arange(6) ** 2 / 100, "lon": -118}).to_csv(
        tmp_path / "locations.csv", index=False
    )
    np.savetxt(tmp_path / "graph.csv", np.diag([300, 0, 0, 0, 0], 1), delimiter=",")
    given = {} if source == "readings" else {source: tmp_path / f"{source}.csv"}
    flags = [part for name, path in given.items() for part in (f"--{name}", path)]
    assert cli("graph", tmp_path / "r.csv", *flags, "--out", tmp_path / "e.csv")[0] == 0
    assert (tmp_path / "e.csv").read_text().startswith("source,target,weight\n")
    written, own = samples.fit(table, tmp_path / "e.csv"), samples.fit(table, refit=False, **given)
    pd.testing.assert_frame_equal(written.graphs[0].to_frame(), own.graphs[0].to_frame())


def test_looking_at_files_loads_no_torch():
    code = "import sys, citycast; citycast.inspect, citycast.edge_list, citycast.fetch; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

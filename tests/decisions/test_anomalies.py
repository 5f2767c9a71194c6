import numpy as np
import pandas as pd
import pytest

import citycast
import samples
from citycast import CitycastError

ROW = 10 * 288 + 160


@pytest.fixture(scope="module")
def fine():
    return samples.speeds(steps=12 * 288, freq="5min")


@pytest.fixture(scope="module")
def model(fine):
    return samples.fit(fine[: 8 * 288], samples.chain())


def slowed(table, sensor, first=ROW, steps=6):
    return samples.changed(table, first, 0.55 * table[sensor].iloc[first : first + steps].to_numpy(), sensor)


def test_ordinary_traffic_has_none(model, fine, daily_model, moody):
    assert model.anomalies(fine).empty and len(daily_model.anomalies(moody)) <= 2
    assert list(model.anomalies(fine).columns) == [
        "id",
        "start",
        "end",
        "kind",
        "expected",
        "actual",
        "incident",
        "open",
    ]


def test_a_drop_is_open_after_two_readings_and_dated_once_it_is_over(model, fine):
    table = slowed(fine, "a")
    assert model.anomalies(table[: ROW + 1]).empty and model.anomalies(table[: ROW + 2])["open"].tolist() == [True]
    (found,) = model.anomalies(table).itertuples()
    assert (found.id, found.kind, found.open) == ("a", "drop", False) and [found.start, found.end] == table["time"][
        [ROW, ROW + 5]
    ].tolist()
    assert found.expected == pytest.approx(60, abs=2) and found.actual == pytest.approx(33, abs=2)
    assert model.anomalies(table, "2024-01-12").empty


def test_neighbours_at_one_time_are_one_incident(model, fine):
    found = model.anomalies(slowed(slowed(slowed(fine, "a"), "b", ROW + 2), "b", ROW + 100))
    assert found[["id", "incident"]].to_numpy().tolist() == [["a", 1], ["b", 1], ["b", 2]]


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "dark"), (0, "zeros"), (47.3, "stuck"), (9999, "impossible")])
def test_a_fault_is_told_from_traffic(model, fine, value, kind):
    found = model.anomalies(samples.changed(fine, ROW, [value] * 80))
    assert found[["id", "kind"]].to_numpy().tolist() == [["a", f"fault: {kind}"]]


def test_a_declared_closure_is_none(daily_model, moody):
    table = samples.changed(moody, 30 * 48, [0.0] * 48)
    declared = pd.DataFrame([{"start": "2024-01-31", "end": "2024-01-31", "event": "closure", "id": "a"}])
    assert "fault: zeros" in set(daily_model.anomalies(table, "2024-01-31")["kind"])
    assert "fault: zeros" not in set(daily_model.anomalies(table, "2024-01-31", events=declared)["kind"])


def test_weeks_of_a_lockdown_are_one_incident_with_no_model():
    table = samples.commuters("2024-01-01", "2024-05-01")
    table.loc["2024-03-04":"2024-03-31"] //= 2
    found = citycast.anomalies(table).query("kind.str.startswith('lasting')")
    assert len(found) == 6 and set(found["kind"]) == {"lasting drop"} and found["incident"].nunique() == 1
    assert (found["start"] - pd.Timestamp("2024-03-04")).abs().max().days <= 1
    assert (found["end"] - pd.Timestamp("2024-04-01")).abs().max().days <= 1


def test_a_start_after_the_readings_is_refused(model, fine):
    with pytest.raises(CitycastError, match="after the last reading"):
        model.anomalies(fine, "2025-01-01")

"""Events and closures."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import citycast
import samples
import services
from citycast import CitycastError, Forecaster
from citycast.io.events import read_events

MATCHES = ["2024-01-06", "2024-01-10", "2024-01-16", "2024-01-25", "2024-02-01"]


def events(*rows):
    return pd.DataFrame(rows).set_axis(["start", "end", "event", "id", "factor"][: len(rows[0])], axis=1)


def at(table, sensor="a"):
    return table[table["id"] == sensor].set_index("time")


@pytest.fixture(scope="module")
def stadium():
    table = samples.steady_counts(32)
    table.loc[table["time"].dt.normalize().isin(pd.to_datetime(MATCHES)) & table["time"].dt.hour.isin([21]), "a"] += 400
    return table, events(*((f"{day} 19:00", f"{day} 21:00", "match") for day in MATCHES))


@pytest.mark.parametrize("name", ["road", "digestnet"])
def test_a_factor_needs_no_example(name, table, request):
    model = request.getfixturevalue(name)
    plain = model.predict(table)
    found = model.predict(table, events=events(("2024-01-13 00:30", "2024-01-13 01:15", "works", "a", 0.5)), why=True)
    assert_allclose(at(found)["forecast"] / at(plain)["forecast"], [1, 0.5, 0.75], rtol=1e-5)
    assert at(found)["status"].tolist() == ["ok", "event", "event"] and at(found)["from_event"].iloc[1] < -25
    assert_allclose(at(found, "b")["forecast"], at(plain, "b")["forecast"])


def test_a_closure_is_forecast_as_none_is_scored_and_leaves_no_trace(daily_model, moody):
    table = samples.changed(moody, 30 * 48, [0.0] * 144)
    declared = events(("2024-01-31", "2024-02-02", "Road closed", "a"))
    found = daily_model.backtest(table, "2024-01-30 23:30", stride="1d", events=declared).query("id == 'a'")
    shut, after = found[:144], found[144:192]
    assert (shut[["forecast", "q0.9", "actual"]] == 0).all(axis=None) and set(shut["status"]) == {"closure"}
    assert after["forecast"].sum() == pytest.approx(after["actual"].sum(), rel=0.3)
    assert daily_model.evaluation(table, stride="1d", events=declared).left_out.faults == 0


def test_a_crowd_after_a_match_is_learnt_with_no_fit(stadium):
    table, declared = stadium
    found = citycast.forecast(table[: 31 * 48], horizon="1d", events=declared)
    assert at(found).loc["2024-02-01 21:00", "forecast"] == pytest.approx(440, rel=0.15)
    assert (
        at(found, "b").loc["2024-02-01 21:00", "forecast"] < 55 and at(found).loc["2024-02-01 23:30", "forecast"] < 55
    )


@pytest.mark.parametrize("settings", [{}, {"model": "digestnet"}])
def test_a_model_file_keeps_what_its_fit_learnt(stadium, settings, tmp_path):
    table, declared = stadium
    samples.fit(table[: 30 * 48], files={"events": declared[:4]}, **settings).save(tmp_path / "m")
    model, recent = Forecaster.load(tmp_path / "m"), table[31 * 48 : 31 * 48 + 42]
    assert at(model.predict(recent, events=declared[4:]))["forecast"].iloc[0] > 350
    assert at(model.predict(recent))["forecast"].iloc[0] < 70


def test_a_backtest_learns_nothing_from_later_events(stadium):
    table, declared = stadium
    found = samples.fit(table[: 8 * 48]).backtest(table, "2024-02-01 20:30", stride="1d", events=declared[4:])
    assert at(found)["forecast"].iloc[0] < 70 < at(found)["actual"].iloc[0]


def test_roadworks_at_a_new_place_do_what_they_did_elsewhere():
    table = samples.steady_counts(20)
    table.loc[12 * 48 : 14 * 48 - 1, "b"] //= 2
    declared = events(("2024-01-13", "2024-01-14", "roadworks", "b"), ("2024-01-21", "2024-01-21", "Roadworks", "a"))
    found = citycast.forecast(table, horizon="1d", events=declared).groupby("id")["forecast"].sum()
    assert found["a"] / found["s2"] == pytest.approx(0.5, abs=0.08)


def test_an_unknown_event_and_an_unknown_sensor_are_pointed_out(road, table, capsys):
    road.predict(
        table, events=events(("2024-01-13", "2024-01-13", "lane closure", "a"), ("2024-01-13", "", "closure", "z"))
    )
    said = capsys.readouterr().err
    assert "what 'lane closure' does" in said and "ignored there: 'z'" in said


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("start,end,event\n2024-03-01,2024-03-02,x", "2024-03-01", "2024-03-03"),
        ("start,end,event\n2024-03-01 22:00,2024-03-02 00:00,x", "2024-03-01 22:00", "2024-03-02"),
        ("Start;End;Event\n13.03.2024 22:00;05:00;x", "2024-03-13 22:00", "2024-03-14 05:00"),
        (
            "name,start date,start time,end date,end time\nx,3/13/2024,9:00 AM,3/13/2024,1:30 PM",
            "2024-03-13 09:00",
            "2024-03-13 13:30",
        ),
        (
            "from,until,type\n2024-07-01T10:00Z,2024-07-01T12:00Z,x\nSource: the city",
            "2024-07-01 03:00",
            "2024-07-01 05:00",
        ),
        ("start,end,event\n2024-03-01,,x", "2024-03-01", "2200-01-01"),
    ],
)
def test_events_are_read_as_people_list_them(text, start, end, tmp_path):
    (found,) = read_events(samples.write(tmp_path / "e.csv", text), pd.Timestamp(0, tz=samples.LA).tz)
    assert (found.start, found.end, found.name) == (pd.Timestamp(start), pd.Timestamp(end), "x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,match\n2024-03-01,1", "needs the columns start, end and event"),
        ("start,end,event\n2024-03-02 10:00,2024-03-01 10:00,x", "line 2: the event does not end after"),
        ("start,end,event\nsoon,2024-03-01,x", "'soon' is not a date"),
        ("start,end,event\n01/02/2024,03/02/2024,x", "day or the month may come first"),
        ("start,end,event\n2024-03-01,2024-03-01,", "has no name"),
        ("start,end,event,road\n2024-03-01,2024-03-01,closure,a", "If 'road' holds the sensors"),
        ("start,end,event,factor\n2024-03-01,2024-03-01,x,-1", "a factor is from 0"),
    ],
)
def test_a_wrong_table_of_events_is_refused(text, message, tmp_path):
    with pytest.raises(CitycastError, match=message):
        read_events(samples.write(tmp_path / "e.csv", text))


def test_only_a_closure_of_the_whole_road_is_taken_as_none():
    names = ["closure", "A40 closed", "Straßensperrung", "lane closure", "fermeture partielle", "match"]
    found = read_events(events(*(("2024-01-01", "2024-01-02", name) for name in names)))
    assert [one.factor for one in found] == [0, 0, 0, None, None, None]


def test_occurrences_since_the_fit_are_learnt_from_the_readings_and_from_the_store(stadium, tmp_path):
    table, declared = stadium
    model, recent = samples.fit(table[: 4 * 48], files={"events": declared}), table[: 31 * 48 + 42]
    assert at(model.predict(recent))["forecast"].iloc[0] > 350
    with services.client_of(services.saved(model, tmp_path)) as client:
        services.post(client, "/readings", recent)
        assert at(services.table_of(client.get("/forecast")))["forecast"].iloc[0] > 350


def test_a_stored_closure_outlasts_a_later_what_if_and_holds_in_folds(moody):
    model = samples.fit(moody[: 14 * 48], files={"events": events(("2024-02-08", "", "closure", "a"))})
    assert (
        at(model.predict(moody, events=events(("2024-03-01", "2024-03-01", "fair", "b", 2))))["forecast"] == 0
    ).all()
    assert (at(model.backtest(moody, "2024-02-08", stride="1d", folds=1))["forecast"] == 0).all()


def test_a_workbook_has_whole_days_and_evenings(tmp_path):
    rows = ("2024-01-20 20:00", "2024-01-21 00:00", "x"), ("2024-01-22 00:00", "2024-01-23 00:00", "y")
    events(*rows).astype({"start": "M8[s]", "end": "M8[s]"}).to_excel(tmp_path / "e.xlsx", index=False)
    assert [one.end.day for one in read_events(tmp_path / "e.xlsx")] == [21, 24]

"""Posts and reads while a forecast is being made."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from citycast.forecasting.model import TrainedModel
from citycast.serve import bodies, feed_clock, outlook
from services import assert_same, client_of, post, saved, until


@pytest.fixture
def hold_up(monkeypatch):
    """Gives a function after which forecasts wait, and the events of one's beginning and of letting it go on."""
    begun, go_on, forecast = threading.Event(), threading.Event(), TrainedModel.forecast

    def held_up(*arguments):
        begun.set()
        assert go_on.wait(60)
        return forecast(*arguments)

    yield lambda: monkeypatch.setattr(TrainedModel, "forecast", held_up), begun, go_on
    go_on.set()


def test_a_read_after_a_new_step_waits_for_its_forecast_though_posts_go_on(fitted, table, tmp_path, hold_up):
    (start, begun, go_on), cutoff = hold_up, table["time"].iloc[-1].isoformat()
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as reader:
        post(client, "/readings", table[:-1])
        client.get("/forecast")
        start()
        post(client, "/readings", table.tail(1))
        read = reader.submit(client.get, "/forecast")
        assert begun.wait(60)
        for value in range(50, 58):
            assert post(client, "/readings", table.tail(1).assign(a=value)).is_success
        go_on.set()
        assert read.result().json()["cutoff"] == cutoff


def test_posts_are_taken_and_reads_are_answered_while_a_correction_is_forecast(fitted, table, tmp_path, hold_up):
    (start, begun, go_on), expected = hold_up, fitted.predict(table)
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as reader:
        post(client, "/readings", table)
        assert_same(client.get("/forecast"), expected)
        start()
        post(client, "/readings", table.tail(1).assign(a=49))
        read, values = reader.submit(client.get, "/forecast"), iter(range(10**6))
        assert begun.wait(60)
        until(
            lambda: post(client, "/readings", table.tail(1).assign(a=50 + next(values) % 2)).is_success and read.done()
        )
        assert_same(read.result(), expected)
        post(client, "/readings", table.tail(1))
        go_on.set()
        assert_same(client.get("/forecast"), expected)


def test_reads_go_on_while_a_step_is_still_coming_in(fitted, table, tmp_path, hold_up):
    (start, begun, go_on), step = hold_up, table.iloc[-1:, :5]
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as reader:
        post(client, "/readings", table[:-1])
        before = client.get("/forecast").json()["cutoff"]
        start()
        post(client, "/readings", step)
        read, values = reader.submit(client.get, "/forecast"), iter(range(10**6))
        until(lambda: post(client, "/readings", step.assign(a=50 + next(values) % 2)).is_success and read.done())
        assert read.result().json()["cutoff"] == before and begun.wait(60)
        go_on.set()
        assert client.get("/forecast").json()["cutoff"] == step["time"].iloc[0].isoformat()


def held_up(monkeypatch, owner, name, only_first=False):
    """Make a function's calls wait. Gives the events that it has begun, and that it may go on."""
    begun, go_on, work = threading.Event(), threading.Event(), getattr(owner, name)

    def waiting(*arguments, **options):
        if not (only_first and begun.is_set()):
            begun.set()
            assert go_on.wait(60)
        return work(*arguments, **options)

    monkeypatch.setattr(owner, name, waiting)
    return begun, go_on


def test_a_long_question_does_not_hold_up_a_new_steps_forecast(fitted, table, tmp_path, monkeypatch):
    begun, go_on = held_up(monkeypatch, outlook, "table_of")
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as asker:
        post(client, "/readings", table[:-1])
        question = asker.submit(client.get, "/forecast?below=40")
        assert begun.wait(60)
        post(client, "/readings", table.tail(1))
        assert_same(client.get("/forecast"), fitted.predict(table))
        assert not question.done()
        go_on.set()
        assert_same(question.result(), fitted.predict(table[:-1]))


@pytest.mark.parametrize(("owner", "name"), [(bodies, "parse"), (feed_clock, "read_as_given")])
def test_posts_are_taken_while_the_body_of_a_question_is_read(fitted, table, tmp_path, monkeypatch, owner, name):
    begun, go_on = held_up(monkeypatch, owner, name, only_first=True)
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as asker:
        question = asker.submit(post, client, "/forecast", table)
        assert begun.wait(60) and post(client, "/readings", table.tail(1)).is_success
        go_on.set()
        assert_same(question.result(), fitted.predict(table))


def test_anomalies_name_their_own_cutoff_though_a_step_comes_meanwhile(fitted, table, tmp_path, monkeypatch):
    begun, go_on = held_up(monkeypatch, outlook, "episodes_in")
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as reader:
        post(client, "/readings", table[:-1])
        read = reader.submit(client.get, "/anomalies")
        assert begun.wait(60) and post(client, "/readings", table.tail(1)).is_success
        go_on.set()
        assert read.result().json()["cutoff"] == table["time"].iloc[-2].isoformat()

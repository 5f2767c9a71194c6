"""Posts and reads while a forecast is being made."""

import threading
from concurrent.futures import ThreadPoolExecutor

from citycast.forecasting.model import TrainedModel
from services import assert_same, client_of, post, saved, until


def test_posts_are_taken_and_reads_are_answered_while_a_forecast_is_made(fitted, table, tmp_path, monkeypatch):
    begun, go_on, forecast = threading.Event(), threading.Event(), TrainedModel.forecast

    def held_up(*arguments):
        begun.set()
        assert go_on.wait(60)
        return forecast(*arguments)

    earlier, latest = fitted.predict(table[:-1]), fitted.predict(table)
    with client_of(saved(fitted, tmp_path)) as client, ThreadPoolExecutor(1) as reader:
        post(client, "/readings", table[:-1])
        assert_same(client.get("/forecast"), earlier)
        monkeypatch.setattr(TrainedModel, "forecast", held_up)
        post(client, "/readings", table.tail(1))
        read, values = reader.submit(client.get, "/forecast"), iter(range(10**6))
        assert begun.wait(60)
        until(
            lambda: post(client, "/readings", table.tail(1).assign(a=50 + next(values) % 2)).is_success and read.done()
        )
        assert_same(read.result(), earlier)
        post(client, "/readings", table.tail(1))
        go_on.set()
        assert_same(client.get("/forecast"), latest)

"""Posts that the quick reader must pass on, and what follows a post that is not the usual next step."""

import pytest

from services import client_of, post, saved


@pytest.mark.parametrize(("cells", "status"), [({}, 422), ({"a": 10**400}, 200)])
def test_an_odd_post_after_a_plain_one_is_left_to_the_general_reader(fitted, tmp_path, cells, status):
    with client_of(saved(fitted, tmp_path)) as client:
        assert client.post("/readings", json=[{"time": "2024-01-13 08:00", "a": 50}]).is_success
        assert client.post("/readings", json=[{"time": "2024-01-13 08:30"} | cells]).status_code == status


def test_a_forecast_is_scored_though_its_actual_values_come_with_several_days_more(fitted, table, tmp_path):
    with client_of(saved(fitted, tmp_path)) as client:
        post(client, "/readings", table[:-150])
        forecast = client.get("/forecast").json()["forecast"]
        client.get("/scores")
        post(client, "/readings", table[-150:])
        assert client.get("/scores").json()["last_day"]["model"]["count"] == len(forecast)


def test_scores_outlast_a_post_that_goes_beyond_all_that_a_forecast_reads(fitted, table, tmp_path):
    with client_of(saved(fitted, tmp_path)) as client:
        for rows in (table[:48], table[48:49]):
            post(client, "/readings", rows)
            before = client.get("/scores").json()["last_day"]
        post(client, "/readings", table[49:])
        assert client.get("/scores").json()["last_day"] == before and before["model"]["count"] == 6

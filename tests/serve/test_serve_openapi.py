"""The OpenAPI file, held to the service's real answers."""

import jsonschema
import pytest
from fastapi.testclient import TestClient

import samples
from citycast import create_app
from services import CSV, records, saved

TOKEN = "a-token-of-16-or-more"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    model, folder = samples.fit(samples.counts(), score="validation"), tmp_path_factory.mktemp("described")
    app = create_app(saved(model, folder), token=TOKEN, max_body=0.1, poll=folder / "absent.csv", retrain="7d")
    with TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        yield client


def requests():
    """Each route's answers and refusals, in an order in which the store fills."""
    table = samples.counts().assign(a=lambda rows: rows["a"].mask(rows.index > 560))
    rows, trip = records(table[500:560]), {"started_at": "2024-01-12 10:05", "start_station_id": "a"}
    for path in ("/forecast", "/anomalies", "/readings"):
        yield "get", path, {}, 409
    yield "post", "/readings", {"content": table[:-2].to_csv(index=False), "headers": CSV}, 200
    for body in (rows, {"readings": rows}):
        for path in ("/readings", "/forecast", "/fill"):
            yield "post", path, {"json": body}, 200
    yield "post", "/fill", {"json": rows, "params": {"per": "1h"}}, 200
    for options in (
        {"json": [trip]},
        {"params": {"until": "2024-01-12"}},
        {"json": rows, "params": {"counts": "pickups"}},
    ):
        yield "post", "/trips", options, 200
    for query in ({}, {"why": True, "below": 3}, {"samples": 2}, {"per": "1h"}):
        yield "get", "/forecast", {"params": query}, 200
    for accept in ("text/csv", "application/json", "image/png"):
        for path in ("/forecast", "/anomalies"):
            options = {"headers": {"Accept": accept}, "params": {"from": "2024-01-12"}}
            yield "get", path, options, 406 if "png" in accept else 200
    for path in ("/", "/readings", "/scores", "/status", "/healthz", "/metrics"):
        yield "get", path, {}, 200
        yield "get", path, {"headers": {"Authorization": ""}}, 200 if path == "/healthz" else 401
    for path in ("/forecast", "/anomalies", "/readings"):
        yield "get", path, {"params": {"from": "soon", "samples": "many"}}, 422
    for path in ("/readings", "/trips", "/forecast", "/fill"):
        yield "post", path, {"json": [{}], "params": {"allow_unknown": "perhaps"}}, 422
        yield "post", path, {"content": "x", "headers": CSV}, 422
        yield "post", path, {"content": "x"}, 415
        yield "post", path, {"content": "x" * 200_000, "headers": CSV}, 413
        yield "post", path, {"json": rows, "headers": {"Origin": "null"}}, 403


def test_every_answer_is_as_it_is_described(client):
    document, answered = client.get("/openapi.json").json(), set()

    def check(content, schema):
        jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(content)

    for method, path, options, status in requests():
        reply, operation = client.request(method, path, **options), document["paths"][path][method]
        assert reply.status_code == status, (method, path, reply.text)
        described, kind = operation["responses"][str(status)], reply.headers["content-type"].partition(";")[0]
        check(reply.json() if "json" in kind else reply.text, described["content"][kind]["schema"])
        own_headers = {name.title() for name in reply.headers if name.startswith("citycast-")}
        assert own_headers <= set(described.get("headers", ()))
        if status == 200 and "json" in options:
            check(options["json"], operation["requestBody"]["content"]["application/json"]["schema"])
        answered |= {(method, path)} if status == 200 else set()
    assert answered == {(method, path) for path, operations in document["paths"].items() for method in operations}


def test_it_tells_of_the_token(client):
    document = client.get("/openapi.json").json()
    assert document["security"] == [{"bearer": []}, {"basic": []}]
    assert document["components"]["securitySchemes"].keys() == {"bearer", "basic"}
    assert document["paths"]["/healthz"]["get"]["security"] == []
    assert "HTTPValidationError" not in document["components"]["schemas"]


def test_only_a_person_is_asked_again_for_a_wrong_token(client):
    wrong = {"Authorization": "Bearer wrong"}
    assert "WWW-Authenticate" in client.get("/state", headers=wrong).headers
    assert "WWW-Authenticate" not in client.get("/state", headers=wrong | {"X-Requested-With": "fetch"}).headers

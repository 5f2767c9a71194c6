"""The parts of the OpenAPI file that cannot be seen from the routes' signatures."""

from typing import Any

from fastapi import FastAPI

from citycast.serve.bodies import CSV, JSON, TABLES, header_name
from citycast.serve.guard import OPEN_PATHS
from citycast.serve.replies import Refusal

_CAUSES = {
    401: "The token is missing or wrong.",
    403: "A post from a web page of another origin; or, with no token, a client or a Host that is not loopback.",
    406: "Accept allows neither CSV nor JSON.",
    408: "The upload sent nothing for 30 seconds.",
    409: "The store lacks readings to answer from, or the covariates do not reach far enough.",
    413: "The body is past the service's limit.",
    415: "The body is neither CSV nor JSON, or has an unknown charset or Content-Encoding.",
    422: "The query or the body cannot be read, or does not suit the model.",
    503: "Too many large bodies are waiting.",
    507: "The store cannot be written.",
}
_OF_ANY_BODY = 408, 413, 415, 422, 503
_TEXT = {CSV: {"schema": {"type": "string"}}}
_TOKEN = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "The value of CITYCAST_TOKEN."},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, and the token as the password."},
}
_HEADERS = {
    "cutoff": "The time that is forecast from.",
    "newest_reading": "The time of the newest reading held.",
    "age_seconds": "The age of that reading.",
    "warnings": "A list in JSON, if there are any.",
}


def _rows(example: dict[str, Any]) -> dict[str, Any]:
    """The schema of a table in JSON."""
    cell = {"type": ["string", "number", "boolean", "null"]}
    return {"type": "array", "items": {"type": "object", "additionalProperties": cell}, "examples": [[example]]}


def _alone_or_in_an_object(table: dict[str, Any], **others: Any) -> dict[str, Any]:
    properties = {"readings": table} | others
    whole = {"type": "object", "required": ["readings"], "properties": properties, "additionalProperties": False}
    return {"oneOf": [table, whole]}


_READINGS = _rows({"id": "a", "time": "2025-03-21T07:00", "value": 54})
_WEATHER = _rows({"time": "2025-03-21T07:00", "rain": 2})
READINGS = _alone_or_in_an_object(_READINGS)
WITH_TABLES = _alone_or_in_an_object(
    _READINGS,
    covariates={"anyOf": [_WEATHER, {"type": "array", "items": _WEATHER}]},
    **{name: {"type": "array"} for name in TABLES},
)
TRIPS = _rows({"started_at": "2025-03-21T07:02:10", "start_lat": 40.72, "start_lng": -74.04})


def described(
    reply: Any, *refusals: int, columns: str | None = None, takes: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A route's keywords: its ``reply`` in JSON, its ``columns`` in CSV, its own refusals, and the JSON it takes."""
    answer: dict[str, Any] = {"description": "Done."} | ({"model": reply} if reply else {})
    if columns:
        answer |= {"description": f"In CSV: {columns}.", "content": dict(_TEXT)}
    if columns and reply:
        answer["headers"] = {
            header_name(name): {"description": meaning, "schema": {"type": "string"}}
            for name, meaning in _HEADERS.items()
            if name in reply.model_fields
        }
    statuses = [*refusals, *(_OF_ANY_BODY if takes else ()), *([406] if columns and reply else [])]
    body = (
        {"requestBody": {"required": takes is not TRIPS, "content": _TEXT | {JSON: {"schema": takes}}}}
        if takes
        else None
    )
    return {"responses": {200: answer} | {status: _refusal(status) for status in statuses}, "openapi_extra": body}


def _refusal(status: int) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{Refusal.__name__}"}
    return {"description": _CAUSES[status], "content": {JSON: {"schema": schema}}}


def describe_guard(app: FastAPI, has_token: bool) -> None:
    """Have the app's OpenAPI file tell of the token, and of the refusals that come before any route."""
    document = app.openapi()
    document["components"]["schemas"][Refusal.__name__] = Refusal.model_json_schema()
    document["components"]["securitySchemes"] = _TOKEN
    document["security"] = [*({scheme: []} for scheme in _TOKEN), *([] if has_token else [{}])]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            statuses = [403] if path in OPEN_PATHS else [401, 403]
            responses = operation["responses"] | {str(status): _refusal(status) for status in statuses}
            operation |= {"responses": dict(sorted(responses.items()))} | (
                {"security": []} if path in OPEN_PATHS else {}
            )

"""The routes: parse, call the service, present."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings, note
from citycast.core.settings import build
from citycast.core.wording import interface, option
from citycast.filling.settings import FillSettings
from citycast.io.limits import most_values
from citycast.report.pages import render
from citycast.report.tiles import TileSettings
from citycast.serve import bodies
from citycast.serve.boards import Banded
from citycast.serve.bodies import CSV, JSON, Sent
from citycast.serve.metrics import Metrics
from citycast.serve.queries import Asked
from citycast.serve.refusals import RefusalLog
from citycast.serve.service import Service
from citycast.serve.state import PageState
from citycast.serve.store import END, StoreError
from citycast.serve.stored_readings import NotReadyError

_MOST_VALUES = 50_000_000
_SECONDS_BETWEEN_LOOKS = 0.5
_STATUSES = {CitycastError: 422, NotReadyError: 409, StoreError: 507, ClientDisconnect: 400}

Questions = Annotated[Asked, Depends()]
AllowUnknown = Annotated[bool, Query(description="Accept ids that are not in the model.")]
UnitCheck = Annotated[bool, Query(description="Refuse readings that seem to be in another unit than the model's.")]
Withdraw = Annotated[bool, Query(description="Erase the stored value of each cell that the body fills.")]

_ROWS = {
    "type": "array",
    "items": {"type": "object"},
    "examples": [[{"id": "a", "time": "2025-03-21T07:00", "value": 54}]],
}
_WITH_TABLES = {
    "type": "object",
    "required": ["readings"],
    "properties": dict.fromkeys(("readings", "covariates", *bodies.TABLES), _ROWS),
}
_TEXT = {CSV: {"schema": {"type": "string"}}}
_TABLE: dict[int | str, dict[str, Any]] = {
    200: {"description": "id, cutoff, time, step, forecast and the quantiles", "content": _TEXT}
}


def _takes(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": _TEXT | {JSON: {"schema": schema}}}}


def _start_worker() -> None:
    most_values.set(_MOST_VALUES)
    interface.set("service")


def build_app(service: Service, most_bytes: int, refusals: RefusalLog, tiles: TileSettings) -> FastAPI:
    """All work is done in turn on one thread: more would share two cores and an interpreter, and need more memory."""
    worker, metrics, shown = ThreadPoolExecutor(1, initializer=_start_worker), Metrics(), PageState(service)

    async def in_turn[T](work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(worker.submit(work))

    async def watch() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await asyncio.to_thread(service.look_for_changes, lambda work: worker.submit(work).result())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if service.keep_days:
            note(f"The store keeps {service.keep_days:g} days of readings. {option('keep_days', 0)} keeps all.")
        watching = asyncio.create_task(watch())
        yield
        watching.cancel()
        worker.shutdown()
        service.store.close()

    app = FastAPI(title="citycast", version=version("citycast"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(_Timed, metrics=metrics)
    for kind in _STATUSES:
        app.add_exception_handler(kind, _refusal)

    @app.post("/forecast", responses=_TABLE, openapi_extra=_takes({"oneOf": [_ROWS, _WITH_TABLES]}))
    async def forecast_from_readings(
        request: Request, asked: Questions, allow_unknown: AllowUnknown = False, unit_check: UnitCheck = True
    ) -> Response:
        """Forecast from the readings in the body. Nothing is kept."""
        sent = Sent.of(request.headers)
        kind, content = bodies.wanted(request.headers.get("accept", ""), sent.kind), await request.body()

        def work() -> Response:
            with captured_warnings() as warnings:
                body = bodies.parse(sent.plain(content, most_bytes), sent.kind)
                table = service.forecast_from(body, asked, allow_unknown, unit_check)
            return bodies.reply(table, kind, {"cutoff": table["cutoff"].iloc[0].isoformat(), "warnings": warnings})

        return await in_turn(work)

    @app.post("/readings", openapi_extra=_takes(_ROWS))
    async def add_readings(
        request: Request, allow_unknown: AllowUnknown = False, unit_check: UnitCheck = True, withdraw: Withdraw = False
    ) -> dict[str, Any]:
        """Store new, late, repeated or corrected readings: all of them, or none."""
        sent, content = Sent.of(request.headers), await request.body()

        def work() -> dict[str, Any]:
            with captured_warnings() as warnings:
                readings, covariates, tables = bodies.parse(sent.plain(content, most_bytes), sent.kind)
                for name in [*(["covariates"] if covariates else []), *tables]:
                    raise CitycastError(f"The store takes no {name}. Give serve their file with --{name}.")
                outcome = service.take(readings, allow_unknown, unit_check, withdraw)
            for name in ("new", "corrected", "repeated", "too_old"):
                metrics.readings.labels(name).inc(outcome[name])
            return outcome | {"warnings": warnings}

        return await in_turn(work)

    @app.get("/forecast", responses=_TABLE)
    async def forecast_from_store(
        request: Request,
        asked: Questions,
        cutoff: Annotated[
            str | None, Query(description="Default: the newest step that most sensors have reported.")
        ] = None,
    ) -> Response:
        """Forecast from the stored readings, and say how old the newest is."""
        kind = bodies.wanted(request.headers.get("accept", ""), JSON)

        def work() -> Response:
            table, warnings = service.answers(service.timeline.second(cutoff, "cutoff") if cutoff else None, asked)
            facts = {"cutoff": table["cutoff"].iloc[0].isoformat(), **service.freshness(), "warnings": warnings}
            return bodies.reply(table, kind, facts)

        return await in_turn(work)

    @app.get("/anomalies", responses={200: {"description": "id, start, end, kind, expected, actual", "content": _TEXT}})
    async def anomalies(
        request: Request,
        start: Annotated[
            str | None, Query(alias="from", description="Also list those that ended from then on.")
        ] = None,
    ) -> Response:
        """The episodes that are open at the cutoff."""
        kind = bodies.wanted(request.headers.get("accept", ""), JSON)

        def work() -> Response:
            table = service.anomalies(service.timeline.second(start, "from") if start else None)
            facts = {"cutoff": service.current()[0].cutoff.isoformat(), **service.freshness()}
            return bodies.reply(table, kind, facts, "anomalies")

        return await in_turn(work)

    @app.post(
        "/fill",
        responses={200: {"description": "id, time, value, filled and the quantiles", "content": _TEXT}},
        openapi_extra=_takes({"oneOf": [_ROWS, _WITH_TABLES]}),
    )
    async def fill(
        request: Request,
        per: str | None = None,
        aadt: bool = False,
        groups: bool = False,
        quantiles: str = "0.1,0.9",
        allow_unknown: AllowUnknown = False,
    ) -> Response:
        """Fill the gaps of the readings in the body, and perhaps total them. Nothing is kept."""
        sent = Sent.of(request.headers)
        kind, content = bodies.wanted(request.headers.get("accept", ""), sent.kind), await request.body()

        def work() -> Response:
            with captured_warnings() as warnings:
                settings = build(FillSettings, {"per": per, "aadt": aadt, "quantiles": quantiles})
                body = bodies.parse(sent.plain(content, most_bytes), sent.kind)
                table = service.filled(body, settings, groups, allow_unknown)
            return bodies.reply(table, kind, {"warnings": warnings}, "readings")

        return await in_turn(work)

    @app.get("/readings", response_class=StreamingResponse, responses={200: {"content": _TEXT}})
    async def stored_readings(
        start: Annotated[str | None, Query(alias="from", description="Default: the oldest reading.")] = None,
    ) -> Response:
        """All the readings held, as CSV that fit reads."""

        def part(first: int, header: bool = False) -> tuple[bytes, int | None]:
            table, following = service.stored.part_from(first, service.clock.local_zone())
            return bodies.as_csv(table, header), following

        async def parts(content: bytes, following: int | None) -> AsyncIterator[bytes]:
            yield content
            while following is not None:
                content, following = await in_turn(partial(part, following))
                yield content

        def first_part() -> tuple[bytes, int | None]:
            return part(service.timeline.second(start, "from") if start else -END, header=True)

        return StreamingResponse(parts(*await in_turn(first_part)), media_type=CSV)

    @app.get("/scores")
    async def scores() -> dict[str, Any]:
        """How the forecasts from the store have turned out, beside the baselines."""
        return await in_turn(service.scores)

    @app.get("/healthz")
    async def health() -> dict[str, Any]:
        """Whether the service is up, and whether it refused its model file's last change. This needs no token."""
        return {"status": "ok", "model_refused": service.refusal is not None}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """For Prometheus."""
        return Response(await in_turn(partial(metrics.text, service)), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def page(request: Request) -> str:
        return render("live.html", tiles, signed_in="authorization" in request.headers)

    @app.get("/state", include_in_schema=False)
    async def state(have: str = "", places: str = "", target: Annotated[int, Query(ge=0)] = 0) -> Response:
        refused = {"refused": refusals.summary()}
        return await in_turn(lambda: JSONResponse(shown.of(target, have, places) | refused))

    @app.get("/state/boards", include_in_schema=False)
    async def boards(have: str = "", banded: Banded = "none", target: Annotated[int, Query(ge=0)] = 0) -> Response:
        return await in_turn(lambda: JSONResponse(shown.boards(target, banded, have)))

    return app


def _refusal(_: Request, error: Exception) -> Response:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return JSONResponse({"detail": str(error)}, status)


class _Timed:
    """ASGI middleware that counts and times requests."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope["route"].name if "route" in scope else "other"
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, counted)

"""The routes that give forecasts, anomalies and filled gaps."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from citycast.core.notes import captured_warnings
from citycast.core.settings import build
from citycast.filling.settings import FillSettings
from citycast.serve import bodies, outlook, posted, replies
from citycast.serve.bodies import JSON, Sent
from citycast.serve.openapi import WITH_TABLES, described
from citycast.serve.queries import AllowUnknown, Asked, UnitCheck
from citycast.serve.routes.standing import StandingForecast
from citycast.serve.service import Service

Questions = Annotated[Asked, Depends()]
Cutoff = Annotated[str | None, Query(description="Default: the newest step that most sensors have reported.")]
Since = Annotated[str | None, Query(alias="from", description="Also list those that ended from then on.")]
_FORECAST = "id, cutoff, time, step, forecast, the quantiles and status"


def forecast_routes(service: Service, standing: Mapping[str, StandingForecast], most_bytes: int) -> APIRouter:
    """There is a ``standing`` forecast for each format."""
    router, turns = APIRouter(), service.turns

    def parsed(content: bytes, sent: Sent) -> bodies.Parsed:
        with turns.aside():
            return bodies.parse(sent.plain(content, most_bytes), sent.kind)

    @router.post("/forecast", **described(replies.Forecast, columns=_FORECAST, takes=WITH_TABLES))
    async def forecast_from_readings(
        request: Request, asked: Questions, allow_unknown: AllowUnknown = False, unit_check: UnitCheck = True
    ) -> Response:
        """Forecast from the readings in the body. Nothing is kept."""
        sent = Sent.of(request.headers)
        kind, content = bodies.wanted(request.headers.get("accept", ""), sent.kind), await request.body()

        def work() -> Response:
            with captured_warnings() as warnings:
                table = posted.forecast(service, parsed(content, sent), asked, allow_unknown, unit_check)
            with turns.aside():
                return bodies.reply(table, kind, {"cutoff": table["cutoff"].iloc[0].isoformat(), "warnings": warnings})

        return await turns.questions.do(work)

    @router.get("/forecast", **described(replies.StoredForecast, 409, 422, columns=_FORECAST))
    async def forecast_from_store(request: Request, asked: Questions, cutoff: Cutoff = None) -> Response:
        """Forecast from the stored readings, and say how old the newest is."""
        kind = bodies.wanted(request.headers.get("accept", ""), JSON)

        if not cutoff and asked == Asked():
            return await standing[kind].reply()

        def ask() -> tuple[Future[outlook.Answer], list[str], dict[str, Any]]:
            second = service.timeline.second(cutoff, "cutoff") if cutoff else None
            return *outlook.answers(service, second, asked), service.freshness()

        answer, warnings, freshness = await turns.answers.do(ask)
        table, further = await asyncio.shield(asyncio.wrap_future(answer))  # others may be waiting for it too
        facts = {"cutoff": table["cutoff"].iloc[0].isoformat(), **freshness, "warnings": warnings + further}
        return await asyncio.to_thread(bodies.reply, table, kind, facts)

    @router.get(
        "/anomalies",
        **described(replies.Anomalies, 409, 422, columns="id, start, end, kind, expected, actual, and more"),
    )
    async def anomalies(request: Request, start: Since = None) -> Response:
        """The episodes that are open at the cutoff."""
        kind = bodies.wanted(request.headers.get("accept", ""), JSON)

        def work() -> Response:
            since, cutoff = service.timeline.second(start, "from") if start else None, service.cutoff()
            table = outlook.anomalies(service, since)
            facts = {"cutoff": outlook.current(service, cutoff)[0].cutoff.isoformat(), **service.freshness()}
            return bodies.reply(table, kind, facts, "anomalies")

        return await turns.answers.do(work)

    @router.post(
        "/fill", **described(replies.Filled, columns="id, time, value, filled and the quantiles", takes=WITH_TABLES)
    )
    async def fill(
        request: Request,
        per: Annotated[str | None, Query(description="Total over periods, such as 1d.")] = None,
        aadt: Annotated[bool, Query(description="Give the annual average daily traffic.")] = False,
        groups: Annotated[bool, Query(description="Total over the groups that serve was given.")] = False,
        quantiles: Annotated[str, Query(description="Levels, or none.")] = "0.1,0.9",
        allow_unknown: AllowUnknown = False,
    ) -> Response:
        """Fill the gaps of the readings in the body, and perhaps total them. Nothing is kept."""
        sent = Sent.of(request.headers)
        kind, content = bodies.wanted(request.headers.get("accept", ""), sent.kind), await request.body()

        def work() -> Response:
            with captured_warnings() as warnings:
                settings = build(FillSettings, {"per": per, "aadt": aadt, "quantiles": quantiles})
                table = posted.filled(service, parsed(content, sent), settings, groups, allow_unknown)
            with turns.aside():
                return bodies.reply(table, kind, {"warnings": warnings}, "readings")

        return await turns.questions.do(work)

    return router

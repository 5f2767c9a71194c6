"""The routes that tell how the service is doing, and those of its page."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from citycast.report.pages import render
from citycast.report.tiles import TileSettings
from citycast.serve import follow_up, replies
from citycast.serve.boards import Banded
from citycast.serve.chores import Chores
from citycast.serve.metrics import Metrics
from citycast.serve.openapi import described
from citycast.serve.refusals import RefusalLog
from citycast.serve.service import Service
from citycast.serve.state import boards_of, state_of

Target = Annotated[int, Query(ge=0)]


def monitoring_routes(
    service: Service, chores: Chores, metrics: Metrics, refusals: RefusalLog, tiles: TileSettings
) -> APIRouter:
    """The page's own routes are no part of the interface, so the OpenAPI file leaves them out."""
    router, lane = APIRouter(), service.turns.answers

    @router.get("/scores", **described(replies.Scores))
    async def scores() -> Response:
        """How the forecasts from the store have turned out, beside the baselines."""
        return JSONResponse(await lane.do(partial(follow_up.scores, service)))

    @router.get("/status", **described(replies.Status))
    async def status() -> Response:
        """How each polled source and the retraining are doing, and all that is failing."""
        return JSONResponse({"problems": [*filter(None, [service.refusal]), *chores.problems()]} | chores.status())

    @router.get("/healthz", **described(replies.Health))
    async def health() -> Response:
        """Whether the service is up, and whether it refused its model file's last change. This needs no token."""
        return JSONResponse({"status": "ok", "model_refused": service.refusal is not None})

    @router.get("/metrics", response_class=PlainTextResponse, **described(None))
    async def prometheus() -> Response:
        """For Prometheus."""
        return Response(await lane.do(partial(metrics.text, service)), media_type=CONTENT_TYPE_LATEST)

    @router.get("/", response_class=HTMLResponse, **described(None))
    async def page(request: Request) -> str:
        """The page, with a map of the forecast."""
        return render("live.html", tiles, signed_in="authorization" in request.headers)

    @router.get("/state", include_in_schema=False)
    async def state(have: str = "", places: str = "", target: Target = 0) -> Response:
        refused = {"refused": refusals.summary()}
        return await lane.do(lambda: JSONResponse(state_of(service, target, have, places, chores.problems()) | refused))

    @router.get("/state/boards", include_in_schema=False)
    async def boards(have: str = "", banded: Banded = "none", target: Target = 0) -> Response:
        return await lane.do(lambda: JSONResponse(boards_of(service, target, banded, have)))

    return router

"""The ASGI application: the routes, what stands before them, and the work that goes on between requests."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from citycast.core.errors import CitycastError
from citycast.core.notes import note
from citycast.core.wording import option
from citycast.report.tiles import TileSettings
from citycast.serve.bodies import CSV, JSON
from citycast.serve.chores import Chores
from citycast.serve.follow_up import follow_up
from citycast.serve.guard import Guard
from citycast.serve.metrics import Metrics, Timed
from citycast.serve.openapi import describe_guard
from citycast.serve.queries import refuse_misspelt_parameters
from citycast.serve.refusals import RefusalLog, Watch
from citycast.serve.routes.feeds import feed_routes
from citycast.serve.routes.forecasts import forecast_routes
from citycast.serve.routes.monitoring import monitoring_routes
from citycast.serve.routes.standing import StandingForecast
from citycast.serve.service import Service
from citycast.serve.store import StoreError
from citycast.serve.stored_readings import NotReadyError

_SECONDS_BETWEEN_LOOKS, _SECONDS_OF_CALM = 0.5, 0.1
_STATUSES = {CitycastError: 422, NotReadyError: 409, StoreError: 507, ClientDisconnect: 400}


def build_app(service: Service, chores: Chores, token: str | None, most_bytes: int, tiles: TileSettings) -> FastAPI:
    """The application closes the service when it is shut down."""
    metrics, refusals, turns = Metrics(chores), RefusalLog(), service.turns
    standing = {kind: StandingForecast(service, kind) for kind in (CSV, JSON)}

    async def watch_files() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await asyncio.to_thread(service.look_for_changes)

    async def follow_readings() -> None:
        """Forecast once the readings up to the cutoff have stopped changing, or the cutoff has moved on again."""
        while True:
            seen = service.news.changed_in
            await asyncio.sleep(_SECONDS_OF_CALM)
            if seen == service.news.changed_in or len(service.due.cutoffs) > 1:
                started = time.monotonic()
                for one in standing.values():
                    await one.keep_ready()
                if service.due.cutoffs:
                    await turns.answers.do(partial(follow_up, service))
                await asyncio.sleep(time.monotonic() - started)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if service.keep_days:
            note(f"The store keeps {service.keep_days:g} days of readings. {option('keep_days', 0)} keeps all.")
        tasks = [asyncio.create_task(work()) for work in (watch_files, follow_readings)]
        chores.start()
        yield
        await asyncio.to_thread(chores.stop)
        for task in tasks:
            task.cancel()
        turns.intake.close()
        turns.answers.submit(partial(follow_up, service))
        turns.answers.close()
        turns.questions.close()
        service.store.close()

    app = FastAPI(
        title="citycast",
        version=version("citycast"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(refuse_misspelt_parameters)],
    )
    app.state.chores = chores
    app.include_router(forecast_routes(service, standing, most_bytes))
    app.include_router(feed_routes(service, most_bytes))
    app.include_router(monitoring_routes(service, chores, metrics, refusals, tiles))
    describe_guard(app, bool(token))
    for kind in _STATUSES:
        app.add_exception_handler(kind, _refusal)
    app.exception_handler(RequestValidationError)(_bad_query)
    app.add_middleware(Timed, metrics=metrics)
    app.add_middleware(Guard, token=token, most_bytes=most_bytes)
    app.add_middleware(Watch, log=refusals)
    return app


def _refusal(_: Request, error: Exception) -> Response:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return JSONResponse({"detail": str(error)}, status)


def _bad_query(_: Request, error: RequestValidationError) -> Response:
    causes = (f"?{one['loc'][1]}={one['input']!r}: {one['msg']}." for one in error.errors())
    return JSONResponse({"detail": " ".join(causes).replace("Input should", "it should")}, 422)

"""The routes by which readings and trips go into the store, and out again."""

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.routing import APIRoute

from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.core.wording import queries
from citycast.io.trips import TripOptions
from citycast.serve import bodies, intake, replies
from citycast.serve.bodies import CSV, Sent
from citycast.serve.demand_tables import has_regions_as_columns
from citycast.serve.follow_up import follow_up, is_behind
from citycast.serve.openapi import READINGS, TRIPS, described
from citycast.serve.queries import AllowUnknown, Counts, TripQuery, UnitCheck
from citycast.serve.service import Service
from citycast.serve.store import END
from citycast.serve.trips.counting import take_trips

Withdraw = Annotated[bool, Query(description="Take out of the store what the body holds.")]
Since = Annotated[str | None, Query(alias="from", description="Default: the oldest reading.")]


class _QuickWithoutQuery(APIRoute):
    """FastAPI takes a tenth of a small post's time to find that each parameter has its default."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        with_query = super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await (with_query if request.scope["query_string"] else self.endpoint)(request)

        return handle if self.name == "add_readings" else with_query


def feed_routes(service: Service, most_bytes: int) -> APIRouter:
    """Posts are answered once they are on the disk, and wait for no forecast."""
    router, turns = APIRouter(route_class=_QuickWithoutQuery), service.turns

    async def taken(take: Callable[[], dict[str, Any]]) -> Response:
        def work() -> dict[str, Any]:
            with captured_warnings() as warnings:
                return take() | service.freshness() | {"warnings": warnings}

        outcome = await turns.intake.do(work)
        if is_behind(service):
            await turns.answers.do(partial(follow_up, service))
        return JSONResponse(outcome)

    @router.post("/readings", **described(replies.TakenReadings, 507, takes=READINGS))
    async def add_readings(
        request: Request,
        allow_unknown: AllowUnknown = False,
        unit_check: UnitCheck = True,
        withdraw: Withdraw = False,
        counts: Counts = None,
    ) -> Response:
        """Store new, late, repeated or corrected readings: all of them, or none."""
        sent, content = Sent.of(request.headers), await request.body()

        def take() -> dict[str, Any]:
            readings = _lone_table(sent.plain(content, most_bytes), sent.kind)
            return intake.take(service, readings, intake.Terms(allow_unknown, unit_check, withdraw, counts))

        return await taken(take)

    @router.post("/trips", **described(replies.TakenTrips | replies.TakenReadings, 507, takes=TRIPS))
    async def add_trips(request: Request, query: Annotated[TripQuery, Query()]) -> Response:
        """Count trips, each once however often it is sent. With until, the body may be empty.

        A demand folder's table is stored as readings.
        """
        content = await request.body()
        sent = Sent.of(request.headers) if content or not query.until else None

        def take() -> dict[str, Any]:
            queries.set(tuple(TripOptions.model_fields))
            plain = sent.plain(content, most_bytes) if sent else b""
            if not sent or (query.until and bodies.has_no_rows(plain, sent.kind)):
                return take_trips(service, None, query, query.until, query.withdraw)
            table = _lone_table(plain, sent.kind)
            if query.counts or has_regions_as_columns(service.model, table):
                return intake.take(service, table, intake.Terms(withdraw=query.withdraw, counts=query.counts))
            return take_trips(service, table, query, query.until, query.withdraw)

        return await taken(take)

    @router.get(
        "/readings", response_class=StreamingResponse, **described(None, 409, 422, columns="start_time, id, the values")
    )
    async def stored_readings(start: Since = None) -> Response:
        """All the readings held, as CSV that fit reads."""

        def part(first: int, header: bool = False) -> tuple[bytes, int | None]:
            table, following = service.stored.part_from(first, service.clock.local_zone(), turns)
            with turns.aside():
                return bodies.as_csv(table, header), following

        async def parts(content: bytes, following: int | None) -> AsyncIterator[bytes]:
            yield content
            while following is not None:
                content, following = await turns.answers.do(partial(part, following))
                yield content

        def first_part() -> tuple[bytes, int | None]:
            return part(service.timeline.second(start, "from") if start else -END, header=True)

        return StreamingResponse(parts(*await turns.answers.do(first_part)), media_type=CSV)

    return router


def _lone_table(content: bytes, kind: str) -> bodies.Body:
    readings, covariates, tables = bodies.parse(content, kind)
    for name in [*(["covariates"] if covariates else []), *tables]:
        raise CitycastError(f"The store takes no {name}. Give serve their file with --{name}.")
    return readings

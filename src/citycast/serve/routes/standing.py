"""The reply to a plain GET /forecast, which is kept ready so that reads wait neither for posts nor for each other."""

import asyncio
import time
import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Response

from citycast.core.errors import CitycastError
from citycast.forecasting.forecasts import Latest
from citycast.serve import bodies, outlook
from citycast.serve.cache import SHARE_OF_THE_TIME
from citycast.serve.follow_up import follow_up
from citycast.serve.service import Service

_SECONDS_BETWEEN_LOOKS, _OLDEST_SECONDS = 0.005, 60


@dataclass(frozen=True)
class _Made:
    rows: bytes
    latest: weakref.ref[Latest]
    """What the rows are of."""
    facts: dict[str, Any]
    version: int
    time: float
    rests_until: float
    """While posts go on, no other is made from the same cutoff before this."""

    def reply(self, kind: str) -> Response:
        age = self.facts["age_seconds"] + round(time.time() - self.time)
        return bodies.encoded_reply(self.rows, kind, self.facts | {"age_seconds": age})


class StandingForecast:
    """In one format. It lives in the event loop, and has one new reply made at a time."""

    def __init__(self, service: Service, kind: str) -> None:
        self._service, self._kind = service, kind
        self._last: _Made | None = None
        self._tried = 0
        """The version from which one was last made or refused."""
        self._making: asyncio.Future[tuple[int, CitycastError | None]] | None = None

    async def reply(self) -> Response:
        """From all readings that were acknowledged before this call.

        But once more come in while it waits, no forecast can be up to date, and one of the last minute will do if it
        is from the same cutoff, or from the one before a step that is still coming in.
        """
        service, asked, version, looks = self._service, self._service.news, self._service.cache.version, 0
        while not ((last := self._last) and last.version >= asked.changed_in):
            # The first looks are for further posts, which would make a new forecast of no use.
            if not last or last.version < asked.moved_in or time.time() > last.rests_until or looks > 3:
                self._start()
            needed, goes_on = min(asked.moved_in, service.news.needed), service.cache.version > version
            if goes_on and last and last.version >= needed and time.time() - last.time < _OLDEST_SECONDS:
                break
            await self._look(asked.changed_in)
            looks += 1
        return last.reply(self._kind)

    async def keep_ready(self) -> None:
        """Bring it up to date before it is asked for, if it ever has been."""
        if self._last and self._tried < self._service.news.changed_in:
            await asyncio.wait([self._start()])

    def _start(self) -> asyncio.Future[tuple[int, CitycastError | None]]:
        if not self._making or self._making.done():
            self._making = asyncio.wrap_future(self._service.turns.answers.submit(self._make))
        return self._making

    async def _look(self, asked_at: int) -> None:
        """Wait a moment, or until the reply that is being made is done. Raises its refusal, if that is up to date."""
        if not self._making or self._making.done():
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            return
        for done in (await asyncio.wait([self._making], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            version, refusal = done.result()
            if refusal and version >= asked_at:
                raise refusal

    def _make(self) -> tuple[int, CitycastError | None]:
        service, version, last, started = self._service, self._service.cache.version, self._last, time.time()
        self._tried, freshness = version, service.freshness()
        try:
            latest, warnings = outlook.current(service)
        except CitycastError as error:
            return version, error
        with service.turns.aside():
            rows = last.rows if last and last.latest() is latest else bodies.encoded(latest.table(), self._kind)
        facts = {"cutoff": latest.cutoff.isoformat(), **freshness, "warnings": warnings}
        rests_until = started + min((time.time() - started) / SHARE_OF_THE_TIME, _OLDEST_SECONDS / 2)
        self._last = _Made(rows, weakref.ref(latest), facts, version, started, rests_until)
        if service.due.cutoffs and version >= service.news.changed_in:  # the forecast to keep for scoring is at hand
            service.turns.answers.submit(partial(follow_up, service))
        return version, None

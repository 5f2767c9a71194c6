"""The reply to a plain GET /forecast, which is kept ready so that reads wait neither for posts nor for each other."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Response

from citycast.core.errors import CitycastError
from citycast.serve import bodies, outlook
from citycast.serve.follow_up import follow_up
from citycast.serve.service import Service

_SECONDS_BETWEEN_LOOKS, _OLDEST_SECONDS = 0.01, 60


@dataclass(frozen=True)
class _Made:
    rows: bytes
    facts: dict[str, Any]
    version: int
    model_version: str
    time: float

    def reply(self, kind: str) -> Response:
        age = self.facts["age_seconds"] + round(time.time() - self.time)
        return bodies.encoded_reply(self.rows, kind, self.facts | {"age_seconds": age})


class StandingForecast:
    """In one format. It lives in the event loop, and has one new reply made at a time."""

    def __init__(self, service: Service, kind: str) -> None:
        self._service, self._kind = service, kind
        self._last: _Made | None = None
        self._making: asyncio.Future[tuple[int, CitycastError | None]] | None = None

    async def reply(self) -> Response:
        """From all readings that were acknowledged before this call.

        But once more come in while it waits, no forecast can be up to date, and one of the last minute will do if it
        is from the same cutoff.
        """
        service, asked_at, moved_in = self._service, self._service.cache.version, self._service.moved_in
        while not ((last := self._last) and last.version >= asked_at):
            if not self._making or self._making.done():
                self._making = asyncio.wrap_future(service.turns.answers.submit(self._make))
            if last and service.cache.version > asked_at and last.version >= moved_in and self._will_do(last):
                break
            for done in (await asyncio.wait([self._making], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
                version, refusal = done.result()
                if refusal and version >= asked_at:
                    raise refusal
        return last.reply(self._kind)

    def _will_do(self, last: _Made) -> bool:
        return last.model_version == self._service.model_version and time.time() - last.time < _OLDEST_SECONDS

    def _make(self) -> tuple[int, CitycastError | None]:
        service, version = self._service, self._service.cache.version
        try:
            latest, warnings = outlook.current(service)
        except CitycastError as error:
            return version, error
        facts, now = {"cutoff": latest.cutoff.isoformat(), **service.freshness(), "warnings": warnings}, time.time()
        with service.turns.aside():
            rows = bodies.encoded(latest.table(), self._kind)
        self._last = _Made(rows, facts, version, service.model_version, now)
        if version == service.cache.version:  # the forecast to keep for scoring is at hand
            service.turns.answers.submit(partial(follow_up, service))
        return version, None

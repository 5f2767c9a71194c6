"""The posts of readings or trips that were refused lately, for the page to tell of."""

import json
import time
from collections import deque
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REMEMBERED_SECONDS, _MOST_COUNTED, _LONGEST_CAUSE = 3600, 10_000, 400


class RefusalLog:
    """A refusal is told of for an hour, and beyond that until a post has been taken."""

    def __init__(self) -> None:
        self._times = deque[float](maxlen=_MOST_COUNTED)
        self._cause, self._taken = "", 0.0

    def taken(self) -> None:
        """Say that a post was stored."""
        self._taken = time.time()

    def refused(self, cause: str) -> None:
        """Say that one was not."""
        self._times.append(time.time())
        self._cause = cause[:_LONGEST_CAUSE]

    def summary(self) -> dict[str, Any] | None:
        """How many there were; and the last one's cause, its age, and whether a post has been taken since."""
        since = min(time.time() - _REMEMBERED_SECONDS, self._taken)
        if not (count := sum(one > since for one in self._times)):
            return None
        last = self._times[-1]
        return {"count": count, "cause": self._cause, "age_seconds": time.time() - last, "over": self._taken > last}


class Watch:
    """ASGI middleware that tells a log how each post to the store ended."""

    def __init__(self, app: ASGIApp, log: RefusalLog) -> None:
        self.app, self.log = app, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not scope["path"].endswith(("/readings", "/trips")):
            return await self.app(scope, receive, send)
        status = 0

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if "body" in message and status >= 400:
                self.log.refused(str(json.loads(message["body"])["detail"]))
            elif "body" in message:
                self.log.taken()
            await send(message)

        return await self.app(scope, receive, watched)

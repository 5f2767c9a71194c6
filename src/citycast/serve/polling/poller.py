"""Polling one source: taking what has changed, and keeping account of what fails."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from citycast.core.errors import CitycastError, counted, without_passwords
from citycast.core.notes import captured_warnings, note, warn
from citycast.core.wording import interface
from citycast.io.formats import Source
from citycast.io.formats.files import File
from citycast.io.readings.file_readings import NotReadingsError
from citycast.serve.follow_up import follow_up, is_behind
from citycast.serve.polling.source import Part, PolledSource
from citycast.serve.service import Service
from citycast.serve.turns import as_the_service

_MOST_POLLS_SKIPPED, _LONGEST_CAUSE = 16, 600

type Take = Callable[[Source | File], bool]
"""Stores a table, and says whether any of it was new."""


@dataclass(frozen=True)
class _Failure:
    """A part that was refused. While it stays as it is, it is tried ever less often."""

    stamp: str
    cause: str
    wait: int
    """In polls."""
    next_poll: int


class Poller:
    """The store remembers the stamps of what was taken, so that a restart reads none of it again."""

    def __init__(self, service: Service, name: str, source: PolledSource, take: Take, seconds: float) -> None:
        self.name, self._service, self._source, self._take, self._seconds = name, service, source, take, seconds
        self._stamps, self._failures = service.store.stamps(name), dict[str, _Failure]()
        self.polls = self.failed_polls = 0
        self.problem: str | None = None
        """Why the last poll failed, if it did."""
        self._succeeded_at: float | None = None
        self._new_at: float | None = None
        self._warnings: list[str] = []

    def run(self, stopping: threading.Event) -> None:
        """Poll until told to stop."""
        as_the_service()
        interface.set("shell")
        while not stopping.is_set():
            started = time.monotonic()
            self.poll(stopping)
            stopping.wait(max(self._seconds - (time.monotonic() - started), self._seconds / 2))

    def poll(self, stopping: threading.Event) -> None:
        """Take what has changed. Never raises, and logs a problem only when it begins and when it ends."""
        try:
            causes = self._causes_after_taking(self._source.parts(), stopping)
        except Exception as error:  # whatever is wrong with a source, it is to be tried again
            causes = [self._cause(error)]
        if stopping.is_set():
            return
        others = f" So {'does' if len(causes) == 2 else 'do'} {counted(len(causes) - 1, 'more file')}." * (
            len(causes) > 1
        )
        problem = f"Polling {self.name} fails. {causes[0]}{others}" if causes else None
        if problem != self.problem:
            (warn if problem else note)(problem or f"Polling {self.name} works again.")
        self.problem, self._succeeded_at = problem, self._succeeded_at if problem else time.time()
        self.polls, self.failed_polls = self.polls + 1, self.failed_polls + bool(problem)

    def status(self) -> dict[str, Any]:
        """How it is doing."""
        ages = {"success_age_seconds": self._succeeded_at, "new_data_age_seconds": self._new_at}
        return {
            "source": self.name,
            "problem": self.problem,
            "polls": self.polls,
            "failed_polls": self.failed_polls,
            **{name: moment and round(time.time() - moment) for name, moment in ages.items()},
            "warnings": self._warnings,
        }

    def _causes_after_taking(self, parts: list[Part], stopping: threading.Event) -> list[str]:
        changed = [part for part in parts if self._stamps.get(part.name) != part.stamp]
        self._failures = {part.name: self._failures[part.name] for part in changed if part.name in self._failures}
        for part in changed:
            failure = self._failures.get(part.name)
            failure = failure if failure and failure.stamp == part.stamp else None
            if stopping.is_set() or (failure and self.polls < failure.next_poll):
                continue
            try:
                self._take_part(part)
                self._failures.pop(part.name, None)
            except Exception as error:  # one bad file must not keep out the others
                wait = min(2 * failure.wait, _MOST_POLLS_SKIPPED) if failure else 1
                cause = self._cause(error)
                cause = cause if part.name in cause else f"{part.name}: {cause}"
                self._failures[part.name] = _Failure(part.stamp, cause, wait, self.polls + wait)
        if gone := self._stamps.keys() - {part.name for part in parts}:
            self._service.turns.intake.submit(partial(self._remember, dict.fromkeys(gone))).result()
        return [failure.cause for failure in self._failures.values()]

    def _take_part(self, part: Part) -> None:
        service, content = self._service, part.content()

        def work() -> None:
            interface.set("shell")
            with captured_warnings() as warnings:
                try:
                    if content is not None and self._take(content):
                        self._new_at = time.time()
                except NotReadingsError:
                    if not part.may_be_other():
                        raise
            self._warnings = list(map(self._without_secrets, warnings))
            self._remember({part.name: part.stamp})

        service.turns.intake.submit(work).result()
        if is_behind(service):
            service.turns.answers.submit(partial(follow_up, service)).result()

    def _remember(self, stamps: dict[str, str | None]) -> None:
        with self._service.store.transaction():
            self._service.store.keep_stamps(self.name, stamps)
        for name, stamp in stamps.items():
            self._stamps.pop(name, None)
            self._stamps |= {name: stamp} if stamp else {}

    def _cause(self, error: Exception) -> str:
        cause = str(error) if isinstance(error, CitycastError) else f"{type(error).__name__}: {error}"
        return self._without_secrets(cause)[:_LONGEST_CAUSE]

    def _without_secrets(self, text: str) -> str:
        """An answer may quote the key that it was asked with."""
        for secret in self._source.secrets:
            text = text.replace(secret, "***")
        return without_passwords(text)

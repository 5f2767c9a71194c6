"""What the service does by itself, each in a thread of its own: polling its sources, and retraining."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from citycast.serve.polling.poller import Poller
from citycast.serve.retraining.retrainer import Retrainer

_SECONDS_TO_STOP = 5


@dataclass
class Chores:
    """None of them can hold up another, or the requests."""

    pollers: Sequence[Poller] = ()
    retrainer: Retrainer | None = None
    _stopping: threading.Event = field(default_factory=threading.Event)
    _threads: list[threading.Thread] = field(default_factory=list)

    @property
    def _all(self) -> list[Poller | Retrainer]:
        return [*self.pollers, *filter(None, [self.retrainer])]

    def start(self) -> None:
        """Set them going."""
        self._threads = [threading.Thread(target=one.run, args=[self._stopping], daemon=True) for one in self._all]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """End them. One that is waiting for a source is left behind."""
        self._stopping.set()
        for thread in self._threads:
            thread.join(_SECONDS_TO_STOP / len(self._threads))

    def problems(self) -> list[str]:
        """What is failing just now."""
        return [problem for one in self._all if (problem := one.problem)]

    def status(self) -> dict[str, Any]:
        """How each is doing."""
        retraining = self.retrainer and self.retrainer.status()
        return {"sources": [one.status() for one in self.pollers], "retraining": retraining}

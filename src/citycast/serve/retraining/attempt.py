"""One retraining, up to the new model's scores. It changes nothing but its own folder."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.errors import CitycastError, counted
from citycast.io.output import write_table
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.service import Service

_FEWEST_CUTOFFS, _HORIZONS_HELD_BACK = 7, 3
_LONGEST_GAP = 366 * DAY_SECONDS
_LONGEST_RUN, _SECONDS_BETWEEN_LOOKS, _NICENESS = 6 * 3600, 0.2, 10


class NotNowError(CitycastError):
    """Nothing is wrong, but there is no use in retraining just now."""


@dataclass(frozen=True)
class Attempt:
    """The ``folder`` has a copy of the serving model, and gets the readings and the new one."""

    service: Service
    folder: Path
    time_limit: float | None
    stopping: threading.Event

    @property
    def serving(self) -> Path:
        """The model to go on from."""
        return self.folder / "serving.citycast"

    @property
    def candidate(self) -> Path:
        """The new model."""
        return self.folder / "candidate.citycast"

    def scores(self) -> list[dict[str, Any]]:
        """Train on all but the newest readings, and score both models on those."""
        service, readings = self.service, [self.folder / f"{name}.parquet" for name in ("earlier", "newest")]
        first, border, end = service.turns.answers.submit(self._borders).result()
        for path, span in zip(readings, [(first, border), (border, end)], strict=True):
            write_table(self._tables(*span), path)
        covariates, events = list(map(str, service.files.covariates)), service.files.tables.get("events")
        flags = [f"--covariates={path}" for path in covariates] + [f"--events={events}"] * bool(events)
        flags += [f"--time-limit={self.time_limit}"] * bool(self.time_limit) + [f"--device={service.files.device}"]
        flags += [] if service.model.encoder.learns_from_context else ["--refit"]
        self._run("citycast", "fit", readings[0], "--start-from", self.serving, "--out", self.candidate, *flags)
        job = {
            "models": [self.serving, self.candidate],
            "readings": readings,
            "covariates": covariates,
            "events": events,
        }
        return list(json.loads(self._run("citycast.serve.retraining.trial", json.dumps(job, default=str))))

    def _borders(self) -> tuple[int, int, int]:
        """Where the readings to train on begin and end, and where those to score on end."""
        service, model, step = self.service, self.service.model, int(self.service.model.step.total_seconds())
        learnt = int(service.timeline.seconds(pd.DatetimeIndex([model.trained.split.test_from]))[0])
        if service.stored.front() is None:
            raise NotNowError("The store holds no readings yet.")
        times, end = service.store.times(), service.cutoff() + service.timeline.step
        times = times[times < end]
        unseen, fewest = np.unique((times[times >= learnt] - learnt) // step), model.task.horizon + _FEWEST_CUTOFFS
        if len(unseen) < 2 * fewest:
            raise NotNowError(
                f"The store has {counted(len(unseen), 'step')} that the model has not learnt from, and {2 * fewest} "
                "are needed."
            )
        wanted = max(steps_per_day(model.step), _HORIZONS_HELD_BACK * model.task.horizon, fewest)
        after_strays = np.flatnonzero(np.diff(times, prepend=times[0] - 2 * _LONGEST_GAP) > _LONGEST_GAP)[-1]
        return int(times[after_strays]), learnt + int(unseen[-min(wanted, len(unseen) // 2)]) * step, end

    def _tables(self, first: int, end: int) -> Iterator[pd.DataFrame]:
        """A part at a time, so that requests are answered in between."""
        service, start = self.service, first

        def part(since: int) -> tuple[pd.DataFrame, int | None]:
            return service.stored.part_from(since, service.clock.local_zone(), service.turns, end)

        while start < end:
            table, following = service.turns.answers.submit(partial(part, start)).result()
            start = end if following is None else following
            yield table

    def _run(self, module: str, *arguments: object) -> str:
        """Run a program at a low priority and with a core to spare, and give its output."""
        command: Sequence[str] = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        environment = {"OMP_NUM_THREADS": str(max((os.process_cpu_count() or 1) - 1, 1))} | os.environ
        output, log = self.folder / "output.txt", self.folder / "log.txt"
        with output.open("wb") as out, log.open("wb") as err:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment)
        try:
            if sys.platform != "win32":
                os.setpriority(os.PRIO_PROCESS, process.pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
            deadline = time.monotonic() + _LONGEST_RUN + 2 * (self.time_limit or 0)
            while process.poll() is None:
                if self.stopping.wait(_SECONDS_BETWEEN_LOOKS) or time.monotonic() > deadline:
                    raise CitycastError("It was stopped before it had finished.")
        finally:
            process.kill()
            process.wait()
        if process.returncode < 0:
            raise CitycastError(f"It was ended by signal {-process.returncode}, perhaps for lack of memory.")
        if process.returncode:
            lines = log.read_text(errors="replace").strip().splitlines() or [f"It ended with {process.returncode}."]
            cause = next((line for line in lines if line.startswith("Error: ")), lines[-1])
            raise CitycastError(cause.removeprefix("Error: "))
        return output.read_text(errors="replace")

"""When to retrain, and whether the new model takes over."""

import shutil
import tempfile
import threading
import time
from collections import Counter
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

from citycast.core.clock import parse_step, parse_zone
from citycast.core.errors import CitycastError
from citycast.core.notes import note, warn
from citycast.core.wording import option
from citycast.forecasting.model_file import load_model
from citycast.io.atomic import check_writable
from citycast.models.boosting import BoostedTrees
from citycast.serve.files import stamp_of
from citycast.serve.retraining.archive import digest_of, replace_model
from citycast.serve.retraining.attempt import Attempt, NotNowError
from citycast.serve.service import Service
from citycast.serve.settings import TIME_OF_DAY

type Outcome = Literal["replaced", "kept", "skipped", "failed"]
_LONGEST_SLEEP = 60


class Retrainer:
    """The store remembers the last retraining, so that a restart neither puts off the next nor brings it on."""

    def __init__(self, service: Service, when: str, time_limit: float | None) -> None:
        if service.files.module or isinstance(service.model.trained.network, BoostedTrees):
            raise CitycastError(
                f"{option('retrain')} takes neither LightGBM nor a module of your own. Fit again on GET /readings, and "
                "replace the model's file."
            )
        check_writable(service.files.model)
        self._service, self._when, self._time_limit = service, when, time_limit
        self._state: dict[str, Any] = {"since": time.time(), "last": None, "digest": None}
        self._remember(**service.store.fact("retraining") or {})
        self._work = service.store.path.with_name(f".{service.store.path.name}-retraining")
        self.is_running, self.outcomes = False, Counter[Outcome]()

    @property
    def problem(self) -> str | None:
        """Why the last retraining failed, if it did."""
        last = self._state["last"]
        return last["detail"] if last and last["outcome"] == "failed" else None

    def next_time(self) -> datetime:
        """A time of day is on the model's local clock, or else on the machine's."""
        named = self._service.model.preprocessor.calendar.zone or self._service.model.layout.timezone
        since = datetime.fromtimestamp(self._state["since"], parse_zone(named) if named else None)
        if not (clock := TIME_OF_DAY.fullmatch(self._when)):
            return since.astimezone() + parse_step(self._when).to_pytimedelta()
        today = since.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0, fold=0)
        return (today if today.timestamp() > since.timestamp() else today + timedelta(days=1)).astimezone()

    def status(self) -> dict[str, Any]:
        """How it is doing."""
        return {
            "running": self.is_running,
            "next": self.next_time().isoformat(timespec="seconds"),
            "last": self._state["last"],
        }

    def run(self, stopping: threading.Event) -> None:
        """Retrain whenever it is due, until told to stop."""
        while not stopping.is_set():
            if (left := self.next_time().timestamp() - time.time()) > 0:
                stopping.wait(min(left, _LONGEST_SLEEP))
            else:
                self.retrain(stopping)

    def retrain(self, stopping: threading.Event) -> None:
        """Retrain now. Never raises."""
        self.is_running, scores = True, list[dict[str, Any]]()
        outcome: Outcome
        try:
            self._in_turn(since=time.time())
            outcome, detail = self._attempt(stopping, scores)
        except NotNowError as error:
            outcome, detail = "skipped", f"Retraining was skipped. {error}"
        except Exception as error:  # whatever goes wrong, the old model must keep serving
            outcome, detail = "failed", f"Retraining failed, and the earlier model still serves. {error}"
        shutil.rmtree(self._work, ignore_errors=True)
        if not stopping.is_set():
            (warn if outcome == "failed" else note)(detail)
            ended = datetime.now().astimezone().isoformat(timespec="seconds")
            try:
                self._in_turn(last={"ended": ended, "outcome": outcome, "detail": detail, "scores": scores})
            except Exception as error:  # as on a full disk
                warn(str(error))
            self.outcomes[outcome] += 1
        self.is_running = False

    def _attempt(self, stopping: threading.Event, scores: list[dict[str, Any]]) -> tuple[Outcome, str]:
        """The ``scores`` are filled in once they are known."""
        service, model, stamp = self._service, self._service.files.model, self._service.deployment.model_stamp

        def check_unchanged() -> None:
            if stamp_of(model) != stamp:
                raise NotNowError(f"{model} has been changed meanwhile.")

        self._work.mkdir(exist_ok=True)
        attempt = Attempt(service, Path(tempfile.mkdtemp(dir=self._work)).absolute(), self._time_limit, stopping)
        shutil.copyfile(model, attempt.serving)
        check_unchanged()
        scores += attempt.scores()
        each = (f"{one['metric'].upper()} {one['candidate']:.4g} against {one['serving']:.4g}" for one in scores)
        verdict = f"on readings that neither had learnt from: {', '.join(each)}."
        if any(one["candidate"] > one["serving"] for one in scores):
            return "kept", f"The earlier model goes on serving. The retrained one was worse {verdict}"
        service.turns.answers.submit(partial(service.check, load_model(attempt.candidate, "cpu"))).result()
        check_unchanged()
        kept = replace_model(model, attempt.candidate, digest_of(attempt.serving) == self._state["digest"])
        self._state["digest"] = digest_of(attempt.candidate)
        return "replaced", f"The retrained model takes over. It was no worse {verdict} The earlier one is now {kept}."

    def _in_turn(self, **changes: Any) -> None:
        self._service.turns.intake.submit(partial(self._remember, **changes)).result()

    def _remember(self, **changes: Any) -> None:
        self._state = self._state | changes
        with self._service.store.transaction():
            self._service.store.remember(retraining=self._state)

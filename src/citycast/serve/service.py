"""The model that is being served, its store, and what follows when either changes."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from citycast.core.clock import duration
from citycast.core.data import Array, Readings
from citycast.core.notes import note, warn
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.cache import Cache
from citycast.serve.feed_clock import FeedClock
from citycast.serve.files import Deployment, Files
from citycast.serve.last_days import LastDays
from citycast.serve.long_memory import LongMemory
from citycast.serve.news import News
from citycast.serve.store import END, Store
from citycast.serve.stored_readings import NotReadyError, StoredReadings
from citycast.serve.suitability import check_suits, facts_of
from citycast.serve.timeline import Timeline
from citycast.serve.turns import Turns


@dataclass
class Due:
    """What has come in since the service last kept and scored its forecasts."""

    cutoffs: set[int] = field(default_factory=set)
    first: int = END
    last: int = -END
    """The readings changed from ``first`` to ``last``."""

    def add(self, first: int, last: int, cutoff: int) -> None:
        """Note a change that bears on the forecast from a cutoff."""
        self.cutoffs.add(cutoff)
        self.first, self.last = min(self.first, first, cutoff), max(self.last, last, cutoff)


class Service:
    """All but ``look_for_changes`` is to be called in one of the lanes of ``turns``."""

    def __init__(self, files: Files, store: Path, keep_days: float | None) -> None:
        self.files, self._keep_days, self._run, self.loads = files, keep_days, secrets.token_hex(4), 0
        self.turns, self.due, self.cache = Turns(), Due(), Cache()
        self.taken = Counter[tuple[str, str]]()
        """What has come in since the metrics were last read: readings or trips, by what became of them."""
        self.refusal: str | None = None
        """Why the files as they now are were not taken up."""
        self.replaced_at: float | None = None
        """When another model last took over, in seconds since 1970."""
        self.news = News()
        self.deployment: Deployment
        deployment = files.load()
        self.store = Store(store)
        try:
            self.adopt(deployment)
        except Exception:
            self.store.close()
            raise

    def look_for_changes(self) -> None:
        """Load files that have changed, and take them up between requests. Never raises."""
        try:
            if self.files.changed:
                deployment = self.files.load()
                self.turns.answers.submit(lambda: self.adopt(deployment)).result()
                note(f"Took up {self.files.model} as it now is.")
        except Exception as error:  # whatever is wrong with the new files, the old model must keep serving
            self.refusal = f"The changed files were refused, and the earlier model still serves. {error}"
            warn(self.refusal)

    def adopt(self, deployment: Deployment) -> None:
        """Serve this model from now on, if the store's readings suit it."""
        model, store = deployment.model, self.store
        clock = FeedClock(store, model)
        stored = StoredReadings(store, clock.timeline(), model)
        told = {} if self._keep_days is None else {"keep_days": self._keep_days}
        with store.transaction():
            stored.catch_up()
            check_suits(stored)
            store.remember(**facts_of(stored), **clock.facts(), **told)
        if self.loads and deployment.model_stamp != self.deployment.model_stamp:
            self.replaced_at = time.time()
        self.model, self.deployment, self.clock = model, deployment, clock
        self.loads, self.refusal = self.loads + 1, None
        step = int(model.step.total_seconds())
        self.ahead = model.task.horizon * step
        self.behind = model.context * step + self.ahead
        """The seconds of readings that a forecast reads, with enough to spare that late ones can be scored."""
        self.memory, self.last_days = LongMemory(self.turns), LastDays(self.turns)
        self.cache = Cache(self.cache.version + 1)
        self.news = News.first(self.cache.version, stored)

    def check(self, model: TrainedModel) -> None:
        """Refuse a model that could not take over."""
        check_suits(StoredReadings(self.store, FeedClock(self.store, model).timeline(), model))

    @property
    def timeline(self) -> Timeline:
        """The model's steps, on the feed's clock."""
        return self.clock.timeline()

    @property
    def stored(self) -> StoredReadings:
        """The store's readings, as the model sees them."""
        return StoredReadings(self.store, self.timeline, self.model)

    @property
    def keep_days(self) -> float:
        """How many days of readings the store was last told to keep. 0 is all."""
        return self.store.fact("keep_days") or 0

    @property
    def model_version(self) -> str:
        """Changes whenever the files are taken up."""
        return f"{self._run}-{self.loads}"

    @property
    def version(self) -> str:
        """Changes whenever an answer from the store may."""
        return f"{self.model_version}-{self.cache.version}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One of the store's, in which readings may be ``put``."""
        try:
            with self.store.transaction():
                yield
        except BaseException:
            self.news = News.first(self.cache.version, self.stored)
            raise

    def put(self, seconds: Array, readings: Readings, erased: Array) -> tuple[Array, Array]:
        """Store readings, within a transaction. Gives each time's new and corrected counts, and whether it is kept."""
        counts = self.stored.put(seconds, readings, erased)
        kept = seconds >= (self._prune() if counts.any() else -END)
        if len(changed := seconds[kept & counts.any(axis=1)].tolist()):
            for keeper in (self.cache, self.memory, self.last_days):
                keeper.changed_from(changed[0])
            self.news = self.news.after(self.cache.version, self.stored, changed)
            cutoff, has_moved = self.news.cutoff, self.news.moved_in == self.cache.version
            if cutoff and (has_moved or changed[0] <= cutoff.second):
                self.due.add(changed[0], changed[-1], cutoff.second)
        return counts, kept

    def count(self, what: str, **outcomes: int) -> dict[str, Any]:
        """Note for the metrics what became of some readings or trips, and give that back."""
        self.taken.update({(what, outcome): count for outcome, count in outcomes.items()})
        return outcomes

    def _prune(self) -> int:
        """Keep a number of steps, not a span, so that a pause in the feed deletes nothing. Gives the first kept."""
        if not (self.keep_days and (front := self.stored.front())):
            return -END
        steps = max(int(self.keep_days * DAY_SECONDS), self.behind) // self.timeline.step + 1
        return self.store.keep_steps(steps, front.second)

    def cutoff(self) -> int:
        """The newest step that most sensors have reported."""
        return self.stored.usual_cutoff(self.stored.front()).second

    def freshness(self) -> dict[str, Any]:
        """The time of the newest reading held, and its age."""
        if (newest := self.stored.newest()) is None:
            return {"newest_reading": None, "age_seconds": None}
        return {
            "newest_reading": self.timeline.time(newest).isoformat(),
            "age_seconds": round(self.timeline.now() - newest),
        }

    def cutoff_age(self) -> int | None:
        """The cutoff's age in seconds. A sensor whose clock is fast lowers the newest reading's age, but not this."""
        try:
            return round(self.timeline.now() - self.cutoff())
        except NotReadyError:
            return None

    def about(self) -> dict[str, Any]:
        """The model that is being served."""
        model = self.model
        return {
            "name": model.label,
            "kind": model.preprocessor.target.kind,
            "targets": [asdict(one.preprocessor.target) for one in model.targets],
            "sensors": len(model.preprocessor.ids),
            "step": duration(model.step),
            "horizon": model.task.horizon,
            "learnt_until": model.trained.split.test_from.isoformat(),
            "held_out_verdict": model.refit.score["verdict"] if model.refit else None,
        }

"""What the service does, apart from HTTP. One thread calls all of it but ``look_for_changes``."""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import duration
from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings, note, warn
from citycast.decisions.anomalies import anomalies
from citycast.decisions.answers import latest_table, table_of
from citycast.decisions.questions import Inquiry, Questions
from citycast.filling.settings import FillSettings
from citycast.filling.table import filled_table
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.forecasts import Latest, quantile_levels
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import (
    as_trained,
    conform,
    covariates_for,
    doubt_of_unit,
    events_for,
    unit_refusal,
)
from citycast.forecasting.new_sensors import including
from citycast.io.readings import Sources
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve import drift, intake
from citycast.serve.bodies import Parsed
from citycast.serve.feed_clock import FeedClock
from citycast.serve.files import Deployment, Files
from citycast.serve.long_memory import LongMemory
from citycast.serve.queries import Asked, groups_for
from citycast.serve.store import END, Store
from citycast.serve.stored_readings import NotReadyError, StoredReadings
from citycast.serve.suitability import check_suits, facts_of
from citycast.serve.timeline import Timeline

_STEPS_THAT_SHOW_A_UNIT = 24


type Current = tuple[Latest, list[str]]
"""A forecast from the store, and its warnings."""


class Service:
    """A model, a store, and the files that they come from."""

    def __init__(self, files: Files, store: Path, keep_days: float | None) -> None:
        self._files, self._keep_days, self._run, self.loads = files, keep_days, secrets.token_hex(4), 0
        self.refusal: str | None = None
        """Why the files as they now are were not taken up."""
        self.replaced_at: float | None = None
        """When another model last took over, in seconds since 1970."""
        self.deployment: Deployment
        deployment = files.load()
        self.store = Store(store)
        try:
            self.adopt(deployment)
        except Exception:
            self.store.close()
            raise

    def look_for_changes(self, in_turn: Callable[[Callable[[], None]], None]) -> None:
        """Load files that have changed, and have ``in_turn`` take them up between requests. Never raises."""
        try:
            if self._files.changed:
                deployment = self._files.load()
                in_turn(lambda: self.adopt(deployment))
                note(f"Took up {self._files.model} as it now is.")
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
        self._ahead = model.task.horizon * step
        self._behind = model.context * step + self._ahead  # so that late readings can be scored
        self._memory = LongMemory()
        self._cached: dict[str, tuple[object, Any]] = {}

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
        return f"{self.model_version}-{self.store.version}"

    def forecast_from(self, body: Parsed, asked: Asked, allow_unknown: bool, unit_check: bool) -> pd.DataFrame:
        """The forecast table from the readings of a body. It changes nothing."""
        questions, readings = asked.questions(self.deployment, body.tables), self._posted(body, allow_unknown)
        behind = max(self._behind, self.model.memory * self.model.step.total_seconds())
        recent = as_trained(self.model, readings[-int(behind // readings.step.total_seconds()) - 1 :])
        levels = quantile_levels(self.model, asked.quantiles)
        return latest_table(questions.of(self.model, asked.horizon), recent, levels, unit_check)

    def filled(self, body: Parsed, settings: FillSettings, groups: bool, allow_unknown: bool) -> pd.DataFrame:
        """The readings of a body with their gaps filled, by the model's fault rules. It changes nothing."""
        model, readings = conform(self.model, as_trained(self.model, self._posted(body, allow_unknown)), None)
        windows = knowing_events(model, readings).windows(readings)
        return filled_table(windows, settings, groups_for(groups, self.deployment, body.tables))

    def _posted(self, body: Parsed, allow_unknown: bool) -> Readings:
        """A body's readings, with its covariates and events or else the service's."""
        readings, _ = self.clock.read(body.readings)
        intake.check_ids(self.stored, readings, allow_unknown)
        self.timeline.check_not_future(int(self.timeline.seconds(readings.times[-1:])[0]))
        model, served, events = self.model, self.deployment, body.tables.get("events")
        return replace(
            readings,
            covariates=served.covariates if body.covariates is None else covariates_for(model, body.covariates),
            events=served.events if events is None else events_for(model, events, readings.times.tz),
        )

    def take(self, sources: Sources, allow_unknown: bool, unit_check: bool, withdraw: bool) -> dict[str, Any]:
        """Store readings or withdraw them, all or none. Then forecast, and score the earlier forecasts."""
        stored = self.stored
        readings, shows_clock = self.clock.read(sources, freq=self.timeline.description()["step"])
        readings = readings.joined()
        intake.check_ids(stored, readings, allow_unknown)
        intake.check_room(stored, readings)
        seconds = intake.seconds_of(stored, readings, sources)
        given = ~np.isnan(readings.values)
        erased = given if withdraw else stored.withdrawn(readings.values)
        intake.check_dates(stored, seconds, given & ~erased)
        if unit_check and not withdraw:
            self._check_unit(intake.shared_rows(readings))
        with self.store.transaction():
            if shows_clock and not withdraw:
                self.clock.learn(readings.times)
            counts = stored.put(seconds, readings, erased)
            kept = seconds >= (self._prune() if counts.any() else -END)
            if counts[kept].any():
                self._memory.changed_from(int(seconds[0]))
                self._follow_up(int(seconds[0]), int(seconds[-1]))
        if front := stored.front():
            front.warn_of_those_ahead()
        new, corrected = counts[kept].sum(axis=0).tolist()
        repeated, too_old = int(given[kept].sum()) - new - corrected, int(given[~kept].sum())
        return {"new": new, "corrected": corrected, "repeated": repeated, "too_old": too_old} | self.freshness()

    def _prune(self) -> int:
        """Keep a number of steps, not a span, so that a pause in the feed deletes nothing. Gives the first kept."""
        if not (self.keep_days and (front := self.stored.front())):
            return -END
        steps = max(int(self.keep_days * DAY_SECONDS), self._behind) // self.timeline.step + 1
        return self.store.keep_steps(steps, front.second)

    def _check_unit(self, readings: Readings) -> None:
        """A few sensors say nothing of a unit, and slow steps may be a snowstorm that the store saw set in."""
        model = self.model
        if 2 * len(readings.ids) < len(model.preprocessor.ids):
            return
        readings, rows = readings.select(model.preprocessor.ids), min(len(readings.times), _STEPS_THAT_SHOW_A_UNIT)
        for index, (target, own) in enumerate(zip(model.targets, readings.by_target(), strict=True)):
            learnt = target.preprocessor
            if (target.resampler and learnt.target.summed) or not (doubt := doubt_of_unit(learnt, own, rows)):
                continue
            if rows < _STEPS_THAT_SHOW_A_UNIT and np.nanmedian(own.values[..., 0]) <= learnt.mean[0]:
                warn(f"Stored, since so few steps may be real. {model.readings_of(target)} {doubt}.")
            elif doubt := doubt_of_unit(
                learnt, self.stored.continued_by(readings, self._behind).by_target()[index], rows
            ):
                raise unit_refusal(model, target, doubt)

    def _follow_up(self, first: int, last: int) -> None:
        try:
            current = self._forecast(None, None)
        except CitycastError:  # the readings are kept all the same, and GET /forecast says what is lacking
            return
        store, timeline, step = self.store, self.timeline, int(self.model.step.total_seconds())
        cutoff = drift.keep(store, timeline, current[0])
        drift.rescore(store, timeline, current[0].windows, first - self._ahead - step, last)
        store.forget_forecasts(cutoff - self._ahead - DAY_SECONDS)
        self._cached["forecast"] = (self.version, None, None), current

    def current(self, cutoff: int | None = None, quantiles: str | None = None) -> Current:
        """The forecast from the store's newest step that most sensors have reported, or from a given one."""
        found: Current = self._once("forecast", (cutoff, quantiles), lambda: self._forecast(cutoff, quantiles))
        return found

    def answers(self, cutoff: int | None, asked: Asked) -> tuple[pd.DataFrame, list[str]]:
        """The table that a query asks of the store, and its warnings."""
        questions = asked.questions(self.deployment, {})
        if asked == Asked(asked.quantiles):
            latest, warnings = self.current(cutoff, asked.quantiles)
            return latest.table(), warnings

        def make() -> tuple[pd.DataFrame, list[str]]:
            with captured_warnings() as warnings:
                return table_of(*self.inquiry(questions, cutoff, asked)), warnings

        found: tuple[pd.DataFrame, list[str]] = self._once("answers", (cutoff, asked), make)
        return found

    def inquiry(self, questions: Questions, cutoff: int | None, asked: Asked) -> tuple[Inquiry, Latest]:
        """Questions for the store's readings, and the forecast that reaches far enough to answer them."""
        model, recent = self._recent(cutoff)
        inquiry = questions.of(model, asked.horizon)
        return inquiry, self._latest(inquiry.model, recent, asked.quantiles)

    def anomalies(self, since: int | None = None) -> pd.DataFrame:
        """The episodes that are open at the cutoff, or those that had not ended by a time."""

        def make() -> pd.DataFrame:
            windows, model = (latest := self.current()[0]).windows, latest.model
            seconds = self.timeline.seconds(windows[0].readings.times)
            return anomalies(model, windows, len(seconds) - 1 if since is None else int(seconds.searchsorted(since)))

        found: pd.DataFrame = self._once("open" if since is None else "anomalies", (since,), make)
        return found

    def scores(self) -> dict[str, Any]:
        """How its forecasts have turned out."""
        targets = [one.preprocessor.target for one in self.model.targets]
        found: dict[str, Any] = self._once("scores", (), lambda: drift.summary(self.store, self.timeline, targets))
        return found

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
            return round(self.timeline.now() - self.stored.usual_cutoff(self.stored.front()))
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

    def _once(self, name: str, key: tuple[object, ...], make: Callable[[], Any]) -> Any:
        if self._cached.get(name, (None,))[0] != (key := (self.version, *key)):
            self._cached[name] = key, make()
        return self._cached[name][1]

    def _forecast(self, cutoff: int | None, quantiles: str | None) -> Current:
        with captured_warnings() as warnings:
            return self._latest(*self._recent(cutoff), quantiles), warnings

    def _recent(self, cutoff: int | None) -> tuple[TrainedModel, Readings]:
        """The store's last days up to a cutoff, and the model with all before them in its history."""
        stored, served = self.stored, self.deployment
        front = stored.front()
        cutoff = stored.usual_cutoff(front) if cutoff is None else cutoff
        with captured_warnings():
            recent = stored.with_newcomers(cutoff, self._behind)
            model = self._memory.model_at(
                replace(stored, model=including(self.model, recent.ids)), cutoff - self._behind
            )
        if front:
            front.warn_of_those_ahead()
        return model, replace(recent, covariates=served.covariates, events=served.events)

    def _latest(self, model: TrainedModel, recent: Readings, quantiles: str | None) -> Latest:
        levels = quantile_levels(model, quantiles or None)
        try:
            return Latest.of(model, as_trained(model, recent), levels, unit_check=False)
        except CitycastError as error:
            raise NotReadyError(str(error)) from error

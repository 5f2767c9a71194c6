"""Forecasts and anomalies from the store. These run in the answers' lane."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import pandas as pd

from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.decisions.anomalies import anomalies as episodes_in
from citycast.decisions.answers import table_of
from citycast.decisions.questions import Inquiry, Questions
from citycast.forecasting.forecasts import Latest, quantile_levels
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import as_trained
from citycast.forecasting.new_sensors import including
from citycast.forecasting.recalibration import share_replays
from citycast.serve.queries import Asked
from citycast.serve.service import Service
from citycast.serve.stored_readings import NotReadyError

type Current = tuple[Latest, list[str]]
"""A forecast from the store, and its warnings."""
type Answer = tuple[pd.DataFrame, list[str]]
"""A table, and the warnings from making it."""


def current(service: Service, cutoff: int | None = None, quantiles: str | None = None) -> Current:
    """The forecast from the store's newest step that most sensors have reported, or from a given one."""
    cutoff = service.cutoff() if cutoff is None else cutoff

    def make() -> Current:
        with captured_warnings() as warnings:
            latest = _latest(service, *_recent(service, cutoff), quantiles)
            with service.turns.aside():
                share_replays(latest.windows[0].series, service.cache.lasting("replays", dict))
                _ = latest.forecasts
        return latest, warnings

    ahead = _of_those_ahead(service)
    latest, warnings = service.cache.get("forecast", make, (cutoff, quantiles), up_to=cutoff)
    return latest, ahead + warnings


def _of_those_ahead(service: Service) -> list[str]:
    with captured_warnings() as warnings:
        if front := service.stored.front():
            front.warn_of_those_ahead()
    return warnings


def answers(service: Service, cutoff: int | None, asked: Asked) -> tuple[Future[Answer], list[str]]:
    """The table that a query asks of the store, perhaps from the questions' lane; and the warnings so far."""
    questions, turns = asked.questions(service.deployment, {}), service.turns

    if asked == Asked(asked.quantiles):
        latest, warnings = current(service, cutoff, asked.quantiles)
        with turns.aside():
            (done := Future[Answer]()).set_result((latest.table(), []))
        return done, warnings
    cutoff, ahead = service.cutoff() if cutoff is None else cutoff, _of_those_ahead(service)

    def work(found: Inquiry, latest: Latest) -> Answer:
        with turns.aside(), captured_warnings() as warnings:
            return table_of(found, latest), warnings

    def make() -> tuple[Future[Answer], list[str]]:
        with captured_warnings() as warnings:
            return turns.questions.submit(partial(work, *inquiry(service, questions, cutoff, asked))), warnings

    answer, warnings = service.cache.get("answers", make, (cutoff, asked), up_to=cutoff)
    return answer, ahead + warnings


def inquiry(service: Service, questions: Questions, cutoff: int | None, asked: Asked) -> tuple[Inquiry, Latest]:
    """Questions for the store's readings, and the forecast that reaches far enough to answer them."""
    model, recent = _recent(service, cutoff)
    found = questions.of(model, asked.horizon)
    return found, _latest(service, found.model, recent, asked.quantiles)


def anomalies(service: Service, since: int | None = None) -> pd.DataFrame:
    """The episodes that are open at the cutoff, or those that had not ended by a time."""
    cutoff = service.cutoff()

    def make() -> pd.DataFrame:
        latest = current(service, cutoff)[0]
        seconds = service.timeline.seconds(latest.windows[0].readings.times)
        first = len(seconds) - 1 if since is None else int(seconds.searchsorted(since))
        with service.turns.aside():
            return episodes_in(latest.model, latest.windows, first)

    return service.cache.get("open" if since is None else "anomalies", make, (cutoff, since), up_to=cutoff)


def _recent(service: Service, cutoff: int | None) -> tuple[TrainedModel, Readings]:
    """The store's last days up to a cutoff, and the model with all before them in its history."""
    stored, served = service.stored, service.deployment
    cutoff = service.cutoff() if cutoff is None else cutoff
    with captured_warnings():
        of_all = replace(stored, model=including(service.model, service.store.ids))
        recent = stored.without_silent_newcomers(service.last_days.up_to(of_all, cutoff, service.behind))
        widened = replace(stored, model=including(service.model, recent.ids))
        model = service.memory.model_at(widened, cutoff - service.behind)
    return model, replace(recent, covariates=served.covariates, events=served.events)


def _latest(service: Service, model: TrainedModel, recent: Readings, quantiles: str | None) -> Latest:
    levels = quantile_levels(model, quantiles or None)
    try:
        with service.turns.aside():
            return Latest.of(model, as_trained(model, recent), levels, unit_check=False)
    except CitycastError as error:
        raise NotReadyError(str(error)) from error

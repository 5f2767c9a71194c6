"""Forecasts and filled gaps from the readings in a request's body. They change nothing."""

from dataclasses import replace

import pandas as pd

from citycast.core.data import Readings
from citycast.decisions.answers import latest_table
from citycast.filling.settings import FillSettings
from citycast.filling.table import filled_table
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.forecasts import quantile_levels
from citycast.forecasting.new_readings import as_trained, conform, covariates_for, events_for
from citycast.serve.bodies import Parsed
from citycast.serve.intake import check_ids
from citycast.serve.queries import Asked, groups_for
from citycast.serve.service import Service


def forecast(service: Service, body: Parsed, asked: Asked, allow_unknown: bool, unit_check: bool) -> pd.DataFrame:
    """The forecast table."""
    model, questions = service.model, asked.questions(service.deployment, body.tables)
    behind = max(service.behind, model.memory * model.step.total_seconds())
    readings = _readings(service, body, allow_unknown)
    with service.turns.aside():
        recent = as_trained(model, readings[-int(behind // readings.step.total_seconds()) - 1 :])
        levels = quantile_levels(model, asked.quantiles)
        return latest_table(questions.of(model, asked.horizon), recent, levels, unit_check)


def filled(service: Service, body: Parsed, settings: FillSettings, groups: bool, allow_unknown: bool) -> pd.DataFrame:
    """The readings with their gaps filled, by the model's fault rules."""
    model, served, given = service.model, service.deployment, _readings(service, body, allow_unknown)
    with service.turns.aside():
        model, readings = conform(model, as_trained(model, given), None)
        windows = knowing_events(model, readings).windows(readings)
        return filled_table(windows, settings, groups_for(groups, served, body.tables))


def _readings(service: Service, body: Parsed, allow_unknown: bool) -> Readings:
    """A body's readings, with its covariates and events or else the service's."""
    stored, served = service.stored, service.deployment  # another model may take over while the body is read
    readings, _ = service.clock.read(body.readings, service.turns.aside)
    check_ids(stored, readings, allow_unknown)
    stored.timeline.check_not_future(int(stored.timeline.seconds(readings.times[-1:])[0]))
    model, events = stored.model, body.tables.get("events")
    return replace(
        readings,
        covariates=served.covariates if body.covariates is None else covariates_for(model, body.covariates),
        events=served.events if events is None else events_for(model, events, readings.times.tz),
    )

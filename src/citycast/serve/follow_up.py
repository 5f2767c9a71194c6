"""Keeping and scoring the service's own forecasts, some time after the readings that call for it have come in."""

from contextlib import suppress
from typing import Any

from citycast.core.errors import CitycastError
from citycast.core.notes import warn
from citycast.forecasting.forecasts import Latest
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve import drift, outlook
from citycast.serve.service import Due, Service

_MOST_CUTOFFS_DUE = 3


def is_behind(service: Service) -> bool:
    """Whether steps come in faster than they are forecast, as in a replay, so that their sender should wait."""
    return len(service.due.cutoffs) > _MOST_CUTOFFS_DUE


def follow_up(service: Service) -> None:
    """Keep a forecast from each cutoff that is due, and score those that the changed readings bear on."""
    due, service.due = service.due, Due()
    if not due.cutoffs:
        return
    try:
        # Where nothing can be forecast, GET /forecast says what is lacking.
        for cutoff in sorted(due.cutoffs):
            with suppress(CitycastError):
                if cutoff < service.cutoff():
                    _keep(service, outlook.current(service, cutoff)[0])
        with suppress(CitycastError):
            _keep(service, latest := outlook.current(service)[0])
            _score(service, latest, due)
    except Exception as error:  # as on a full disk; no request is there to be refused, and the next step may do
        warn(f"The forecasts cannot be kept for scoring. {error}")


def scores(service: Service) -> dict[str, Any]:
    """How its forecasts have turned out."""

    def make() -> dict[str, Any]:
        follow_up(service)
        targets = [one.preprocessor.target for one in service.model.targets]
        errors, timeline = service.store.errors(), service.timeline
        with service.turns.aside():
            return drift.summary(list(errors), timeline, targets)

    return service.cache.get("scores", make)


def _keep(service: Service, latest: Latest) -> None:
    timeline = service.timeline
    with service.turns.aside():
        cutoff, description, values = drift.as_kept(timeline, latest)
    with service.store.transaction():
        service.store.keep_forecast(cutoff, description, values)


def _score(service: Service, latest: Latest, due: Due) -> None:
    """Forecasts are forgotten only once they are scored, since one post may bring their actual values and days more."""
    store, timeline, step = service.store, service.timeline, int(service.model.step.total_seconds())
    oldest, newest = timeline.seconds(latest.windows[0].readings.times[[0, -1]]).tolist()
    kept = list(store.forecasts(max(due.first - service.ahead - step, oldest), due.last))
    with service.turns.aside():
        errors = {cutoff: drift.errors_of(timeline, latest.windows, about, values) for cutoff, about, values in kept}
    with store.transaction():
        for cutoff, sums in errors.items():
            store.keep_errors(cutoff, sums)
        store.forget_forecasts(newest - service.ahead - DAY_SECONDS)

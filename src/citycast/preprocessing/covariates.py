"""The user's own columns, such as weather and events, brought onto the readings' steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import MONTH, duration, show
from citycast.core.data import Array, Covariate, Readings, positions
from citycast.core.errors import CitycastError, listing, unknown
from citycast.core.notes import note, warn
from citycast.core.wording import option


@dataclass(frozen=True)
class CovariateRule:
    """What training learnt of one column."""

    name: str
    ahead: bool
    """Whether its values at the steps to come are known."""
    ids: Sequence[str] | None
    """The sensors that have it, or None if it is for the whole city."""
    step: str
    low: float
    high: float
    mean: float
    deviation: float

    def found_in(self, readings: Readings) -> Covariate:
        """This covariate's values, among those that came with the readings."""
        for covariate in readings.covariates:
            if covariate.name == self.name:
                if covariate.ids is None if self.ids is not None else len(covariate.ids or ()) > 1:
                    form = (
                        "for the whole city, with no id column" if self.ids is None else "by sensor, with an id column"
                    )
                    raise CitycastError(f"The model takes the covariate {self.name!r} {form}.")
                return covariate
        when = "up to the last step of the forecast" if self.ahead else "up to the last reading"
        raise CitycastError(
            f"The model also reads the covariate {self.name!r}. Supply it with {option('covariates')}, {when}."
        )

    def values(self, readings: Readings, times: pd.DatetimeIndex) -> Array:
        """(time, its sensors or 1) at these times, NaN where there is none."""
        return at_steps(self.found_in(readings), times, readings.step, self.ids, self.ahead)

    def scale(self, values: Any) -> Any:
        """An array or a tensor in the network's units."""
        return (values.clip(self.low, self.high) - self.mean) / self.deviation

    def scaled(self, readings: Readings, times: pd.DatetimeIndex) -> Array:
        """(time, all sensors or 1), within the training range. A gap has the mean."""
        values = np.nan_to_num(self.scale(self.values(readings, times)))
        if self.ids is None:
            return values
        every = np.zeros((len(times), len(readings.ids)), np.float32)
        every[:, positions(self.ids, readings.ids)] = values
        return every


def at_steps(
    covariate: Covariate, times: pd.DatetimeIndex, step: pd.Timedelta, ids: Sequence[str] | None, ahead: bool
) -> Array:
    """The mean of its values in each step. Unless it is known ahead, a value counts only once its interval is over."""
    starts = covariate.times
    if starts.tz is None or times.tz is None:  # steps of a day keep to the local clock
        starts, times = starts.tz_localize(None), times.tz_localize(None)
    edges, begins = (np.asarray(one.as_unit("s").astype("int64")) for one in (starts, times))
    edges = np.r_[np.maximum.accumulate(edges), edges[-1] + covariate.step.total_seconds()]
    ends = begins + step.total_seconds()
    if covariate.step == MONTH:
        edges[-1] = _month_ends(starts)[-1]
    if step == MONTH:
        ends = _month_ends(times)
    first, stop = edges.searchsorted(begins, "right") - 1, edges.searchsorted(ends, "left")
    if not ahead:
        stop = edges.searchsorted(ends, "right") - 1
        stop[ends >= edges[-1] + covariate.step.total_seconds()] += 1  # the last value is out of date by then
        first = np.minimum(first, stop - 1)
    first, stop = first.clip(0, len(starts)), stop.clip(0, len(starts))

    columns = positions(ids, covariate.ids) if ids is not None and covariate.ids else np.zeros(1, int)
    values = np.pad(
        np.where(columns < 0, np.nan, covariate.values[:, columns]), ((1, 0), (0, 0)), constant_values=np.nan
    )
    totals, counts = np.nancumsum(values, axis=0, dtype=np.float64), np.cumsum(~np.isnan(values), axis=0)
    count = counts[stop] - counts[first]
    return np.where(count > 0, (totals[stop] - totals[first]) / np.maximum(count, 1), np.nan).astype(np.float32)


def _month_ends(starts: pd.DatetimeIndex) -> Array:
    return np.asarray((starts + pd.offsets.MonthBegin()).as_unit("s").astype("int64"))


def _few_enough(times: pd.DatetimeIndex, ids: Sequence[str] | None) -> pd.DatetimeIndex:
    """These times, or a fixed random sample where a value for each at each sensor would be too many for memory."""
    if not (ids and spill.is_large(len(times) * len(ids))):
        return times
    return times[np.sort(np.random.default_rng(0).choice(len(times), spill.MOST_IN_MEMORY // len(ids), replace=False))]


def fit_covariates(
    training: Readings, listed: pd.DatetimeIndex, known_ahead: Sequence[str]
) -> tuple[CovariateRule, ...]:
    """Learn each column's range and scale at the ``listed`` times of training, and leave out constant ones."""
    names = [covariate.name for covariate in training.covariates]
    if strays := [name for name in known_ahead if name not in names]:
        if not names:
            raise CitycastError(
                f"{option('known_ahead')} names {listing(strays)}, but no {option('covariates')} are given."
            )
        raise unknown("covariate", strays[0], names)
    rules, sensors = [], set(training.ids)
    for covariate in training.covariates:
        name, ahead = covariate.name, covariate.name in known_ahead
        ids = covariate.ids and [one for one in covariate.ids if one in sensors]
        if covariate.ids and not ids and len(covariate.ids) == 1:
            note(f"The covariate {name!r} is taken for the whole city: its one id, {covariate.ids[0]!r}, is no sensor.")
            ids = None
        elif covariate.ids and not ids:
            raise CitycastError(
                f"The covariate {name!r} is by id, but none of {listing(covariate.ids, 3)} is a sensor."
            )
        times = listed
        if not ahead and covariate.step > training.step:  # its first value is not known until its interval is over
            times = times[min(covariate.step // training.step, len(times)) - 1 :]
        times = _few_enough(times, ids)
        _check_coverage(name, values := at_steps(covariate, times, training.step, ids, ahead), times)
        if (low := float(np.nanmin(values))) == (high := float(np.nanmax(values))):
            warn(f"The covariate {name!r} is left out: it is {low:g} throughout the training part.")
            continue
        mean, deviation = (float(summary(values, dtype=np.float64)) for summary in (np.nanmean, np.nanstd))
        rules.append(CovariateRule(name, ahead, ids, duration(covariate.step), low, high, mean, deviation))
    for ahead, words in ((True, "known ahead"), (False, f"read up to the cutoff only ({option('known_ahead')})")):
        if chosen := [rule.name for rule in rules if rule.ahead == ahead]:
            note(f"Covariates {words}: {listing(chosen)}.")
    return tuple(rules)


def carried_covariates(
    rules: Sequence[CovariateRule], training: Readings, listed: pd.DatetimeIndex
) -> tuple[CovariateRule, ...]:
    """An earlier model's rules, for these sensors and with their ranges widened to those at the ``listed`` times."""
    if others := [one.name for one in training.covariates if all(one.name != rule.name for rule in rules)]:
        note(f"Not used, as the earlier weights lack them: the covariates {listing(others)}.")
    carried, sensors = [], set(training.ids)
    for rule in rules:
        rule = replace(rule, ids=rule.ids and [name for name in rule.ids if name in sensors])
        times = _few_enough(listed, rule.ids)
        _check_coverage(rule.name, values := rule.values(training, times), times)
        low, high = np.fmin.reduce(values, None, initial=rule.low), np.fmax.reduce(values, None, initial=rule.high)
        carried.append(replace(rule, low=float(low), high=float(high)))
    return tuple(carried)


def check_covariates(rules: Sequence[CovariateRule], readings: Readings, times: pd.DatetimeIndex) -> None:
    """Check that each covers the times that are to be scored."""
    for rule in rules:
        some = _few_enough(times, rule.ids)
        _check_coverage(rule.name, rule.values(readings, some), some)


def _check_coverage(name: str, values: Array, times: pd.DatetimeIndex) -> None:
    """Refuse a covariate that has no value at most of these times, and point out smaller gaps."""
    lacking = np.isnan(values)
    if not lacking.any():
        return
    found = (
        f"The covariate {name!r} lacks {lacking.mean():.1%} of its values between {show(times[0])} and "
        f"{show(times[-1])}, the first at {show(times[int(lacking.any(axis=1).argmax())])}."
    )
    if lacking.mean() > 0.5:
        raise CitycastError(f"{found} Give it a row at each of its steps, or list events with {option('events')}.")
    warn(f"{found} Its training mean stands in.")


def check_forecast(rules: Sequence[CovariateRule], readings: Readings, times: pd.DatetimeIndex) -> None:
    """``times`` are a cutoff and the steps after it. What is known ahead must be there for all of those."""
    for rule in rules:
        lacking = np.isnan(rule.values(readings, times).sum(axis=1))
        if rule.ahead and lacking[1:].any():
            raise CitycastError(
                f"The covariate {rule.name!r} has no value at {show(times[1 + int(lacking[1:].argmax())])}. The model "
                f"takes it as known ahead, so {option('covariates')} must hold it up to {show(times[-1])}."
            )
        if lacking[0] and not rule.ahead:
            warn(f"The covariate {rule.name!r} has no value by {show(times[0])}. Its training mean stands in.")

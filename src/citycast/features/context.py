"""CityNet's view of the past: the stretch up to a cutoff, and the same stretch on earlier days, with what followed.

Those earlier days are called analogues, as in weather forecasting. Forecasts and pretraining both gather them here.
"""

import math
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from citycast.core.target import Kind
from citycast.preprocessing.almanac import DAY_AFTER, DAYS_BACK, EVE, HOLIDAY, USUAL_DAYS_BACK, WEEKDAY
from citycast.preprocessing.profile import DAY_SECONDS

RECENT, DAY_SAMPLES, WEEK_SAMPLES = 12, 24, 24
"""A stretch has the latest steps, samples of the last day, and samples of the last week, each newest first."""
SAMPLES = RECENT + DAY_SAMPLES + WEEK_SAMPLES
MARGIN = 4
"""How many steps of each analogue are read on either side of those that are forecast."""
LATEST_DAYS, _WEEKS, _YEARS = 14, range(3, 9), (364, 371, 728)
ANALOGUES = LATEST_DAYS + len(_WEEKS) + len(_YEARS) + len(USUAL_DAYS_BACK)
PAIR_FEATURES, NOW_FEATURES, STEP_FEATURES = 27, 20, 24

_YEAR_SECONDS = 31_556_952
_CLASSES = [0] * LATEST_DAYS + [1] * len(_WEEKS) + [2] * len(_YEARS) + [3, 3, 4, 4]


class Past(Protocol):
    """Readings as they were known at each of some cutoffs. Positions are (window, ...) steps after the cutoff."""

    def read(self, steps: Tensor) -> Tensor:
        """(window, ..., sensor), NaN where missing or after the cutoff."""

    def local_time(self, steps: Tensor) -> Tensor:
        """The seconds since 1970 on the local clock."""

    def steps_to(self, local_time: Tensor) -> Tensor:
        """The position that has this local time. One that there is none of is far before the readings."""

    def almanac(self, local_time: Tensor) -> Tensor:
        """The almanac's row for the day of each time."""


class Sampling(NamedTuple):
    """Where the context of one series lies, given its step, and what its readings are. Each has an axis of windows."""

    seconds: Tensor
    """(window, 1) the step."""
    stretch: Tensor
    """(window, sample) how many steps before its end each sample of a stretch lies."""
    lags: Tensor
    """(window, analogue) the seconds by which it lies back."""
    periods: Tensor
    """(window, analogue) the seconds by which it moves further back, once the lead is as long."""
    classes: Tensor
    """(window, analogue, 5) whether it goes by days, weeks, years, the date, or the latest holidays."""
    traits: Tensor
    """(window, 4) whether the readings are counts, speeds, flows in whole numbers, and values that may be negative."""

    @classmethod
    def of(cls, seconds: int, kind: Kind, whole: bool, signed: bool) -> Self:
        """For one window, or for all of one series."""
        hour = max(1.0, 3600 / seconds)
        stretch = [*range(RECENT), *(round(hour * index) for index in range(DAY_SAMPLES))]
        stretch += [round(hour * (7 if seconds < DAY_SECONDS else 3) * (index + 1)) for index in range(WEEK_SAMPLES)]
        if seconds <= DAY_SECONDS:
            days = [*range(1, LATEST_DAYS + 1), *(7 * weeks for weeks in _WEEKS), *_YEARS, *USUAL_DAYS_BACK]
            lags, classes = [DAY_SECONDS * one for one in days], _CLASSES
            periods = [DAY_SECONDS * (1, 7, 364, 364, 364)[one] for one in classes]
        else:  # the latest steps take the place of days, and earlier years that of weeks
            steps, years = [*range(1, LATEST_DAYS + 1), *range(16, 28, 2)], range(1, 8)
            lags = [seconds * one for one in (*steps, *(max(1, round(one * _YEAR_SECONDS / seconds)) for one in years))]
            classes, periods = [0] * len(steps) + [2] * len(years), [seconds] * len(steps) + [lags[-7]] * len(years)
        flags = [[float(one == other) for other in range(5)] for one in classes]
        traits = [float(one) for one in (kind == "count", kind == "speed", whole, signed)]
        return cls(*(torch.tensor([one]) for one in ([seconds], stretch, lags, periods, flags, traits)))


class Context(NamedTuple):
    """What was read up to each cutoff."""

    stretches: Tensor
    """(window, 1 + analogue, sample, sensor): the stretch up to the cutoff, and then each analogue's."""
    pairs: Tensor
    """(window, analogue, feature) how each analogue's day compares with the cutoff's."""
    now: Tensor
    """(window, feature) the calendar, the step and the traits."""
    traits: Tensor


class Outlook(NamedTuple):
    """What followed on the analogues, at some consecutive steps to come."""

    values: Tensor
    """(window, step with the margins, analogue, sensor)."""
    pairs: Tensor
    """(window, step, analogue, feature) how each analogue's day compares with the step's."""
    steps: Tensor
    """(window, step, feature) the lead and the calendar."""
    leads: Tensor
    """(window, step, 2) the lead, in steps and in the spacing of the day's samples."""


def gather_context(past: Past, sampling: Sampling) -> Context:
    """The stretches that end at the cutoffs and at the analogues."""
    now = past.local_time(torch.zeros_like(sampling.seconds))
    ends = past.steps_to(now - sampling.lags)
    ends = torch.cat([torch.zeros_like(ends[:, :1]), ends], dim=1)
    pairs = _pairs(past, sampling, now, (now - sampling.lags).unsqueeze(1))
    size = (sampling.seconds / 3600).log() / 2
    general = torch.cat([size, (size > 1.5).float(), sampling.traits], dim=1).expand(len(now), -1)
    features = torch.cat([_calendar(past, sampling, now)[:, 0], general], dim=1)
    stretches = past.read(ends.unsqueeze(-1) - sampling.stretch.unsqueeze(1))
    return Context(stretches, pairs[:, 0], features, sampling.traits)


def gather_outlook(past: Past, sampling: Sampling, first: Tensor, count: int) -> Outlook:
    """For ``count`` steps from each window's ``first``, which is (window, 1)."""
    leads = first + torch.arange(-MARGIN, count + MARGIN, device=first.device)
    times, periods = past.local_time(leads), sampling.periods.unsqueeze(1)
    turns = ((leads - 1) * sampling.seconds).clamp(min=0).unsqueeze(-1) // periods
    lags = sampling.lags.unsqueeze(1) + turns * periods
    dated, by_date = past.almanac(times)[..., DAYS_BACK:] * DAY_SECONDS, len(USUAL_DAYS_BACK)
    dated = torch.where((sampling.seconds <= DAY_SECONDS).unsqueeze(-1), dated, lags[..., -by_date:])
    then = times.unsqueeze(-1) - torch.cat([lags[..., :-by_date].expand(len(dated), -1, -1), dated], dim=-1)
    values = past.read(past.steps_to(then))

    leads, times, then = (one[:, MARGIN:-MARGIN] for one in (leads, times, then))
    hours, steps = (leads * sampling.seconds / 3600).expand_as(times), leads.float().expand_as(times)
    fading = [
        (-length / half).exp() for length, halves in ((steps, (1.5, 5)), (hours, (0.3, 1, 4, 24))) for half in halves
    ]
    angle = 2 * math.pi * (hours % 24) / 24
    lead = torch.stack([steps.log() / 3, hours.log() / 3, angle.sin(), angle.cos(), *fading], dim=-1)
    features = torch.cat([lead, _calendar(past, sampling, times)], dim=-1)
    return Outlook(
        values, _pairs(past, sampling, times, then), features, torch.stack([steps, hours.minimum(steps)], dim=-1)
    )


def _day(past: Past, sampling: Sampling, times: Tensor) -> tuple[Tensor, Tensor]:
    """The weekday; and flags for Monday, Friday, Saturday, Sunday, a holiday, its eve, the day after, and a day off."""
    row = past.almanac(times)
    weekday, holiday = row[..., WEEKDAY], row[..., HOLIDAY] > 0
    flags = [*(weekday == one for one in (0, 4, 5, 6)), holiday, row[..., EVE] > 0, row[..., DAY_AFTER] > 0]
    has_days = (sampling.seconds <= DAY_SECONDS).view(-1, *[1] * (times.ndim - 1))
    return weekday * has_days, (torch.stack([*flags, holiday | (weekday >= 5)], dim=-1) & has_days[..., None]).float()


def _calendar(past: Past, sampling: Sampling, times: Tensor) -> Tensor:
    """(window, time, 14) the time of day in three harmonics, and the day's flags."""
    angle = (times % DAY_SECONDS * (sampling.seconds < DAY_SECONDS)) * (2 * math.pi / DAY_SECONDS)
    waves = torch.stack([wave(turns * angle) for turns in (1, 2, 3) for wave in (torch.sin, torch.cos)], dim=-1)
    return torch.cat([waves, _day(past, sampling, times)[1]], dim=-1)


def _pairs(past: Past, sampling: Sampling, times: Tensor, then: Tensor) -> Tensor:
    """For (window, time) and its (window, time, analogue) times. The first feature tells days of one type."""
    (weekday, own), (their_weekday, theirs) = (_day(past, sampling, one) for one in (times.unsqueeze(-1), then))
    age = (times.unsqueeze(-1) - then) / sampling.lags[:, None, :1]
    features = [own[..., -1] == theirs[..., -1], weekday == their_weekday, (age + 0.5).log() / 2, (-age / 2).exp()]
    features += [(-age / 10).exp(), own[..., 4] * theirs[..., 4]]
    parts = [torch.stack([one.float() for one in features], dim=-1), own, theirs, sampling.classes.unsqueeze(1)]
    return torch.cat([one.expand(*then.shape, -1) for one in parts], dim=-1)

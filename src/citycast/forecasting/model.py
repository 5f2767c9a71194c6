"""A trained model, and the one path by which it forecasts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Self, cast

import numpy as np
import pandas as pd
import torch

from citycast.core.basemap import Basemap
from citycast.core.clock import continued, steps_per_day
from citycast.core.data import Array, Forecast, Predictor, Readings, positions
from citycast.core.errors import CitycastError, counted
from citycast.core.places import Locations, Outlines
from citycast.core.task import Task
from citycast.core.wording import option
from citycast.datasets.protocols import splitter_named
from citycast.datasets.splitter import Splitter
from citycast.features.distant_past import DistantPast
from citycast.features.encoder import Encoder
from citycast.features.outages import Outage
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.features.windows import Windows
from citycast.forecasting.adjustments import Adjusted, adjusted
from citycast.forecasting.horizons import steps_in
from citycast.forecasting.inference import forecasting, predict_at
from citycast.forecasting.model_parts import CurvePoint, Refit, TargetModel, TrainedNetwork
from citycast.forecasting.recalibration import recalibrated
from citycast.forecasting.settings import Settings
from citycast.io.options import ReadOptions
from citycast.models.citynet.encoder import Question
from citycast.models.citynet.network import CityNet
from citycast.preprocessing.events import schedule_for
from citycast.preprocessing.history import History, rows_to_keep
from citycast.preprocessing.portions import rows_at_once
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import seconds_of
from citycast.preprocessing.resampling import Resampler

_DAYS_THAT_SHOW_A_CLOSURE = 8
type _Banded = tuple[torch.Tensor, dict[float, torch.Tensor]]


@dataclass(frozen=True)
class TrainedModel:
    """All that a forecast needs besides recent readings. A model file holds these fields, under these names."""

    settings: Settings
    step: pd.Timedelta
    targets: tuple[TargetModel, ...]
    trained: TrainedNetwork
    layout: ReadOptions
    """How the training table was read. It settles what later tables leave open."""
    locations: Locations | None = None
    outlines: Outlines | None = None
    curve: tuple[CurvePoint, ...] = ()
    refit: Refit | None = None
    history: History | None = None
    """The readings of its fit, if its encoder has a long memory. They stand before any later ones that it is given."""
    last_step: int | None = None
    """Where its tables end, if that is before its horizon does."""
    basemap: Basemap | None = None

    @cached_property
    def task(self) -> Task:
        """What it forecasts."""
        return self.settings.task_at(self.step, len(self.targets))

    @cached_property
    def encoder(self) -> Encoder:
        """How readings become its network's input."""
        return self.settings.network.encoder(self.task)

    @cached_property
    def splitter(self) -> Splitter:
        """How its readings are cut and scored."""
        return splitter_named(self.settings.task.protocol)

    @property
    def preprocessor(self) -> Preprocessor:
        """The first target's, which has the sensors, the calendar and the inputs that all targets share."""
        return self.targets[0].preprocessor

    @property
    def resamplers(self) -> tuple[Resampler, ...]:
        """One for each target, if the model takes readings at a finer step than it forecasts."""
        return tuple(one.resampler for one in self.targets if one.resampler)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The name of each target."""
        return tuple(one.preprocessor.channels[0] for one in self.targets)

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the targets, and then of the further inputs."""
        return *self.target_names, *self.preprocessor.channels[1:]

    def readings_of(self, target: TargetModel) -> str:
        """How a sentence about one target's readings begins."""
        return f"The readings of {target.preprocessor.channels[0]!r}" if self.targets[1:] else "These readings"

    @property
    def label(self) -> str:
        """The model's name in tables."""
        return self.settings.label

    @property
    def device(self) -> torch.device:
        """Where it runs."""
        return next(chain(self.trained.network.parameters(), self.trained.network.buffers()), torch.zeros(0)).device

    @cached_property
    def context(self) -> int:
        """How many steps up to a cutoff show all the faults and closures that bear on a forecast, with a day spare."""
        day, stuck = steps_per_day(self.step), np.array([one.preprocessor.rules.stuck_after for one in self.targets])
        longest_stuck = int(stuck.max(initial=0, where=stuck <= 11 * max(day, 24)))  # the others are never stuck
        return max(self.encoder.reach + longest_stuck, _DAYS_THAT_SHOW_A_CLOSURE * day) + day

    @cached_property
    def memory(self) -> int:
        """How many steps of history it holds at most."""
        return rows_to_keep(self.encoder.memory, len(self.preprocessor.ids) * len(self.targets), self.step)

    @cached_property
    def look_back(self) -> int:
        """How many steps up to a cutoff a forecast is given, where the readings are too many for memory."""
        return max(rows_at_once(len(self.preprocessor.ids) * len(self.targets), self.step), self.context)

    @property
    def has_intervals(self) -> bool:
        """Whether it gives quantiles."""
        return self.encoder.learns_from_context or self.targets[0].calibration is not None

    @cached_property
    def id_index(self) -> pd.Index[str]:
        """The sensors' ids, as tables take them."""
        return pd.Index(self.preprocessor.ids)

    @property
    def improved(self) -> bool:
        """Whether training found better weights than those that it began with."""
        return any(point.kept and point.loss is not None for point in self.curve)

    @property
    def held_out(self) -> TrainedNetwork:
        """The network that has not seen its test part."""
        return self.refit.trained if self.refit else self.trained

    def up_to(self, horizon: int | str | None) -> Self:
        """The model for another horizon, if one is given. Only CityNet can go beyond that of its fit."""
        if horizon is None or (steps := steps_in(horizon, self.step)) == self.task.horizon:
            return self
        if self.encoder.learns_from_context:
            return replace(self, settings=self.settings.with_horizon(steps))
        if not self.encoder.steps[0] <= steps <= self.task.horizon:
            raise CitycastError(
                f"This model forecasts {counted(self.task.horizon, 'step')} ahead, not {steps:,}. Fit again with that "
                f"{option('horizon')}."
            )
        return replace(self, last_step=steps)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """The steps that its tables and scores have."""
        return tuple(step for step in self.encoder.steps if step <= (self.last_step or step))

    def before_refit(self) -> Self:
        """The whole model that has not seen its test part, if that was kept."""
        if not (self.refit and self.refit.targets):
            return self
        self.refit.trained.network.to(self.device)
        locations = self.locations and self.locations.select(self.refit.targets[0].preprocessor.ids)
        return replace(self, targets=self.refit.targets, trained=self.refit.trained, locations=locations, refit=None)

    def windows(self, readings: Readings, older: Readings | None = None) -> tuple[Windows, ...]:
        """Each target's inputs and actual values, in readings that have the model's step and channels.

        If they are a portion of large readings, the ``older`` ones are all that come before it.
        """
        older = older[-self.encoder.memory :] if older and len(older.times) and self.encoder.memory else None
        history, found = self.history_before(older or readings, brought_forward=True), []
        for index, (target, own) in enumerate(zip(self.targets, readings.by_target(), strict=True)):
            past = DistantPast(target.preprocessor, older, index, history[..., index]) if older else history[..., index]
            found.append(self._windows(target.preprocessor, own, past))
        return tuple(found)

    def _windows(self, own: Preprocessor, readings: Readings, past: Array | DistantPast | None = None) -> Windows:
        schedule = schedule_for(own.schedule, readings.events)
        return Windows(own, self.encoder, readings, 0, self.device, past, schedule)

    def having_read(self, readings: Readings, brought_forward: bool = False) -> Self:
        """The model with these readings in its history. They supersede all that it held from their first time on.

        A gap before them stays empty, unless the earlier weeks are to be ``brought_forward`` as for a forecast.
        """
        if not self.memory or self.settings.task.protocol:
            return self
        readings = readings[-self.memory :]
        pairs = zip(self.targets, readings.by_target(), strict=True)
        values = np.stack([self._windows(one.preprocessor, own).cleaned() for one, own in pairs], axis=-1)
        values = np.concatenate([self.history_before(readings, brought_forward), values])[-self.memory :]
        local = self._local_times(readings.times, len(values) - len(readings.times))
        step = int(self.step.total_seconds())
        return replace(self, history=History.of(values, self.preprocessor.ids, step, local, readings.times[-1]))

    def history_before(self, readings: Readings, brought_forward: bool) -> Array:
        """(time, sensor, target) the steps that lead up to these readings, as far back as its history goes."""
        if not self.history:
            return np.zeros((0, len(self.preprocessor.ids), len(self.targets)), np.float32)
        (first,) = self._local_times(readings.times[:1], 0)
        count = np.clip(len(self.history.values) - 1 + self.history.steps_to(first), 0, self.memory)
        times = self._local_times(readings.times[:1], int(count))[:-1]
        return np.asarray(self.history.of_sensors(self.preprocessor.ids).at(times, first if brought_forward else None))

    def _local_times(self, times: pd.DatetimeIndex, before: int) -> Array:
        return seconds_of(self.preprocessor.calendar.local(continued(times, self.step, before, 0)))

    def forecast(self, windows: Sequence[Windows], cutoffs: Array, levels: Sequence[float] = ()) -> list[Forecast]:
        """Each target's forecast from one batch of cutoffs, with the quantiles at these levels if it has any."""
        pairs = zip(windows, self.forecast_without_events(windows, cutoffs, levels), strict=True)
        return [own.with_events(found, cutoffs, self.encoder.steps) for own, found in pairs]

    def forecast_without_events(
        self, windows: Sequence[Windows], cutoffs: Array, levels: Sequence[float], outage: Outage | None = None
    ) -> list[Forecast]:
        """Each target's forecast of ordinary traffic, perhaps with some readings hidden."""
        with forecasting(self.trained.network, windows[0]):
            found = self.forecast_tensors([one.series for one in windows], windows[0].at(cutoffs, outage), levels)
            return [one.as_forecast() for one in found]

    def replay(self, windows: Sequence[Windows], cutoffs: Array, levels: Sequence[float]) -> list[Forecast]:
        """Each target's forecast with no adjustments, from cutoffs that may lie in the stored history."""
        with forecasting(self.trained.network, windows[0]):
            found = self._banded([one.series for one in windows], windows[0].at(cutoffs), levels)
            return [
                Forecast(point.cpu().numpy(), {level: one.cpu().numpy() for level, one in own.items()})
                for point, own in found
            ]

    def forecast_tensors(self, series: Sequence[DeviceSeries], at: Cutoffs, levels: Sequence[float]) -> list[Adjusted]:
        """The one forecast path: the network, its quantiles, and the adjustments. ONNX export traces this."""
        pairs = zip(series, self._banded(series, at, levels), strict=True)
        return [adjusted(self.encoder, own, at, *found) for own, found in pairs]

    def _banded(self, series: Sequence[DeviceSeries], at: Cutoffs, levels: Sequence[float]) -> Iterator[_Banded]:
        return (self._from_context if self.encoder.learns_from_context else self._from_calibration)(series, at, levels)

    def _from_context(self, series: Sequence[DeviceSeries], at: Cutoffs, levels: Sequence[float]) -> Iterator[_Banded]:
        network, question = cast(CityNet, self.trained.network), Question.at(series, at, self.task.horizon)
        found = recalibrated(network, question, network(question)) if levels else network(question)
        for own, distribution in zip((one.preprocessor for one in series), found, strict=True):
            point = distribution.point.clamp(*own.rules.possible)
            quantiles = distribution.quantiles(levels).clamp(*own.rules.possible) if levels else point[:, :0]
            quantiles = (quantiles.round() if own.has_whole_quantiles else quantiles) + 0.0  # not -0
            yield point, dict(zip(levels, quantiles.unbind(dim=1), strict=True))

    def _from_calibration(
        self, series: Sequence[DeviceSeries], at: Cutoffs, levels: Sequence[float]
    ) -> Iterator[_Banded]:
        predictions = predict_at(self.trained.network, self.encoder, series, at)
        for target, own, prediction in zip(self.targets, series, predictions, strict=True):
            calibration = target.calibration if levels else None
            yield (
                prediction.point,
                calibration.quantiles(self.encoder, own, at, prediction, levels) if calibration else {},
            )

    def predictors(
        self, windows: Sequence[Windows], levels: Sequence[float], steps: Sequence[int], ids: Sequence[str]
    ) -> list[Predictor]:
        """For each target, a predictor of these steps and sensors. Asked in turn, they share one forecast."""
        sensors = slice(None) if ids == self.preprocessor.ids else positions(ids, self.preprocessor.ids)
        shared = lru_cache(1)(lambda cutoffs: self.forecast(windows, np.array(cutoffs), levels))

        def predict(index: int, cutoffs: Array) -> Forecast:
            return shared(tuple(cutoffs))[index].at(np.searchsorted(self.encoder.steps, steps), sensors)

        return [partial(predict, index) for index in range(len(windows))]

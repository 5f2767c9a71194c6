"""LightGBM on lags and the calendar: a strong rival, described in docs/scores.md."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from citycast.core.clock import steps_per_day
from citycast.core.errors import require
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.target import Target
from citycast.core.task import Task
from citycast.features.encoder import Batch, Encoder
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.models.base import ModelConfig, Network, Preset
from citycast.preprocessing.profile import DAY_SECONDS

_MOST_BOOSTERS = 12


def limit_threads() -> None:
    """On macOS LightGBM and PyTorch each load an OpenMP of their own, and a second thread of LightGBM's crashes."""
    if sys.platform == "darwin":
        from lightgbm.basic import _LIB

        _LIB.LGBM_SetMaxThreads(1)  # the setting num_threads does not reach the loading of a model


class LightGBMConfig(ModelConfig):
    """LightGBM's settings."""

    leaves: Annotated[int, Field(ge=2, le=4096)] = setting(63, "The most leaves of a tree.")
    most_trees: PositiveInt = setting(1000, "The most trees of a booster.")

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return {"default": Preset()}

    def encoder(self, task: Task) -> LagEncoder:
        require("lightgbm", "lightgbm")
        return LagEncoder(task.step, task.lags, task.steps)

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> BoostedTrees:
        return BoostedTrees(graphs[0], self, task, channels)


@dataclass(frozen=True)
class LagEncoder(Encoder):
    """Gives (window, step to come, sensor, feature). The trees forecast a count itself, and otherwise its change."""

    takes_short_history = True

    @property
    def earlier_lags(self) -> set[int]:
        return set()

    @cached_property
    def reach(self) -> int:
        day = steps_per_day(self.step)
        return max(super().reach, (7 + self.steps[-1] // day) * day + 1)

    @property
    def most_sensor_windows(self) -> int:
        return min(super().most_sensor_windows, 100_000 // len(self.steps))

    def profiles(self, target: Target) -> tuple[str, ...]:
        return "weekly", "centre", "spread"

    def __call__(self, series: DeviceSeries, at: Cutoffs) -> Batch:
        offsets, day, rows = [-lag for lag in self.lags], steps_per_day(self.step), []
        values = series.filled(at, offsets)[1]
        last, sensors = values[:, -1:, :, 0], values.shape[2]
        base = 0 * last if series.preprocessor.target.by_mean else last
        recent_departure = (values[..., 0] - series.usual("weekly", at, offsets)).mean(dim=1, keepdim=True)
        for step in self.steps:
            usual = torch.cat([series.usual(name, at, [0, step]) for name in ("weekly", "centre")], dim=1)
            earlier = series.on_earlier_days(at, [step] * 2, [days * -(-step // (days * day)) for days in (1, 7)])
            clock, departure = series.timed(series.clock, at, [step]).unsqueeze(-1), last - usual[:, :1]
            columns = [last, values[:, :-1, :, 0] - base, usual - base, earlier - base]
            columns += [series.usual("spread", at, [step]), departure, departure.mean(dim=2, keepdim=True)]
            columns += [values[:, -1, :, 1:].transpose(1, 2), recent_departure]
            columns += [clock % DAY_SECONDS, clock // DAY_SECONDS, clock * 0 + step]
            columns += [series.constant(range(sensors)).view(1, 1, -1)]
            columns += [series.timed(table, at, [0, step] if ahead else [0]) for table, ahead in series.covariates]
            rows.append(torch.cat([one.float().expand(len(last), -1, sensors) for one in columns], dim=1).mT)
        return Batch(torch.stack(rows, dim=1), base, series.constant([1.0]))


class BoostedTrees(Network):
    """A booster for each step; the steps of a longer horizon share 12, in runs. Its state is LightGBM's own text."""

    def __init__(self, graph: Graph, config: LightGBMConfig, task: Task, channels: int) -> None:
        super().__init__(graph, task.horizon, channels, task.targets)
        self.config = config
        self.runs = [run.tolist() for run in np.array_split(task.steps, min(task.horizon, _MOST_BOOSTERS))]
        """The steps that each booster forecasts."""
        self.boosters: list[Any] = []
        """The boosters of the first target, then of the second, and so on."""

    def forward(self, x: Tensor) -> Tensor:
        self.check_input(x)
        pieces = zip(self.boosters, x.split([len(run) for run in self.runs], dim=1) * self.targets, strict=True)
        found = [booster.predict(own.flatten(0, 2).cpu().numpy()).reshape(own.shape[:3]) for booster, own in pieces]
        return x.new_tensor(np.concatenate(found, axis=1))

    def get_extra_state(self) -> Tensor:
        texts = json.dumps([booster.model_to_string() for booster in self.boosters])
        return torch.frombuffer(bytearray(texts.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        import lightgbm

        limit_threads()
        self.boosters = [lightgbm.Booster(model_str=text) for text in json.loads(state.numpy().tobytes())]

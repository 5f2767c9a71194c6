"""Updates and validation for CityNet, whose windows each forecast a few steps from anywhere in the horizon."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from citycast.core.data import Array
from citycast.core.devices import reseed
from citycast.features.gathering import on, take
from citycast.features.windows import Windows
from citycast.forecasting.inference import forecasting
from citycast.models.citynet.encoder import BLOCK, Question
from citycast.models.citynet.neighbours import neighbourhoods
from citycast.models.citynet.network import CityNet
from citycast.training.distributed import ProcessGroup
from citycast.training.losses import TargetLoss, summed_loss
from citycast.training.updates import Updater
from citycast.training.validation import over_targets

_LEVELS = (0.1, 0.5, 0.9)
_VALIDATED, _SENSOR_WINDOWS_AT_ONCE = 12_000, 1024
_TRAINED_STEPS = 4
"""The errors of consecutive steps go together, so further ones cost time and teach little."""
_SHARE_OF_TIME, _AMPLE_READINGS = 0.04, 300_000


class _Examples:
    """Draws questions about given cutoffs, and knows their answers."""

    def __init__(self, network: CityNet, windows: Sequence[Windows], steps: int) -> None:
        self.windows, self.device = windows, windows[0].device
        self.horizon, self.senders = len(windows[0].encoder.steps), network.senders[0].cpu().numpy()
        self.steps, self.sensors = min(self.horizon, steps), min(len(self.senders), network.most_sensors)
        self._usable = [on(self.device, one.usable) for one in windows]

    def draw(
        self, cutoffs: Array, random: np.random.Generator, share: slice = slice(None)
    ) -> tuple[Question, list[Tensor]]:
        """For this share of the cutoffs. Every step of the horizon is as likely to be among those asked."""
        first = random.integers(2 - self.steps, self.horizon + 1, len(cutoffs)).clip(1, self.horizon - self.steps + 1)
        rows, firsts = (on(self.device, one[share, None]) for one in (cutoffs, first))
        sensors = None
        if self.sensors < len(self.senders):  # a few neighbourhoods stand for a large city
            sensors = on(self.device, neighbourhoods(self.senders, self.sensors, random))
        targets, actual = rows + firsts + torch.arange(self.steps, device=self.device), []
        for usable, windows in zip(self._usable, self.windows, strict=True):
            values = torch.where(take(usable, targets), take(windows.series.observed, targets)[..., 0], math.nan)
            actual.append(values if sensors is None else values[..., sensors])
        return Question([one.series for one in self.windows], rows, firsts, self.steps, sensors), actual


class _Objective(nn.Module):
    """The pinball loss, and that of the point forecast if the user names one."""

    def __init__(self, network: CityNet, named: Sequence[TargetLoss | None], scales: Sequence[float]) -> None:
        super().__init__()
        self.network, self.named, self.scales = network, named, scales

    def forward(self, question: Question, actual: Sequence[Tensor]) -> Tensor:
        totals = []
        for found, values, named, scale in zip(self.network(question), actual, self.named, self.scales, strict=True):
            totals.append(found.losses(values).sum() / scale)
            if named:
                totals[-1] += summed_loss(found.point / scale, values / scale, named.name, named.huber_delta)
        return torch.stack(totals)


class FineTuner(Updater):
    """Each target's loss is divided by its mean change from step to step, so that none drowns another."""

    network: CityNet

    def _objective(self) -> nn.Module:
        self.examples = _Examples(self.network, self.windows, _TRAINED_STEPS)
        for optimizer in self.optimizers[1:]:  # the large matrices would learn few readings by heart
            optimizer.defaults["lr"] *= min(self._counts[0].sum() / _AMPLE_READINGS, 1)
        named = [loss if self.recipe.loss not in (None, "quantile") else None for loss in self.losses]
        changes = (pd.DataFrame(one.readings.values[-2000:, :, 0]).diff().abs().mean().mean() for one in self.windows)
        return _Objective(self.network, named, [float(one) if one > 0 else 1.0 for one in changes])

    @property
    def aims(self) -> str:
        return "the quantiles by the pinball loss" + (
            f", and {super().aims}" if self.recipe.loss not in (None, "quantile") else ""
        )

    def balance(self, cutoffs: Array) -> None:
        self._weights /= len(self._weights)

    def _mean_losses(self, cutoffs: Array, share: slice, random: np.random.Generator) -> Tensor:
        reseed(int(random.integers(2**62)) + self.processes.rank, self.windows[0].device)
        with torch.autocast(self.windows[0].device.type, torch.bfloat16, enabled=self.bfloat16):
            totals = self._summed(*self.examples.draw(cutoffs, random, share))
        return totals / (len(cutoffs) * self.examples.steps * self.examples.sensors)


class PinballValidation:
    """The pinball loss at 0.1, 0.5 and 0.9 over fixed questions; of several targets, the geometric mean."""

    metric = "pinball loss"

    def __init__(
        self,
        network: CityNet,
        windows: Sequence[Windows],
        cutoffs: Array,
        deadline: float | None,
        processes: ProcessGroup,
    ) -> None:
        self.network, self.windows, self.processes = network, windows, processes
        examples, random = _Examples(network, windows, BLOCK), np.random.default_rng(0)
        asked = np.tile(cutoffs, -(-examples.horizon // examples.steps))
        chosen = random.permutation(asked)[: np.clip(_VALIDATED // (examples.sensors * len(windows)), 24, 1024)]
        batches = np.array_split(
            chosen, min(len(chosen), -(-len(chosen) * examples.sensors // _SENSOR_WINDOWS_AT_ONCE))
        )
        self._batches, self.seconds = [examples.draw(batch, random) for batch in batches], 0.0
        if deadline is not None:
            started = time.monotonic()
            self._sums(*self._batches[0])
            each = time.monotonic() - started + 1e-4
            count = processes.leaders(int(np.clip(_SHARE_OF_TIME * (deadline - started) / each, 1, len(batches))))
            self._batches, self.seconds = self._batches[:count], count * each

    def _sums(self, question: Question, actual: Sequence[Tensor]) -> Tensor:
        """(target, 2) the summed loss, and how many values it is of."""
        with forecasting(self.network, self.windows[0]):
            sums = []
            for found, values in zip(self.network(question), actual, strict=True):
                known, misses = ~values.isnan(), (values.unsqueeze(1) - found.quantiles(_LEVELS)).movedim(1, -1)
                losses = misses[known] * (misses.new_tensor(_LEVELS) - (misses[known] < 0).float())
                sums.append([losses.mean(dim=-1).double().sum().item(), len(losses)])
        return torch.tensor(sums, dtype=torch.float64)

    def __call__(self) -> float:
        started, sums = time.monotonic(), torch.zeros(len(self.windows), 2, dtype=torch.float64)
        for batch in self._batches[self.processes.share(len(self._batches))]:
            sums += self._sums(*batch)
        totals, counts = self.processes.total(sums).numpy().T
        self.seconds = time.monotonic() - started
        return over_targets(totals / counts.clip(min=1), counts)

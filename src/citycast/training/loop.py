"""The training loop. It knows a model only by its declared needs."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from citycast.data import Array
from citycast.errors import DivergenceError, counted
from citycast.features.windows import Windows
from citycast.models.base import Network
from citycast.notes import note
from citycast.training.progress import minutes, progress_bar
from citycast.training.recipe import Recipe
from citycast.training.schedule import Budget, Schedule
from citycast.training.updates import Updater
from citycast.training.validation import Validation

# With no number of epochs given, training lasts this many epochs, or this many updates if that is more ...
_USUAL_EPOCHS, _FEWEST_UPDATES = 20, 1000
# ... but with no time limit either, no longer than it takes to see this many of STGCN's sensor-windows.
_USUAL_WORK = 12_000_000
_RUNAWAY = 1000
_AIMS = {
    "mae": "the median by MAE",
    "mse": "the mean by MSE",
    "rmse": "the mean by RMSE",
    "huber": "the least Huber loss",
}


@dataclass(frozen=True)
class Checkpoint:
    """A point on the training curve."""

    epoch: float
    loss: float
    validation: float


def _plan(recipe: Recipe, windows: int, sensors: int, work: float) -> tuple[int, int, int]:
    """The batch size, the updates in an epoch, and the updates in all."""
    batch = min(windows, recipe.batch_size or int(np.clip(2048 // sensors, 2, 32)))
    per_epoch = math.ceil(windows / batch)
    if recipe.epochs:
        return batch, per_epoch, recipe.epochs * per_epoch
    updates = max(_USUAL_EPOCHS * per_epoch, _FEWEST_UPDATES)
    if recipe.time_limit is None:
        updates = min(updates, math.ceil(_USUAL_WORK / (work * batch * max(sensors, 16))))
    return batch, per_epoch, updates


def _shuffled(cutoffs: Array, batch: int, seed: int) -> Iterator[Array]:
    """Batches without end. Each epoch holds each cutoff once."""
    generator = np.random.default_rng(seed)
    while True:
        yield from np.array_split(generator.permutation(cutoffs), math.ceil(len(cutoffs) / batch))


class _LossWatch:
    """Averages losses and stops a diverging run. It reads them only now and then, as a GPU must wait for that."""

    def __init__(self, recipe: Recipe, every: int) -> None:
        self.recipe, self.every = recipe, every
        self.unread: list[Tensor] = []
        self.read: list[float] = []
        self.limit = math.inf

    def add(self, loss: Tensor) -> None:
        self.unread.append(loss)
        if len(self.unread) >= self.every:
            self._read()

    def mean(self) -> float:
        """The mean loss since this was last called."""
        self._read()
        losses, self.read = self.read, []
        return float(np.mean(losses))

    def _read(self) -> None:
        for loss in map(float, self.unread):
            self.require(math.isfinite(loss) and loss < self.limit, f"the loss reached {loss:.3g}")
            if self.limit == math.inf:
                self.limit = _RUNAWAY * max(loss, 1.0)
            self.read.append(loss)
        self.unread.clear()

    def require(self, healthy: bool, symptom: str) -> None:
        if not healthy:
            raise DivergenceError(
                f"Training diverged: {symptom}. Try a learning rate below {self.recipe.learning_rate:g} "
                "(--learning-rate), and look for wild values in the readings."
            )


def train(
    network: Network,
    windows: Windows,
    cutoffs: Array,
    val_cutoffs: Array,
    recipe: Recipe,
    deadline: float | None,
) -> list[Checkpoint]:
    """Train by ``deadline`` on the monotonic clock, keep the best weights, and give the training curve."""
    batch, per_epoch, updates = _plan(recipe, len(cutoffs), len(windows.pipeline.ids), network.work)
    interval = per_epoch if recipe.epochs else max(per_epoch, updates // _USUAL_EPOCHS)
    update = Updater(network, windows, recipe)
    validate = Validation(network, windows, val_cutoffs, update.loss in ("mse", "rmse"), deadline)
    schedule, budget = Schedule(recipe, updates / per_epoch), Budget(updates, deadline)
    watch = _LossWatch(recipe, every=1 if update.device.type == "cpu" else 16)
    note(
        f"Training {counted(sum(weight.numel() for weight in network.parameters()), 'weight')} on "
        f"{counted(len(cutoffs), 'window')}, {batch} at a time, for {_AIMS[update.loss]} "
        f"({update.device}, {'bfloat16' if update.bfloat16 else 'float32'})."
    )

    curve: list[Checkpoint] = []
    best, best_weights = 0, network.state_dict()
    progress = validated_at = 0.0
    with progress_bar() as show:
        for rows in _shuffled(cutoffs, batch, recipe.seed):
            started = time.monotonic()
            watch.add(update(rows, schedule.rate(progress)))
            budget.done += 1
            budget.reserve = 1.5 * (validate.seconds + time.monotonic() - started) + 0.05
            progress = max(progress, budget.progress())
            show(progress, budget.seconds_left())
            # When the budget holds only a few epochs, or less than one, validation comes more often.
            overdue = recipe.epochs is None and progress - validated_at >= 0.3
            if progress < 1 and budget.done % interval and not overdue:
                continue

            point = Checkpoint(budget.done / per_epoch, watch.mean(), validate())
            watch.require(math.isfinite(point.validation), "its forecasts are no longer finite")
            curve.append(point)
            if len(curve) == 1 or point.validation < curve[best].validation:
                best, best_weights = len(curve) - 1, copy.deepcopy(network.state_dict())
            progress = validated_at = max(progress, budget.progress())
            note(
                f"  epoch {point.epoch:5.1f}  loss {point.loss:.4f}  validation {validate.metric} "
                f"{point.validation:.4f}  {minutes(budget.seconds_left())} left"
            )
            since_best = len(curve) - 1 - best
            schedule.validated(since_best)
            if progress >= 1 or since_best == recipe.patience:
                break

    network.load_state_dict(best_weights)
    ending = "Stopped early" if progress < 1 else "Trained" if budget.done == updates else "Reached the time limit"
    taken = minutes(time.monotonic() - budget.started)
    note(f"{ending} after {taken}; kept the weights of epoch {curve[best].epoch:.1f}.")
    return curve

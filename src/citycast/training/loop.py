"""The training loop. It knows a model only by its encoder."""

import copy
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import cast

import numpy as np
import torch
from torch import Tensor

from citycast.core.allocator import keep_freed_memory
from citycast.core.data import Array
from citycast.core.errors import DivergenceError, counted
from citycast.core.notes import note
from citycast.core.wording import option
from citycast.features.windows import Windows
from citycast.forecasting.inference import evenly
from citycast.forecasting.model_parts import CurvePoint
from citycast.forecasting.recipe import Recipe
from citycast.models.base import Network
from citycast.models.citynet.network import CityNet
from citycast.models.user_module import unwrapped
from citycast.training.callbacks import Callback, TrainingReport
from citycast.training.checkpoints import Checkpoints, TrainingState, deferred_interrupt
from citycast.training.distributed import ProcessGroup
from citycast.training.fine_tuning import FineTuner, PinballValidation
from citycast.training.progress import minutes, progress_bar
from citycast.training.schedule import Budget, Schedule
from citycast.training.updates import Updater
from citycast.training.validation import Validation

_USUAL_WORK = 12_000_000
"""With neither a number of epochs nor a time limit, training sees at most this many of STGCN's sensor-windows."""
_MOST_EPOCHS_OF_FEW = 100
_MOST_VALIDATIONS = 20
_WARM_SHARE, _WARM_RATE = 0.25, 0.5
"""Trained weights get this share of the usual updates, at this multiple of the learning rate."""
_RUNAWAY = 1000


@dataclass(frozen=True)
class Run:
    """How one training is carried out, beyond its recipe."""

    deadline: float | None = None
    """On the monotonic clock."""
    warm: bool = False
    """Whether the network has been trained before."""
    processes: ProcessGroup = field(default_factory=ProcessGroup)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    label: str = ""
    callback: Callback | None = None
    margin: float | None = None
    """For pretrained weights, by what share training must lower the validation error if they are not to be kept."""


def _plan(recipe: Recipe, network: Network, windows: int, sensors: int, warm: bool) -> tuple[int, int, int]:
    """The batch size, the updates in an epoch, and the updates in all."""
    batch = min(windows, recipe.batch_size or int(np.clip(network.sensor_windows // sensors, 2, 32)))
    per_epoch = math.ceil(windows / batch)
    if recipe.epochs:
        return batch, per_epoch, recipe.epochs * per_epoch
    updates = max(network.usual_epochs * per_epoch, min(network.fewest_updates, _MOST_EPOCHS_OF_FEW * per_epoch))
    if recipe.time_limit is None:
        updates = min(updates, math.ceil(_USUAL_WORK / (network.work * batch * max(sensors, 16))))
    return batch, per_epoch, math.ceil(updates * (_WARM_SHARE if warm else 1))


def _shuffled(cutoffs: Array, batch: int, seed: int) -> Iterator[Array]:
    """Batches without end. Each epoch holds each cutoff once."""
    generator = np.random.default_rng(seed)
    while True:
        yield from np.array_split(generator.permutation(cutoffs), math.ceil(len(cutoffs) / batch))


def _validation(network: Network, update: Updater, cutoffs: Array, run: Run) -> Validation | PinballValidation:
    if isinstance(update, FineTuner):
        return PinballValidation(cast(CityNet, network), update.windows, cutoffs, run.deadline, run.processes)
    squared = [loss.name in ("mse", "rmse", "poisson") for loss in update.losses]
    return Validation(network, update.windows, cutoffs, squared, run.deadline, run.processes)


class _Training:
    """One run, from wherever it stands."""

    def __init__(
        self,
        network: Network,
        windows: Sequence[Windows],
        cutoffs: Array,
        val_cutoffs: Array | None,
        recipe: Recipe,
        run: Run,
    ) -> None:
        self.recipe, self.run = recipe, run
        sensors = min(len(windows[0].preprocessor.ids), network.most_sensors)
        batch, self.per_epoch, updates = _plan(recipe, network, len(cutoffs), sensors, run.warm)
        self.interval = self.per_epoch if recipe.epochs else max(self.per_epoch, updates // _MOST_VALIDATIONS)
        updater = FineTuner if windows[0].encoder.learns_from_context else Updater
        self.update = update = updater(network, windows, recipe, run.processes)
        if windows[1:]:
            update.balance(cutoffs[evenly(len(cutoffs), max(8, 30_000 // sensors))])
        judged = copy.deepcopy(network) if recipe.averaging else network
        self.validation = None if val_cutoffs is None else _validation(judged, update, val_cutoffs, run)
        self.weights, self.judged = (list(one.state_dict().values()) for one in (network, judged))
        self.best_weights = [weight.clone() for weight in self.weights]
        self.pretrained = [] if run.margin is None else [weight.clone() for weight in self.weights]
        self.tensors = [*self.weights, *self.best_weights, *self.pretrained, *(self.judged if recipe.averaging else [])]
        self.now = now = run.checkpoints.restore(self.tensors, update.optimizers, run.processes)
        update.done = now.done
        self.batches = islice(_shuffled(cutoffs, batch, recipe.seed), now.done, None)
        self.schedule = Schedule(recipe, updates / self.per_epoch, now.plateaus)
        self.unread: list[Tensor] = []
        self.limit, self.rate = math.inf, 0.0
        learnt = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
        note(
            f"Training {counted(learnt, 'weight')} on "
            f"{counted(len(cutoffs), 'window')}, {batch} at a time, for {update.aims} "
            f"({windows[0].device}{f' in {run.processes.size} processes' if run.processes.size > 1 else ''}, "
            f"{'bfloat16' if update.bfloat16 else 'float32'})."
        )
        self.budget = Budget(updates, run.deadline, now.done, now.progress)

    def step(self, interrupt: threading.Event) -> bool:
        """One update, and a validation if that is due. Gives whether any process has been interrupted."""
        now, budget, started = self.now, self.budget, time.monotonic()
        self.rate = self.schedule.rate(now.progress) * (_WARM_RATE if self.run.warm else 1)
        self.unread.append(loss := self.update(next(self.batches), self.rate))
        if loss.is_cpu:  # on a GPU, reading a loss would wait for the device
            self.read_losses()
        now.done = budget.done = now.done + 1
        validating = self.validation.seconds * (2 if self.pretrained else 1) if self.validation else 0
        budget.reserve = 1.5 * (validating + time.monotonic() - started) + 0.05
        before = now.progress
        now.progress, asked = self.run.processes.highest(max(before, budget.progress()), interrupt.is_set())
        if self.recipe.averaging:  # early on, the average looks back over no more than a third of the way
            share = (now.progress - before) / min(self.recipe.averaging, now.progress / 3)
            for average, weight in zip(self.judged, self.weights, strict=True):
                if weight.is_floating_point():
                    average.lerp_(weight, min(share, 1.0))
        # When the budget holds only a few epochs, or less than one, validation comes more often.
        overdue = self.recipe.epochs is None and now.validated_at + 0.3 <= now.progress < 0.85
        if now.progress >= 1 or not now.done % self.interval or overdue:
            self.validate()
        if now.progress >= 1 and self.pretrained:  # a short past is overfitted, and half the change often does better
            for weight, pretrained in zip(self.judged, self.pretrained, strict=True):
                weight.lerp_(pretrained, 0.5)
            now.losses = [now.curve[-1].loss or 0.0]
            self.validate("halfway back to the first weights")
        return bool(asked)

    def read_losses(self) -> None:
        """Stop a diverging run."""
        for loss in torch.stack(self.unread).tolist() if self.unread else []:
            self._require(math.isfinite(loss) and loss < self.limit, f"the loss reached {loss:.3g}")
            if self.limit == math.inf:
                self.limit = _RUNAWAY * max(loss, 1.0)
            self.now.losses.append(loss)
        self.unread.clear()

    def validate(self, remark: str = "") -> None:
        """Keep the weights if they are the best so far. With nothing to validate on, the last are."""
        now = self.now
        self.read_losses()
        loss, now.losses = float(np.mean(now.losses)) if now.losses else None, []
        if self.validation:
            now.curve.append(point := CurvePoint(now.done / self.per_epoch, loss, self.validation()))
            self._require(math.isfinite(point.validation), "its forecasts are no longer finite")
            if point.validation < now.curve[now.best].validation * (1 if now.best else 1 - (self.run.margin or 0)):
                now.best = len(now.curve) - 1
            remark = remark or (f"{minutes(self.budget.seconds_left())} left" if now.done else "before training")
            note(
                f"  epoch {round(point.epoch, 3):6g}  loss {'     -' if loss is None else f'{loss:.4f}'}  validation "
                f"{self.validation.metric} {point.validation:.4f}  {remark}"
            )
        since_best = max(len(now.curve) - 1, 0) - now.best
        if not since_best:
            _copy_into(self.best_weights, self.judged)
        self.schedule.validated(since_best)
        now.plateaus = self.schedule.plateaus
        now.progress = now.validated_at = self.run.processes.highest(max(now.progress, self.budget.progress()))[0]
        now.over = self._told_to_stop() or now.progress >= 1 or since_best == self.recipe.patience

    def _told_to_stop(self) -> bool:
        """Report the last validation to the callback, in the leading process, and give its answer in all."""
        now, run, answer = self.now, self.run, None
        if not (run.callback and self.validation):
            return False
        if run.processes.leads:
            network, best, point = unwrapped(self.validation.network), now.curve[now.best].validation, now.curve[-1]
            where = run.label, self.recipe.seed, len(now.curve) - 1, now.done, point.epoch
            answer = run.callback(TrainingReport(*where, point.loss, point.validation, best, self.rate, network))
        return bool(run.processes.leaders(answer is True or answer is np.True_))

    def checkpoint(self) -> None:
        """Write where the run stands."""
        self.read_losses()
        if self.run.processes.leads:
            self.run.checkpoints.write(self.now, self.tensors, self.update.optimizers)

    def _require(self, healthy: bool, symptom: str) -> None:
        if not healthy:
            raise DivergenceError(
                f"Training diverged: {symptom}. Try a learning rate below {self.recipe.learning_rate:g} "
                f"({option('learning_rate')}), and look for wild values in the readings."
            )


def _copy_into(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def train(
    network: Network, windows: Sequence[Windows], cutoffs: Array, val_cutoffs: Array | None, recipe: Recipe, run: Run
) -> TrainingState:
    """Train, and keep the best weights. After Ctrl-C the state that is given is not ``over``."""
    keep_freed_memory()
    training = _Training(network, windows, cutoffs, val_cutoffs, recipe, run)
    now, budget, interrupted, begun = training.now, training.budget, False, time.monotonic()
    with progress_bar() as show, deferred_interrupt() as asked:
        if (run.warm or run.margin is not None) and not now.done:
            training.validate()
        while not (now.over or interrupted):
            interrupted = training.step(asked)
            show(now.progress, budget.seconds_left())
            long_and_over = now.over and time.monotonic() - begun >= run.checkpoints.every
            if interrupted or long_and_over or run.checkpoints.due:
                training.checkpoint()
        if interrupted and (now.losses or training.unread):
            training.validate()
    _copy_into(training.weights, training.best_weights)
    now.over = not interrupted

    ending = "Trained" if now.done == budget.updates else "Reached the time limit"
    ending = "Interrupted" if interrupted else "Stopped early" if now.progress < 1 else ending
    kept = f"; kept the weights of epoch {round(now.curve[now.best].epoch, 3):g}" if now.curve else ""
    if run.margin is not None and now.curve and not now.best:
        kept = "; kept the weights that it began with, since training did not clearly help"
    note(f"{ending} after {minutes(time.monotonic() - begun)}{kept}.")
    return now

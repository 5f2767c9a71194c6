"""Growing LightGBM's trees, which takes the place of the training loop."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.notes import note
from citycast.features.windows import Windows
from citycast.forecasting.inference import batches
from citycast.models.boosting import BoostedTrees, limit_threads
from citycast.training.preparation import TrainingData
from citycast.training.progress import minutes

_MOST_ROWS, _PATIENCE = 450_000, 20


def grow(trees: BoostedTrees, data: TrainingData, seed: int, deadline: float | None) -> None:
    """Each booster stops when its validation error does, or when its share of the time up to the deadline is over."""
    import lightgbm

    limit_threads()
    started, random, config = time.monotonic(), np.random.default_rng(seed), trees.config
    more = {"learning_rate": 0.1, "num_leaves": config.leaves, "feature_fraction": 0.8, "seed": seed % 2**31}
    quiet_and_repeatable = {"verbose": -1, "deterministic": True, "force_col_wise": True}

    def in_time(stage: Any) -> None:
        share = (len(trees.boosters) + 1) / (len(trees.runs) * trees.targets)
        if deadline and time.monotonic() > started + (deadline - started) * share:
            raise lightgbm.callback.EarlyStopException(stage.iteration, stage.evaluation_result_list)

    assert data.validation is not None
    for (index, windows), steps in product(enumerate(data.windows), trees.runs):
        examples, by_mean = partial(_examples, data.windows, index, steps, random), windows.preprocessor.target.by_mean
        settings = {"objective": "poisson", "metric": "rmse"} if by_mean else {"objective": "l1", "metric": "l1"}
        features, targets = examples(data.training, _MOST_ROWS)
        if by_mean and not targets.any():
            raise CitycastError("LightGBM cannot learn from counts that are all 0. Use another model.")
        training = lightgbm.Dataset(features, targets)
        validation = training.create_valid(*examples(data.validation, _MOST_ROWS // 4))
        stops: list[Any] = [in_time, lightgbm.early_stopping(_PATIENCE, verbose=False)]
        own = settings | more | quiet_and_repeatable
        trees.boosters.append(lightgbm.train(own, training, config.most_trees, [validation], callbacks=stops))
    grown = sum(booster.num_trees() for booster in trees.boosters)
    note(f"Grew {grown:,} trees in {minutes(time.monotonic() - started)}.")


def _examples(
    targets: Sequence[Windows], index: int, steps: Sequence[int], random: np.random.Generator, cutoffs: Array, most: int
) -> tuple[Array, Array]:
    """The features and one target's values, for a random sample of cutoffs that are each at one of these steps."""
    windows, found = targets[index], []
    chosen = random.permutation(cutoffs)[: max(len(steps), most // len(windows.preprocessor.ids))]
    for step, own in zip(steps, np.array_split(chosen, len(steps)), strict=True):
        encoder = replace(windows.encoder, steps=(step,))
        for rows in batches(windows, own):
            x, each = encoder.encode([one.series for one in targets], windows.at(rows))
            values = (windows.actual(rows, [step]) - each[index].anchor.cpu().numpy()).ravel()
            found.append((x.flatten(0, 2).cpu().numpy()[~np.isnan(values)], values[~np.isnan(values)]))
    return np.concatenate([features for features, _ in found]), np.concatenate([values for _, values in found])

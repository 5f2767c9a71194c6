"""Amazon's pretrained Chronos forecasters, as rivals in a comparison. They are described in docs/scores.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from citycast.core.data import Array, Forecast, Predictor
from citycast.core.errors import CitycastError, require
from citycast.features.windows import Windows

NAME, USUAL_SOURCE = "chronos", "amazon/chronos-2"
CONTEXT = 2048

_COST_OF_A_WEIGHT = 3e-5
"""What each weight adds to the cost of one sensor's forecast, in the unit of ``Encoder.cost``."""
_MEAN_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SERIES_AT_ONCE = 64


def is_chronos(name: object) -> bool:
    """Whether this names Chronos, perhaps with a source after a colon."""
    return isinstance(name, str) and name.partition(":")[0].lower() == NAME


@dataclass(frozen=True)
class Chronos:
    """Forecasts each sensor from its own last steps, with no training."""

    pipeline: Any

    @classmethod
    def load(cls, name: str, device: torch.device) -> Self:
        """From ``chronos``, or ``chronos:SOURCE`` with a model's name at Hugging Face or a folder that holds one."""
        require(NAME, "chronos")
        from chronos import BaseChronosPipeline

        source = name.partition(":")[2] or USUAL_SOURCE
        try:
            return cls(BaseChronosPipeline.from_pretrained(source, device_map=str(device)))
        except (OSError, ValueError) as error:
            raise CitycastError(
                f"Cannot load Chronos from {source!r}. Give a model's name at Hugging Face, such as "
                f"{NAME}:amazon/chronos-bolt-tiny, or a folder that holds one. {str(error).splitlines()[0]}"
            ) from None

    @property
    def cost(self) -> float:
        """What one sensor's forecast costs, as ``Encoder.cost`` has it."""
        return _COST_OF_A_WEIGHT * sum(weight.numel() for weight in self.pipeline.model.parameters())

    def quantiles(self, series: Array, horizon: int, levels: Sequence[float]) -> Array:
        """(level, step, sensor) from (time, sensor) readings."""
        found = []
        for some in torch.tensor(series.T).split(_SERIES_AT_ONCE):
            found += list(self.pipeline.predict_quantiles(list(some), horizon, quantile_levels=list(levels))[0])
        return np.stack([one.reshape(horizon, -1).float().numpy().T for one in found], axis=-1)

    def predictor(self, windows: Windows, levels: Sequence[float], steps: Sequence[int]) -> Predictor:
        """It reads what the baselines do. Its forecast is the median or, for counts, the mean of its deciles."""
        values, preprocessor, asked = windows.as_read(), windows.preprocessor, sorted({*levels, *_MEAN_LEVELS})

        def predict(cutoffs: Array) -> Forecast:
            each = [self.quantiles(values[max(row + 1 - CONTEXT, 0) : row + 1], steps[-1], asked) for row in cutoffs]
            usual = preprocessor.usual(
                windows.slots[cutoffs[:, None] + np.array(steps)]
            )  # for a sensor with no reading
            found = np.sort(np.stack(each, axis=1)[:, :, np.array(steps) - 1], axis=0)
            by_level = dict(
                zip(asked, np.where(np.isnan(found), usual, found).clip(*preprocessor.rules.possible), strict=True)
            )
            point = (
                np.mean([by_level[one] for one in _MEAN_LEVELS], axis=0)
                if preprocessor.target.by_mean
                else by_level[0.5]
            )
            return Forecast(
                point,
                {one: by_level[one].round() if preprocessor.has_whole_quantiles else by_level[one] for one in levels},
            )

        return predict

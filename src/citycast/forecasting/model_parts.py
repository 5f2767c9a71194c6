"""The parts of a trained model. A model file holds their fields, under these names."""

from dataclasses import dataclass
from typing import Any

from citycast.core.places import Graph
from citycast.forecasting.intervals import Calibration
from citycast.models.base import Network
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.resampling import Resampler
from citycast.preprocessing.split import Split


@dataclass(frozen=True)
class CurvePoint:
    """A point on the training curve. The weights that a run starts from have no loss yet."""

    epoch: float
    loss: float | None
    validation: float
    kept: bool = False
    """Whether the weights are those of this point."""


@dataclass(frozen=True)
class TrainedNetwork:
    """A network, the graphs that it was built on, and how far it has seen the readings."""

    split: Split
    graphs: tuple[Graph, ...]
    network: Network


@dataclass(frozen=True)
class TargetModel:
    """All that a model has learnt of one target, besides the network."""

    preprocessor: Preprocessor
    calibration: Calibration | None = None
    """CityNet needs none, and model files before format 3 have none."""
    resampler: Resampler | None = None


@dataclass(frozen=True)
class Refit:
    """What a model was before it also learnt from its validation and test parts."""

    score: dict[str, Any]
    """The evaluation on the test part, as JSON."""
    trained: TrainedNetwork
    targets: tuple[TargetModel, ...] = ()
    """Model files before format 6 have none."""

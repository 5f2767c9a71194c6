"""Forecast a city on a graph. The heavy libraries load only when one of these names is used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from citycast.core.errors import CitycastError as CitycastError, DivergenceError as DivergenceError
from citycast.core.notes import quiet as quiet

# OpenMP's idle threads spin for milliseconds, which slows two processes on the same cores a hundredfold.
# PyTorch reads this when it is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

_HOMES = {
    "api.comparison": ["compare"],
    "api.filling": ["fill"],
    "api.forecaster": ["Forecaster"],
    "api.graphing": ["edge_list"],
    "api.inspection": ["Inspection", "inspect"],
    "api.pretrained": ["forecast"],
    "api.scoring": ["evaluate"],
    "api.watching": ["anomalies"],
    "api.window_sets": ["SplitWindows", "WindowDataset", "split_windows"],
    "api.writing": ["write_table"],
    "core.places": ["Graph"],
    "datasets.demand.counting": ["count_trips"],
    "datasets.public": ["fetch"],
    "forecasting.evaluation.result": ["Evaluation"],
    "models.citynet.network": ["CityNet", "CityNetConfig"],
    "models.digestnet": ["DigestNet", "DigestNetConfig"],
    "models.rollout": ["rollout"],
    "models.stgcn": ["STGCN", "STGCNConfig"],
    "models.stmgcn": ["STMGCN", "STMGCNConfig"],
    "models.stsgcn": ["STSGCN", "STSGCNConfig"],
    "models.user_module": ["ModuleSpec"],
    "serve": ["create_app"],
    "training.callbacks": ["TrainingReport"],
}

if TYPE_CHECKING:
    from citycast.api.comparison import compare as compare
    from citycast.api.filling import fill as fill
    from citycast.api.forecaster import Forecaster as Forecaster
    from citycast.api.graphing import edge_list as edge_list
    from citycast.api.inspection import Inspection as Inspection, inspect as inspect
    from citycast.api.pretrained import forecast as forecast
    from citycast.api.scoring import evaluate as evaluate
    from citycast.api.watching import anomalies as anomalies
    from citycast.api.window_sets import (
        SplitWindows as SplitWindows,
        WindowDataset as WindowDataset,
        split_windows as split_windows,
    )
    from citycast.api.writing import write_table as write_table
    from citycast.core.places import Graph as Graph
    from citycast.datasets.demand.counting import count_trips as count_trips
    from citycast.datasets.public import fetch as fetch
    from citycast.forecasting.evaluation.result import Evaluation as Evaluation
    from citycast.models.citynet.network import CityNet as CityNet, CityNetConfig as CityNetConfig
    from citycast.models.digestnet import DigestNet as DigestNet, DigestNetConfig as DigestNetConfig
    from citycast.models.rollout import rollout as rollout
    from citycast.models.stgcn import STGCN as STGCN, STGCNConfig as STGCNConfig
    from citycast.models.stmgcn import STMGCN as STMGCN, STMGCNConfig as STMGCNConfig
    from citycast.models.stsgcn import STSGCN as STSGCN, STSGCNConfig as STSGCNConfig
    from citycast.models.user_module import ModuleSpec as ModuleSpec
    from citycast.serve import create_app as create_app
    from citycast.training.callbacks import TrainingReport as TrainingReport

    __version__: str
else:
    __all__ = ["CitycastError", "DivergenceError", "quiet", *(name for names in _HOMES.values() for name in names)]

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("citycast")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"citycast.{home}"), name)
        raise AttributeError(f"module 'citycast' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

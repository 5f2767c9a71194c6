"""Forecast a city on a graph. The heavy libraries load only when one of these names is used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from citycast.errors import CitycastError, DivergenceError
from citycast.notes import quiet

# OpenMP's idle threads spin for milliseconds, which slows two processes on the same cores a hundredfold.
# PyTorch reads this when it is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

if TYPE_CHECKING:
    from citycast.comparison import compare
    from citycast.data import Graph
    from citycast.demand.counting import count_trips
    from citycast.forecaster import Forecaster
    from citycast.graphing import edge_list
    from citycast.inspection import inspect
    from citycast.models import STGCN, STMGCN, STSGCN, STGCNConfig, STMGCNConfig, STSGCNConfig, rollout
    from citycast.public import fetch
    from citycast.serve import create_app

__all__ = [
    "STGCN",
    "STMGCN",
    "STSGCN",
    "CitycastError",
    "DivergenceError",
    "Forecaster",
    "Graph",
    "STGCNConfig",
    "STMGCNConfig",
    "STSGCNConfig",
    "compare",
    "count_trips",
    "create_app",
    "edge_list",
    "fetch",
    "inspect",
    "quiet",
    "rollout",
]

_HOMES = {
    "Forecaster": "forecaster",
    "Graph": "data",
    "STGCN": "models",
    "STGCNConfig": "models",
    "STMGCN": "models",
    "STMGCNConfig": "models",
    "STSGCN": "models",
    "STSGCNConfig": "models",
    "compare": "comparison",
    "count_trips": "demand.counting",
    "create_app": "serve",
    "edge_list": "graphing",
    "fetch": "public",
    "inspect": "inspection",
    "rollout": "models",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'citycast' has no attribute {name!r}")
    return getattr(import_module(f"citycast.{_HOMES[name]}"), name)

"""Forecast a city on a graph. The heavy libraries load only when one of these names is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from citycast.errors import CitycastError, DivergenceError
from citycast.notes import quiet

if TYPE_CHECKING:
    from citycast.comparison import compare
    from citycast.data import Graph
    from citycast.forecaster import Forecaster
    from citycast.models import STGCN, STGCNConfig, rollout

__all__ = [
    "STGCN",
    "CitycastError",
    "DivergenceError",
    "Forecaster",
    "Graph",
    "STGCNConfig",
    "compare",
    "quiet",
    "rollout",
]

_HOMES = {
    "Forecaster": "forecaster",
    "Graph": "data",
    "STGCN": "models",
    "STGCNConfig": "models",
    "compare": "comparison",
    "rollout": "models",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'citycast' has no attribute {name!r}")
    return getattr(import_module(f"citycast.{_HOMES[name]}"), name)

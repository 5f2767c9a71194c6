"""Saving and loading a trained model. The format is described in docs/model-file.md."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import pandas as pd
import torch

from citycast.core.clock import duration, parse_step
from citycast.core.data import Array
from citycast.core.devices import choose_device
from citycast.core.errors import CitycastError
from citycast.core.places import Graph
from citycast.features.windows import input_channels
from citycast.forecasting.migrations import migrate
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import TrainedNetwork
from citycast.forecasting.settings import Settings
from citycast.io.options import ReadOptions
from citycast.io.records import Converters, from_record, to_record
from citycast.io.tables import FilePath
from citycast.io.tensor_file import read_tensor_file, write_tensor_file
from citycast.models.base import Network
from citycast.models.user_module import ModuleSource


@dataclass(frozen=True)
class _Edges:
    ids: tuple[str, ...]
    source: Array
    target: Array
    weight: Array


def _weights(network: Network) -> dict[str, Array]:
    return {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}


_CONVERTERS: Converters = {
    Settings: (Any, Settings.to_tables, Settings.from_tables),
    ReadOptions: (Any, partial(ReadOptions.model_dump, mode="json"), ReadOptions.model_validate),
    pd.Timestamp: (str, pd.Timestamp.isoformat, pd.Timestamp),
    pd.Timedelta: (str, duration, parse_step),
    Graph: (_Edges, lambda graph: _Edges(graph.ids, *graph.edges()), lambda edges: Graph.from_edges(**vars(edges))),
    Network: (dict[str, Array], _weights, dict),  # it is built once the rest of the model is known
}


def save_model(model: TrainedModel, path: FilePath) -> None:
    """Write the model file atomically."""
    arrays: dict[str, Array] = {}
    write_tensor_file(path, to_record(model, arrays, _CONVERTERS), arrays)


def load_model(path: FilePath, device: str = "auto", module: ModuleSource | None = None) -> TrainedModel:
    """Read a model file of any released format, from any device. That of a user's own model needs the ``module``."""
    description, arrays, version = read_tensor_file(path)
    model: TrainedModel = from_record(TrainedModel, migrate(description, arrays, version), arrays, _CONVERTERS)
    if module is not None:
        model = replace(model, settings=model.settings.with_module(module))
    channels = sum(input_channels(one.preprocessor, model.encoder) for one in model.targets)

    def built(stored: TrainedNetwork) -> TrainedNetwork:
        with torch.random.fork_rng(devices=[]):
            network = model.settings.network.build(model.task, stored.graphs, channels)
        weights = cast(dict[str, Array], stored.network)
        try:
            network.load_state_dict({name: torch.tensor(one) for name, one in weights.items()})
        except RuntimeError as error:
            raise CitycastError(f"The weights in {path} are those of another network. {error}") from None
        return replace(stored, network=network.eval())

    refit = model.refit and replace(model.refit, trained=built(model.refit.trained))
    model = replace(model, trained=built(model.trained), refit=refit)
    model.trained.network.to(choose_device(device))
    return model

"""The windows of a split as PyTorch data sets, for a training loop of one's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.keywords import FitKeywords
from citycast.core.settings import lists_settings
from citycast.datasets.protocols import splitter_named
from citycast.features.encoder import Batch
from citycast.features.windows import Windows
from citycast.forecasting.settings import FIT_GROUPS, Settings, gather
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources
from citycast.io.tables import FilePath
from citycast.models.user_module import MODULE, ModuleConfig, ModuleSpec, module_spec
from citycast.training.fitting import graphs_for
from citycast.training.preparation import load_dataset, prepare, split_of, task_of


class WindowDataset(Dataset[tuple[Tensor, Tensor]]):
    """One part's windows, each gathered when it is asked for.

    An item is what a module is given, (history, node, channel), and what it should give, (horizon, node), both
    scaled. Several targets are a last axis of the second. That is NaN where a reading is missing or faulty.
    """

    def __init__(self, windows: Sequence[Windows], rows: Array) -> None:
        self._windows, self._rows = windows, rows
        self.cutoffs = windows[0].times[rows]
        """The time of each window's last reading."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        rows, steps = self._rows[list(indices)], self._windows[0].encoder.steps
        x, batches = self._encoded(rows)
        pairs = zip(self._windows, batches, strict=True)
        y = [(torch.from_numpy(one.actual(rows, steps)) - batch.anchor) / batch.unit for one, batch in pairs]
        return list(zip(x, torch.stack(y, dim=-1) if y[1:] else y[0], strict=True))

    def unscale(self, outputs: Tensor, indices: Sequence[int] | None = None) -> Tensor:
        """A module's outputs for these items, by default all of them in order, in the readings' unit."""
        rows, several = self._rows if indices is None else self._rows[list(indices)], len(self._windows) > 1
        if len(outputs) != len(rows):
            raise CitycastError(
                f"These are outputs for {len(outputs):,} windows, not {len(rows):,}. Give their indices."
            )
        found = []
        for start in range(0, len(rows), 256):
            piece = outputs[start : start + 256].cpu()
            batches = self._encoded(rows[start : start + 256])[1]
            each = [
                one.forecast(own) for one, own in zip(batches, piece.unbind(-1) if several else [piece], strict=True)
            ]
            found.append(torch.stack(each, dim=-1) if several else each[0])
        return torch.cat(found)

    def _encoded(self, rows: Array) -> tuple[Tensor, list[Batch]]:
        first = self._windows[0]
        return first.encoder.encode([one.series for one in self._windows], first.at(rows))


@dataclass(frozen=True)
class SplitWindows:
    """The three parts, with the windows that ``Forecaster`` would train, validate and score a module on."""

    training: WindowDataset
    validation: WindowDataset
    test: WindowDataset
    spec: ModuleSpec
    """The shapes, the sensors and the graphs."""


@lists_settings(*FIT_GROUPS, ModuleConfig)
def split_windows(
    readings: NamedSources,
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    covariates: Sources | None = None,
    config: FilePath | None = None,
    **settings: Unpack[FitKeywords],
) -> SplitWindows:
    """Read, split, clean and scale readings as ``fit`` does for a module of your own, and give each part's windows."""
    resolved = Settings.resolve(with_folder_settings(readings, gather(config, settings)) | {"model": MODULE})
    city = load_dataset(readings, graph, locations, resolved, covariates)
    data, task = prepare(city, resolved, split_of(city, resolved), torch.device("cpu")), task_of(city, resolved)
    assert data.validation is not None
    pairs = zip(data.windows, city.readings.by_target(), strict=True)
    whole = [Windows(one.preprocessor, one.encoder, own) for one, own in pairs]
    part = city.readings.row(data.split.test_from), len(city.readings.times)
    chosen = splitter_named(resolved.task.protocol).cutoffs(city.readings.times, task, *part)
    training, test = WindowDataset(data.windows, data.training), np.intersect1d(whole[0].cutoffs(*part), chosen)
    spec = module_spec(task, graphs_for(city, resolved, data), training[0][0].shape[-1])
    return SplitWindows(training, WindowDataset(data.windows, data.validation), WindowDataset(whole, test), spec)

"""A fitted model, and what its file holds. The format is described in docs/model-file.md."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import pandas as pd
import torch

from citycast.clock import duration, parse_step
from citycast.data import Array, Graph, Locations, Readings
from citycast.devices import choose_device
from citycast.features.faults import FaultRules
from citycast.features.needs import Needs, Task
from citycast.features.pipeline import Pipeline
from citycast.features.protocols import Protocol
from citycast.features.resampling import Resampler
from citycast.features.split import Split
from citycast.features.units import UnitReference
from citycast.features.windows import Windows
from citycast.io.modelfile import read_model_file, write_model_file
from citycast.io.options import ReadOptions
from citycast.io.tables import FilePath
from citycast.models.base import Network
from citycast.settings import Settings
from citycast.training.loop import Checkpoint

_EDGE_ARRAYS = ("source", "target", "weight")
_RULE_NUMBERS = ("zeros_missing", "ceiling", "sentinels_from")
_RULE_ARRAYS = ("stuck_after", "usual_counts", "input_range")


@dataclass(frozen=True)
class Fitted:
    """All that a forecast needs besides recent readings."""

    settings: Settings
    task: Task
    needs: Needs
    layout: ReadOptions
    """How the training table was read. It settles what later tables leave open."""
    split: Split
    pipeline: Pipeline
    graphs: tuple[Graph, ...]
    locations: Locations | None
    network: Network
    curve: tuple[Checkpoint, ...]
    resampler: Resampler | None = None

    def windows(self, readings: Readings) -> Windows:
        """The network's inputs and targets in readings that have the model's step and channels."""
        return Windows(self.pipeline, self.needs, readings.select(self.pipeline.ids, self.pipeline.channels))

    def save(self, path: FilePath) -> None:
        """Write the model file atomically."""
        pipeline, resampler = self.pipeline, self.resampler
        description = {
            "settings": self.settings.to_tables(),
            "layout": self.layout.model_dump(mode="json"),
            "val_from": self.split.val_from.isoformat(),
            "test_from": self.split.test_from.isoformat(),
            "ids": pipeline.ids,
            "channels": pipeline.channels,
            "kind": pipeline.kind,
            **_fields(pipeline.rules, _RULE_NUMBERS),
            "resampler": resampler and {"step": duration(resampler.step), **_fields(resampler.rules, _RULE_NUMBERS)},
            "whole_numbers": pipeline.units.whole,
            "graphs": len(self.graphs),
            "projected": self.locations and self.locations.projected,
            "curve": [asdict(point) for point in self.curve],
        }
        arrays: dict[str, Array | None] = {
            "profile": pipeline.profile,
            "weekdays": pipeline.weekdays,
            "mean": pipeline.mean,
            "deviation": pipeline.deviation,
            "top": pipeline.units.top,
            **_fields(pipeline.rules, _RULE_ARRAYS),
            **(_fields(resampler.rules, _RULE_ARRAYS, "resampler.") if resampler else {}),
            "points": None if self.locations is None else self.locations.points,
        }
        for index, graph in enumerate(self.graphs):
            arrays |= {f"graph.{index}.{name}": array for name, array in zip(_EDGE_ARRAYS, graph.edges(), strict=True)}
        arrays |= {f"network.{name}": weight.cpu().numpy() for name, weight in self.network.state_dict().items()}
        write_model_file(path, description, {name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def load(cls, path: FilePath, device: str = "auto") -> Self:
        """Read a model file, whichever device it was trained on."""
        description, arrays = read_model_file(path)
        settings, layout = Settings.from_tables(description["settings"]), ReadOptions(**description["layout"])
        task = settings.task.at(parse_step(description["layout"]["freq"]))
        needs, pipeline = settings.network.needs(task), _pipeline(description, arrays, settings.task.rules)
        graphs = tuple(
            Graph.from_edges(pipeline.ids, *(arrays[f"graph.{index}.{name}"] for name in _EDGE_ARRAYS))
            for index in range(description["graphs"])
        )
        with torch.random.fork_rng(devices=[]):
            network = settings.network.build(task, graphs, needs.channels(len(pipeline.channels)))
        network.load_state_dict({name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()})
        locations = None
        if "points" in arrays:
            locations = Locations(str(path), pipeline.ids, arrays["points"], description["projected"])
        split = Split(pd.Timestamp(description["val_from"]), pd.Timestamp(description["test_from"]))
        curve = tuple(Checkpoint(**point) for point in description["curve"])
        network = network.to(choose_device(device)).eval()
        resampler = None
        if finer := description["resampler"]:
            rules = _rules(finer, arrays, "resampler.")
            resampler = Resampler(parse_step(finer["step"]), pipeline.ids, pipeline.channels, pipeline.kind, rules)
        return cls(settings, task, needs, layout, split, pipeline, graphs, locations, network, curve, resampler)


def _fields(rules: FaultRules, names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
    return {prefix + name: getattr(rules, name) for name in names}


def _rules(numbers: dict[str, Any], arrays: dict[str, Array], prefix: str = "") -> FaultRules:
    stored: dict[str, Any] = {name: arrays.get(prefix + name) for name in _RULE_ARRAYS}
    return FaultRules(**{name: numbers[name] for name in _RULE_NUMBERS}, **stored)


def _pipeline(description: dict[str, Any], arrays: dict[str, Array], protocol: Protocol | None) -> Pipeline:
    return Pipeline(
        ids=tuple(description["ids"]),
        channels=tuple(description["channels"]),
        kind=description["kind"],
        rules=_rules(description, arrays),
        profile=arrays["profile"],
        weekdays=arrays["weekdays"],
        mean=arrays["mean"],
        deviation=arrays["deviation"],
        units=UnitReference(arrays["top"], description["whole_numbers"]),
        scores_zeros=not (protocol and protocol.masks_zeros),
    )

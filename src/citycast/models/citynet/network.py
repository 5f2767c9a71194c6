"""CityNet: the pretrained backbone, with what a city adds to it. It is described in docs/citynet.md."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import safetensors.torch
import torch
from torch import Tensor, nn

from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.features.context import RECENT, gather_context, gather_outlook
from citycast.features.gathering import maybe
from citycast.models.base import ANY_NUMBER, ModelConfig, Network, Preset
from citycast.models.citynet.backbone import Backbone, Summary
from citycast.models.citynet.distribution import Distribution
from citycast.models.citynet.encoder import BLOCK, ContextEncoder, Question
from citycast.models.citynet.neighbours import Neighbours
from citycast.preprocessing.likeness import latest_departures

_FORECASTS_AT_ONCE = 16_384
_ADAPTER_WIDTH, _ADAPTER_GAIN = 64, 8
"""The gain lets an adapter, which starts from nothing, learn faster than the pretrained weights may move."""


class CityNetConfig(ModelConfig):
    """CityNet's settings, described in docs/citynet.md."""

    fine_tune: bool = setting(True, "Whether a fit trains the weights further. Otherwise it takes them as they are.")
    weights: str | None = setting(None, "A file of pretrained weights to start from. By default, those shipped.")

    pretrained = True
    most_graphs = ANY_NUMBER
    adds_correlation_graph = True

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return {"default": Preset(recipe="citynet", task={"history": 24})}

    @property
    def trains(self) -> bool:
        return self.fine_tune

    def encoder(self, task: Task) -> ContextEncoder:
        return ContextEncoder(task.step, task.lags, task.steps)

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> CityNet:
        return CityNet(graphs, self, channels=channels, targets=task.targets)


class CityNet(Network):
    """Answers a ``Question`` with each target's distribution. Sensors beyond those of its graphs have no neighbours."""

    usual_epochs, fewest_updates, work = 2, 300, 45.0
    sensor_windows, most_sensors = 512, 256
    senders: Tensor
    edges: Tensor

    def __init__(
        self,
        graphs: Graph | Sequence[Graph],
        config: CityNetConfig | None = None,
        *,
        channels: int = 0,
        targets: int = 1,
    ) -> None:
        graphs, self.config = [graphs] if isinstance(graphs, Graph) else graphs, config or CityNetConfig()
        super().__init__(graphs[0], 1, channels, targets, spread=True)
        self.backbone = copy.deepcopy(_shipped())
        self.backbone.layers.requires_grad_(False)  # most of the weights; a fit does as well without them, and sooner
        inputs = channels + RECENT * (targets - 1)
        self.adapters = nn.ModuleList(_Adapter(inputs, self.backbone.step_width + 1) for _ in range(targets) if inputs)
        neighbours = Neighbours.of(graphs)
        self.register_buffer("senders", neighbours.senders, persistent=False)
        self.register_buffer("edges", neighbours.edges)

    def start(self, training: Readings, warm: bool) -> None:
        if self.config.weights and not warm:
            try:
                self.backbone.load_state_dict(safetensors.torch.load_file(self.config.weights))
            except (OSError, RuntimeError, safetensors.SafetensorError) as error:
                raise CitycastError(f"{self.config.weights} holds no pretrained weights of CityNet. {error}") from None
        self.edges.copy_(Neighbours(self.senders, self.edges).described(latest_departures(training)).edges)

    def forward(self, question: Question) -> list[Distribution]:
        neighbours = self.neighbours(question.series[0].values.shape[1])
        neighbours = neighbours if question.sensors is None else neighbours.among(question.sensors)
        pasts = list(zip(question.recalls, question.samplings, strict=True))
        summaries = [self.backbone.summarise(gather_context(*past), neighbours) for past in pasts]
        at_once, found = max(BLOCK, _FORECASTS_AT_ONCE // summaries[0].last.numel()), []
        for part in (question.part(start, at_once) for start in range(0, question.count, at_once)):
            outlooks = (gather_outlook(*past, part.first, part.count) for past in pasts)
            each = zip(summaries, outlooks, self._adapted(part, summaries), strict=True)
            found.append(
                [self.backbone.forecast(summary, outlook, neighbours, more) for summary, outlook, more in each]
            )
        joined = (Distribution.joined(parts) for parts in zip(*found, strict=True))
        pairs = zip(joined, (summary.gathering.sum(dim=-1) == 0 for summary in summaries), strict=True)
        return [one.shared(unread) if maybe(unread.any()) else one for one, unread in pairs]

    def neighbours(self, sensors: int) -> Neighbours:
        """Those of its own sensors, followed by none for any others up to that number."""
        return Neighbours(self.senders, self.edges).extended(sensors)

    def among(self, sensors: Array) -> CityNet:
        """The network of the sensors at these positions alone. Training it trains this one, whose weights it has."""
        part = copy.deepcopy(self, {id(weight): weight for weight in self.parameters()})
        part.senders, part.edges = Neighbours(self.senders, self.edges).among(self.senders.new_tensor(sensors))
        return part

    def _adapted(self, question: Question, summaries: Sequence[Summary]) -> Sequence[Tensor | None]:
        """For each target, what the further inputs and the other targets add to its steps."""
        if not self.adapters:
            return [None] * len(summaries)
        further, found = question.further_inputs().transpose(1, 2), []
        for adapter, own in zip(self.adapters, summaries, strict=True):
            others = (one.departures.unsqueeze(2).expand(*further.shape[:3], -1) for one in summaries if one is not own)
            leads = question.first + torch.arange(question.count, device=further.device)
            found.append(adapter(torch.cat([further, *others], dim=-1), leads))
        return found

    def hidden_matrices(self) -> list[Tensor]:
        return self.backbone.hidden_matrices()

    def sensor_weights(self) -> dict[str, tuple[int, Array | None]]:
        return {"edges": (1, None)}


class _Adapter(nn.Module):
    """Maps inputs that pretraining could not know of. It starts by adding nothing."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.input, self.lead = nn.Linear(inputs, _ADAPTER_WIDTH), nn.Linear(2, _ADAPTER_WIDTH, bias=False)
        self.output = nn.Linear(_ADAPTER_WIDTH, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, x: Tensor, leads: Tensor) -> Tensor:
        nearness = self.lead(torch.stack([1 / leads, (-leads / BLOCK).exp()], dim=-1)).unsqueeze(1)
        return _ADAPTER_GAIN * self.output((self.input(x) + nearness).relu())


@cache
def _shipped() -> Backbone:
    with torch.random.fork_rng(devices=[]):  # whether it has been loaded before must not change a seeded fit
        backbone = Backbone()
    backbone.load_state_dict(safetensors.torch.load((files(__package__) / "weights.safetensors").read_bytes()))
    return backbone

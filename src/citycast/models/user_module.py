"""A user's own ``torch.nn.Module`` as a model. It is described in docs/own-models.md."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from pydantic import PrivateAttr
from torch import Tensor, nn

from citycast.core.errors import CitycastError
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.models.base import ANY_NUMBER, ModelConfig, Network, Preset
from citycast.models.frames import Anchor, FrameEncoder

MODULE = "module"


@dataclass(frozen=True)
class ModuleSpec:
    """What a module is to take and give, for a function that makes one.

    It takes (batch, history, node, channel), and gives (batch, horizon, node) or, for several targets,
    (batch, horizon, node, target).
    """

    history: int
    horizon: int
    channels: int
    targets: int
    ids: tuple[str, ...]
    """The sensors, in the order of the nodes."""
    graphs: tuple[Graph, ...]

    @property
    def nodes(self) -> int:
        """The number of sensors."""
        return len(self.ids)

    def adjacency(self, graph: int = 0) -> Tensor:
        """One of the graphs as a dense (node, node) matrix, in which [row, column] means from, to."""
        return torch.tensor(self.graphs[graph].weights.T.toarray(), dtype=torch.float32)


def module_spec(task: Task, graphs: Sequence[Graph], channels: int) -> ModuleSpec:
    """What a module must take and give for this task, with this many input channels."""
    return ModuleSpec(task.history, task.horizon, channels, task.targets, graphs[0].ids, tuple(graphs))


type ModuleSource = nn.Module | Callable[[ModuleSpec], nn.Module]


class ModuleConfig(ModelConfig):
    """The settings of a user's own module. The module itself is code, and so is no part of a model file."""

    name: str | None = setting(None, "Its name in tables. By default, that of its class or function.")
    anchor: Anchor = setting("zero", "What the outputs are added to.")
    time_of_day: bool = setting(False, "Whether the time of day is an input.")
    day_of_week: bool = setting(False, "Whether the day of the week is an input.")
    yesterday: bool = setting(False, "Whether the reading a day before is an input.")
    profile: bool = setting(False, "Whether the usual values are inputs.")

    _source: ModuleSource | None = PrivateAttr(None)

    most_graphs = ANY_NUMBER
    keeps_sensors = True

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return {"default": Preset(recipe="module")}

    @property
    def source(self) -> ModuleSource | None:
        """The module, or the function that makes it."""
        return self._source

    def with_source(self, source: ModuleSource) -> Self:
        """These settings, for a module or for a function that makes one."""
        named = source.func if isinstance(source, partial) else source
        own = self.model_copy(update={"name": self.name or getattr(named, "__name__", type(named).__name__)})
        own._source = source
        return own

    def encoder(self, task: Task) -> FrameEncoder:
        if task.spread:
            raise CitycastError("A module gives one value for each step, so it cannot take the quantile loss.")
        return FrameEncoder.of(task, self)

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> UserNetwork:
        if self._source is None:
            raise CitycastError(
                f"This model is a module of your own ({self.name or 'unnamed'}), whose code no file holds. Give it in "
                "Python, as in Forecaster.load(path, module=MyNetwork()) or create_app(path, module=MyNetwork())."
            )
        spec = module_spec(task, graphs, channels)
        try:
            module = copy.deepcopy(self._source) if isinstance(self._source, nn.Module) else self._source(spec)
        except Exception as error:
            deed = "copied" if isinstance(self._source, nn.Module) else "called with a ModuleSpec"
            raise CitycastError(
                f"{self.name} could not be {deed}. Give a function that makes it, as in "
                f"lambda spec: MyNetwork(). {error}"
            ) from error
        if isinstance(module, torch.jit.ScriptModule):
            raise CitycastError(f"{self.name} is TorchScript. Give the module as it was before it was scripted.")
        if not isinstance(module, nn.Module):
            raise CitycastError(f"{self.name} should give a torch.nn.Module, but gave {type(module).__name__}.")
        return UserNetwork(module, spec)


class UserNetwork(Network):
    """A user's module, checked on an input of zeros, which also gives lazy layers their sizes."""

    def __init__(self, module: nn.Module, spec: ModuleSpec) -> None:
        super().__init__(spec.graphs[0], spec.history, spec.channels, spec.targets)
        self.module = module.cpu().eval()
        for batch in (2, 1):
            _check_shapes(module, spec, batch)
        for part in module.modules():  # a sparse matrix is a constant of the module, which brings it along itself
            for name, buffer in list(part.named_buffers(recurse=False)):
                if buffer.layout != torch.strided:
                    part.register_buffer(name, buffer, persistent=False)
        if odd := [name for name, one in module.state_dict().items() if getattr(one, "layout", None) != torch.strided]:
            raise CitycastError(f"A model file holds only dense tensors, and the module's {odd[0]!r} is none.")

    def forward(self, x: Tensor) -> Tensor:
        y = self.module(x.contiguous())
        return y if y.ndim == 3 else y.movedim(-1, 1).flatten(1, 2)


def _check_shapes(module: nn.Module, spec: ModuleSpec, batch: int) -> None:
    x = torch.zeros(batch, spec.history, spec.nodes, spec.channels)
    expected = (batch, spec.horizon, spec.nodes, spec.targets)
    takes = f"(batch, history, node, channel) = {tuple(x.shape)}"
    try:
        with torch.no_grad():
            y = module(x)
    except Exception as error:
        raise CitycastError(f"{type(module).__name__} failed on an input of {takes}: {error}") from error
    if not isinstance(y, Tensor) or tuple(y.shape) not in (expected, expected[: 3 if spec.targets == 1 else 4]):
        found = tuple(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
        axes = f"node, target) = {expected}" if spec.targets > 1 else f"node) = {expected[:3]}"
        raise CitycastError(f"For {takes}, {type(module).__name__} must give (batch, horizon, {axes}, not {found}.")


def unwrapped(network: Network) -> nn.Module:
    """The module that a user knows: their own, or else the network itself."""
    return network.module if isinstance(network, UserNetwork) else network

"""Where a run stands, and the file from which it can be resumed."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import Optimizer

from citycast.core.errors import CitycastError
from citycast.core.notes import note, warn
from citycast.core.wording import option
from citycast.forecasting.model_parts import CurvePoint
from citycast.io.tensor_file import FORMAT_VERSION, read_tensor_file, write_tensor_file
from citycast.training.distributed import ProcessGroup


@dataclass
class TrainingState:
    """All of a run's state that is not a tensor."""

    done: int = 0
    progress: float = 0.0
    validated_at: float = 0.0
    plateaus: int = 0
    best: int = 0
    over: bool = False
    curve: list[CurvePoint] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The training losses since the last validation."""


@dataclass
class Checkpoints:
    """One file, replaced atomically. ``fingerprint`` tells this run's settings and data from any other's."""

    path: Path | None = None
    resume: bool = False
    fingerprint: str = ""
    every: float = 0.0
    _written: float = field(default_factory=time.monotonic)

    def restore(
        self, tensors: Sequence[Tensor], optimizers: Sequence[Optimizer], processes: ProcessGroup
    ) -> TrainingState:
        """Fill the tensors and the optimizers from the file, if the run is to be resumed and there is one."""
        stored = None
        if self.path and processes.leads and self.path.exists():
            if self.resume:
                stored = read_tensor_file(self.path, "checkpoint")
            else:
                warn(
                    f"{self.path} is from an unfinished run, and will be replaced. To go on with it, pass "
                    f"{option('resume', True)}."
                )
        if (stored := processes.leaders(stored)) is None:
            return TrainingState()
        description, arrays, version = stored
        if description["fingerprint"] != self.fingerprint or version != FORMAT_VERSION:
            raise CitycastError(
                f"{self.path} is from a run with other readings or settings. Repeat its command, or leave out "
                f"{option('resume', True)}."
            )
        with torch.no_grad():
            for index, tensor in enumerate(tensors):
                tensor.copy_(torch.from_numpy(arrays[str(index)].copy()))
        for index, optimizer in enumerate(optimizers):
            remembered: dict[int, dict[str, Tensor]] = {}
            for name in (name for name in arrays if name.startswith(f"optimizer.{index}.")):
                weight, key = name.split(".")[2:]
                remembered.setdefault(int(weight), {})[key] = torch.tensor(arrays[name])
            optimizer.load_state_dict(optimizer.state_dict() | {"state": remembered})
        state = description["state"]
        note(f"Resuming at {state['progress']:.0%} of the training.")
        return TrainingState(**state | {"curve": [CurvePoint(**point) for point in state["curve"]]})

    @property
    def due(self) -> bool:
        """Whether the last checkpoint is old enough to be replaced."""
        return self.path is not None and time.monotonic() - self._written >= self.every

    def write(self, state: TrainingState, tensors: Sequence[Tensor], optimizers: Sequence[Optimizer]) -> None:
        """Write a checkpoint. A failure leaves the earlier one whole, and does not stop training."""
        if self.path is None:
            return
        arrays = {str(index): tensor.detach().cpu().numpy() for index, tensor in enumerate(tensors)}
        for index, optimizer in enumerate(optimizers):
            for weight, remembered in optimizer.state_dict()["state"].items():
                arrays |= {f"optimizer.{index}.{weight}.{key}": one.cpu().numpy() for key, one in remembered.items()}
        try:
            description = {"fingerprint": self.fingerprint, "state": asdict(state)}
            write_tensor_file(self.path, description, arrays, "checkpoint")
        except CitycastError as error:
            warn(f"{error} Training goes on without this checkpoint.")
        self._written = time.monotonic()


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Within this, a first Ctrl-C only sets the event, so that no update is left half done. A second one stops."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield asked
        return

    def ask(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, earlier)

    earlier = signal.signal(signal.SIGINT, ask)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, earlier)

"""The processes that train one model together under ``torchrun``. Without it, a group of one."""

import atexit
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor, distributed as dist, nn


@dataclass(frozen=True)
class ProcessGroup:
    """Every process makes the same decisions. They share out each batch, and the cutoffs of a backtest."""

    rank: int = 0
    size: int = 1
    hosts: Any = None
    """A gloo group, so that agreeing never waits for a GPU."""

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files and prints."""
        return self.rank == 0

    def share(self, items: int) -> slice:
        """This process's part of that many."""
        return slice(items * self.rank // self.size, items * (self.rank + 1) // self.size)

    def total(self, part: Tensor) -> Tensor:
        """The sum over all processes, on the part's own device."""
        if self.size > 1:
            dist.all_reduce(part := part.clone(), group=self.hosts if part.is_cpu else None)
        return part

    def highest(self, *numbers: float) -> list[float]:
        """For each number, the highest that any process has."""
        if self.size == 1:
            return list(numbers)
        dist.all_reduce(each := torch.tensor(numbers, dtype=torch.float64), dist.ReduceOp.MAX, self.hosts)
        return each.tolist()

    def leaders(self, value: Any) -> Any:
        """The value that the leader has."""
        if self.size > 1:
            dist.broadcast_object_list(box := [value], 0, self.hosts)
            return box[0]
        return value

    def in_turn[T](self, own: Iterable[T]) -> Iterator[T]:
        """In the leader, every process's items in the order of their ranks; in the others, none.

        Those make theirs meanwhile, and keep them on the disk until they are asked for.
        """
        if self.leads:
            yield from own
            for rank in range(1, self.size):
                while dist.recv_object_list(box := [None], rank, self.hosts) and box[0] is not None:
                    yield pickle.loads(box[0])
            return
        with tempfile.TemporaryFile() as waiting:
            sizes = [waiting.write(pickle.dumps(one)) for one in own]
            waiting.seek(0)
            for content in chain(map(waiting.read, sizes), [None]):
                dist.send_object_list([content], 0, self.hosts)

    def joint(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


@cache
def join_process_group(device: torch.device) -> ProcessGroup:
    """Connect to the other processes, if ``torchrun`` started several."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
        return ProcessGroup()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return ProcessGroup(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))

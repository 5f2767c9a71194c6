"""Choosing a device, and making work on it repeatable."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from citycast.core.errors import CitycastError
from citycast.core.notes import note
from citycast.core.wording import option


def choose_device(name: str = "auto") -> torch.device:
    """The device of that name; for ``auto``, a GPU if PyTorch can use one. Under ``torchrun``, each has its own."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", name):
        raise CitycastError(f"{option('device')} {name!r} is not one of auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    own = f"cuda:{os.environ['LOCAL_RANK']}" if "TORCHELASTIC_RUN_ID" in os.environ else "cuda"
    device = torch.device(name if ":" in name else own)
    if (device.index or 0) >= torch.cuda.device_count():
        raise CitycastError(f"{option('device')} {device}: PyTorch finds no such GPU. Use {option('device', 'cpu')}.")
    if _has_kernels(device):
        return device
    cause = f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name(device)}"
    if name != "auto":
        raise CitycastError(f"{cause}. Install one that has, or use {option('device', 'cpu')}.")
    note(f"{cause}, so the CPU is used.")
    return torch.device("cpu")


def _has_kernels(device: torch.device) -> bool:
    """Compiled kernels run on later cards of their own generation, and portable ones on all later cards."""
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        int(version) <= 10 * major + minor and (kind == "compute" or int(version) // 10 == major)
        for kind, version in built
    )


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the CPU's and this device's random numbers, and give the caller's back afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Seed the CPU's and this device's random numbers."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 natively. Only then does it pay."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Have a GPU use repeatable convolutions at float32's full precision, and say what to do if its memory runs out."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn  # its own context manager fails once a program has set fp32_precision
    wanted: list[tuple[Any, str, object]] = [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
    wanted += [(one, "fp32_precision", "ieee") for one in (cudnn.conv, cudnn.rnn)]
    with ExitStack() as restoring:
        for owner, name, value in wanted:
            restoring.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise CitycastError(
                "The GPU has too little free memory. Stop what else uses it, train with a smaller "
                f"batch_size, or use {option('device', 'cpu')}."
            ) from error

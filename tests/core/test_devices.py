"""Choosing a device and setting it up, with stand-ins for the GPU."""

import ctypes
import sys
from functools import partial

import pytest
import torch

from citycast import CitycastError
from citycast.core.devices import choose_device, working_on
from citycast.models.boosting import limit_threads

GPU = torch.device("cuda")


def pretend(monkeypatch, capability, built):
    answers = {"is_available": True, "device_count": 1, "get_device_name": "Old Card"}
    for name, answer in (answers | {"get_device_capability": capability, "get_arch_list": built}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize(
    ("capability", "built", "expected"),
    [
        ((7, 0), ["sm_75", "sm_80", "compute_120"], "cpu"),
        ((8, 9), ["sm_75", "sm_80", "sm_86"], "cuda"),
        ((12, 0), ["sm_80", "sm_90"], "cpu"),
        ((12, 0), ["sm_90", "compute_90"], "cuda"),
        ((9, 4), ["gfx90a", "gfx942"], "cuda"),
    ],
)
def test_a_gpu_is_chosen_only_if_pytorch_has_kernels_for_it(monkeypatch, capability, built, expected):
    pretend(monkeypatch, capability, built)
    assert choose_device().type == expected


def test_a_named_gpu_without_kernels_is_refused(monkeypatch):
    pretend(monkeypatch, (6, 0), ["sm_75"])
    with pytest.raises(CitycastError, match="no kernels for the Old Card"):
        choose_device("cuda")


def test_a_programs_own_precision_is_set_aside_and_given_back(request):
    convolutions = torch.backends.cudnn.conv
    for owner, precision in ((torch.backends.cudnn.rnn, "ieee"), (convolutions, "tf32")):
        request.addfinalizer(partial(setattr, owner, "fp32_precision", owner.fp32_precision))
        owner.fp32_precision = precision
    with working_on(GPU):
        assert convolutions.fp32_precision == "ieee" and torch.backends.cudnn.deterministic
    assert convolutions.fp32_precision == "tf32" and not torch.backends.cudnn.deterministic


def test_a_full_gpu_is_a_plain_error():
    with pytest.raises(CitycastError, match="too little free memory"), working_on(GPU):
        raise torch.OutOfMemoryError


def test_lightgbm_has_one_thread_on_macos(monkeypatch):
    library, most = pytest.importorskip("lightgbm").basic._LIB, ctypes.c_int()
    monkeypatch.setattr(sys, "platform", "darwin")
    limit_threads()
    library.LGBM_GetMaxThreads(ctypes.byref(most))
    library.LGBM_SetMaxThreads(-1)
    assert most.value == 1

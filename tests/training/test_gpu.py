"""The GPU gives what the CPU gives. All skip without one."""

import pytest
import torch
from numpy.testing import assert_allclose

import citycast
import samples
from citycast import Forecaster

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BANDS = ["forecast", "q0.1", "q0.9"]


@pytest.mark.parametrize(
    "settings",
    [*({"model": name} for name in samples.NETWORKS), {"model": "stgcn", "graph_conv": "attention"}],
    ids=str,
)
def test_a_model_trained_on_a_gpu_gives_the_same_forecasts_on_a_cpu(tmp_path, settings):
    table = samples.speeds([f"s{index}" for index in range(100)])
    (model := samples.fit(table, device="cuda", precision="auto", **settings)).save(tmp_path / "m")
    on_cpu = Forecaster.load(tmp_path / "m", device="cpu")
    assert model.fitted.device.type == "cuda"
    assert_allclose(on_cpu.predict(table)[BANDS], model.predict(table)[BANDS], atol=2e-2)


@pytest.mark.parametrize("question", [{}, {"why": True}, {"per": "6h"}], ids=str)
def test_a_forecast_with_no_fit_is_the_same(question):
    gpu, cpu = (citycast.forecast(samples.counts(), horizon=24, device=one, **question) for one in ("cuda", "cpu"))
    assert_allclose(gpu["forecast"], cpu["forecast"], rtol=1e-3, atol=1e-2)

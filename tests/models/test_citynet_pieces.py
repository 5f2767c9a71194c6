import numpy as np
import pytest
import torch

from citycast.core.places import Graph
from citycast.features.context import (
    ANALOGUES,
    MARGIN,
    NOW_FEATURES,
    PAIR_FEATURES,
    SAMPLES,
    STEP_FEATURES,
    Context,
    Outlook,
)
from citycast.models.citynet import pieces
from citycast.models.citynet.network import CityNet


@pytest.mark.parametrize("counts", [0.0, 1.0])
def test_a_city_in_pieces_gets_the_forecast_of_the_whole(monkeypatch, counts):
    torch.manual_seed(0)
    windows, sensors, steps = 2, 23, 3
    graph = Graph.from_matrix(np.random.default_rng(0).random((sensors, sensors)) < 0.2)
    network = CityNet(graph)
    neighbours = network.neighbours(sensors).described(torch.randn(50, sensors).numpy())

    def readings(*shape):
        values = torch.rand(windows, *shape, sensors) * torch.arange(1, sensors + 1)
        values[..., :6] = torch.nan  # the whole of the first piece, which has only the others to go by
        return values.masked_fill(torch.rand_like(values) < 0.1, torch.nan)

    pairs = torch.rand(windows, 1 + steps, ANALOGUES, PAIR_FEATURES)
    traits = torch.tensor([[counts, 1 - counts, counts, 0]])
    context = Context(readings(1 + ANALOGUES, SAMPLES), pairs[:, 0], torch.rand(windows, NOW_FEATURES), traits)
    leads = torch.rand(windows, steps, STEP_FEATURES), torch.rand(windows, steps, 2)
    outlook = Outlook(readings(steps + 2 * MARGIN, ANALOGUES), pairs[:, 1:], *leads)
    further = torch.rand(windows, sensors, steps, network.backbone.step_width + 1)

    def forecast():
        return network.backbone.forecast(network.backbone.summarise(context, neighbours), outlook, neighbours, further)

    monkeypatch.setattr(pieces, "_SENSOR_WINDOWS", 10)
    monkeypatch.setattr(pieces, "_FEWEST_SENSORS", 2)
    assert pieces.pieces(context.stretches) == [slice(None)]
    whole = forecast()
    with torch.no_grad():
        assert len(pieces.pieces(context.stretches)) == 4
        torch.testing.assert_close(forecast()[:2], whole[:2], rtol=1e-4, atol=1e-4)

import numpy as np
import pytest
import torch
from pretraining.corpus import Corpus, Prepared
from pretraining.real import SETS, varied
from pretraining.scoring import forecast, loss_of
from pretraining.simulation import simulate

from citycast.models.citynet.backbone import Backbone


@pytest.fixture(scope="module")
def corpus():
    cities = [simulate(seed) for seed in range(5)]
    return Corpus.of([Prepared.of(city, 0) for city in (*cities, varied(cities[2], 0))], torch.device("cpu"))


def test_a_seed_gives_one_city():
    np.testing.assert_array_equal(simulate(2).values, simulate(2).values)


def test_every_weight_learns_from_a_batch_of_mixed_cities(corpus):
    torch.manual_seed(0)
    network = Backbone()
    torch.nn.init.normal_(network.output.weight, std=0.01)
    loss_of(network, corpus.windows(torch.arange(48) % 6, 8, 6)).backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in network.parameters())


def test_a_window_reads_nothing_after_its_cutoff(corpus):
    torch.manual_seed(0)
    network = Backbone()
    for city in range(6):
        windows = corpus.windows(torch.tensor([city]), 8, 6)
        spoilt = windows.values.clone()
        spoilt[windows.row.item() + 1 :] = 1e6
        assert torch.equal(forecast(network, windows).roots, forecast(network, windows._replace(values=spoilt)).roots)


def test_the_model_card_names_every_real_set(request):
    card = (request.config.rootpath / "docs/model-card.md").read_text(encoding="utf-8")
    assert [name for name in SETS if f"`{name}`" not in card] == []

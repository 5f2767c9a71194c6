import numpy as np
import pytest

from citycast.graphs import nearest as search
from citycast.graphs.nearest import nearest
from citycast.preprocessing.likeness import standardised


def roads(sensors, weather=0.0, steps=256):
    """Shuffled sensors, each of which shares its noise with the next few, and some of the city's."""
    random = np.random.default_rng(0)
    noise = random.standard_normal((steps, sensors + 7), np.float32)
    series = sum(noise[:, shift : shift + sensors] for shift in range(8))
    series += weather * random.standard_normal((steps, 1)) * random.uniform(0.5, 1.5, sensors)
    return standardised(series[:, random.permutation(sensors)])


def all_pairs(unit, either_sign=False):
    cosines = np.abs(unit @ unit.T) if either_sign else unit @ unit.T
    np.fill_diagonal(cosines, -np.inf)
    return cosines


def assert_sound(unit, others, cosines, either_sign=False):
    """Distinct other sensors, with their true cosines, highest first."""
    assert np.allclose(cosines, np.take_along_axis(all_pairs(unit, either_sign), others, axis=1), atol=1e-5)
    assert np.isfinite(cosines).all() and (np.diff(cosines) <= 0).all() and np.diff(np.sort(others)).all()


@pytest.fixture
def small_groups(monkeypatch):
    for name, value in {"_MOST_FOR_ALL_PAIRS": 512, "_GROUP": 16, "_FURTHER": 64}.items():
        monkeypatch.setattr(search, name, value)


@pytest.mark.parametrize("seed", range(12))
def test_a_small_network_gets_the_very_best(seed):
    random = np.random.default_rng(seed)
    sensors, count, either_sign = [1, 2, 5, 600][seed % 4], random.integers(1, 9), seed % 3 == 0
    unit = standardised(random.normal(size=(20, sensors)))
    others, cosines = nearest(unit, count, either_sign=either_sign)
    assert_sound(unit, others, cosines, either_sign)
    assert np.allclose(cosines, -np.sort(-all_pairs(unit, either_sign))[:, : min(count, sensors - 1)])


@pytest.mark.parametrize(("weather", "either_sign"), [(0, False), (3, False), (0, True)])
def test_a_large_network_gets_nearly_the_best_and_always_the_same(small_groups, weather, either_sign):
    unit = roads(2000, weather)
    if either_sign:
        unit[::10] *= -1
    others, cosines = nearest(unit, 4, either_sign=either_sign)
    assert_sound(unit, others, cosines, either_sign)
    assert (cosines >= np.sort(all_pairs(unit, either_sign))[:, -4, None] - 1e-5).mean() > 0.95
    assert np.array_equal(others, nearest(unit, 4, either_sign=either_sign)[0])


@pytest.mark.parametrize("kind", ["roads", "equal", "silent", "short"])
def test_whatever_the_readings_few_pairs_are_compared(small_groups, monkeypatch, kind):
    unit = roads(2000, steps=2 if kind == "short" else 256)
    unit = {"equal": unit[[0] * 2000], "silent": unit * 0}.get(kind, unit)
    pairs, compare = [], search._Found.compare

    def counted(found, sensors, candidates):
        pairs.append(len(sensors) * len(candidates))
        compare(found, sensors, candidates)

    monkeypatch.setattr(search._Found, "compare", counted)
    assert_sound(unit, *nearest(unit, 12))
    assert sum(pairs) < 2000**2 / 4

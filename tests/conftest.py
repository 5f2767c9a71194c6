import gc

import numpy as np
import pytest
from hypothesis import settings

import citycast
import samples
from citycast.cli import main
from citycast.core import spill
from citycast.core.wording import interface

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CITYCAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def notes_on():
    citycast.quiet(False)


@pytest.fixture(autouse=True)
def flags_in_messages():
    """Most tests match messages as the shell has them, and those in core/test_wording.py as Python does."""
    token = interface.set("shell")
    yield
    interface.reset(token)


@pytest.fixture(scope="session")
def table():
    return samples.speeds()


@pytest.fixture(scope="session")
def fitted(table):
    return samples.fit(table, samples.chain(), **samples.SPLIT)


@pytest.fixture(scope="session")
def stgcn(table):
    return samples.fit(table, samples.chain(), model="stgcn", **samples.SPLIT)


@pytest.fixture(scope="session")
def citynet(table):
    return samples.fit(table, locations=samples.places(), epochs=1, **samples.SPLIT)


@pytest.fixture(scope="session")
def digestnet(table):
    return samples.fit(table, locations=samples.places(), model="digestnet", epochs=6, **samples.SPLIT)


@pytest.fixture
def cli(capfd):
    """Runs a command in this process, and gives its status, standard output and standard error."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        gc.unfreeze()  # a command freezes what it has loaded
        return ending.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def moody():
    """Counts whose days are each busy or quiet at all sensors together."""
    table = samples.steady_counts(40)
    moods = np.exp(0.15 * np.random.default_rng(1).standard_normal(40)).repeat(48)[:, None]
    usual = table[samples.IDS].groupby(table.index % 48).transform("mean")
    table[samples.IDS] = np.random.default_rng(2).poisson(usual * moods) * 1.0
    return table


@pytest.fixture(scope="session")
def daily_model(moody):
    return samples.fit(moody[: 14 * 48], samples.chain(), horizon=48)


@pytest.fixture(scope="session")
def road(table):
    return samples.fit(table, locations=samples.places(), unit="km/h", **samples.SPLIT)


@pytest.fixture
def little_memory(monkeypatch, tmp_path_factory):
    """Gives a function that makes more than that many values too large to hold. The cache starts empty."""
    monkeypatch.setenv("CITYCAST_CACHE", str(tmp_path_factory.mktemp("cache")))
    return lambda values: monkeypatch.setattr(spill, "MOST_IN_MEMORY", values)

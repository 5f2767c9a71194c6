import pytest
from hypothesis import settings

import citycast
import samples
from citycast.cli import main
from citycast.core.wording import interface

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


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
        return ending.value.code, *capfd.readouterr()

    return run

import pytest

import browsers
import maps
import samples


@pytest.fixture(scope="session", params=browsers.BROWSERS)
def browser(request):
    if not browsers.programs(request.param):
        pytest.skip(f"needs {request.param} and its driver")
    with browsers.launched(request.param) as tab:
        yield tab


@pytest.fixture
def page(browser):
    """The test fails if its page had an error, or tried to reach an address that it may not."""
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="session")
def coast(table):
    """Six named sensors along one road, with no base map."""
    return samples.fit(table, locations=maps.labelled(), unit="mph", title="Coast road", **samples.SPLIT)

import numpy as np
import pandas as pd
import pytest

from citycast import Forecaster
from citycast.core.basemap import LAYERS
from samples import STORED


@pytest.mark.parametrize(
    "name",
    [
        "format3-directed",
        "format3-stsgcn",
        "format4-counts",
        "format4-speeds",
        "format4-net",
        "format5-targets",
        "format5-lightgbm",
        "format6-citynet",
        "format7-events",
        "format8-basemap",
        "format9-layout",
    ],
)
def test_a_stored_model_file_forecasts_as_it_did_also_once_it_is_saved_again(name, tmp_path):
    """The first was trained with a lambda_max that had no effect, and with Israel's holidays as Sundays."""
    Forecaster.load(STORED / f"{name}.citycast").save(tmp_path / "again")
    expected = pd.read_csv(STORED / f"{name}-forecast.csv").select_dtypes("number")
    for path in (STORED / f"{name}.citycast", tmp_path / "again"):
        forecast = Forecaster.load(path).predict(STORED / f"{name}-recent.csv")
        np.testing.assert_allclose(forecast[expected.columns[-4:]], expected.iloc[:, -4:], atol=1e-2)


def test_a_stored_model_file_has_its_base_map_title_and_labels():
    model = Forecaster.load(STORED / "format8-basemap.citycast").fitted
    assert model.settings.task.title == "Coast road" and model.locations.labels.name[1] == "Río Bridge"
    at = model.basemap.names.index("Old Town")
    assert LAYERS[model.basemap.layers[at]] == "district"
    assert model.basemap.points[model.basemap.sizes[:at].sum()].tolist() == [-11_798_100, 3_404_900]

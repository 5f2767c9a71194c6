import pytest

import citycast
from citycast import CitycastError
from samples import SPLIT

TINY = "amazon/chronos-bolt-tiny"


@pytest.fixture(scope="module")
def folder():
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(TINY, "config.json", etag_timeout=5)
        return hub.snapshot_download(TINY, allow_patterns=["*.json", "*.safetensors"])
    except OSError:
        pytest.skip("The model cannot be downloaded.")


def test_chronos_is_scored_beside_the_others_by_name_or_from_a_folder(folder, table):
    models = {"citynet": "citynet", "named": f"chronos:{TINY}", "stored": f"chronos:{folder}"}
    board = (
        citycast.compare(table, models, horizon=3, fine_tune=False, **SPLIT).query("step == 'all'").set_index("model")
    )
    assert board["count"].nunique() == 1 and board.loc["named", "mae"] == board.loc["stored", "mae"]
    assert board.loc["named", "mae"] < board.loc["last value", "mae"] and 60 < board.loc["named", "coverage"] < 95


def test_a_source_that_holds_no_model_is_explained_before_any_training(table, tmp_path, capsys):
    pytest.importorskip("chronos")
    with pytest.raises(CitycastError, match="Cannot load Chronos"):
        citycast.compare(table, ["stgcn", f"chronos:{tmp_path}"])
    assert "Fitting" not in capsys.readouterr().err

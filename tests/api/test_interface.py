"""The package as Python users and their tools meet it."""

import inspect
import pydoc
import runpy
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import citycast
import samples

ROOT = Path(__file__).parents[2]


def test_dir_has_the_public_names_and_each_of_them_loads():
    assert {"CityNet", "Forecaster", "compare", "split_windows", "__version__"} <= set(dir(citycast))
    assert all(getattr(citycast, name) for name in dir(citycast)) and "os" not in dir(citycast)
    assert citycast.__version__ == version("citycast")


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (citycast.Forecaster, ["model", "horizon", "time_limit", "fine_tune"]),
        (citycast.Forecaster.predict, ["readings", "quantiles", "time_col"]),
        (citycast.compare, ["models", "seeds", "horizon"]),
        (citycast.inspect, ["graph", "resample"]),
        (citycast.count_trips, ["zones", "freq", "cell"]),
    ],
)
def test_help_lists_the_arguments_with_their_meanings(call, names):
    assert set(names) <= set(inspect.signature(call).parameters)
    assert f"{names[-1]}: " in pydoc.render_doc(call)


def test_mypy_finds_a_misspelt_keyword_and_accepts_right_ones(tmp_path):
    lines = [
        "import datetime, citycast",
        "model = citycast.Forecaster('stgcn', horizon=12, widths=[8, 4, 8], val_from=datetime.date(2024, 1, 1))",
        "model.fit('r.csv', value_col=['a', 'b'], kind=['speed', 'count']).predict('r.csv', quantiles=[0.1]).shape",
        *(f"citycast.{name}" for name in dir(citycast)),
        "citycast.Forecaster(horizn=12)",
        "model.predict('r.csv', quantile=0.1)",
        "citycast.Forecaster(horizon=1.5)",
        "citycast.Forcaster",
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = [int(line.split(":")[1]) for line in found.splitlines() if ": error:" in line]
    assert wrong == list(range(len(lines) - 3, len(lines) + 1)), found


def test_forecasting_leaves_the_host_programs_allocator_alone():
    model, recent = (str(samples.STORED / f"format4-net{ending}") for ending in (".citycast", "-recent.csv"))
    code = (
        "import citycast; from citycast.core.allocator import keep_freed_memory; "
        f"citycast.Forecaster.load({model!r}).predict({recent!r}); print(keep_freed_memory.cache_info().misses)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"


def test_what_is_made_from_the_declarations_is_up_to_date():
    """Run scripts/reference.py if this fails."""
    for path, content in runpy.run_path(ROOT / "scripts/reference.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == content, path


def test_results_show_as_tables_in_a_notebook_and_names_stay_text():
    rows = samples.speeds_and_flows().rename(columns={"flow": "<b>flow"}).replace({"id": {"007": "<i>"}})
    model = samples.fit(rows, value_col=["speed", "<b>flow"])
    scores, found = model.test_result._repr_html_(), citycast.inspect(rows, value_col="speed")._repr_html_()
    assert scores.count("<table>") == 4 and f">{model.test_result.overall['citynet'].mae:.3f}</td>" in scores
    assert "&lt;b&gt;flow" in scores and "&lt;i&gt;" in found and "<b>" not in scores + found
    assert repr(model) == "<Forecaster citynet: 'speed', '<b>flow' at 6 sensors, 3 steps of 30 min>"

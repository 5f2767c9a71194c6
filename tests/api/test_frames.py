import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import citycast
import samples
from citycast.io.covariates import read_covariates
from citycast.io.events import read_events
from citycast.io.groups import read_groups
from citycast.io.options import ReadOptions

pl = pytest.importorskip("polars")
NUMBERS = [3, 10, 200]
LONG = samples.long(samples.speeds(NUMBERS, 3 * 48)).astype({"id": np.int32})
NIXTLA = LONG.set_axis(["ds", "unique_id", "y"], axis=1)


@pytest.fixture(scope="module")
def model():
    return samples.fit(pl.from_pandas(samples.long(samples.speeds(NUMBERS)).astype({"id": int})), model="lstm")


@pytest.mark.parametrize("made", [pl.from_pandas, lambda one: pl.from_pandas(one).lazy(), pa.Table.from_pandas])
def test_a_forecast_comes_back_in_the_readings_library(model, made):
    found, expected = model.predict(given := made(NIXTLA)), model.predict(NIXTLA)
    assert type(found) is type(given)
    found = found.collect() if isinstance(found, pl.LazyFrame) else found
    pd.testing.assert_frame_equal(found.to_pandas(), expected, check_dtype=False)
    assert list(expected)[:5] == ["unique_id", "cutoff", "ds", "step", "forecast"]
    assert expected["unique_id"].dtype == found.to_pandas()["unique_id"].dtype == np.int32


def test_a_backtest_joins_to_the_readings_that_it_came_from(model):
    given = pl.from_pandas(NIXTLA).with_columns(pl.col("ds").dt.cast_time_unit("ms").dt.replace_time_zone("Asia/Tokyo"))
    found = model.backtest(given, "2024-01-03 20:00")
    joined = found.join(given, on=["unique_id", "ds"]).drop_nulls("y")
    assert len(joined) > 9
    assert_array_equal(joined["y"], joined["y_right"].cast(pl.Float32))


def test_every_table_comes_back_so(model):
    given = pl.from_pandas(NIXTLA)
    scores = model.evaluate(given, "2024-01-03 20:00")
    assert isinstance(scores, pl.DataFrame) and scores["step"][:2].to_list() == ["all", "1"]
    assert citycast.fill(given).columns[:4] == ["unique_id", "ds", "y", "filled"]
    assert model.anomalies(given).schema["unique_id"] == pl.Int32
    assert citycast.inspect(given).to_frame().columns == ["unique_id", "ds", "y"]
    graph = pl.DataFrame({"source": [3, 10], "target": [10, 200], "weight": [0.5, 1]})
    assert citycast.edge_list(given, graph=graph).rows() == graph.rows()


def test_dates_stay_dates():
    days = pl.from_pandas(samples.speeds(["a", "b"], 60, "1D")).with_columns(pl.col("time").dt.date())
    found = citycast.forecast(days, horizon=1, locations=pl.from_pandas(samples.places(["a", "b"])))
    assert [str(day) for day in found["time"]] == ["2024-03-01"] * 2 and found["id"].to_list() == ["a", "b"]


def test_ids_are_integers_only_where_they_were(model, tmp_path):
    def ids(readings, **options):
        return model.predict(readings, **options)["id"].unique().tolist()

    wide = samples.speeds(NUMBERS, 48)
    assert ids(LONG) == ids(wide) == ids(LONG.set_index(["id", "time"])) == NUMBERS
    LONG.to_parquet(tmp_path / "r.parquet")
    assert ids(LONG.astype({"id": str})) == ids(tmp_path / "r.parquet") == ["3", "10", "200"]
    assert ids(LONG, groups={"1": ["3", "10"]}) == ["1"]
    assert ids(LONG.query("id < 99").astype({"id": np.int8})) == ["3", "10", "200"]


def test_an_array_gives_the_positions_of_its_columns():
    dated = {"start": pd.Timestamp("2024-01-01"), "freq": pd.Timedelta(hours=1)}
    found = citycast.inspect(np.arange(20.0).reshape(10, 2), **dated).to_frame()
    assert found.iloc[-1].tolist() == [1, pd.Timestamp("2024-01-01 09:00"), 19]


@pytest.mark.parametrize("made", [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_other_tables_may_be_frames_too(made, tmp_path):
    assert read_groups(made(pd.DataFrame({"id": [1, 2], "group": "a"}))) == {"a": ["1", "2"]}
    times = pd.date_range("2024-01-01", periods=200, freq="15min")
    (event,) = read_events(made(pd.DataFrame({"start": times[:1], "end": times[5:6], "event": "match"})))
    assert (event.name, event.start) == ("match", times[0])
    (rain,) = read_covariates(made(pd.DataFrame({"time": times, "rain": np.arange(200.0)})), ReadOptions())
    assert_array_equal(rain.values[:, 0], np.arange(200))
    trips = pd.DataFrame({"time": times, "lat": np.linspace(40, 40.02, 200), "lon": np.linspace(-74, -73.98, 200)})
    for name, given in (("ours", trips), ("theirs", made(trips))):
        citycast.count_trips(given, tmp_path / name, freq="1h", grid="2x2")
    assert (tmp_path / "ours/demand.csv").read_text() == (tmp_path / "theirs/demand.csv").read_text()

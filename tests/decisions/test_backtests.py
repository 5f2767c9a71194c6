"""Spans, strides, folds and breakdowns."""

import pandas as pd
import pytest

import samples
from citycast import CitycastError


def cutoffs(table):
    return table["cutoff"].drop_duplicates().dt.strftime("%d %H:%M").tolist()


def test_a_daily_stride_forecasts_whole_days_unless_it_is_given_a_start(daily_model, moody):
    assert cutoffs(daily_model.backtest(moody, to_time="2024-01-16", stride="1d")) == [
        "14 23:30",
        "15 23:30",
        "16 23:30",
    ]
    assert cutoffs(daily_model.backtest(moody, "2024-01-20 06:00", to_time="2024-01-20 08:00", stride=2)) == [
        "20 06:00",
        "20 07:00",
        "20 08:00",
    ]


def test_a_stride_keeps_to_the_local_clock():
    table = samples.commuters("2024-10-01", "2024-11-06", samples.LA)
    assert set(samples.fit(table[:"2024-10-25"]).backtest(table, stride="1d")["cutoff"].dt.hour) == {23}


@pytest.mark.parametrize(("by", "label"), [("month", "%Y-%m"), ("hour", "%H:00"), ("weekday", "%A"), ("place", None)])
def test_scores_by_a_label_are_those_of_the_backtests_rows(daily_model, moody, by, label):
    rows, scores = daily_model.backtest(moody, stride="2d"), daily_model.evaluate(moody, stride="2d", by=by)
    expected = (
        (rows["forecast"] - rows["actual"])
        .abs()
        .groupby(rows["time"].dt.strftime(label) if label else rows["id"])
        .mean()
    )
    assert scores.query(f"model == 'citynet' and {by} != 'all'").set_index(by)["mae"].to_dict() == pytest.approx(
        expected.to_dict(), rel=1e-4
    )


def test_holidays_are_scored_apart():
    table = samples.commuters("2023-04-01", "2023-05-10 23:00")
    result = samples.fit(table[:"2023-04-25"], holidays="FR", horizon=24).evaluation(
        table, stride="1d", by="holiday,status"
    )
    assert result.by["holiday"]["holiday"]["citynet"].count == 2 * 24 * 6 and "citynet by holiday" in str(result)


def test_folds_follow_one_another_and_none_knows_its_own_span(daily_model, moody):
    found, later = daily_model.backtest(moody, folds=2, stride="2d"), moody.copy()
    (_, first_end), (second_start, _) = found.groupby("fold")["cutoff"].agg(["min", "max"]).to_numpy()
    assert "in_sample" not in found and second_start - first_end == pd.Timedelta(days=2)
    later.loc[later["time"] > second_start, samples.IDS] += 30
    same = daily_model.backtest(later, folds=2, stride="2d").query("cutoff <= @second_start")
    assert same["forecast"].tolist() == pytest.approx(found["forecast"][: len(same)].tolist())


def test_folds_are_scored_together_and_one_by_one(digestnet, table):
    result = digestnet.evaluation(table, folds=2, stride=5)
    counts = [scores["digestnet"].count for scores in result.by["fold"].values()]
    assert len(counts) == 2 and sum(counts) == result.overall["digestnet"].count and result.part == "test"


def test_sample_paths_are_scored(road, table):
    result = road.evaluation(table, samples=50, stride=4)
    assert 0.6 < result.crps / result.overall["citynet"].mae < 0.85


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"to_time": "2023-01-01"}, "No cutoff"),
        ({"stride": "45min"}, "--stride 45min is not a whole number"),
        ({"stride": 0}, "stride"),
        ({"by": "colour"}, "by"),
        ({"folds": 40, "stride": "1d"}, "too few for 40 folds"),
        ({"graph": samples.chain()}, "go with --folds"),
    ],
)
def test_a_wrong_span_is_refused(road, table, asked, message):
    with pytest.raises(CitycastError, match=message):
        road.evaluate(table, **asked)


def test_a_stride_forecasts_mondays_where_weekends_and_nights_have_no_rows(moody):
    table = moody[(moody["time"].dt.day_of_week < 5) & moody["time"].dt.hour.between(5, 21)]
    found = samples.fit(table[:400], horizon=48).backtest(table, stride="1d", per="1d", why=True)
    assert set(found["time"].dt.day_of_week) == set(range(5))
    assert found["usual"].sum() == pytest.approx(found["actual"].sum(), rel=0.15)

"""The local clock, the country's weekend and its holidays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import citycast
import samples
from citycast import CitycastError, Forecaster
from citycast.features.windows import Windows
from citycast.forecasting.baselines import baselines
from citycast.models.frames import FrameEncoder
from citycast.preprocessing.calendar import Calendar
from samples import LA, commuters
from windowing import fit_preprocessor


def like(place, *days):
    calendar = Calendar.of(samples.read(commuters("2024-06-01", "2024-06-02")), place)
    return calendar.days(pd.DatetimeIndex(days)).strftime("%a").tolist()


@pytest.mark.parametrize(
    ("place", "week"),
    [
        ("FR", "Mon Tue Wed Thu Fri Sat Sun"),
        ("IL", "Tue Wed Thu Fri Sat Sun Mon"),
        ("SA", "Tue Wed Thu Fri Sun Sat Mon"),
        ("EG", "Tue Wed Thu Fri Sun Sat Mon"),
    ],
)
def test_the_weekend_is_the_countrys_own(place, week):
    assert like(place, *pd.date_range("2024-11-18", periods=7)) == week.split()


def test_a_make_up_day_is_a_working_day():
    assert like("CN", "2024-02-04", "2024-02-12", "2024-02-25") == ["Wed", "Sun", "Sun"]


@pytest.mark.parametrize("place", ["DE-Augsburg", "de-augsburg"])
def test_a_subdivision_is_found_by_its_name(place):
    assert like(place, "2024-08-08") == ["Sun"] and like("DE-BY", "2024-08-08") == ["Thu"]
    with pytest.raises(CitycastError, match=r"not a known place. DE has .*'Augsburg'"):
        like("DE-Atlantis", "2024-08-08")


def test_a_holiday_is_quiet_and_a_sunday_busy_where_sunday_is_a_working_day(tmp_path):
    table = commuters(
        "2024-08-25", "2024-09-30", quiet=lambda times: times.day_of_week.isin([4, 5]) | (times.day_of_year == 267)
    )
    split = {"val_from": "2024-09-15", "test_from": "2024-09-20"}
    samples.fit(table, horizon=6, holidays="SA", **split).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    national_day, sunday = (model.predict(table[: f"2024-09-{day} 04:00"])["forecast"].max() for day in (23, 29))
    assert national_day < 80 and sunday > 170


@pytest.mark.parametrize("stamps", ["UTC", "-08:00"])
def test_the_coordinates_give_the_local_clock_and_the_stamps_keep_theirs(stamps, tmp_path):
    table = commuters("2024-02-01", "2024-04-10", LA)
    stamped, settings = table.tz_convert(stamps), {"locations": samples.places()}
    samples.fit(stamped[:"2024-03-05"], **settings).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    local = samples.fit(stamped[:"2024-03-05"], timezone=LA, **settings)
    ours, theirs = model.backtest(stamped, "2024-03-09 00:00Z"), local.backtest(table, "2024-03-09 00:00Z")
    assert_allclose(ours["forecast"], theirs["forecast"])
    assert str(ours["time"].dt.tz) == str(stamped.index.tz) and (ours["forecast"] - ours["actual"]).std() < 8
    assert LA in str(citycast.inspect(stamped, locations=samples.places()))

    again = Forecaster(epochs=1).fit(stamped, start_from=model)
    assert again.test_result.overall["citynet"].rmse < 8


def test_times_in_utc_without_coordinates_are_a_question():
    table = commuters("2024-02-01", "2024-02-20", "UTC")
    with pytest.raises(CitycastError, match=r"in UTC.*--timezone Europe/Paris.*--locations.*--timezone UTC"):
        samples.fit(table)
    for places in (None, samples.places()):
        assert samples.fit(table, locations=places, timezone="UTC").fitted.preprocessor.calendar.zone is None


def clock_readings(first, last):
    """Each value tells its own local time: 100 for each day of the year, and the hour."""
    times = pd.date_range(first, last, freq="1h", tz=LA, name="time")
    return samples.read(pd.DataFrame({"a": 100.0 * times.day_of_year + times.hour + 0.5}, times))


@pytest.mark.parametrize(("first", "last"), [("2024-02-20", "2024-03-20"), ("2024-10-15", "2024-11-12")])
def test_yesterday_and_last_week_keep_to_the_local_clock_across_a_change(first, last):
    readings = clock_readings(first, last)
    preprocessor = fit_preprocessor(readings, 300, "count")[0]
    windows = Windows(preprocessor, FrameEncoder(readings.step, (167, 23, 1, 0), (1, 20)), readings)
    cutoffs = np.flatnonzero(readings.times.hour == 8)[9:-1]
    now, actual = readings.values[cutoffs, 0, 0], windows.actual(cutoffs, (1, 20))[..., 0]
    simple = baselines(windows, cutoffs, (1, 20))
    assert_allclose(simple["same time yesterday"](cutoffs).point[..., 0], actual - 100)
    assert_allclose(simple["same time last week"](cutoffs).point[..., 0], actual - 700)
    days = windows.series.on_earlier_days(windows.at(cutoffs), [1, 20], [7, 1])[..., 0]
    assert_allclose(days, actual - [700, 100])

    def unscaled(windows):
        return windows.batch(cutoffs).x[:, :, 0].numpy() * preprocessor.deviation[0] + preprocessor.mean[0]

    assert_allclose(unscaled(windows)[..., 0], now[:, None] + [-699, -99, -1, 0], atol=0.01)
    yesterday = Windows(preprocessor, FrameEncoder(readings.step, (1, 0), (1,), yesterday=True), readings)
    assert_allclose(unscaled(yesterday)[..., 1], now[:, None] + [-101, -100], atol=0.01)


def test_a_model_of_one_season_asks_about_utc_once_the_clocks_may_have_changed():
    table = commuters("2024-01-15", "2024-04-10 06:00", LA)
    model = samples.fit(table[:"2024-02-10"].tz_convert("-08:00"))
    winter, spring = table[:"2024-02-20"], table["2024-04-01":]
    assert_allclose(model.predict(winter.tz_convert("UTC"))["forecast"], model.predict(winter)["forecast"])
    with pytest.raises(CitycastError, match=r"knows only the offset UTC-08:00.*--timezone"):
        model.predict(spring.tz_convert("UTC"))
    assert (
        model.predict(spring.tz_convert("UTC"), timezone=LA)["forecast"].tolist()
        == model.predict(spring)["forecast"].tolist()
    )

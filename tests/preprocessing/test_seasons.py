"""A season may multiply counts, and is no other unit."""

import numpy as np
import pytest

import samples
from citycast import CitycastError


@pytest.fixture(scope="module")
def winter():
    return samples.fit(samples.counts(peak=40))


@pytest.mark.parametrize("rows", [24, 5 * 48])
def test_summer_counts_pass_a_model_fitted_in_winter(winter, rows):
    summer = samples.counts(peak=500, seed=1).iloc[:-16].tail(rows)
    assert winter.predict(summer)["forecast"].notna().all()


@pytest.mark.parametrize("change", [lambda t: t * 12, lambda t: t * 7.3, lambda t: t.cumsum()])
def test_multiples_decimals_and_running_totals_are_refused(winter, change):
    with pytest.raises(CitycastError, match="another unit"):
        winter.predict(change(samples.counts(peak=40).set_index("time")).iloc[:-16])


def test_rounded_rates_per_hour_are_refused():
    times = samples.speeds(steps=5 * 288, freq="5min").set_index("time")
    counts = times * 0 + np.random.default_rng(0).poisson(30, times.shape)
    with pytest.raises(CitycastError, match="a rate per hour"):
        samples.fit(counts, kind="count").predict((counts * 12.3).round())

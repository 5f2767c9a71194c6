"""What is said of a counter with nothing to learn from."""

import numpy as np

import citycast
import samples


def test_a_counter_of_zeros_is_not_said_to_be_forecast_as_an_average_one(capsys):
    citycast.forecast(samples.counts().assign(a=0.0, b=np.nan), horizon=1)
    said = capsys.readouterr().err
    assert "may be an outage or a closure: 'a'." in said and "as an average sensor: 'b'." in said

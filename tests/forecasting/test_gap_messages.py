"""What a forecast says of the readings that it lacks."""

import pandas as pd


def test_long_gaps_are_told_in_days_and_not_understated(fitted, table, capsys):
    later = table.set_index("time").tail(100).shift(freq=pd.Timedelta(days=70))
    later.iloc[10:, 0] = None
    fitted.predict(later)
    said = capsys.readouterr().err
    assert "68 days before these readings begin" in said
    assert "or more, so forecast from usual values" in said

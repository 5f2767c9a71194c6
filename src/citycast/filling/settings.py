"""The settings of filled tables."""

from citycast.core.settings import setting
from citycast.decisions.settings import Per
from citycast.forecasting.task_settings import Levels, Quantiles


class FillSettings(Per, Quantiles):
    """What a filled table has."""

    quantiles: Levels = setting((0.1, 0.9), "The levels of the bands, or none.", "A,B")
    aadt: bool = setting(
        False, "Give each calendar year's mean of the daily totals: the annual average daily traffic.", True
    )

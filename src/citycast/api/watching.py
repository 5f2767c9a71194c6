"""Anomalies in a span of readings, with a model or with none."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from citycast.api.frames import Form
from citycast.api.pretrained import loaded, unfitted
from citycast.core.clock import TimeLike, parse_time, show
from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.settings import lists_settings
from citycast.core.wording import option
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.model import TrainedModel
from citycast.graphs.settings import EdgeSettings
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.graphs import GraphSource
from citycast.io.limits import check_values
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import ReadingsIn


@lists_settings(ReadOptions, EdgeSettings)
def anomalies[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F],
    from_time: TimeLike | None = None,
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    events: Source | None = None,
    **settings: Any,
) -> F:
    """The table of ``Forecaster.anomalies``, with no model file. It takes the settings of ``forecast``."""
    city, resolved = loaded("anomalies", readings, graph, locations, events, None, settings)
    model = unfitted(city, resolved)
    table = anomalies_in(model, city.readings.select(model.preprocessor.ids, model.channels), from_time)
    return Form.of(readings, city.layout, settings)(table)


def anomalies_in(model: TrainedModel, readings: Readings, from_time: TimeLike | None) -> pd.DataFrame:
    """From readings that suit the model."""
    from citycast.decisions import anomalies as search  # its parts of SciPy are slow to import

    check_values("The readings", *readings.values.shape)
    times = readings.times
    first = 0 if from_time is None else readings.row(parse_time(from_time, times.tz, option("from_time")))
    if first == len(times):
        raise CitycastError(f"{option('from_time')} is after the last reading, of {show(times[-1])}.")
    model = knowing_events(model, readings)
    return search.anomalies(model, model.windows(readings), first)

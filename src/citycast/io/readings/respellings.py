"""Noticing one sensor whose id is typed in two ways."""

import numpy as np

from citycast.core.data import Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io.names import respellings
from citycast.io.options import ReadOptions


def refuse_respelt_ids(readings: Readings, layout: ReadOptions) -> None:
    """Ids that differ only in case, spaces or leading zeros, and never share a time, may well be one sensor's."""
    respelt = [
        readings.ids[sensor]
        for alike in respellings(readings.ids)
        if (~np.isnan(readings.values[:, alike, 0])).sum(axis=1).max() == 1
        for sensor in alike
    ]
    if respelt:
        flag = " ".join(option("id_col", name) for name in layout.id_col) or option("wide", True)
        raise CitycastError(
            f"The ids {listing(respelt)} look like respellings, and never have readings at the same time. "
            f"Write each sensor's id in one way; or, if they are different sensors, pass {flag}."
        )

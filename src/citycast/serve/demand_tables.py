"""A demand folder's tables, sent one at a time to a model that reads both."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings, warn
from citycast.core.settings import build
from citycast.forecasting.model import TrainedModel
from citycast.io.bundles import COUNTS
from citycast.io.formats import tables
from citycast.io.formats.files import File
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources, read_readings
from citycast.serve.stored_readings import StoredReadings

type Counted = Literal["pickups", "dropoffs"]
_BY_FILE: dict[str, Counted] = dict(zip(COUNTS, ("pickups", "dropoffs"), strict=True))


def channels_of(model: TrainedModel) -> dict[Counted, int]:
    """Which of a model's channels the pickups and the drop-offs are, if it reads them."""
    if "dropoffs" not in (names := model.channels):
        return {"pickups": 0}
    return {"dropoffs" if name == "dropoffs" else "pickups": at for at, name in enumerate(names[:2])}


def has_regions_as_columns(model: TrainedModel, source: File | pd.DataFrame) -> bool:
    """Whether a table is one of counts, and not of trips."""
    with suppress(CitycastError), closing(tables(source, lenient=True)) as pieces:
        header = next(pieces).header
        return 2 * len(set(header).intersection(model.preprocessor.ids)) >= len(header)
    return False


def demand_table(
    stored: StoredReadings, sources: Sources, counted: Counted | None, options: Mapping[str, Any]
) -> Readings | None:
    """The readings of one such table, with the model's other channel missing. None for any other readings.

    The two have the same header. One without a name is the pickups, unless it is at odds with those held.
    """
    model, channels = stored.model, channels_of(stored.model)
    counted = counted or (_BY_FILE.get(sources.path.name) if isinstance(sources, File) else None)
    if counted and counted not in channels:
        raise CitycastError(f"The model reads no {counted}.")
    if len(channels) < 2:
        return None
    layout = model.layout.model_copy(update={"value_col": None, "further_targets": (), "input_col": None})
    alone = None
    with suppress(CitycastError), captured_warnings():  # the usual reading says what is wrong
        alone = read_readings(sources, build(ReadOptions, options), layout).readings.joined()
    if alone is None or len(alone.channels) > 1:
        return None
    counted = counted or ("dropoffs" if alone.channels[0] == "dropoffs" else None)
    if not counted:
        _check_pickups(stored, alone, stored.channels[channels["pickups"]])
    values = np.full((*alone.values.shape[:2], len(model.channels)), np.nan, np.float32)
    values[..., channels[counted or "pickups"]] = alone.values[..., 0]
    return replace(alone, values=values, channels=model.channels, targets=len(model.targets))


def _check_pickups(stored: StoredReadings, alone: Readings, channel: str) -> None:
    seconds = stored.timeline.seconds(alone.times)
    times, held = stored.store.get(int(seconds[0]), int(seconds[-1]), alone.ids, [channel])
    _, ours, theirs = np.intersect1d(seconds, times, return_indices=True)
    if (np.abs(alone.values[ours] - held[theirs]) > 0).any():
        raise CitycastError(
            "These counts differ from the pickups held, and may be drop-offs. Say which they are: add "
            "?counts=pickups for demand.csv, or ?counts=dropoffs for dropoffs.csv. A polled file needs that name."
        )
    warn("Taken as pickups, as in demand.csv. For dropoffs.csv, add ?counts=dropoffs.")

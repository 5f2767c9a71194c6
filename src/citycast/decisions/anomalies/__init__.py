"""Dated episodes in which readings were not as expected. docs/anomalies.md has the rules."""

from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, duration
from citycast.core.errors import CitycastError
from citycast.decisions.anomalies.brief import brief_episodes
from citycast.decisions.anomalies.episodes import Watched
from citycast.decisions.anomalies.faults import fault_episodes
from citycast.decisions.anomalies.incidents import with_incidents
from citycast.decisions.anomalies.lasting import lasting_episodes
from citycast.decisions.record import Record
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel


def anomalies(model: TrainedModel, windows: tuple[Windows, ...], first: int) -> pd.DataFrame:
    """The episodes that had not ended before this row of the readings, by their start."""
    if model.step > DAY:
        raise CitycastError(
            f"Anomalies need readings at steps of a day or less, and these have {duration(model.step)}."
        )
    records, each = [Record(one) for one in windows], []
    for index, record in enumerate(records):
        watched = Watched.of(record, first)
        lasting = lasting_episodes(watched)
        own = pd.concat([lasting, brief_episodes(watched, lasting), fault_episodes(watched)], ignore_index=True)
        each.append(own[own["last"] >= watched.first].assign(target=index))
    rows = with_incidents(pd.concat(each, ignore_index=True), model.trained.graphs, model.step)
    times, found = records[0].times, {str(name): column.to_numpy() for name, column in rows.items()}
    columns: dict[str, Any] = {"id": model.id_index.take(found["sensor"])}
    if records[1:]:
        columns["target"] = pd.Index(model.target_names).take(found["target"])
    columns |= {
        "start": times.take(found["first"]),
        "end": times.take(found["last"]),
        "kind": pd.Index(found["kind"], dtype=str),
    }
    columns |= {name: found[name].astype(np.float32) for name in ("expected", "actual")}
    return pd.DataFrame(columns | {"incident": found["incident"], "open": found["last"] == len(records[0].values) - 1})

"""A table of trips as stops on the store's timeline."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import duration, parse_zone
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.datasets.demand.binning import Binner
from citycast.forecasting.model import TrainedModel
from citycast.io.formats import Source
from citycast.io.formats.files import File
from citycast.io.tallies.coverage import Usual
from citycast.io.trips import TripOptions
from citycast.preprocessing.local_clock import zone_of
from citycast.serve.service import Service
from citycast.serve.timeline import Timeline
from citycast.serve.trips.watermark import usual_trips


@dataclass(frozen=True)
class Placer:
    """What the service needs of one model to count trips for it."""

    binner: Binner
    usual: Usual
    model: TrainedModel

    @classmethod
    def of(cls, service: Service) -> Self:
        """With the regions of the service's demand folder, or else those that the model knows."""
        model, timeline = service.model, service.timeline
        if model.preprocessor.target.kind != "count":
            raise CitycastError(f"The model forecasts {model.preprocessor.target.noun}s, and not numbers of trips.")
        step, ids = pd.Timedelta(seconds=timeline.step), model.preprocessor.ids
        try:
            binner = service.deployment.binner or Binner.of_model(ids, model.outlines, step, None)
        except CitycastError as error:
            raise CitycastError(f"{error} Start serve with {option('regions', 'DIR')}.") from None
        if binner.clock.step != timeline.step or set(ids).isdisjoint(binner.regions.ids):
            raise CitycastError(
                f"The folder of {option('regions')} does not have the model's regions and its step of "
                f"{duration(step)}. Start serve with the folder that the model was fitted on."
            )
        named = model.preprocessor.calendar.zone or model.layout.timezone
        zone = timeline.zone or binner.clock.zone or (parse_zone(named) if named else None)
        return cls(_in_zone(binner, zone), usual_trips(model, timeline), model)

    def bin(self, source: Source | File, options: TripOptions) -> pd.DataFrame:
        """The trips on the local clock. A model that was fitted on times without offsets has that of its places."""
        trips = self.binner.bin(source, options)
        if self.binner.clock.zone or trips["pickup_offset"].isna().all():
            return trips
        if self._zone_of_places:
            return _in_zone(self.binner, self._zone_of_places).bin(source, options)
        if not trips["pickup_offset"].any():
            raise CitycastError(
                "These times are in UTC, and the model does not know the local clock. Send local times."
            )
        return trips

    @cached_property
    def _zone_of_places(self) -> tzinfo | None:
        places = self.model.locations
        return (
            None
            if places is None or places.projected
            else zone_of(places.points[np.isfinite(places.points).all(axis=1)])
        )


def _in_zone(binner: Binner, zone: tzinfo | None) -> Binner:
    return replace(binner, clock=replace(binner.clock, zone=zone))


def stops_of(trips: pd.DataFrame, end: str, timeline: Timeline) -> pd.DataFrame:
    """The readable stops at one end of binned trips, with times in the store's seconds."""
    rows = trips[f"{end}_time"].notna().to_numpy()

    def seconds(column: str) -> Array:
        times = pd.DatetimeIndex(trips[f"{end}_{column}"])[rows]
        ahead = np.nan_to_num(trips[f"{end}_offset"])[rows].astype(np.int64) if times.tz and not timeline.zone else 0
        return timeline.seconds(times) + ahead

    timeline.check_steps(intervals := seconds("interval"))
    columns = {name: trips[name].to_numpy()[rows] for name in ("fingerprint", "trips")}
    own = {"region": trips[f"{end}_region"].to_numpy()[rows], "time": seconds("time"), "interval": intervals}
    return pd.DataFrame(columns | own, np.flatnonzero(rows))

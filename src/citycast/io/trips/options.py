"""What a user can say about a table of trips."""

from collections.abc import Iterable
from typing import Literal, Self

from citycast.core.settings import SettingsGroup, setting
from citycast.io.options import Encoding, TimeFormat
from citycast.io.readings.stamps import DateOrder
from citycast.io.tables import Table

type DurationUnit = Literal["ms", "s", "min", "h"]


class TripOptions(SettingsGroup):
    """What a user can say about a table of trips, described in docs/demand.md."""

    time_col: str | None = setting(None, "The column of pickup times.", "NAME")
    lat_col: str | None = setting(None, "The column of pickup latitudes.", "NAME")
    lon_col: str | None = setting(None, "The column of pickup longitudes.", "NAME")
    zone_col: str | None = setting(None, "The column of pickup zone or station ids.", "NAME")
    dropoff_time_col: str | None = setting(None, "The column of drop-off times.", "NAME")
    dropoff_lat_col: str | None = setting(None, "The column of drop-off latitudes.", "NAME")
    dropoff_lon_col: str | None = setting(None, "The column of drop-off longitudes.", "NAME")
    dropoff_zone_col: str | None = setting(None, "The column of drop-off zone or station ids.", "NAME")
    duration_col: str | None = setting(None, "The column of durations, in place of drop-off times.", "NAME")
    duration_unit: DurationUnit | None = setting(None, "The unit of durations that are plain numbers.", True)
    count_col: str | None = setting(
        None, "The column of how many trips a row stands for, or off if each row is one.", "NAME"
    )
    no_dropoffs: bool = setting(False, "Count only pickups.", True)
    time_format: TimeFormat = setting(None, "How the times are written, such as '%d%m%Y %H%M'.", "FORMAT")
    date_order: DateOrder = setting(None, "How to read 03/04/2016.", True)
    encoding: Encoding = setting(None, "For text that is not UTF-8, UTF-16 or Windows-1252.", "NAME")

    def to_remember(self) -> tuple[str, ...]:
        """What it says of columns, as ``key=value``, for a folder to keep."""
        given = self.model_dump(exclude_none=True, exclude={"no_dropoffs", "time_format", "date_order", "encoding"})
        return tuple(f"{key}={value}" for key, value in given.items())

    def over(self, remembered: Iterable[str], table: Table) -> Self:
        """These options, with what a folder keeps where they are silent and the table has such a column."""
        kept = {key: value for key, _, value in (entry.partition("=") for entry in remembered)}
        kept = {key: value for key, value in kept.items() if key in type(self).model_fields}
        if self.dropoff_time_col or self.duration_col:
            kept = {key: value for key, value in kept.items() if not key.startswith(("dropoff_time", "duration"))}
        fitting = {
            key: value
            for key, value in kept.items()
            if getattr(self, key) is None
            and (not key.endswith("_col") or value == "off" or table.find(value) is not None)
        }
        return self.model_copy(update=fitting)

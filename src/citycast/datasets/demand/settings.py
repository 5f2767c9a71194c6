"""The settings that say which intervals to count, and how."""

from pathlib import Path
from typing import Self

from citycast.core.clock import fits_days, parse_step, parse_time, parse_zone
from citycast.core.errors import CitycastError
from citycast.core.settings import SettingsGroup, setting
from citycast.core.wording import option
from citycast.datasets.demand.clock import Clock
from citycast.io.bundles import Manifest


class CountSettings(SettingsGroup):
    """What to count, described in docs/demand.md."""

    freq: str | None = setting(None, "The length of an interval, such as 30min.", "STEP")
    timezone: str | None = setting(None, "The local clock, such as America/New_York.", "ZONE")
    from_time: str | None = setting(None, "Count no interval that starts before this.", "TIME")
    until: str | None = setting(None, "Count the intervals that end by this time, even quiet ones.", "TIME")
    append: bool = setting(False, "Add these trips to those of the folder. Any that it has count once.", True)
    flows: bool = setting(False, "Also count the trips between each two regions, as is done for stations.", True)
    keep_duplicates: bool = setting(False, "Count trips that seem to be in another file, or in the folder.", True)

    def clock(self) -> Clock:
        """The step, the zone and the last time, checked."""
        if self.freq is None:
            raise CitycastError(f"Give the length of an interval, as in {option('freq', '30min')}.")
        if not fits_days(step := parse_step(self.freq)):
            raise CitycastError(f"{option('freq')} {self.freq} must divide a day, or be a whole number of days.")
        for flag, time in ((option("from_time"), self.from_time), (option("until"), self.until)):
            if time is not None:
                parse_time(time, None, flag)
        return Clock(int(step.total_seconds()), parse_zone(self.timezone) if self.timezone else None, self.until)

    def continuing(self, folder: Path, saved: Manifest, flag: str, other_regions: bool) -> Self:
        """These settings, with the step and the clock of the folder that ``flag`` goes on from."""
        if not saved.written:
            raise CitycastError(f"{flag}: {folder} is not a folder that `citycast demand` wrote.")
        if other_regions or (self.freq and parse_step(self.freq) != parse_step(saved.freq or "")):
            raise CitycastError(
                f"With {flag}, {folder} brings its own regions, step and graphs, so leave out the flags for those."
            )
        zones = {str(parse_zone(one)) for one in (self.timezone, saved.trips_timezone) if one}
        if self.append and len(zones) > 1:
            raise CitycastError(f"{folder} is on the clock of {saved.trips_timezone}. Leave out {option('timezone')}.")
        return self.model_copy(update={"freq": saved.freq, "timezone": self.timezone or saved.trips_timezone})

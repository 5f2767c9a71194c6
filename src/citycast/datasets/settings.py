"""The settings that say what a data set is."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import model_validator

from citycast.core.errors import CitycastError, counted
from citycast.core.settings import Names, PerTarget, SettingsGroup, setting
from citycast.core.target import Kind, Zeros
from citycast.core.wording import option


class DataSettings(SettingsGroup):
    """What the readings are, and how to split them. Described in docs/settings.md."""

    val_from: str | None = setting(None, "The first target time of the validation part. By default, at 70%.", "TIME")
    test_from: str | None = setting(None, "The first target time of the test part. By default, at 85%.", "TIME")
    kind: PerTarget[Kind] = setting(None, "What the readings are. By default, concluded.", True)
    zeros: PerTarget[Zeros] = setting(None, "What a reading of 0 means. By default, concluded.", True)
    unit: PerTarget[str] = setting(None, "The readings' unit, such as mph, to show in scores and on pages.", "NAME")
    resample: str | None = setting(
        None, "A coarser step. Counts and net flows are summed, and others averaged.", "STEP"
    )
    protocol: str | None = setting(None, "Split and score as the papers on a data set do, such as metr-la.", "NAME")
    holidays: str | None = setting(
        None,
        "Whose holidays are days of rest: FR, US-CA, DE-Augsburg, off. By default, CityNet recognises them.",
        "PLACE",
    )
    known_ahead: Names = setting((), "A covariate whose coming values are known at forecast time.", "NAME")

    def of_each(self, name: str, targets: int) -> Sequence[Any]:
        """The value of ``kind``, ``zeros`` or ``unit`` for each of that many targets."""
        if not isinstance(given := getattr(self, name), tuple):
            return [given] * targets
        if len(given) != targets:
            raise CitycastError(
                f"{option(name)} has {len(given)} values for {counted(targets, 'target')}. Give one for all, or one "
                f"for each {option('value_col')} in their order."
            )
        return given

    @model_validator(mode="after")
    def _protocol_stands_alone(self) -> Self:
        if self.protocol and (self.val_from or self.test_from or self.zeros or self.resample):
            raise ValueError("a protocol has its own split, step and zeros, so leave out the settings for those")
        return self

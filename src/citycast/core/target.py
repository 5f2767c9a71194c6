"""What is forecast, and what follows from its kind."""

import re
from dataclasses import dataclass
from typing import Literal

type Kind = Literal["speed", "travel_time", "count", "net", "level", "share"]
type Zeros = Literal["missing", "real"]

SUMMED: tuple[Kind, ...] = ("count", "net")
"""The kinds that add up over time. The others are averaged."""

LEVELS: tuple[Kind, ...] = ("level", "share")
"""The kinds that fill and empty by degrees, and may stay full."""

_NAMES: dict[Kind, str] = {
    "speed": r"speed|mph|km/?h|kph|velocity|vitesse|geschwindigkeit|velocidad",
    "travel_time": r"(travel|journey).?time|duration|temps.de.parcours|(reise|fahr)zeit|tiempo.de.(viaje|recorrido)",
    "count": r"flow|(?<![a-z])counts?(?![a-z])|volume|demand|trips|pickups|dropoffs|vehicles|d[ée]bit|intensidad",
    "level": r"occupa|(?<![a-z])occ(?![a-z])|belegung|ocupaci|percent|pct|%|density|spaces|vacan|available|queue",
}
_NET_NAME = r"(?<![a-z])(net|netflow|balance)(?![a-z])"


@dataclass(frozen=True)
class Target:
    """One quantity that is forecast. Its properties say how to resample it, train on it and score it."""

    name: str
    kind: Kind
    unit: str | None = None
    """What the user calls the unit, for tables and pages. Nothing is converted."""

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def noun(self) -> str:
        """What one of its readings is called in a sentence."""
        return {"travel_time": "travel time", "net": "net flow"}.get(self.kind, self.kind)

    @property
    def summed(self) -> bool:
        """Whether readings add up over time. Otherwise they are averaged."""
        return self.kind in SUMMED

    @property
    def averaged_over_places(self) -> bool:
        """Whether a group's value is the mean of its sensors'. Otherwise it is their sum."""
        return self.kind in ("speed", "share")

    @property
    def by_mean(self) -> bool:
        """Whether the forecast is the mean, so that forecasts add up as counts do. Otherwise it is the median."""
        return self.kind == "count"

    @property
    def metric(self) -> str:
        """The error that methods are ranked by, which is the one that its forecast makes smallest."""
        return "rmse" if self.by_mean else "mae"

    @property
    def mape_threshold(self) -> float:
        """The smallest actual value that MAPE counts by default."""
        return 10.0 if self.summed else 1.0 if self.kind == "speed" else 0.0


def is_percent(name: str) -> bool:
    """Whether a column's name says that it is in percent."""
    return bool(re.search(r"%|percent|prozent|pourcent|(?<![a-z])pct(?![a-z])", name.lower()))


def kind_by_name(name: str) -> Kind | None:
    """The kind that a column's name states, if it states one."""
    named = [kind for kind, pattern in _NAMES.items() if re.search(pattern, name.lower())]
    if named in ([], ["count"]) and re.search(_NET_NAME, name.lower()):
        return "net"
    return named[0] if len(named) == 1 else None

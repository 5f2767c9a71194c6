"""The names that columns usually have, as patterns over ``plain`` names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

ID = (
    r"(unique|item|entity|series|sensor|station|detector|site|node|region|zone|location|link|segment|counter|geo"
    r"|count_point)_?(id|no|number|code|name)?|id|identifiant(_arc)?|tmc(_code)?"
)
LABEL = r".+_(id|uuid|key|code)|(object|record|row|event|global|uu|gu|f|o)id|(s|sl|sr|serial|row|record)_(no|number)|nr"
"""The number or code of something, which need not be a sensor."""
TIME = r"time|time_?stamp|date_?time|date|ds|datum|(local|start)_(date|time)"
MEASURES = (
    "speed|vitesse|geschwindigkeit|velocidad",
    "flow|volume|count|vehicles|d[ée]bit|intensidad",
    "occupancy|taux_d_occupation",
)
PART = (
    r"in|out|(in|out|north|south|east|west)(bound)?|[nsew]b|(stadt)?(ein|aus)w(ä|ae)rts|(lane|channel|dir)_?\d+"
    r"|direction|richtung|towards|left|right"
)
"""A lane or a direction of one site."""
ROW_NUMBER = r"|unnamed_0|index|level_0"
TOTAL = r"((grand|sub|daily)_?)?(totals?|totale|totaal|sum|summe|gesamt|average|avg|mean|min|max|minimum|maximum|peak)"

LATITUDE = r"(.*_)?lat(itude)?"
LONGITUDE = r"(.*_)?(lon|lng|long|longitude)"
POINT = r"geo_point(_2d)?|lat_?(lon|lng|long)"
COORDINATES = f"{LATITUDE}|{LONGITUDE}|{POINT}|easting|northing"
ROAD = r"(road|fwy|freeway|highway|route|street)(_?(name|id|number))?"
NAME = r"((sensor|station|detector|site|counter|zone|region|location|stop)_?)?(name|description|label)|location"
DIRECTION = r"dir|direction(_of_travel)?|carriageway"
HEADING = r"(heading|bearing|azimuth)(_deg|_degrees)?"

SOURCE = r"(source|from|src|origin|start|upstream)(_?(id|sensor|node|station))?"
TARGET = r"(target|to|dst|dest|destination|end|downstream)(_?(id|sensor|node|station))?"


@lru_cache(maxsize=1 << 15)
def plain(name: str) -> str:
    """A name in lower case, with underscores for spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def respellings(texts: Sequence[str]) -> list[list[int]]:
    """The positions of texts that differ only in case, spaces, leading zeros, a last point or their letters' width."""
    alike = defaultdict(list)
    for at, text in enumerate(texts):
        alike["".join(unicodedata.normalize("NFKC", text).casefold().split()).lstrip("0").rstrip(".")].append(at)
    return [found for found in alike.values() if len(found) > 1]


def containing(words: str) -> str:
    """The pattern of names that have one of these words among others."""
    return rf"(.*_)?({words})(_.*)?"

"""What a column of numbers is by its name: a sensor, one of a place's measures, or something said beside them."""

import re
from collections.abc import Iterable, Sequence

from citycast.io import names
from citycast.io.names import containing
from citycast.io.numbers import is_numeric
from citycast.io.tables import Table, as_text

_SPEED, _COUNT, _OCCUPANCY = names.MEASURES
_TRAVELLERS = r"(bike|bicycle|cyclist|pedestrian|car|truck|lorrie|passenger|trip|rider)s?|entries|exits|heavy|cnt"
_QUALIFIERS = r"traffic|avg|average|mean|median|total|hourly|horaire|of|per|all|veh|vehicle|h|hr|hour|km|kmh|kph|mph"
_OTHER_MEASURES = (rf"{_SPEED}|km_h|kmh|kph|mph|v85", _OCCUPANCY, "travel_?time|journey_?time|delay|headway|density")
_SHARE = re.compile(r"(?i)%|(?<![a-z])(pct|percent|percentage)(?![a-z])")
_PLACE = r".+_(rd|road|st|street|ave|avenue|lane|way|blvd|boulevard|drive|bridge|hill|park|square|station)(_.{1,2})?"

_STATUS = r"status|flags?|quality|qualit[äae]+t|qc|valid|validity|errors?|fault|imputed|confidence|uptime|[ée]tat"
_MOST_CODES = 10
_CALENDAR = (
    r"year|yr|month|mnth|week|day|hour|minute|season|(day_?of|week_?of)_?(the_)?(week|month|year)"
    r"|(is_?)?(weekday|weekend|holiday|working_?day|workday)"
)
_OF_THE_PLACE = rf"capacity|(speed_?)?limit|lanes|elevation|altitude|{names.COORDINATES}"
_WEATHER = (
    containing("temperature|temperatur|precip|precipitation|rainfall|snowfall|humidity|wind_?speed|weather")
    + r"|(.+_)?temp(_(c|f|k|min|max|avg|mean|deg.*))?"
    + r"|(rain|snow|wind|clouds?|pressure|visibility)(_(\d.*|mm|cm|all|cover|depth))?"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([ T_]?[0-2]\d(:?[0-5]\d){0,2})?")
_MOST_DATE_COLUMNS = 50
_TOTAL = r"(grand_)?total|sum|average|mean|no|row"


def _named(table: Table, pattern: str) -> set[int]:
    """The columns whose name matches, but for places such as 'High Speed Road'."""
    found = set(table.matching(pattern))
    return found and found - set(table.matching(_PLACE))


def weather(table: Table) -> set[int]:
    """The columns that are named as weather."""
    return _named(table, _WEATHER)


def labels(table: Table) -> set[int]:
    """The columns that are named as a number or code of something. If most are, those are the sensors' names."""
    found = set(table.matching(names.LABEL))
    return found if len(found) <= max(3, len(table.header) / 2) else set()


def compact_dates(table: Table, first_row: Sequence[object] = ()) -> set[int]:
    """The columns of dates such as 20240301, which are no numbers to forecast."""

    def are_dates(cells: Iterable[object]) -> bool:
        return all(_COMPACT_DATE.fullmatch(as_text(cell)) for cell in cells)

    first_row = first_row or table.cells.iloc[0].tolist()
    likely = (column for column, cell in enumerate(first_row[:_MOST_DATE_COLUMNS]) if are_dates([cell]))
    return {column for column in likely if are_dates(table.cells[column].iloc[:1000].dropna().unique())}


def asides(table: Table) -> set[int]:
    """The columns that say something about the readings, their time or their place, and are no readings themselves."""
    status = _named(table, rf"(.*_)?({_STATUS})(_\d+)?")
    status |= {column for column in _named(table, f"({_STATUS})_.*") if table.cells[column].nunique() <= _MOST_CODES}
    return status | weather(table) | labels(table) | set(table.matching(f"{_CALENDAR}|{_OF_THE_PLACE}"))


def possible_sensors(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that are no remarks, totals or asides. Only columns that start with a word can be remarks."""
    first_row = table.cells.iloc[0].tolist()
    worded = (c for c in columns if isinstance(first_row[c], str) and re.search(r"[^\W\deE]|\d[-/:]\d", first_row[c]))
    others = {column for column in worded if not is_numeric(table, column, least_share=0)}
    others |= {column for column in table.matching("") if table.cells[column].isna().all()}  # a spacer
    others |= compact_dates(table, first_row)
    beside = others | asides(table)
    for unlikely in (beside | set(table.matching(_TOTAL)), beside, others):
        if kept := [column for column in columns if column not in unlikely]:
            return kept
    return list(columns)


def bare_measures(table: Table) -> set[int]:
    """The columns whose name says what is measured and nothing of where, as 'Avg Speed' does."""
    words = f"{_SPEED}|{_COUNT}|{_OCCUPANCY}|counts|cnt|demand|ridership"
    target = "value|target|y" if table.matching("ds") else "value|target"
    return set(table.matching(rf"(({_QUALIFIERS})_)*({words})(_({_QUALIFIERS}))*|{target}"))


def are_measures(table: Table, columns: Sequence[int]) -> bool:
    """Whether the columns are measures of one place. Sensors have names of their own, and all measure the same."""
    if bare_measures(table).intersection(columns):
        return len(columns) > 1 or bool(weather(table))
    shares = {column for column in columns if _SHARE.search(table.header[column])}
    kinds = [shares, *(_named(table, containing(words)).intersection(columns) for words in _OTHER_MEASURES)]
    return any(0 < len(kind) < len(columns) for kind in kinds)


def parts(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns, if there are several and their names differ only in a lane or a direction."""
    part = re.compile(rf"(?<![^_])({names.PART})(?![^_])")
    rests = {part.sub("|", names.plain(name)) for name in table.names_of(columns)}
    return list(columns) if len(columns) > 1 and len(rests) == 1 and "|" in rests.pop() else []


def named_as_target(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that are named as a speed or a count. Counts by kind of traveller are rivals of a speed."""
    others = asides(table) | set(table.matching(containing("id|limit|no|code|point")))
    speeds, counts, travellers = (
        set(table.matching(containing(words))).intersection(columns) - others for words in (_SPEED, _COUNT, _TRAVELLERS)
    )
    return sorted(speeds | (counts or (speeds and travellers)))

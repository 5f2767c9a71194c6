"""Which columns of a table of readings hold the ids and the values."""

import re
from dataclasses import dataclass, field

from citycast.core.errors import CitycastError, WhichColumnError, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io import names
from citycast.io.names import plain
from citycast.io.numbers import is_numeric
from citycast.io.options import ReadOptions
from citycast.io.readings import roles
from citycast.io.readings.clocks import minute_of
from citycast.io.readings.file_names import date_of
from citycast.io.readings.file_readings import NotReadingsError
from citycast.io.readings.ids import (
    WITHIN_A_SITE,
    id_by_cells,
    id_of_one_site,
    named_id,
    repeats,
    row_keys,
    settled_ids,
    unique_key,
)
from citycast.io.readings.slots import Slots, dated_columns, day_slots
from citycast.io.readings.time_columns import TimeColumns, find_time, has_clock
from citycast.io.tables import Table

_TARGET_NAMES = r"value|y|target"
_DAY_NAMES = r"day|weekday|day_of_(week|month)|tag|jour"
_WEEKDAY = r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
_FEWEST_COLUMNS_OF_A_DAY = 5
_MOST_NAMED = 8
_MASK_NAMES = r"mask|available_mask|valid"


@dataclass(frozen=True)
class Columns:
    """Positions in a table. ``values`` has one for each sensor, each slot or each channel, as the layout has it."""

    time: TimeColumns
    ids: list[int]
    values: list[int]
    wide: bool = False
    slots: Slots | None = None
    mask: int | None = None
    observed: int | None = None
    """The share of a reading that was measured, and not filled in."""
    places: list[int] = field(default_factory=list)

    def roles(self, table: Table) -> dict[str, str]:
        """What each column that is used is taken as, by its name."""
        each = "a time's values" if self.slots else "sensor" if self.wide else "input"
        groups = {
            "location": self.places,
            "mask": [column for column in (self.mask, self.observed) if column is not None],
            each: self.values,
            "value": [] if self.wide or self.slots else self.values[:1],
            "id": self.ids,
            "time": self.time.columns,
        }
        return {table.header[column]: role for role, columns in groups.items() for column in columns}


def all_sensors(table: Table, options: ReadOptions) -> Columns:
    """The columns of a table that is known to be the time and the sensors. The time is first, unless text follows."""
    ids = settled_ids(table, options, ReadOptions())
    is_plain = not (options.time_col or ids) and (len(table.header) < 2 or is_numeric(table, 1, least_share=0))
    time = TimeColumns((0,)) if is_plain else find_time(table, options, ReadOptions())
    places = _place_columns(table, ids)
    return Columns(time, ids, table.other_columns({*time.columns, *ids, *places}), wide=True, places=places)


def columns_by_sensor(table: Table, options: ReadOptions, remembered: ReadOptions) -> Columns | None:
    """The columns of a table whose header holds the times, if it is one."""
    if options.time_col or not (slots := dated_columns(table)):
        return None
    if options.start:
        raise CitycastError(f"{table.name} has times of its own, in its header. Leave out {option('start')}.")
    others = table.other_columns(slots.columns)
    ids = settled_ids(table, options, remembered) or named_id(table) or others[:1]
    if ids and all(minute_of(text) is not None for text in table.labels(ids[0])[1][:5]):
        raise CitycastError(f"{table.name} has a column for each day and a row for each time. Transpose it.")
    return Columns(TimeColumns(), ids, slots.columns, slots=slots, places=_place_columns(table, ids)) if ids else None


def columns_of_one_day(table: Table, options: ReadOptions, remembered: ReadOptions) -> Columns | None:
    """The columns of a table without dates, if it has a row for each sensor and a column for each time of day."""
    if len(table.header) < _FEWEST_COLUMNS_OF_A_DAY:
        return None
    settled = settled_ids(table, options, remembered)
    is_worded = not is_numeric(table, 0) and minute_of(table.text(0)[0]) is None
    names_sensors = bool(settled or table.matching(names.ID)) or (is_worded and "23" in table.header)
    if not (slots := day_slots(table, names_sensors, None if names_sensors else "1d")):
        return None
    others = table.other_columns(slots.columns)
    ids = settled or _ids_of_days(table, TimeColumns(), named_id(table) or others[:1], others, slots, options)
    if not ids or (not settled and _names_days(table, ids[0])):
        raise CitycastError(
            f"{table.name} has a column for each time of day, but none of dates or of sensors' ids. "
            f"Add a column of dates; or, if the rows are sensors, name their column with {option('id_col')}."
        )
    date = date_of(table, table.names_of(others), options)
    slots = Slots(slots.columns, [date + time for time in slots.times])
    return Columns(TimeColumns(), ids, slots.columns, slots=slots, places=_place_columns(table, ids))


def _names_days(table: Table, column: int) -> bool:
    return column in table.matching(_DAY_NAMES) or all(
        re.fullmatch(_WEEKDAY, plain(text)) for text in table.text(column)[:3]
    )


def find_columns(table: Table, time: TimeColumns, options: ReadOptions, remembered: ReadOptions) -> Columns:
    """Take the columns that ``options`` names, then those that a model remembers, then what names and cells show."""
    mask = next(iter(table.matching(_MASK_NAMES)), None)
    shares = table.matching(r"((pct|percent)_)?observed(_(pct|percent))?")
    observed = next((column for column in shares if re.search("%|pct|percent", table.header[column].lower())), None)
    settled, slots = settled_ids(table, options, remembered), None
    if len(table.header) >= _FEWEST_COLUMNS_OF_A_DAY and _is_by_day(table, time) and not options.value_col:
        names_sensors = bool(settled or table.matching(names.ID)) or repeats(table, time, [])
        slots = day_slots(table, names_sensors, options.freq or remembered.freq)
    keys = row_keys(table, time, remembered, by_day=bool(slots))
    spare = {*time.columns, *keys, mask, observed}
    rest = table.other_columns(spare)
    if slots:
        ids = settled or _ids_of_days(table, time, named_id(table, keys), rest, slots, options)
        return Columns(time, ids, slots.columns, slots=slots, mask=mask, places=_place_columns(table, ids))

    ids = settled or _ids_of_rows(table, time, named_id(table, keys), rest, options, remembered)
    rest = [column for column in rest if column not in ids]
    if not rest:
        raise NotReadingsError(f"{table.name} has no column of values, only {listing(table.header)}.")
    if not (ids or options.value_col or options.input_col or (remembered.value_col and not remembered.id_col)):
        sensors = roles.possible_sensors(table, rest)
        if (remembered.is_learnt and not remembered.id_col) or not roles.are_measures(table, sensors):
            if others := table.names_of(sorted({*rest} - {*sensors})):
                warn(f"{table.name}: left out, as remarks, totals or the like and not sensors: {listing(others)}.")
            return Columns(time, [], sensors, wide=True, mask=mask, observed=observed)
        if not roles.bare_measures(table):
            raise _which_target(table, sensors, rest, ids)
    parts = _parts_of_a_site(table, options, remembered, rest) if ids else []
    values = parts or _channels(table, options, remembered, rest, ids)
    return Columns(time, ids, values, bool(parts), mask=mask, observed=observed, places=_place_columns(table, ids))


def _parts_of_a_site(table: Table, options: ReadOptions, remembered: ReadOptions, rest: list[int]) -> list[int]:
    """The columns that are each a sensor of the row's id, as its lanes or directions are."""
    if options.value_col or options.input_col or remembered.value_col or table.matching(_TARGET_NAMES):
        return []
    sensors = roles.possible_sensors(table, rest)
    if remembered.wide and table.find_all(remembered.id_col):
        return sensors
    return [] if remembered.is_learnt else roles.parts(table, sensors)


def _is_by_day(table: Table, time: TimeColumns) -> bool:
    return bool(time.columns) and " " not in time.glue and not has_clock(table, time.columns[0])


def _ids_of_days(
    table: Table, time: TimeColumns, named: list[int], rest: list[int], slots: Slots, options: ReadOptions
) -> list[int]:
    others = [column for column in rest if column not in (*slots.columns, *table.matching(names.COORDINATES))]
    if named:  # a number that describes the day, such as an average, is no part of an id
        within = table.matching(WITHIN_A_SITE) + table.find_all(filter(None, [options.half_day_col]))
        others = [column for column in others if column in within or not is_numeric(table, column)]
    return unique_key(table, time, named, others, slots.columns)


def _ids_of_rows(
    table: Table, time: TimeColumns, named: list[int], rest: list[int], options: ReadOptions, remembered: ReadOptions
) -> list[int]:
    measures = options.value_col, *options.further_targets_over(remembered), *(options.input_col or ())
    values = {table.find(name) for name in measures if name}
    if named:
        within = table.matching(WITHIN_A_SITE)
        others = [column for column in rest if column not in named + within]
        return unique_key(table, time, named, within, others) if within and repeats(table, time, named) else named
    free = [column for column in rest if column not in values]
    if free and repeats(table, time, []) and (found := id_by_cells(table, time, free)):
        return found
    return [] if remembered.is_learnt and not remembered.id_col else id_of_one_site(table, free)


def _place_columns(table: Table, ids: list[int]) -> list[int]:
    if not ids or not (coordinates := table.matching(names.COORDINATES)):
        return []
    return coordinates + table.matching(f"{names.ROAD}|{names.DIRECTION}|{names.HEADING}")


def _channels(
    table: Table, options: ReadOptions, remembered: ReadOptions, rest: list[int], ids: list[int]
) -> list[int]:
    """The columns to forecast, and then the further inputs."""
    others = {*table.matching(names.COORDINATES), *roles.labels(table), *roles.compact_dates(table)}
    rest = [column for column in rest if column not in others] or rest
    target = _target_column(table, options, remembered, rest, ids)
    targets = [target, *(table.column(name, option("value_col")) for name in options.further_targets_over(remembered))]
    if len(set(targets)) < len(targets):
        raise CitycastError(
            f"{table.name}: {option('value_col')} names one column twice: {listing(table.names_of(targets))}."
        )
    given = remembered.input_col if options.input_col is None else options.input_col
    if given is None:
        inputs = [column for column in rest if column not in targets and is_numeric(table, column)]
    else:
        inputs = [table.column(name, "an input of the model") for name in given]
    return [*targets, *(column for column in inputs if column not in targets)]


def _target_column(table: Table, options: ReadOptions, remembered: ReadOptions, rest: list[int], ids: list[int]) -> int:
    if options.value_col:
        return table.column(options.value_col, option("value_col"))
    if remembered.value_col and (column := table.find(remembered.value_col)) is not None:
        return column
    usual = table.matching(_TARGET_NAMES)
    if remembered.value_col and not usual and not re.fullmatch(_TARGET_NAMES, plain(remembered.value_col)):
        return table.column(
            remembered.value_col, f"what the model forecasts; {option('value_col')} gives its name here"
        )
    if table.matching("x"):  # beside x, y is a coordinate
        usual = [column for column in usual if column not in table.matching("y")]
    if not (candidates := usual or roles.named_as_target(table, rest) or sorted(roles.bare_measures(table) & {*rest})):
        numeric = [column for column in rest if is_numeric(table, column)] or rest
        candidates = sorted({*numeric} - roles.asides(table)) or numeric
    if len(candidates) != 1:
        raise _which_target(table, candidates, rest, ids)
    return candidates[0]


def _which_target(table: Table, candidates: list[int], rest: list[int], ids: list[int]) -> CitycastError:
    places = _place_columns(table, ids)
    others = [column for column in rest if column not in candidates + places]
    wide = [option("wide", True), *(option("id_col", name) for name in table.names_of(ids))]
    wide += [option("skip_col", name) for name in table.names_of(others[:_MOST_NAMED])]
    return WhichColumnError(
        f"{table.name}: any of {listing(table.names_of(candidates))} may be the one to forecast. Name it, as in "
        f"{option('value_col', table.header[candidates[0]])}. If each is a sensor, pass {' '.join(wide)}"
        f"{' and so on' if others[_MOST_NAMED:] else ''}."
    )

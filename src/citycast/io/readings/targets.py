"""Several targets that each have files of their own, such as a wide table of speeds and one of flows."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import MONTH, continued, duration, show, steps_between
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, NoSuchColumnError, WhichColumnError, listing
from citycast.core.wording import option
from citycast.io.formats.files import File
from citycast.io.names import plain
from citycast.io.options import ReadOptions
from citycast.io.readings import ParsedReadings, Sources, read_readings
from citycast.io.tables import FilePath, one_or_many

type NamedSources = Sources | Mapping[str, Sources]
"""Readings, or the readings of each target by its name."""
type _Given[F] = F | FilePath | Array | File
type ReadingsIn[F] = _Given[F] | Sequence[_Given[F]] | Mapping[str, _Given[F] | Sequence[_Given[F]]]
"""The same, where any frames among them have this type."""


def read_targets(
    sources: NamedSources, options: ReadOptions, remembered: ReadOptions | None = None, last: pd.Timedelta | None = None
) -> ParsedReadings:
    """Read readings of any number of targets: from columns, from a mapping, or from files with the targets' names."""
    remembered = remembered or ReadOptions()
    options = _in_the_models_order(options, remembered)
    first = options.value_col or remembered.value_col
    names = [first, *options.further_targets_over(remembered)] if first else []
    by_name = (
        {str(name): one for name, one in sources.items()}
        if isinstance(sources, Mapping)
        else _named_files(sources, names)
    )
    if not by_name:
        return read_readings(() if isinstance(sources, Mapping) else sources, options, remembered, last)
    if names[1:] and by_name.keys() != set(names):
        raise CitycastError(f"The targets are {listing(names)}, but readings are given for {listing(by_name)}.")
    names = names if names[1:] else list(by_name)
    alone = {"value_col": None, "further_targets": (), "input_col": ()}
    options, remembered = options.model_copy(update=alone), remembered.model_copy(update=alone)
    if taken := [name for name in names if plain(name) in ("id", "time")]:
        raise CitycastError(f"A target cannot be called {taken[0]!r}, which is a column of every table.")
    each, channels = [_read_own(by_name[name], name, options, remembered) for name in names], tuple(names)
    layout = each[0].layout.model_copy(update={"value_col": channels[0], "further_targets": channels[1:]})
    return replace(each[0], readings=_side_by_side([one.readings for one in each], channels), layout=layout)


def _in_the_models_order(options: ReadOptions, remembered: ReadOptions) -> ReadOptions:
    """Put each name that is a model's target in that target's place. Other names rename the rest, in their order."""
    if not (options.value_col and remembered.value_col and remembered.further_targets):
        return options
    known, given = [remembered.value_col, *remembered.further_targets], [options.value_col, *options.further_targets]
    if len(given) != len(known):
        raise CitycastError(
            f"The model forecasts {listing(known)}, and no other targets. Give {option('value_col')} for each, or none."
        )
    same = [next((one for one in given if plain(one) == plain(name)), None) for name in known]
    others = (name for name in given if name not in same)
    first, *further = (name or next(others) for name in same)
    return options.model_copy(update={"value_col": first, "further_targets": tuple(further)})


def _read_own(sources: Sources, name: str, options: ReadOptions, remembered: ReadOptions) -> ParsedReadings:
    """One target's own files. If they have several columns of values, that of the target's name is meant."""
    named = options.model_copy(update={"value_col": name})
    try:
        found = read_readings(sources, options, remembered)
    except WhichColumnError:
        return read_readings(sources, named, remembered)
    if found.layout.value_col and plain(found.layout.value_col) != plain(name):
        with suppress(NoSuchColumnError):
            return read_readings(sources, named, remembered)
    return found


def _named_files(sources: Sources, names: Sequence[str]) -> dict[str, Any]:
    """Each name's files, if there are several names and every file is called by one of them, but for its ending."""
    found: dict[str, Any] = {}
    for source in one_or_many(sources) if names[1:] else ():
        stem = Path(source).name.partition(".")[0] if isinstance(source, str | os.PathLike) else ""
        if not (own := [name for name in names if plain(name) == plain(stem)]):
            return {}
        found.setdefault(own[0], []).append(source)
    return found if len(found) > 1 else {}


def _side_by_side(each: Sequence[Readings], names: tuple[str, ...]) -> Readings:
    """The targets as channels of one grid, which has the times and the sensors of any of them."""
    first = each[0]
    for name, one in zip(names, each, strict=True):
        if (one.times.tz is None) != (first.times.tz is None):
            raise CitycastError(f"Only one of {names[0]!r} and {name!r} has UTC offsets. Give {option('timezone')}.")
        if one.step != first.step or (one.step != MONTH and (one.times[0] - first.times[0]) % first.step):
            raise CitycastError(
                f"{name!r} is read every {duration(one.step)} from {show(one.times[0])}, and {names[0]!r} every "
                f"{duration(first.step)} from {show(first.times[0])}. The targets of one model need the same steps."
            )
        if set(one.ids).isdisjoint(first.ids) or one.times[0] > first.times[-1] or one.times[-1] < first.times[0]:
            raise CitycastError(f"{name!r} and {names[0]!r} have no sensor, or no time, in common.")
    ids = tuple(dict.fromkeys(sensor for one in each for sensor in one.ids))
    starts = [steps_between(first.times[0], one.times[0], first.step) for one in each]
    rows = max(start + len(one.times) for start, one in zip(starts, each, strict=True)) - min(starts)
    values, listed = spill.all_missing((rows, len(ids), len(each))), np.zeros(rows, bool)
    for channel, (start, one) in enumerate(zip(starts, each, strict=True)):
        span = slice(start - min(starts), start - min(starts) + len(one.times))
        listed[span] |= one.listed
        for block in spill.row_blocks(one.values):
            values[span][block, :, channel] = one[block].select(ids).values[..., 0]
    times = continued(first.times, first.step, -min(starts), rows + min(starts) - len(first.times))
    return replace(first, values=values, times=times, ids=ids, channels=names, listed=listed, targets=len(each))

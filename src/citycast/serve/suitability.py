"""Whether a model may serve the readings that a store holds."""

from typing import Any

import numpy as np
import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.core.notes import captured_warnings
from citycast.core.wording import option
from citycast.forecasting.new_readings import as_trained
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.stored_readings import StoredReadings

_SAME_UNIT_SUMMED, _SAME_UNIT_AVERAGED = 1.7, 1.3
"""Sizes within this factor are in one unit. The nearest units are 2 apart for counts, and 1.6 for speeds."""
_PLAINLY_ANOTHER_UNIT = 3.0
_COMPARED_DAYS, _COMPARED_STEPS = 14, 48


def facts_of(stored: StoredReadings) -> dict[str, Any]:
    """What a store remembers of the model that serves it, to judge the next one by."""
    first, *further = (one.preprocessor for one in stored.model.targets)
    return {
        "about": stored.timeline.description() | {"kind": first.target.kind},
        "target": first.target.name,
        "peaks": _peaks(first),
        "further_peaks": {one.target.name: _peaks(one) for one in further},
    }


def _peaks(preprocessor: Preprocessor) -> dict[str, float]:
    return dict(zip(preprocessor.ids, preprocessor.units.top.tolist(), strict=True))


def check_suits(stored: StoredReadings) -> None:
    """Refuse a model with another step, clock, kind or unit than the store's readings, or with none of its sensors."""
    if stored.store.oldest() is not None and (cause := _mismatch(stored)):
        raise CitycastError(
            f"The readings in {stored.store.path} {cause}. Serve this model with another {option('store')}."
        )


def _mismatch(stored: StoredReadings) -> str | None:
    store, preprocessor, facts = stored.store, stored.model.preprocessor, facts_of(stored)
    about = store.fact("about")
    for key, value in facts["about"].items():
        # The other kinds are near neighbours of these two, and the same readings may be taken for either.
        if about[key] != value and (key != "kind" or {about[key], value} == {"speed", "count"}):
            return f"have the {key} {about[key]}, but this model takes {value}"
    if not set(store.ids) & set(preprocessor.ids):
        return f"are of {listing(store.ids, 3)}, none of which is among this model's {listing(preprocessor.ids, 3)}"
    model, earlier = stored.model, store.fact("target")
    if earlier != (name := facts["target"]) and (earlier in model.channels or name in store.channels):
        return f"have {earlier!r} as their first target, but this model has {name!r}"
    before = [store.fact("peaks"), *map((store.fact("further_peaks") or {}).get, model.target_names[1:])]
    for index, (target, peaks) in enumerate(zip(model.targets, before, strict=True)):
        # A model with the earlier one's peaks is in its unit, however odd the latest readings are.
        change = (pd.Series(_peaks(target.preprocessor)) / pd.Series(peaks, dtype=float)).median()
        factor = _SAME_UNIT_SUMMED if target.preprocessor.target.summed else _SAME_UNIT_AVERAGED
        if _within(change, factor):
            continue
        if doubt := _unit_doubt(stored, index, _PLAINLY_ANOTHER_UNIT if np.isnan(change) else factor):
            return f"for {model.target_names[index]!r} {doubt}" if model.targets[1:] else doubt
    return None


def _unit_doubt(stored: StoredReadings, target: int, factor: float) -> str | None:
    model, preprocessor = stored.model, stored.model.targets[target].preprocessor
    span = max(_COMPARED_DAYS * DAY_SECONDS, _COMPARED_STEPS * int(model.step.total_seconds()))
    try:
        with captured_warnings():
            recent = as_trained(model, stored.up_to(stored.usual_cutoff(stored.front()).second, span)).by_target()[
                target
            ]
    except CitycastError:  # too few readings to judge by
        return None
    values, slots = recent.values[..., 0], preprocessor.slots(recent)
    read = pd.DataFrame(np.where((values == 0) & preprocessor.rules.zeros_missing, np.nan, values))
    if preprocessor.rules.signed:  # means may be near 0
        ratio = (read.quantile(0.99) / preprocessor.units.top).median()
    else:
        ratio = (read.mean() / pd.DataFrame(preprocessor.usual(slots)).where(read.notna()).mean()).median()
    if ratio > 0 and not _within(ratio, factor):
        return f"are about {ratio:.2g} times what this model's sensors usually read, so they seem to be in another unit"
    return preprocessor.unit_doubt(values, slots, recent.step)


def _within(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor

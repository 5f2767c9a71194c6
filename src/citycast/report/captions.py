"""What the pages call a model and its targets."""

from citycast.core.clock import duration
from citycast.core.errors import counted
from citycast.decisions.lengths import likely_speed_unit
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.preprocessor import Preprocessor

_SAYING_NOTHING = ("value", "y")
_WHOLE_UNITS = {"1 min": "minute", "1 h": "hour", "1 d": "day", "7 d": "week", "1 mo": "month"}


def place_noun(model: TrainedModel) -> str:
    """What each of its places is."""
    return "region" if model.outlines else "sensor"


def noun_of(model: TrainedModel, preprocessor: Preprocessor) -> str:
    """What a target's reading is called."""
    target = preprocessor.target
    is_named = model.targets[1:] or (target.kind != "speed" and target.name not in _SAYING_NOTHING)
    return target.name if is_named else "demand" if model.outlines and target.kind == "count" else target.noun


def unit_of(model: TrainedModel, preprocessor: Preprocessor) -> str:
    """The unit that the user named, or else one that leaves no doubt. Otherwise it is empty."""
    target = preprocessor.target
    if target.unit:
        return target.unit
    if target.summed:
        return f"per {_WHOLE_UNITS.get(step := duration(model.step), step)}"
    return (target.kind == "speed" and likely_speed_unit(preprocessor, model.locations)) or ""


def title_of(model: TrainedModel) -> str:
    """The user's, or else what is forecast where."""
    what = " and ".join(noun_of(model, one.preprocessor) for one in model.targets)
    where = f"{'in' if model.outlines else 'at'} {counted(len(model.preprocessor.ids), place_noun(model))}"
    return model.settings.task.title or f"{what[:1].upper()}{what[1:]} {where}"

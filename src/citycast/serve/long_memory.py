"""The store's older readings as a model's history, so that each forecast need read only the last days."""

import pandas as pd

from citycast.core.errors import CitycastError
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import as_trained
from citycast.preprocessing.history import MOST_VALUES
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.store import END
from citycast.serve.stored_readings import StoredReadings
from citycast.serve.turns import Turns


class LongMemory:
    """It reads them once a day, and again when one of them changes."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._end, self._is_sound = turns, -END, False
        self._model: TrainedModel | None = None

    def changed_from(self, second: int) -> None:
        """Say that the store's readings changed, from this time on."""
        if second < self._end:
            self._is_sound = False

    def model_at(self, stored: StoredReadings, second: int) -> TrainedModel:
        """The model, having read all that the store gained between the end of its own history and this time."""
        model, end = (
            stored.model,
            (second // DAY_SECONDS + 2) * DAY_SECONDS + 2 * int(stored.model.step.total_seconds()),
        )
        if not model.history:
            return model
        is_kept = self._is_sound and end == self._end
        if not (is_kept and self._model and self._model.preprocessor.ids == model.preprocessor.ids):
            self._end, self._is_sound, self._model = end, True, None  # readings may change while it is made
            self._model = _having_read(stored, end, self._turns)
        return self._model


def _having_read(stored: StoredReadings, end: int, turns: Turns) -> TrainedModel:
    model, timeline = stored.model, stored.timeline
    assert model.history
    known = int(timeline.seconds(pd.DatetimeIndex([model.history.last]))[0])
    if (last := stored.newest_before(end)) is None or last <= known:
        return model
    most = min(
        model.memory * int(model.step.total_seconds()), MOST_VALUES // len(model.preprocessor.ids) * timeline.step
    )
    try:
        readings = stored.up_to(last, min(last - known - timeline.step, most))
        with turns.aside():
            return model.having_read(as_trained(model, readings), brought_forward=True)
    except CitycastError:  # less than one of the model's steps
        return model

"""Filled readings, with no model file."""

from typing import Any

import pandas as pd
import torch

from citycast.api.frames import Form
from citycast.api.pretrained import loaded
from citycast.core.settings import build, lists_settings
from citycast.features.windows import Windows
from citycast.filling.settings import FillSettings
from citycast.filling.table import filled_table
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.groups import Members, read_groups
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import ReadingsIn
from citycast.training.preparation import after_all, prepare


@lists_settings(FillSettings, ReadOptions)
def fill[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F], *, groups: Members | None = None, events: Source | None = None, **settings: Any
) -> F:
    """A complete table from one with gaps and faults: ``id, time, value, filled, q0.1, q0.9``.

    With ``per``, ``aadt`` or ``groups`` it has totals, and ``filled`` is a share. Zeros in declared ``events`` are
    kept. It also takes ``kind``, ``zeros``, ``resample`` and ``holidays``, as ``fit`` does.
    """
    own = build(FillSettings, {key: settings.pop(key) for key in FillSettings.model_fields if key in settings})
    named = None if groups is None else read_groups(groups)
    city, resolved = loaded("fill", readings, None, settings.pop("locations", None), events, None, settings)
    data = prepare(city, resolved, after_all(city.readings), torch.device("cpu"), trains=False, keeps_dead=True)
    each = zip(data.windows, city.readings.by_target(), strict=True)
    windows = [Windows(one.preprocessor, one.encoder, given, schedule=one.preprocessor.schedule) for one, given in each]
    return Form.of(readings, city.layout, settings | {"groups": groups})(filled_table(windows, own, named))

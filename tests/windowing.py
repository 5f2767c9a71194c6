"""Windows of a table, without a model."""

import numpy as np
import pandas as pd

from citycast.features.windows import Windows
from citycast.models.frames import FrameEncoder
from citycast.preprocessing.kind import infer_kind
from citycast.preprocessing.learning import Preprocessing, fit_preprocessors
from samples import read

STEP = pd.Timedelta("30min")
FRAMES = FrameEncoder(STEP, lags=(3, 2, 1, 0), steps=(1, 2))


def fit_preprocessor(readings, rows, kind, **settings):
    return fit_preprocessors(readings, rows, [Preprocessing(kind, **settings)])[0]


def windows_of(table, encoder=FRAMES, **settings):
    readings = read(table)
    preprocessor, _ = fit_preprocessor(readings, 8 * 48, **{"kind": infer_kind(readings[: 8 * 48])[0]} | settings)
    return Windows(preprocessor, encoder, readings)


def unusable(table, **settings):
    return [tuple(cell) for cell in np.argwhere(~windows_of(table, **settings).usable).tolist()]

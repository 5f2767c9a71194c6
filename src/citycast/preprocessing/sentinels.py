"""The codes that feeds write in place of a reading."""

import numpy as np

from citycast.core.data import Array

SENTINELS = np.array(
    [255, 999, 999.9, 4095, 8888, 9998, 9999, 32767, 32768, 65534, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1],
    np.float32,
)
INPUT_SENTINELS = np.r_[SENTINELS, -SENTINELS, np.array([-1, -99], np.float32)]
"""The codes in further inputs, which may be negative."""


def ordinary(values: Array) -> Array:
    """The values, with NaN for all that may be a fault by its size alone: zero, negative or a sentinel."""
    plain, large = np.where(values > 0, values, np.nan), values >= SENTINELS[0]
    plain[large] = np.where(np.isin(own := values[large], SENTINELS) | np.isinf(own), np.nan, own)
    return plain

"""Which sensors the service has no usable reading of just now."""

import numpy as np

from citycast.core.data import Array
from citycast.decisions.record import Record
from citycast.features.windows import Windows
from citycast.serve.service import Service

_STEPS = 2


def dark_sensors(service: Service, windows: Windows) -> Array:
    """Those with none at the last two steps, unless they never have one at this time of day.

    When most sensors fall silent the cutoff waits for them, so the steps that others have sent after it count too.
    """
    rows = np.arange(len(windows.listed))[-_STEPS:]
    with service.turns.aside():
        unread = ~windows.usable[rows].any(axis=0) & ~Record.of(windows).never_read(rows).any(axis=0)
    return unread | service.stored.left_behind(windows.preprocessor.ids, _STEPS)

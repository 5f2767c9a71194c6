"""How much citycast takes into memory. The limits are listed in docs/readings.md."""

import math
from contextvars import ContextVar

from citycast.core.errors import CitycastError
from citycast.core.wording import option

MOST_VALUES, _MOST_ON_DISK = 2_000_000_000, 20_000_000_000
MOST_SENSORS = 1_000_000
_MOST_CELLS_A_READING = 20
_CELLS_ALWAYS_ALLOWED = 5_000_000

most_values: ContextVar[int] = ContextVar("most_values", default=MOST_VALUES)
"""The service lowers this for its requests."""


def is_nearly_empty(filled: float, cells: float) -> bool:
    """Whether a grid is too large to be made for the few of its cells that would be filled."""
    return cells > max(_CELLS_ALWAYS_ALLOWED, _MOST_CELLS_A_READING * filled)


def check_values(name: str, *shape: int, spills: bool = False) -> None:
    """Refuse an array of this shape before it is made. One that ``spills`` to the disk may be larger."""
    most = _MOST_ON_DISK if spills and most_values.get() == MOST_VALUES else most_values.get()
    if math.prod(shape) > most:
        raise CitycastError(
            f"{name}: {' by '.join(f'{size:,}' for size in shape)} is past the limit of {most:,} values. "
            f"Check that {option('id_col')} names the sensors, or use a shorter span."
        )

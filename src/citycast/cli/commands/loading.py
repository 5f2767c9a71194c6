"""Loading the heavy libraries and a model, quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citycast.core.allocator import keep_freed_memory

if TYPE_CHECKING:
    from citycast.api.forecaster import Forecaster


@contextmanager
def loading() -> Iterator[None]:
    """For importing the heavy libraries, in a process that only forecasts."""
    gc.disable()  # they make no garbage as they load, and looking for it is a tenth of a forecast's time
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    keep_freed_memory()


def load_forecaster(path: Path, options: dict[str, Any]) -> Forecaster:
    """Read a model file onto the device that the options name, which is taken out of them."""
    with loading():
        from citycast.api.forecaster import Forecaster
    return Forecaster.load(path, options.pop("device", "auto"))

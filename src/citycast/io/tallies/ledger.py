"""What a demand folder keeps beside its counts, so that folders add up to one count of all their trips."""

import io
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.io.formats.files import File

LEDGER = "ledger.npz"


@dataclass(frozen=True)
class Ledger:
    """What a demand folder's tables leave out of its trips.

    Times are in seconds since 1970: in UTC if the folder's stamps have offsets, and else on the wall clock.
    ``end`` is 0 for pickups and 1 for drop-offs, ``start`` is an interval's, and ``region`` is a position in ``ids``.
    """

    ids: Array
    written: Array
    """The starts of the intervals that the folder's tables were written with."""
    bounds: Array
    """The times that the user cut the series at; infinite where there is none."""
    slots: pd.DataFrame
    """The slots of each source of trips, up to the later bound."""
    rest: pd.DataFrame
    """The counts that the tables lack, as their time is not covered: ``end``, ``start``, ``region`` and ``trips``."""
    latest: pd.DataFrame
    """Each stop from the last written interval on: ``end``, ``start``, ``region``, and the time of its ``pickup``."""
    fingerprints: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    """One for each of the latest trips. A ledger of format 2 has none."""
    forgotten_until: Array = field(default_factory=lambda: np.array(np.inf))
    """The time up to which some trips have no fingerprint."""

    def to_bytes(self) -> bytes:
        """A NumPy archive with an array for each field."""
        arrays: dict[str, Any] = {
            name: value.to_records(index=False) if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
        }
        np.savez(buffer := io.BytesIO(), **arrays)
        return buffer.getvalue()

    @classmethod
    def read(cls, file: File) -> Self:
        """Read a ledger from a NumPy archive that has an array for each field."""
        with file.open(KeyError, TypeError, seekable=True) as stream, np.load(stream) as archive:
            arrays = {one.name: archive[one.name] for one in fields(cls) if one.name in archive}
            values: dict[str, Any] = {
                name: pd.DataFrame(array) if array.dtype.names else array for name, array in arrays.items()
            }
            return cls(**values)

    def within_bounds(self, starts: Array, step: int) -> Array:
        """Which intervals lie wholly between the bounds."""
        return (starts >= self.bounds[0]) & (starts + step <= self.bounds[1])

"""The trips between places, as demand folders keep them."""

from collections.abc import Sequence

import pandas as pd

from citycast.core.data import Flows
from citycast.io.bundles import Tallied
from citycast.io.formats.files import File

FLOWS = "flows.parquet"
COLUMNS = ["time", "origin", "destination", "trips"]


def read_flows(file: File) -> pd.DataFrame:
    """A folder's table of flows, with its ids as categories."""
    import pyarrow.parquet

    with file.open(KeyError, seekable=True) as stream:
        table = pyarrow.parquet.read_table(stream, columns=COLUMNS, read_dictionary=COLUMNS[1:3])
    flows: pd.DataFrame = table.to_pandas()
    return flows


def flows_of(tallies: Sequence[Tallied | None]) -> Flows | None:
    """The way to read the flows of those demand folders that have any. They are large, and seldom needed."""
    named = [(one.ledger, one.manifest.flows) for one in tallies if one and one.ledger]
    files = [file for ledger, name in named if name and (file := ledger.beside(name))]
    return (lambda: list(map(read_flows, files))) if files else None

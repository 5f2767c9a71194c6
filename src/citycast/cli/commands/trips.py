"""The command that counts trips."""

from pathlib import Path
from typing import Annotated, Any

import typer

from citycast.core.notes import note


def demand(
    trips: Annotated[
        list[str], typer.Argument(metavar="TRIPS...", help="CSV, zip, gzip or Parquet files, or folders.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write, or with --append to add to.")],
    *,
    options: dict[str, Any],
) -> None:
    """Count trips by region and interval, into a folder that fit takes."""
    from citycast.datasets.demand.counting import count_trips

    print(count_trips(trips, out, **options))
    note(f"Wrote {out}.")

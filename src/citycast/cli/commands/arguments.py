"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file that fit wrote.")]
_READINGS = "Text, Excel, Parquet, HDF5 or NumPy files, or folders or zips of them. Or TARGET=FILE for each target."
ReadingFiles = Annotated[list[Path], typer.Argument(metavar="READINGS...", help=_READINGS)]
OptionalReadings = Annotated[list[Path] | None, typer.Argument(metavar="[READINGS]...", help=_READINGS)]
TableFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .csv.gz or .parquet file. Default: CSV on standard output."),
]
From = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="The first cutoff. Default: the first that the model has not seen."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")]

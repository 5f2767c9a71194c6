"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file that fit wrote.")]
_READINGS = (
    "Text, Excel, JSON, Parquet, HDF5, NumPy or MATLAB files, or folders or zips of them; or a database, such as "
    "sqlite:///FILE or postgresql://USER@HOST/NAME. Or TARGET=FILE for each target."
)
ReadingFiles = Annotated[list[str], typer.Argument(metavar="READINGS...", help=_READINGS)]
OptionalReadings = Annotated[list[str] | None, typer.Argument(metavar="[READINGS]...", help=_READINGS)]
TableFile = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A .csv, .csv.gz, .parquet, .xlsx, .json, .jsonl, .geojson or .gpkg file; or a table of a database, as "
        "URL::TABLE or FILE.sqlite::TABLE. Default: CSV on standard output.",
    ),
]
From = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="The first cutoff. Default: the first that the model has not seen."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")]

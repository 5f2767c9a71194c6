"""The commands that write a table of forecasts, episodes or filled readings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from citycast.cli.commands.arguments import From, ModelFile, ReadingFiles, TableFile
from citycast.cli.commands.loading import load_forecaster, loading
from citycast.cli.files import by_target, check_table_file, input_files, write_out


def forecast(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading at once, with no fit, from a day of readings up."""
    check_table_file(out, input_files(readings, options))
    with loading():
        from citycast.api import pretrained
    write_out([pretrained.forecast(by_target(readings), **options)], out)


def predict(model: ModelFile, readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading."""
    check_table_file(out, input_files([model, *readings], options))
    write_out([load_forecaster(model, options).predict(by_target(readings), **options)], out)


def backtest(
    model: ModelFile,
    readings: ReadingFiles,
    first: From = None,
    out: TableFile = None,
    *,
    options: dict[str, Any],
) -> None:
    """Forecast from every cutoff, beside the actual values."""
    check_table_file(out, input_files([model, *readings], options))
    write_out(load_forecaster(model, options).backtest_chunks(by_target(readings), first, **options), out)


def anomalies(
    files: Annotated[
        list[str], typer.Argument(metavar="[MODEL] READINGS...", help="Perhaps a model file, and then the readings.")
    ],
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Leave out episodes that ended before this.")
    ] = None,
    out: TableFile = None,
    *,
    options: dict[str, Any],
) -> None:
    """List the episodes in which traffic was not as usual, or a sensor was at fault."""
    from citycast.io.tensor_file import may_be_model

    check_table_file(out, input_files(files, options))
    if files[1:] and may_be_model(Path(files[0])):
        write_out([load_forecaster(Path(files[0]), options).anomalies(by_target(files[1:]), first, **options)], out)
        return
    from citycast.api import watching

    write_out([watching.anomalies(by_target(files), first, **options)], out)


def fill(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Fill the gaps and faults in readings, and perhaps total them. It needs no model."""
    check_table_file(out, input_files(readings, options))
    with loading():
        from citycast.api import filling
    write_out([filling.fill(by_target(readings), **options)], out)

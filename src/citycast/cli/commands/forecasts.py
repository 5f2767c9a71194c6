"""The commands that write a table of forecasts, episodes or filled readings."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from citycast.cli.commands.arguments import From, ModelFile, ReadingFiles, TableFile
from citycast.cli.commands.loading import load_forecaster, loading
from citycast.cli.files import TableOut
from citycast.core.notes import captured_warnings


def forecast(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading at once, with no fit, from a day of readings up."""
    table = TableOut(out, "forecast", readings, options)
    with loading():
        from citycast.api import pretrained
    table.write([pretrained.forecast(table.readings(readings), **options)])


def predict(model: ModelFile, readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading."""
    table = TableOut(out, "forecast", [model, *readings], options)
    forecaster = load_forecaster(model, options)
    table.take_locations(options)
    table.write([forecaster.predict(table.readings(readings, forecaster), **options)])


def backtest(
    model: ModelFile,
    readings: ReadingFiles,
    first: From = None,
    out: TableFile = None,
    *,
    options: dict[str, Any],
) -> None:
    """Forecast from every cutoff, beside the actual values."""
    table = TableOut(out, "backtest", [model, *readings], options)
    forecaster = load_forecaster(model, options)
    from citycast.api.backtesting import backtest_tables
    from citycast.training.distributed import join_process_group

    processes = join_process_group(forecaster.fitted.device)
    if "folds" not in options:
        table.take_locations(options)
    with nullcontext() if processes.leads else captured_warnings():
        sources = table.readings(readings, forecaster)
        tables = processes.in_turn(backtest_tables(forecaster.fitted, sources, first, options, table.expect, processes))
        if processes.leads:
            table.write(tables)
        else:
            next(tables, None)  # which hands its share to the leader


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

    table = TableOut(out, "anomalies", files, options)
    if files[1:] and may_be_model(Path(files[0])):
        forecaster = load_forecaster(Path(files[0]), options)
        table.take_locations(options)
        table.write([forecaster.anomalies(table.readings(files[1:], forecaster), first, **options)])
        return
    from citycast.api import watching

    table.write([watching.anomalies(table.readings(files), first, **options)])


def fill(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Fill the gaps and faults in readings, and perhaps total them. It needs no model."""
    table = TableOut(out, "filled", readings, options)
    with loading():
        from citycast.api import filling
    table.write([filling.fill(table.readings(readings), **options)])

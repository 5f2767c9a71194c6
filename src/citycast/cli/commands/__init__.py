"""The commands: parse, call, present. Each imports what it needs, so that ``--help`` is quick."""

from typing import Annotated

import typer

from citycast.cli.commands.data import demo, fetch, graph, inspect
from citycast.cli.commands.forecasts import anomalies, backtest, fill, forecast, predict
from citycast.cli.commands.models import export, fit
from citycast.cli.commands.scores import compare, evaluate, report
from citycast.cli.commands.serving import serve
from citycast.cli.commands.trips import demand
from citycast.core.notes import quiet


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"citycast {version('citycast')}")
        raise typer.Exit


def citycast(
    silent: Annotated[bool, typer.Option("--quiet", "-q", help="Print no notes or progress; only warnings.")] = False,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Forecast a city on a graph. Start with `citycast demo`."""
    quiet(silent)


COMMANDS = (
    demo,
    forecast,
    fetch,
    inspect,
    graph,
    demand,
    fit,
    predict,
    backtest,
    evaluate,
    anomalies,
    fill,
    compare,
    report,
    serve,
    export,
)

"""The commands that get, make and look at data."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from citycast.cli.commands.arguments import OptionalReadings, TableFile
from citycast.cli.files import TableOut
from citycast.core.notes import note


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the demo's files.")] = Path("citycast-demo"),
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Train for this many epochs.")] = None,
) -> None:
    """Simulate a small freeway network, train on it and forecast."""
    from citycast.cli.demo import run_demo

    print(run_demo(out, epochs))


def fetch(
    name: Annotated[str | None, typer.Argument(help="The set to fetch. Without one, list them.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to make. Default: the set's name.")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", envvar="CITYCAST_MIRROR", help="Download the same paths from here.")
    ] = None,
) -> None:
    """List the public data sets, or download one into a folder that fit takes."""
    from citycast.datasets import public

    if name is None:
        print(public.catalogue())
        return
    folder = public.fetch(name, out, mirror=mirror)
    note(f"Wrote {folder}. Next: citycast fit {shlex.quote(str(folder))} --out {name}.citycast")


def inspect(
    readings: OptionalReadings = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the tidy table id,time,value.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Show what is read from your files and how, and what is wrong with the sensors or the graph."""
    from citycast.api import inspection

    table = TableOut(out, "tidy", readings or [], options)
    found = inspection.inspect(table.readings(readings or []), **options)
    if out:
        table.write(found.chunks())
    print(json.dumps(found.summary, indent=2) if as_json else found)


def graph(
    readings: OptionalReadings = None,
    out: TableFile = None,
    distances: Annotated[bool, typer.Option("--distances", help="Write every pair's distance, not weights.")] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Write a graph as source,target,weight: from a file, coordinates, an OpenStreetMap extract or readings."""
    from citycast.api.graphing import edge_list

    table = TableOut(out, "edges", readings or [], options)
    table.write([edge_list(table.readings(readings or []), distances=distances, **options)])

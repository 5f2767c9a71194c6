"""The commands: parse, call, present. Each imports what it needs, so that ``--help`` is quick."""

import gc
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from citycast.cli.files import by_target, check_table_file, input_files, write_out
from citycast.core.notes import note, quiet, warn

if TYPE_CHECKING:
    from citycast.api.forecaster import Forecaster
    from citycast.forecasting.evaluation.result import Evaluation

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
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the tidy table id,time,value.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Show what is read from your files and how, and what is wrong with the sensors or the graph."""
    from citycast.api import inspection

    check_table_file(out, input_files(readings or [], options))
    found = inspection.inspect(by_target(readings or []), **options)
    if out:
        write_out(found.chunks(), out)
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

    check_table_file(out, input_files(readings or [], options))
    write_out([edge_list(by_target(readings or []), distances=distances, **options)], out)


def demand(
    trips: Annotated[
        list[Path], typer.Argument(metavar="TRIPS...", help="CSV, zip, gzip or Parquet files, or folders.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    *,
    options: dict[str, Any],
) -> None:
    """Count trips by region and interval, into a folder that fit takes."""
    from citycast.datasets.demand.counting import count_trips

    print(count_trips(trips, out, **options))
    note(f"Wrote {out}.")


def forecast(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading at once, with no fit, from a day of readings up."""
    check_table_file(out, input_files(readings, options))
    with _loading():
        from citycast.api import pretrained
    write_out([pretrained.forecast(by_target(readings), **options)], out)


def fit(
    readings: ReadingFiles,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Train a model, and score it on unseen data beside the baselines."""
    from citycast.api.forecaster import Forecaster
    from citycast.io.atomic import check_writable
    from citycast.io.tensor_file import check_model_name
    from citycast.training.fitting import Interrupted

    check_writable(out, input_files(readings, options))
    check_model_name(out)
    files = {
        name: options.pop(name)
        for name in ("graph", "locations", "basemap", "covariates", "events", "start_from", "resume")
        if name in options
    }
    if "start_from" in files:  # the earlier model says which settings there are
        files["start_from"] = Forecaster.load(files["start_from"], "cpu")
        options.setdefault("model", files["start_from"].settings.task.model)
    forecaster = Forecaster(**options)
    try:
        forecaster.fit(by_target(readings), checkpoint=out.with_name(f"{out.name}.checkpoint"), **files)
    except Interrupted:
        out = out.with_stem(f"{out.stem}.interrupted") if out.exists() else out  # a whole model is worth more
        forecaster.save(out)
        if forecaster.leads:
            warn(f"Interrupted. {out} has the best model so far. To go on, repeat the command with --resume.")
        raise typer.Exit(130) from None
    forecaster.save(out)
    if forecaster.leads and (result := forecaster.test_result or forecaster.validation_result):
        note(f"Wrote {out}.\n")
        _print_scores(result, as_json)
    elif forecaster.leads:
        note(f"Wrote {out}.")


def predict(model: ModelFile, readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Forecast the steps after the last reading."""
    check_table_file(out, input_files([model, *readings], options))
    write_out([_load(model, options).predict(by_target(readings), **options)], out)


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
    write_out(_load(model, options).backtest_chunks(by_target(readings), first, **options), out)


def evaluate(
    model: ModelFile,
    readings: ReadingFiles,
    first: From = None,
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Score a model beside the baselines."""
    _print_scores(_load(model, options).evaluation(by_target(readings), first, **options), as_json)


def anomalies(
    files: Annotated[
        list[Path], typer.Argument(metavar="[MODEL] READINGS...", help="Perhaps a model file, and then the readings.")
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
    if files[1:] and may_be_model(files[0]):
        write_out([_load(files[0], options).anomalies(by_target(files[1:]), first, **options)], out)
        return
    from citycast.api import watching

    write_out([watching.anomalies(by_target(files), first, **options)], out)


def fill(readings: ReadingFiles, out: TableFile = None, *, options: dict[str, Any]) -> None:
    """Fill the gaps and faults in readings, and perhaps total them. It needs no model."""
    check_table_file(out, input_files(readings, options))
    with _loading():
        from citycast.api import filling
    write_out([filling.fill(by_target(readings), **options)], out)


def compare(
    readings: ReadingFiles,
    models: Annotated[
        str,
        typer.Option(metavar="A,B,C", help="Models, each perhaps with a preset: citynet,stgcn:light,lightgbm,chronos."),
    ],
    seeds: Annotated[int, typer.Option(metavar="N", help="Train each this many times, and show the spread.")] = 1,
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Train several models on one split, and rank them with the baselines."""
    from citycast.api.comparison import leaderboard

    _print_scores(leaderboard(by_target(readings), models, seeds=seeds, **options), as_json)


def report(
    model: ModelFile,
    readings: ReadingFiles,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The report to write.")],
    first: From = None,
    *,
    options: dict[str, Any],
) -> None:
    """Write one HTML file with the verdict, a map, the errors and the data's quality."""
    from citycast.io.atomic import check_writable

    check_writable(out, input_files([model, *readings], options))
    result = _load(model, options).report(by_target(readings), out, first, **options)
    note(f"Wrote {out}.")
    print(result.verdicts)


def serve(model: ModelFile, *, options: dict[str, Any]) -> None:
    """Run a live forecast service, with a store for readings and a page with a map."""
    from citycast.core.devices import keep_freed_memory
    from citycast.serve import serve

    keep_freed_memory()
    serve(model, token=os.environ.get("CITYCAST_TOKEN") or None, **options)


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    *,
    options: dict[str, Any],
) -> None:
    """Write a model as ONNX, scaling included, and print the description of its inputs and outputs."""
    from citycast.io.atomic import check_writable

    check_writable(out, [model])
    print(json.dumps(_load(model, {"device": "cpu"}).export(out, **options), indent=2))
    note(f"Wrote {out}.")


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


@contextmanager
def _loading() -> Iterator[None]:
    """For importing the heavy libraries, in a process that only forecasts."""
    gc.disable()  # they make no garbage as they load, and looking for it is a tenth of a forecast's time
    try:
        yield
        from citycast.core.devices import keep_freed_memory
    finally:
        gc.freeze()
        gc.enable()
    keep_freed_memory()


def _load(path: Path, options: dict[str, Any]) -> Forecaster:
    with _loading():
        from citycast.api.forecaster import Forecaster
    return Forecaster.load(path, options.pop("device", "auto"))


def _print_scores(result: Evaluation, as_json: bool) -> None:
    print(json.dumps(result.to_json(), indent=2) if as_json else result)

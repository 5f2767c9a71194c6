"""The commands that score forecasts."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from citycast.cli.commands.arguments import From, Json, ModelFile, ReadingFiles
from citycast.cli.commands.loading import load_forecaster
from citycast.cli.files import by_target, input_files
from citycast.core.errors import CitycastError
from citycast.core.notes import note

if TYPE_CHECKING:
    from citycast.forecasting.evaluation.result import Evaluation


def evaluate(
    files: Annotated[
        list[str],
        typer.Argument(metavar="[MODEL] READINGS...", help="A model file, unless --forecasts is given; then readings."),
    ],
    first: From = None,
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Score a model, or any table of forecasts, beside the baselines."""
    from citycast.io.tensor_file import may_be_model

    if "forecasts" not in options:
        if not files[1:]:
            raise CitycastError("Give a model file and then readings, or readings and --forecasts.")
        result = load_forecaster(Path(files[0]), options).evaluation(by_target(files[1:]), first, **options)
    elif files[1:] and may_be_model(Path(files[0])):
        raise CitycastError(f"--forecasts scores a table, and needs no model. Leave out {files[0]}.")
    else:
        from citycast.api.scoring import table_evaluation

        result = table_evaluation(by_target(files), first, options.pop("forecasts"), options)
    print_scores(result, as_json)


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

    print_scores(leaderboard(by_target(readings), models, seeds=seeds, **options), as_json)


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
    result = load_forecaster(model, options).report(by_target(readings), out, first, **options)
    note(f"Wrote {out}.")
    print(result.verdicts)


def print_scores(result: Evaluation, as_json: bool) -> None:
    """Print an evaluation as tables, or as JSON."""
    print(json.dumps(result.to_json(), indent=2) if as_json else result)

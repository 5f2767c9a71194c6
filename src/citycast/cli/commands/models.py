"""The commands that write a model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from citycast.cli.commands.arguments import Json, ModelFile, ReadingFiles
from citycast.cli.commands.loading import load_forecaster
from citycast.cli.commands.scores import print_scores
from citycast.cli.files import by_target, input_files
from citycast.core.notes import note, warn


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
        print_scores(result, as_json)
    elif forecaster.leads:
        note(f"Wrote {out}.")


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    *,
    options: dict[str, Any],
) -> None:
    """Write a model as ONNX, scaling included, and print the description of its inputs and outputs."""
    from citycast.io.atomic import check_writable

    check_writable(out, [model])
    print(json.dumps(load_forecaster(model, {"device": "cpu"}).export(out, **options), indent=2))
    note(f"Wrote {out}.")

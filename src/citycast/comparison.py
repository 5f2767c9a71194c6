"""Several models on one split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from citycast.baselines import NAMES
from citycast.errors import CitycastError
from citycast.evaluation.result import Evaluation
from citycast.fitting import fit, load_dataset, task_of
from citycast.forecasts import score
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.names import plain
from citycast.io.readings import Sources
from citycast.io.tables import FilePath
from citycast.notes import note
from citycast.settings import Settings, gather


def compare(readings: Sources, models: str | Sequence[str], **options: Any) -> pd.DataFrame:
    """Fit each of ``models``, such as ``["stgcn", "stgcn:light"]``, and score all beside the baselines.

    The options are those of ``Forecaster`` and its ``fit``; the table is that of ``Forecaster.evaluate``.
    """
    return leaderboard(readings, models, **options).to_frame()


def leaderboard(
    readings: Sources,
    models: str | Sequence[str],
    *,
    graph: "GraphSource | Sequence[GraphSource] | None" = None,
    locations: Source | None = None,
    config: FilePath | None = None,
    **settings: Any,
) -> Evaluation:
    """As ``compare``, as an object. Every model's settings are checked before any is trained."""
    given = with_folder_settings(readings, gather(config, settings))
    names = [name.strip() for name in (models.split(",") if isinstance(models, str) else models)]
    trained = [name for name in names if name and plain(name) not in map(plain, NAMES)]
    if not trained:
        raise CitycastError("--models names no model, as in --models stgcn,stgcn:light. Baselines are always scored.")
    entries = {one.task.label: one for one in Settings.resolve_each(trained, given)}
    dataset = load_dataset(readings, graph, locations, next(iter(entries.values())))
    if dataset.geography.links and any(
        one.network.needs(one.task.at(dataset.readings.step)).most_graphs > 1 for one in entries.values()
    ):
        dataset = replace(dataset, geography=replace(dataset.geography, given=False))  # the others take the first graph
    for one in entries.values():
        task_of(dataset, one)
    fitted = []
    for label, one in entries.items():
        note(f"\nFitting {label}.")
        fitted.append(fit(dataset, one))
    return score(fitted, dataset.readings)

"""Several models on one split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Unpack

import pandas as pd

from citycast.api.frames import Form
from citycast.core.devices import choose_device
from citycast.core.errors import CitycastError, unknown
from citycast.core.keywords import FitKeywords
from citycast.core.notes import note
from citycast.core.settings import lists_settings
from citycast.core.wording import option
from citycast.datasets.settings import DataSettings
from citycast.forecasting.backtests import score, validation_part
from citycast.forecasting.baselines import is_baseline
from citycast.forecasting.chronos import Chronos, is_chronos
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_sensors import counting_sensors, including
from citycast.forecasting.settings import FIT_GROUPS, Settings, config_of, flatten, gather
from citycast.forecasting.task_settings import DEFAULT_MODEL
from citycast.graphs.settings import EdgeSettings
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.graphs import GraphSource
from citycast.io.names import plain
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources, ReadingsIn
from citycast.io.tables import FilePath
from citycast.models.user_module import MODULE, ModuleSource
from citycast.training.callbacks import Callback, TrainingReport
from citycast.training.fitting import Job, fit
from citycast.training.preparation import load_dataset, task_of

type Model = str | ModuleSource
type Models = str | Sequence[Model] | Mapping[str, Model | Mapping[str, Any]]
type _Listed = list[tuple[str | None, dict[str, Any]]]

_MOST_SEEDS = 100
_SHARED = {"horizon", "quantiles", "mape_threshold", "score", "refit"}.union(
    *(group.model_fields for group in (ReadOptions, EdgeSettings, DataSettings))
)
"""The settings that must be the same for all models, if their scores are to be compared."""


@lists_settings(*FIT_GROUPS)
def compare[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F],
    models: Models,
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    covariates: Sources | None = None,
    events: Source | None = None,
    config: FilePath | None = None,
    seeds: int = 1,
    callback: Callback | None = None,
    **settings: Unpack[FitKeywords],
) -> F:
    """Fit several models on one split, and score them beside the baselines in the table of ``Forecaster.evaluate``.

    ``models`` are names such as ``"stgcn:light"`` and ``"chronos"``, or modules. To name them, or to give each its
    own settings, pass a mapping such as ``{"mine": module, "wide": {"model": "lstm", "width": 128}}``. The other
    arguments are those of ``Forecaster`` and its ``fit``, and ``seeds`` for the mean of that many runs.
    """
    files: dict[str, Any] = {"graph": graph, "locations": locations, "covariates": covariates, "events": events}
    scores = leaderboard(readings, models, config=config, seeds=seeds, callback=callback, **files, **settings)
    return Form.of(readings, ReadOptions())(scores.to_frame())


def leaderboard(
    readings: NamedSources,
    models: Models,
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    covariates: Sources | None = None,
    events: Source | None = None,
    config: FilePath | None = None,
    seeds: int = 1,
    callback: Callback | None = None,
    **settings: Any,
) -> Evaluation:
    """Fit and score several models, giving an object. All settings are checked before any model is trained."""
    given = with_folder_settings(readings, gather(config, settings))
    if not 1 <= seeds <= _MOST_SEEDS:
        raise CitycastError(f"{option('seeds')} {seeds} is not from 1 to {_MOST_SEEDS}.")
    if given.get("refit"):
        raise CitycastError("compare keeps no model, so there is nothing to refit. Leave out that setting.")
    listed = _listed(models)
    ours = [one for one in listed if not is_chronos(one[1]["model"])]
    entries = _entries(ours or [(None, {"model": DEFAULT_MODEL})] if listed else [], given | {"refit": False})
    resolved = list(entries.values())
    rivals = _rivals([one for one in listed if is_chronos(one[1]["model"])], entries)
    city = load_dataset(readings, graph, locations, resolved[0], covariates, events=events)
    if city.geography.links and any(one.network.most_graphs > 1 for one in resolved):
        city = replace(city, geography=replace(city.geography, given=False))  # the others take the first graph
    for one in resolved:
        task_of(city, one)
    fitted: dict[str, list[TrainedModel]] = {label: [] for label in entries}
    for (label, one), run in product(entries.items(), range(seeds)):
        seed = one.training.seed + run
        note(f"\nFitting {label} with seed {seed}." if seeds > 1 else f"\nFitting {label}.")
        seeded = replace(one, training=one.training.model_copy(update={"seed": seed}))
        named = None if callback is None else partial(_renamed, callback, label)
        fitted[label].append(including(fit(city, seeded, Job(callback=named)), counting_sensors(city.readings)))
    if resolved[0].task.score == "validation":
        return score(
            fitted, validation_part(next(iter(fitted.values()))[0], city.readings), validation=True, rivals=rivals
        )
    return score(fitted, city.readings, rivals=rivals)


def _renamed(callback: Callback, label: str, report: TrainingReport) -> object:
    return callback(replace(report, model=label))


def _rivals(listed: _Listed, entries: Mapping[str, Settings]) -> dict[str, Chronos]:
    """Each Chronos model by its label, on the device of the others."""
    found, device = {}, choose_device(next(iter(entries.values())).training.device)
    for label, own in listed:
        if len(own) > 1:
            raise CitycastError(f"Chronos has no settings, so it cannot take {min(own.keys() - {'model'})!r}.")
        if is_baseline(label := label or own["model"]) or label in entries:
            raise _called_alike(label)
        found[label] = Chronos.load(own["model"], device)
    return found


def _called_alike(label: str) -> CitycastError:
    return CitycastError(f"Two methods are called {label!r}. Give the models as a mapping, with a name for each.")


def _entries(listed: _Listed, given: Mapping[str, Any]) -> dict[str, Settings]:
    """Each model's settings, by its label.

    A network's setting goes only to the models that have it, and one such as ``stgcn.blocks`` only to that model.
    """
    if not listed:
        raise CitycastError(
            f"{option('models')} names no model, as in {option('models', 'citynet,stgcn:light')}. Baselines are "
            "always scored."
        )
    names = [MODULE if callable(own["model"]) else str(own["model"]) for _, own in listed]
    keys = [set(config_of(name.partition(":")[0]).model_fields) for name in names]
    aimed = {key: key.rpartition(".") for key in given if "." in key}
    entries: dict[str, Settings] = {}
    unused = set(aimed)
    for (label, own), name, known in zip(listed, names, keys, strict=True):
        mine = {key for key, (whose, _, _) in aimed.items() if whose in (label, name, name.partition(":")[0])}
        own, unused = {aimed[key][2]: given[key] for key in sorted(mine)} | own, unused - mine
        if shared := sorted(_SHARED.intersection(own)):
            raise CitycastError(f"{shared[0]!r} must be the same for all models. Give it once, to compare itself.")
        others = set(aimed).union(*keys) - known
        settings = Settings.resolve({key: value for key, value in given.items() if key not in others} | own)
        label = label or settings.label
        if is_baseline(label) or (label in entries and (name == MODULE or entries[label] != settings)):
            raise _called_alike(label)
        entries[label] = settings
    if unused:
        raise unknown("model of a setting", aimed[min(unused)][0], entries)
    return entries


def _spelt(name: str) -> str:
    return "lightgbm" if plain(name) == "lightgbm" else name.strip()


def _listed(models: Models) -> _Listed:
    """Each model's label, if it is given one, and its own settings. The names of baselines are passed over."""
    if isinstance(models, Mapping):
        each = ((label, flatten(one) if isinstance(one, Mapping) else {"model": one}) for label, one in models.items())
        return [(label, {"model": label} | own) for label, own in each]
    given = models.split(",") if isinstance(models, str) else models if isinstance(models, Sequence) else [models]
    named = (_spelt(one) if isinstance(one, str) else one for one in given)
    return [(None, {"model": one}) for one in named if callable(one) or (one and not is_baseline(str(one)))]

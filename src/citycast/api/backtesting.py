"""From a user's files and keywords to the backtests that they ask for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from citycast.api.rolling import fitted_folds
from citycast.core.clock import TimeLike
from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.datasets.geography import Geography
from citycast.decisions.backtests import Backtest
from citycast.decisions.questions import Questions
from citycast.forecasting.backtests import for_scoring
from citycast.forecasting.forecasts import quantile_levels
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import conform, read
from citycast.forecasting.new_sensors import counting_sensors, including
from citycast.forecasting.spans import Folds, Span
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.readings import ParsedReadings
from citycast.io.readings.targets import NamedSources
from citycast.preprocessing.events import schedule_for
from citycast.training.distributed import ProcessGroup


def span_from(from_time: TimeLike | None, options: dict[str, Any]) -> Span:
    """Take a span's keywords out of these."""
    return build(Span, {key: options.pop(key, None) for key in Span.model_fields} | {"from_time": from_time})


def conformed(
    model: TrainedModel,
    sources: NamedSources,
    from_time: TimeLike | None,
    scored: bool = True,
    unit_check: bool = True,
    **options: Any,
) -> tuple[TrainedModel, Readings]:
    """The readings, checked against the model; and the model, as it stood before it learnt any that are ``scored``."""
    given = read(model, sources, unit_check=unit_check, **options)
    model = for_scoring(model, given, from_time) if scored else model
    if model.encoder.learns_from_context:  # a new sensor that never counts anything would flatter the scores
        wanted = {*model.preprocessor.ids, *counting_sensors(given)}
        given = given.select([name for name in given.ids if name in wanted] or given.ids)
    return conform(model, given, len(given.times) if unit_check else None)


def backtests(
    model: TrainedModel,
    sources: NamedSources,
    from_time: TimeLike | None,
    only_scores: bool,
    processes: ProcessGroup | None = None,
    /,
    *,
    horizon: int | str | None = None,
    quantiles: Any = None,
    folds: int | None = None,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    **options: Any,
) -> Iterator[Backtest]:
    """The model's own; or one for each fold, whose model is fitted only once it is asked for."""
    span = span_from(from_time, options)
    questions = Questions.taken_from(options)
    levels = quantile_levels(model, quantiles)
    inquiry, folds = questions.of(model, horizon), build(Folds, {"folds": folds}).folds
    if not folds and (graph is not None or locations is not None):
        raise CitycastError(
            f"A model has its graphs. {option('graph')} and {option('locations')} go with {option('folds')}."
        )
    model, readings = conformed(inquiry.model, sources, span.from_time, not folds, **options)
    if not folds:
        yield from Backtest.of(
            inquiry, model, readings, span, levels, only_scores, processes.share if processes else slice
        )
        return
    if schedule := schedule_for(model.preprocessor.schedule, readings.events):
        readings = replace(readings, events=schedule.events)
    # The model's graphs may have been learnt from readings that a fold must not know.
    parsed = ParsedReadings(readings, model.layout, (), (), None, (), False)
    geography = Geography.load(graph, locations, parsed, model.layout, model.settings.edges)
    geography = geography if geography.given else replace(geography, locations=model.locations)
    task = model.settings.task.model_copy(update={"resample": None})
    kinds = tuple((one.preprocessor.target.kind, "as the model's") for one in model.targets)
    city = CityData(readings, model.layout, (), geography, task, readings.ids, resampled_as=kinds)
    for index, (own, part) in enumerate(fitted_folds(city, replace(model.settings, task=task), span, folds), 1):
        if processes and not processes.leads:  # they all train each fold, and one forecasts
            continue
        own = replace(including(own, model.preprocessor.ids), last_step=model.last_step)
        yield from map(
            partial(replace, fold=index, folds=folds), Backtest.of(inquiry, own, readings, part, levels, only_scores)
        )


def backtest_tables(
    model: TrainedModel,
    sources: NamedSources,
    from_time: TimeLike | None,
    options: dict[str, Any],
    expect: Callable[[int], object] = int,
    processes: ProcessGroup | None = None,
) -> Iterator[pd.DataFrame]:
    """A backtest's table, a few cutoffs at a time. ``expect`` is told beforehand how many rows it has at least.

    Among several ``processes``, it has this one's share of the cutoffs.
    """
    for backtest in backtests(model, sources, from_time, False, processes, **options):
        if not options.get("per"):  # of whose periods a cutoff may have none
            expect(len(backtest.cutoffs) * backtest.answers.rows_a_cutoff)
        yield from backtest.chunks()
        del backtest  # before the next portion is read

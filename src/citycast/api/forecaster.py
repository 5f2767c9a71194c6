"""The public object."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import pandas as pd
from torch import nn

from citycast.api.backtesting import backtest_tables, backtests, conformed, span_from
from citycast.api.frames import Form
from citycast.api.watching import anomalies_in
from citycast.core.clock import TimeLike, duration
from citycast.core.devices import choose_device
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.keywords import BacktestKeywords, FitKeywords, ForecastKeywords, ScoreKeywords
from citycast.core.notes import captured_warnings, warn
from citycast.core.places import Graph
from citycast.core.settings import build, lists_settings
from citycast.datasets.city import CityData
from citycast.decisions.answers import table_of
from citycast.decisions.backtests import evaluation
from citycast.decisions.questions import Questions
from citycast.decisions.settings import QuestionSettings
from citycast.forecasting.backtests import score, validation_part
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.forecasts import Latest, quantile_levels
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_file import load_model, save_model
from citycast.forecasting.new_readings import read
from citycast.forecasting.new_sensors import counting_sensors, including
from citycast.forecasting.settings import FIT_GROUPS, Settings, flatten, gather
from citycast.forecasting.spans import Breakdowns, Folds, Span
from citycast.forecasting.task_settings import Cutoff, Horizon, Quantiles
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources, ReadingsIn
from citycast.io.tables import FilePath
from citycast.models.citynet.network import CityNetConfig
from citycast.models.user_module import ModuleSource, unwrapped
from citycast.report.tiles import TileSettings
from citycast.training.callbacks import Callback
from citycast.training.distributed import join_process_group
from citycast.training.fitting import Interrupted, Job, fit, refit
from citycast.training.preparation import load_dataset
from citycast.training.warm_start import inherited

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Levels = Sequence[float] | float | str | None
_OF_BACKTESTS = Horizon, Quantiles, Span, Folds, QuestionSettings, ReadOptions


class Forecaster:
    """Fits a model to readings, and forecasts from later ones.

    Settings are keywords, named as in docs/settings.md, and override those in the TOML file ``config``.
    Readings are a frame, an array, a path, a database's URL, a list of them, or a mapping of those by target. Tables
    come back in the readings' form, as in docs/frames.md. The methods that forecast also
    take the reading options (``time_col`` and so on), ``covariates``, ``events`` and ``quantiles``.
    ``predict``, ``backtest`` and ``evaluate`` take the questions: ``groups`` and ``per`` for totals, ``routes``,
    ``below`` and ``above`` for chances, ``samples``, and ``why``.
    """

    @lists_settings(*FIT_GROUPS, CityNetConfig)
    def __init__(
        self,
        model: str | ModuleSource | None = None,
        *,
        config: FilePath | None = None,
        **settings: Unpack[FitKeywords],
    ) -> None:
        """``model`` is a name such as ``"stgcn:paper"``, a module of your own, or a function that makes one.

        The settings of a network are listed here for the default one. The others have theirs in docs/.
        """
        self._given: dict[str, Any] = gather(config, settings) | ({"model": model} if model is not None else {})
        self.settings = Settings.resolve(self._given)
        self.test_result: Evaluation | None = None
        """The scores on the test part, after ``fit``, unless that had ``score="validation"``. It prints as tables."""
        self.leads = True
        """False after a fit under ``torchrun``, in all processes but the one that writes files."""
        self._fitted: TrainedModel | None = None
        self._validation: Evaluation | Callable[[], Evaluation] | None = None
        """The validation scores or, until they are asked for, the way to work them out."""
        self._spent: list[Path] = []

    def __repr__(self) -> str:
        if (model := self._fitted) is None:
            return f"<Forecaster {self.settings.label}, not fitted>"
        what = f"{listing(model.target_names)} at {counted(len(model.preprocessor.ids), 'sensor')}"
        return f"<Forecaster {model.label}: {what}, {counted(model.task.horizon, 'step')} of {duration(model.step)}>"

    def fit(
        self,
        readings: NamedSources,
        *,
        graph: GraphSource | Sequence[GraphSource] | None = None,
        locations: Source | None = None,
        basemap: Source | Sequence[Source] | None = None,
        covariates: Sources | None = None,
        events: Source | None = None,
        start_from: FilePath | Forecaster | None = None,
        checkpoint: FilePath | None = None,
        resume: bool = False,
        callback: Callback | None = None,
        **settings: Unpack[FitKeywords],
    ) -> Self:
        """Train, from fresh weights or those of ``start_from``, and score the test part.

        ``basemap`` is an OpenStreetMap extract, GeoJSON or a shapefile, or a list of them, for the pages' map.
        ``callback`` is given a ``TrainingReport`` after each validation, and stops training by giving True.
        ``settings`` hold for this fit only. After Ctrl-C, this forecaster has the best model so far.
        """
        if resume and not checkpoint:
            raise CitycastError("resume=True needs the path that the earlier fit was given as checkpoint.")
        earlier, given = None, self._given | flatten(settings)
        if isinstance(start_from, Forecaster):
            earlier = start_from.fitted
        elif start_from is not None:
            earlier = load_model(start_from, "cpu", given["model"] if callable(given.get("model")) else None)
        job = Job(earlier, Path(checkpoint) if checkpoint else None, resume, callback)
        given = with_folder_settings(readings, given, horizon=not earlier)
        resolved = Settings.resolve(inherited(earlier, given) if earlier else given)
        self.leads = join_process_group(choose_device(resolved.training.device)).leads
        with nullcontext() if self.leads else captured_warnings():
            city = load_dataset(readings, graph, locations, resolved, covariates, job.start_from, events=events)
            city = city.with_basemap(basemap, earlier.locations if earlier else None)
            try:
                self._fit(city, resolved, job)
            except Interrupted as interruption:
                self._fitted, self.settings = interruption.model, interruption.model.settings
                raise
        self._spent = job.files
        return self

    def _fit(self, city: CityData, settings: Settings, job: Job) -> None:
        self.test_result, self._validation, self._spent = None, None, []
        self._fitted = model = fit(city, settings, job)
        self.settings, readings = model.settings, city.readings
        if readings.row(model.trained.split.val_from) == len(readings.times):
            return
        models = {model.label: [including(model, counting_sensors(readings))]}
        self._validation = partial(score, models, validation_part(model, readings), validation=True)
        if settings.task.score == "validation":
            return
        self.test_result = score(models, readings)
        if not (summary := self.test_result.summary())["beat_baselines"]:
            warn(summary["verdict"])
        if settings.refits:
            self._fitted = refit(city, model, self.test_result.to_json(), job)

    @lists_settings(Horizon, Cutoff, Quantiles, QuestionSettings, ReadOptions)
    def predict[F: Frame = pd.DataFrame](self, readings: ReadingsIn[F], **options: Unpack[ForecastKeywords]) -> F:
        """Forecast the steps after the last row: ``id, cutoff, time, step, forecast``, the quantiles, ``status``."""
        given: dict[str, Any] = dict(options)
        inquiry = Questions.taken_from(given).of(self.fitted, given.pop("horizon", None))
        return self._form(readings, options)(
            table_of(inquiry, _latest(inquiry.model, readings, inquiry.look_back, **given))
        )

    @lists_settings(*_OF_BACKTESTS)
    def backtest[F: Frame = pd.DataFrame](
        self, readings: ReadingsIn[F], from_time: TimeLike | None = None, **options: Unpack[BacktestKeywords]
    ) -> F:
        """Forecast from every cutoff that the model has not seen, or from ``from_time`` on, beside ``actual``.

        With ``folds`` it also takes ``graph`` and ``locations``, for the models that it fits.
        """
        table = pd.concat(backtest_tables(self.fitted, readings, from_time, dict(options)), ignore_index=True)
        return self._form(readings, options)(table)

    @lists_settings(*_OF_BACKTESTS)
    def backtest_chunks[F: Frame = pd.DataFrame](
        self, readings: ReadingsIn[F], from_time: TimeLike | None = None, **options: Unpack[BacktestKeywords]
    ) -> Iterator[F]:
        """Give the table of a backtest a few cutoffs at a time, for one that is too large to hold."""
        yield from map(self._form(readings, options), backtest_tables(self.fitted, readings, from_time, dict(options)))

    @lists_settings(Breakdowns, *_OF_BACKTESTS)
    def evaluate[F: Frame = pd.DataFrame](
        self, readings: ReadingsIn[F], from_time: TimeLike | None = None, **options: Unpack[ScoreKeywords]
    ) -> F:
        """Score the backtest beside the baselines: a row for each ``model`` and ``step``.

        The rows with step ``"all"`` pool all steps. A pandas table's ``attrs`` hold the span and the verdict.
        """
        return self._form(readings, options)(self.evaluation(readings, from_time, **options).to_frame())

    @lists_settings(Breakdowns, *_OF_BACKTESTS)
    def evaluation(
        self, readings: NamedSources, from_time: TimeLike | None = None, **options: Unpack[ScoreKeywords]
    ) -> Evaluation:
        """Score the backtest beside the baselines, and give the result as an object that prints as tables."""
        given: dict[str, Any] = dict(options)
        threshold, by = given.pop("mape_threshold", None), build(Breakdowns, {"by": given.pop("by", ())}).by
        return evaluation(backtests(self.fitted, readings, from_time, True, **given), threshold, by)

    @lists_settings(ReadOptions)
    def anomalies[F: Frame = pd.DataFrame](
        self, readings: ReadingsIn[F], from_time: TimeLike | None = None, **options: Any
    ) -> F:
        """The episodes in which readings were not as expected: ``id, start, end, kind, expected, actual``.

        Those at neighbours share an ``incident``, and those that reach the last reading are ``open``. Declared
        ``events`` are no anomalies.
        """
        table = anomalies_in(*conformed(self.fitted, readings, None, scored=False, **options), from_time)
        return self._form(readings, options)(table)

    def _form(self, readings: NamedSources, options: Mapping[str, Any]) -> Form:
        return Form.of(readings, self.fitted.layout, options)

    @lists_settings(Horizon, Quantiles, Span, TileSettings, ReadOptions)
    def report(
        self, readings: NamedSources, path: FilePath, from_time: TimeLike | None = None, **options: Any
    ) -> Evaluation:
        """Write the evaluation, a map and the data's quality as one HTML file that works offline."""
        from citycast.report.document import write_report

        span, levels = span_from(from_time, options), quantile_levels(self.fitted, options.pop("quantiles", None))
        tiles = build(TileSettings, {key: options.pop(key) for key in TileSettings.model_fields if key in options})
        model, given = conformed(self.fitted.up_to(options.pop("horizon", None)), readings, span.from_time, **options)
        return write_report(model, given, path, span, levels, tiles)

    @lists_settings(Horizon, Cutoff, Quantiles, ReadOptions)
    def plot(self, readings: NamedSources, ids: str | Sequence[str] | None = None, **options: Any) -> Figure:
        """Draw the readings, the forecast and its band for some sensors; by default, those that change most."""
        from citycast.report.plot import plot_forecast

        model = self.fitted.up_to(options.pop("horizon", None))
        return plot_forecast(_latest(model, readings, model.look_back, **options), ids)

    def export(self, path: FilePath, quantiles: Levels = None) -> dict[str, Any]:
        """Write the whole forecast as an ONNX graph, and give the description of its inputs and outputs."""
        from citycast.forecasting.export import export_onnx

        return export_onnx(self.fitted, path, quantile_levels(self.fitted, quantiles))

    def save(self, path: FilePath) -> None:
        """Write the model file. An existing file is replaced only once the new one is whole.

        The checkpoints of a fit that finished are then removed.
        """
        if self.leads:
            save_model(self.fitted, path)
            for checkpoint in self._spent:
                checkpoint.unlink(missing_ok=True)
            self._spent = []

    @classmethod
    def load(cls, path: FilePath, device: str = "auto", *, module: ModuleSource | None = None) -> Self:
        """Read a model file. Nothing in it is run as code, so a model of your own needs its ``module`` again."""
        fitted = load_model(path, device, module)
        forecaster = cls(module, **fitted.settings.to_tables())  # type: ignore[arg-type]
        forecaster._fitted = fitted
        return forecaster

    @property
    def fitted(self) -> TrainedModel:
        """All that was learnt."""
        if self._fitted is None:
            raise CitycastError("This Forecaster has no model yet. Call fit, or Forecaster.load.")
        return self._fitted

    @property
    def validation_result(self) -> Evaluation | None:
        """The scores on the validation part, after ``fit``. Choose settings by these, never by the test scores."""
        if callable(self._validation):
            self._validation = self._validation()
        return self._validation

    @property
    def held_out_score(self) -> dict[str, Any] | None:
        """For a model that was refitted on all its readings, the test scores that it had before, as JSON."""
        return self.fitted.refit.score if self.fitted.refit else None

    @property
    def network(self) -> nn.Module:
        """The trained ``torch.nn.Module``. For a module of your own, it is the copy that was trained."""
        return unwrapped(self.fitted.trained.network)

    @property
    def graphs(self) -> tuple[Graph, ...]:
        """The graphs that the network propagates over."""
        return self.fitted.trained.graphs


def _latest(
    model: TrainedModel,
    readings: NamedSources,
    rows: int,
    /,
    quantiles: Levels = None,
    unit_check: bool = True,
    **options: Any,
) -> Latest:
    recent = read(model, readings, last_rows=max(rows, model.encoder.memory), unit_check=unit_check, **options)
    return Latest.of(model, recent, quantile_levels(model, quantiles), unit_check, rows)

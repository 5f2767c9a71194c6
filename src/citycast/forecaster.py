"""The public object."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.clock import TimeLike
from citycast.data import Graph, Readings
from citycast.errors import CitycastError
from citycast.evaluation.result import Evaluation
from citycast.fitted import Fitted
from citycast.fitting import fit, load_dataset
from citycast.forecasts import (
    as_trained,
    conform,
    first_unseen_cutoff,
    forecast_table,
    score,
    scored_cutoffs,
    warn_of_gaps,
)
from citycast.inference import batches
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources, read_readings
from citycast.io.tables import FilePath
from citycast.models.base import Network
from citycast.notes import warn
from citycast.section import build
from citycast.settings import Settings, flatten, gather


class Forecaster:
    """Fits a model to readings, and forecasts from later ones.

    Settings are keywords, named as in docs/settings.md, and override those in the TOML file ``config``.
    Readings are a DataFrame, a path, or a list of them. The methods that read them also take the reading
    options (``time_col``, ``start`` and so on), and ``unit_check=False`` to skip the check of their unit.
    """

    def __init__(self, model: str | None = None, *, config: FilePath | None = None, **settings: Any) -> None:
        self._given = gather(config, settings) | ({"model": model} if model else {})
        self.settings = Settings.resolve(self._given)
        self.test_result: Evaluation | None = None
        """The scores on the test part, after ``fit``. Printing it gives the table."""
        self._fitted: Fitted | None = None

    def fit(
        self,
        readings: Sources,
        *,
        graph: "GraphSource | Sequence[GraphSource] | None" = None,
        locations: Source | None = None,
        **settings: Any,
    ) -> Self:
        """Train from fresh weights, then score the test part. ``settings`` hold for this fit only."""
        resolved = Settings.resolve(with_folder_settings(readings, self._given | flatten(settings)))
        dataset = load_dataset(readings, graph, locations, resolved)
        self._fitted = fit(dataset, resolved)
        self.settings = self._fitted.settings
        self.test_result = score([self._fitted], dataset.readings)
        if not self.test_result.beat_baselines:
            warn(self.test_result.verdict)
        return self

    def predict(self, readings: Sources, *, unit_check: bool = True, **options: Any) -> pd.DataFrame:
        """Forecast the steps after the last row, with the columns ``id, cutoff, time, step, forecast``."""
        model, recent = self.fitted, self._read(readings, options)
        history = slice(-model.task.history, None)
        windows = model.windows(conform(model, recent, history if unit_check else None))
        warn_of_gaps(model, recent, windows)
        return forecast_table(model, windows, np.array([len(recent.times) - 1]))

    def backtest(self, readings: Sources, from_time: TimeLike | None = None, **options: Any) -> pd.DataFrame:
        """Forecast from every cutoff that the model has not seen, or from ``from_time`` on, beside ``actual``."""
        return pd.concat(self.backtest_chunks(readings, from_time, **options), ignore_index=True)

    def backtest_chunks(
        self, readings: Sources, from_time: TimeLike | None = None, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """As ``backtest``, a few cutoffs at a time, for a table too large to hold."""
        windows = self.fitted.windows(self._conformed(readings, **options))
        cutoffs = scored_cutoffs(self.fitted, windows, from_time)
        unseen = first_unseen_cutoff(self.fitted, windows.times)
        for batch in batches(windows, cutoffs):
            table = forecast_table(self.fitted, windows, batch, with_actual=True)
            yield (table.assign(in_sample=table["cutoff"] < unseen) if windows.times[cutoffs[0]] < unseen else table)

    def evaluate(self, readings: Sources, from_time: TimeLike | None = None, **options: Any) -> pd.DataFrame:
        """Score the backtest beside the baselines: ``model, step, mae, rmse, mape, wape, count``.

        The rows with step ``"all"`` pool all steps. The table's ``attrs`` hold the span and the verdict.
        """
        return self.evaluation(readings, from_time, **options).to_frame()

    def evaluation(
        self,
        readings: Sources,
        from_time: TimeLike | None = None,
        *,
        mape_threshold: float | None = None,
        **options: Any,
    ) -> Evaluation:
        """As ``evaluate``, as an object."""
        return score([self.fitted], self._conformed(readings, **options), from_time, mape_threshold)

    def save(self, path: FilePath) -> None:
        """Write the model file. An existing file is replaced only once the new one is whole."""
        self.fitted.save(path)

    @classmethod
    def load(cls, path: FilePath, device: str = "auto") -> Self:
        """Read a model file. Nothing in it is run as code."""
        fitted = Fitted.load(path, device)
        forecaster = cls(**fitted.settings.to_tables())  # type: ignore[arg-type]
        forecaster._fitted = fitted
        return forecaster

    @property
    def fitted(self) -> Fitted:
        """All that was learnt."""
        if self._fitted is None:
            raise CitycastError("This Forecaster has no model yet. Call fit, or Forecaster.load.")
        return self._fitted

    @property
    def network(self) -> Network:
        """The trained ``torch.nn.Module``."""
        return self.fitted.network

    @property
    def graphs(self) -> tuple[Graph, ...]:
        """The graphs that the network propagates over."""
        return self.fitted.graphs

    def _read(self, readings: Sources, options: dict[str, Any]) -> Readings:
        protocol = self.fitted.settings.task.rules
        if (
            options.get("start")
            and not options.get("freq")
            and (self.fitted.resampler or (protocol and protocol.rounded_means))
        ):
            raise CitycastError(
                "This model takes readings at two steps, so --start needs --freq to say which these have."
            )
        loaded = read_readings(readings, build(ReadOptions, options), self.fitted.layout)
        return as_trained(self.fitted, loaded.readings)

    def _conformed(self, readings: Sources, unit_check: bool = True, **options: Any) -> Readings:
        return conform(self.fitted, self._read(readings, options), slice(None) if unit_check else None)

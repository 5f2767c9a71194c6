"""Forecasts of the busiest pairs of origin and destination, reconciled with those of their origins.

The pairs, and what remains of each origin's trips, are series like any other, which CityNet's shipped weights forecast.
Each origin's own forecast is then shared out among its series in proportion to theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, show
from citycast.core.data import Array, Forecast, Readings
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import captured_warnings, note
from citycast.core.wording import option
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import TargetModel, TrainedNetwork
from citycast.forecasting.settings import Settings
from citycast.graphs.correlation import from_correlation
from citycast.io.limits import check_values
from citycast.preprocessing.flows import OTHER, PairCounts
from citycast.preprocessing.learning import Preprocessing, fit_preprocessors

_RECENT = 56 * DAY
"""The pairs are chosen by the trips of this long, up to the first cutoff."""


@dataclass(frozen=True)
class Pairs:
    """The series of flows, by origin, each origin's remainder last."""

    origins: TrainedModel
    origin_windows: tuple[Windows, ...]
    target: int
    """The position of the pickups among the origins' targets."""
    model: TrainedModel
    windows: tuple[Windows, ...]
    origin: Array
    destination: Array
    """Positions among the origins. The destination is -1 for a remainder."""

    @classmethod
    def of(cls, origins: TrainedModel, windows: tuple[Windows, ...], most: int, known_by: int) -> Self:
        """The ``most`` pairs with the most trips. Nothing is learnt from the readings after the row ``known_by``."""
        readings = windows[target := _pickups(origins, windows)].readings
        counts, recent = PairCounts.of(readings), slice(max(known_by - _RECENT // readings.step, 0), known_by + 1)
        if not len(busiest := counts.totals(recent).iloc[:most]):
            span = f"from {show(readings.times[recent][0])} to {show(readings.times[known_by])}"
            raise CitycastError(f"No flows were counted {span}. Count those trips with {option('flows', True)}.")
        share = busiest.sum() / max(np.nansum(readings.values[recent, :, 0]), busiest.sum())
        note(f"Pairs: the {counted(len(busiest), 'busiest pair')}, with {share:.1%} of the trips up to the cutoff.")
        places = np.arange(len(readings.ids))
        origin = np.r_[busiest.index.get_level_values(0), places]
        destination = np.r_[busiest.index.get_level_values(1), np.full(len(places), -1)]
        check_values(f"The flows of {option('pairs', most)}", len(readings.times), len(origin))
        order = np.argsort(origin, kind="stable")
        series = counts.series(origin[order], destination[order])
        with captured_warnings():
            model = _pretrained(origins, series[recent])
        return cls(origins, windows, target, model, model.windows(series), origin[order], destination[order])

    @property
    def labels(self) -> dict[str, pd.Index[str]]:
        """Each series' origin and destination."""
        names = pd.Index([*self.origins.preprocessor.ids, OTHER])
        return {"origin": names[self.origin], "destination": names[self.destination]}

    def forecast(self, cutoffs: Array, levels: Sequence[float]) -> Forecast:
        """The forecast of all series, in which those of an origin add up to its own."""
        whole = self.origins.forecast(self.origin_windows, cutoffs)[self.target].at(np.arange(len(self.model.steps)))
        (own,) = self.model.forecast(self.windows, cutoffs, levels)
        return reconciled(own, whole, self.origin)


def reconciled(parts: Forecast, whole: Forecast, origin: Array) -> Forecast:
    """Scale each origin's parts to add up to it. ``origin`` has each part's, in order; its last takes any leftover."""
    assert parts.status is not None and whole.status is not None
    firsts = np.flatnonzero(np.diff(origin, prepend=-1))
    sums = np.add.reduceat(parts.point, firsts, axis=-1)
    factor = np.divide(whole.point, sums, out=np.zeros_like(sums), where=sums > 1e-6)[..., origin]
    point = parts.point * factor
    point[..., np.r_[firsts[1:], len(origin)] - 1] += np.where(sums > 1e-6, 0, whole.point)
    # The spread of a count grows as its root does.
    quantiles = {
        level: np.rint(point + (values - parts.point) * np.sqrt(factor)).clip(min=0) * (point > 0) + 0.0
        for level, values in parts.quantiles.items()
    }
    return Forecast(point, quantiles, np.maximum(parts.status, whole.status[..., origin]))


def _pickups(model: TrainedModel, windows: Sequence[Windows]) -> int:
    """The position of the target that flows are a part of."""
    if windows[0].readings.flows is None:
        raise CitycastError(
            f"{option('pairs')} needs a demand folder that has flows. Count the trips, or a table of pairs, into one "
            f"with `citycast demand` and {option('flows', True)}."
        )
    names = model.target_names
    if names == ("dropoffs",) or model.steps != tuple(range(1, len(model.steps) + 1)):
        raise CitycastError(f"{option('pairs')} needs a model of pickups, at every step of its horizon.")
    return int(names[0] == "dropoffs")


def _pretrained(origins: TrainedModel, known: Readings) -> TrainedModel:
    """The shipped weights, with the neighbours that these readings show and the holidays that the origins have."""
    settings = Settings.resolve({"horizon": len(origins.steps), "mape_threshold": origins.settings.task.mape_threshold})
    calendar, task = origins.preprocessor.calendar, settings.task_at(known.step, 1)
    plan = Preprocessing("count", "real", typical=False, holidays=calendar.holidays, days_off=calendar.days_off)
    ((preprocessor, known),) = fit_preprocessors(known, len(known.times), [plan], True)
    compared = settings.network.encoder(task).compared_series(preprocessor, known)
    graphs = (from_correlation(compared, known.ids, settings.edges)[0],)
    network = settings.network.build(task, graphs, 0)
    network.start(known, warm=False)
    trained = TrainedNetwork(origins.trained.split, graphs, network.to(origins.device).eval())
    return TrainedModel(settings, known.step, (TargetModel(preprocessor),), trained, origins.layout)

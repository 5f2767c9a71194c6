"""The answers to questions, from any cutoffs. Forecasts, backtests, scores and the service all come here."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from citycast.core.data import STATUSES, Array, Forecast, Readings
from citycast.core.errors import CitycastError
from citycast.core.wording import interface, option
from citycast.decisions.aggregates import Aggregate
from citycast.decisions.distributions import LEVELS, Distributions
from citycast.decisions.pairs import Pairs
from citycast.decisions.paths import Paths
from citycast.decisions.questions import Inquiry
from citycast.decisions.reasons import REASONS, Reasons
from citycast.decisions.totals import Totals
from citycast.features.windows import Windows
from citycast.forecasting.evaluation.chances import Threshold
from citycast.forecasting.forecasts import Latest, forecast_table
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.views import View

_MOST_ROWS, _MOST_ROWS_OF_A_REPLY = 100_000_000, 3_000_000
_DOUBTFUL = [STATUSES.index("zeros"), STATUSES.index("unseen time")]
"""The statuses whose band is stretched down to 0, while the forecast stays."""


class Answers:
    """One model's answers from one set of readings."""

    def __init__(
        self,
        inquiry: Inquiry,
        model: TrainedModel,
        windows: tuple[Windows, ...],
        levels: Sequence[float],
        first_cutoff: int | None = None,
    ) -> None:
        """The ``model`` is the inquiry's, as it stands for these readings. By default the cutoff is the last row."""
        self.model, self.settings, self.pairs = model, inquiry.questions.settings, None
        if self.settings.pairs:
            known_by = len(windows[0].listed) - 1 if first_cutoff is None else first_cutoff
            self.pairs = Pairs.of(model, windows, self.settings.pairs, known_by)
            model, windows = self.pairs.model, self.pairs.windows
        self.windows, self.views = windows, inquiry.views(windows)
        self.levels = () if self.settings.samples else tuple(levels)
        if self.pairs:
            self.views[0].labels = self.pairs.labels
        self.thresholds = [Threshold(side, one) for side in ("below", "above") for one in getattr(self.settings, side)]
        spread = bool(self.thresholds or self.settings.samples)
        if spread and not model.has_intervals:
            raise CitycastError("This model file is from before citycast 0.3, and has no intervals. Fit again.")
        draws = self.settings.samples or (inquiry.questions.aggregates and (spread or self.levels))
        sensors = next(iter(self.views.values())).sensors
        self._paths = Paths(model, windows, sensors, self.settings.samples) if draws else None
        self._asked = sorted({*self.levels, *(LEVELS if draws or spread else ())})
        self._reasons = Reasons(model, windows) if self.settings.why else None

    @property
    def rows_a_cutoff(self) -> int:
        """How many rows the table has for one cutoff, at most."""
        return sum(len(one.ids) * len(one.steps) for one in self.views.values()) * (self.settings.samples or 1)

    @property
    def values_a_cutoff(self) -> int:
        """About how many numbers the answers from one cutoff take while they are made."""
        return self.rows_a_cutoff * (self._paths.count if self._paths and not self.settings.samples else 1)

    def check(self, cutoffs: Array | None = None) -> None:
        """Refuse a table that is too large, and any cutoffs from which there is nothing to answer."""
        if self.rows_a_cutoff > (most := _MOST_ROWS_OF_A_REPLY if interface.get() == "service" else _MOST_ROWS):
            raise CitycastError(
                f"One forecast would have {self.rows_a_cutoff:,} rows, and the most is {most:,}. Ask for fewer "
                f"{option('samples')}, or a shorter {option('horizon')}."
            )
        for view in self.views.values():
            if isinstance(view, Totals) and cutoffs is not None:
                view.check_any(cutoffs)

    def table(self, cutoffs: Array, more: Mapping[str, Sequence[Array]] = {}) -> pd.DataFrame:
        """The forecast table, with any further columns."""
        return forecast_table(list(self.views.values()), cutoffs, self.forecasts(cutoffs), more)

    def forecasts(self, cutoffs: Array) -> list[Forecast]:
        """For each view."""
        steps = np.arange(len(self.model.steps))
        if self.pairs:
            found = [self.pairs.forecast(cutoffs, self._asked)]
        else:
            found = self.model.forecast(self.windows, cutoffs, self._asked)
        answers = [
            self._answer(index, view, cutoffs, found[index].at(steps, view.sensors))
            for index, view in self.views.items()
        ]
        if self._reasons is None:
            return answers
        stages = self._reasons.stages(cutoffs)
        return [
            answer._replace(more={**answer.more, **_reasons(view, cutoffs, stages[index], found[index], answer)})
            for (index, view), answer in zip(self.views.items(), answers, strict=True)
        ]

    def _answer(self, target: int, view: View, cutoffs: Array, forecast: Forecast) -> Forecast:
        if isinstance(view, Aggregate):
            return self._of_aggregate(target, view, cutoffs, forecast)
        chances, paths = {}, None
        if self.thresholds:
            spread = Distributions.of(forecast, view.windows.preprocessor.has_whole_quantiles)
            chances = {one.column: getattr(spread, one.side)(one.value).round(4) for one in self.thresholds}
        if self._paths:
            paths = np.stack(list(self._paths.of(target, cutoffs, forecast)))
        quantiles = {level: forecast.quantiles[level] for level in self.levels}
        return Forecast(forecast.point, quantiles, forecast.status, chances, paths)

    def _of_aggregate(self, target: int, view: Aggregate, cutoffs: Array, forecast: Forecast) -> Forecast:
        assert forecast.status is not None
        rows = cutoffs.tolist()
        status = np.stack(list(map(view.status, rows, forecast.status, strict=True)))
        if not self._paths:
            return Forecast(np.stack(list(map(view.of, rows, forecast.point, strict=True))), {}, status)
        drawn, doubtful = self._paths.of(target, cutoffs, forecast), np.isin(forecast.status, _DOUBTFUL)
        each = map(view.sampled, rows, forecast.point, drawn, doubtful, strict=True)
        point, paths = map(np.stack, zip(*each, strict=True))
        whole = view.windows.preprocessor.has_whole_quantiles
        ordered = np.quantile(paths, self.levels, axis=1, method="nearest" if whole else "hazen").astype(np.float32)
        quantiles = dict(zip(self.levels, ordered, strict=True))
        chances = {one.column: one.passed(paths).mean(axis=1, dtype=np.float32).round(4) for one in self.thresholds}
        return Forecast(point, quantiles, status, chances, paths if self.settings.samples else None)


def latest_table(inquiry: Inquiry, recent: Readings, levels: Sequence[float], unit_check: bool) -> pd.DataFrame:
    """The answers from the last row of some readings."""
    return table_of(inquiry, Latest.of(inquiry.model, recent, levels, unit_check, inquiry.look_back))


def table_of(inquiry: Inquiry, latest: Latest) -> pd.DataFrame:
    """The answers from the last row of readings that have been checked."""
    answers = Answers(inquiry, latest.model, latest.windows, latest.levels)
    answers.check(latest.rows)
    return answers.table(latest.rows)


def _reasons(view: View, cutoffs: Array, stages: Array, forecast: Forecast, answer: Forecast) -> dict[str, Array]:
    """What each stage adds to the one before. The level also takes what keeps a median from adding up."""
    stages = np.concatenate([stages, forecast.point[None, :, : stages.shape[2]]])[..., view.sensors]
    if isinstance(view, Aggregate):
        each = zip(cutoffs.tolist(), stages.swapaxes(0, 1), strict=True)
        stages = np.stack(
            [
                [view.usually(row, own[0]), *view.without_events(row, own[1:-1]), view.of(row, own[-1])]
                for row, own in each
            ],
            axis=1,
        )
    parts = np.diff(stages, axis=0, prepend=np.float32(0))
    parts[1] += answer.point - stages[-1]
    return dict(zip(REASONS, parts, strict=True))

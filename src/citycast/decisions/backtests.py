"""Answers from every cutoff of a span: as a table beside the actual values, or as scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import Array, Readings
from citycast.core.notes import note
from citycast.core.wording import option
from citycast.decisions.answers import Answers
from citycast.decisions.pairs import Pairs
from citycast.decisions.questions import Inquiry
from citycast.decisions.totals import Totals
from citycast.forecasting.backtests import (
    affordable,
    check_scored_units,
    first_unseen_cutoff,
    part_scored,
    portions,
    scored_cutoffs,
)
from citycast.forecasting.baselines import baselines
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.evaluation.judge import Judge, judge_all, pooled, results
from citycast.forecasting.evaluation.result import Evaluation
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.spans import By, Span

_MANY_ROWS, _PATH_VALUES_AT_ONCE = 2_000_000, 10_000_000


class _PairJudge(Judge):
    """Scores the pairs alone. The origins' remainders are far larger, and would hide them."""

    def __init__(self, pairs: Pairs, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._is_pair = pairs.destination >= 0

    def scored(self, cutoffs: Array, values: Array) -> Array:
        return np.where(self._is_pair, values, np.nan)


@dataclass(frozen=True)
class Backtest:
    """One model's answers over a span. There is one for each fold, and for each portion of large readings."""

    answers: Answers
    cutoffs: Array
    in_sample: bool
    """Whether the span begins with readings that the model has learnt from."""
    baseline_names: tuple[str, ...] | None = None
    """Those that all portions are scored beside, if there are several."""
    fold: int | None = None
    folds: int = 1

    @classmethod
    def of(
        cls,
        inquiry: Inquiry,
        model: TrainedModel,
        readings: Readings,
        span: Span,
        levels: Sequence[float],
        only_scores: bool,
        share: Callable[[int], slice] = slice,
    ) -> Iterator[Backtest]:
        """What events do is learnt only from the readings up to the first cutoff.

        Of all the cutoffs, it has the ``share`` that is given for their number.
        """
        cutoffs = scored_cutoffs(model, whole := model.windows(readings), span)
        if inquiry.periods:
            Totals(whole[0], inquiry.model.steps, None, inquiry.periods).check_any(cutoffs)
        first = int(cutoffs[0])
        in_sample = part_scored(model, readings.times, cutoffs) == "in-sample"
        model, rows = knowing_events(model, readings[: cutoffs[0] + 1]), len(readings.times)
        look_back = rows if inquiry.questions.settings.pairs else inquiry.look_back  # pairs are chosen once
        if not len(cutoffs := cutoffs[share(len(cutoffs))]):
            return
        names: tuple[str, ...] | None = None
        if len(each := portions(model, rows, cutoffs, look_back)) > 1 and only_scores:
            cutoffs = affordable([model], cutoffs)
            each, names = portions(model, rows, cutoffs, look_back), tuple(baselines(whole[0], cutoffs, model.steps))
        for part, own in each:
            check_scored_units(model, windows := model.windows(readings[part], readings[: part.start]), own[0])
            answers = Answers(inquiry, model, windows, levels, max(first - part.start, 0))
            answers.check()
            yield cls(answers, own, in_sample, names)
            del answers, windows  # before the next are made

    def _batches(self, cutoffs: Array) -> Iterator[Array]:
        most = max(1, _PATH_VALUES_AT_ONCE // self.answers.values_a_cutoff)
        for batch in batches(self.answers.windows[0], cutoffs):
            yield from np.split(batch, range(most, len(batch), most))

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The forecast table with the actual values, a few cutoffs at a time."""
        answers, views = self.answers, list(self.answers.views.values())
        times = answers.windows[0].times
        unseen = first_unseen_cutoff(answers.model, times)
        rows = len(self.cutoffs) * answers.rows_a_cutoff
        if rows > _MANY_ROWS and np.diff(self.cutoffs).min(initial=2) == 1:
            note(f"This backtest has {rows:,} rows. {option('stride', '1d')} would forecast once a day.")
        for batch in self._batches(self.cutoffs):
            more = {"actual": [one.actual(batch) for one in views]}
            if self.in_sample:
                more["in_sample"] = [
                    np.broadcast_to((times[batch] < unseen)[:, None, None], one.shape) for one in more["actual"]
                ]
            if self.fold:
                more["fold"] = [np.broadcast_to(self.fold, one.shape) for one in more["actual"]]
            yield answers.table(batch, more)

    def judges(self, mape_threshold: float | None, by: Sequence[By]) -> list[Judge]:
        """Each view's judge, having scored the cutoffs, or a sample where all would take long."""
        answers, model = self.answers, self.answers.model
        cutoffs = affordable(
            [model, *([answers.pairs.model] if answers.pairs else [])], self.cutoffs, share=1 / self.folds**0.5
        )
        shared = lru_cache(1)(lambda rows: answers.forecasts(np.array(rows)))
        threshold = model.settings.task.mape_threshold if mape_threshold is None else mape_threshold
        judges = [
            (partial(_PairJudge, answers.pairs) if answers.pairs else Judge)(
                {model.label: [lambda rows, index=index: shared(tuple(rows))[index]]},
                view,
                cutoffs,
                threshold,
                model.splitter.scoring,
                answers.thresholds,
                by,
                self.fold or 1,
                self.baseline_names,
            )
            for index, view in enumerate(answers.views.values())
        ]
        judge_all(judges, self._batches(cutoffs))
        return judges


def evaluation(backtests: Iterable[Backtest], mape_threshold: float | None, by: Sequence[By]) -> Evaluation:
    """The scores of one backtest, or of folds together and one by one."""
    in_sample = []

    def judges(backtest: Backtest) -> list[Judge]:
        in_sample.append(backtest.in_sample)
        return backtest.judges(mape_threshold, [*by, "fold"] if backtest.fold else by)

    return results(pooled(map(judges, backtests)), "in-sample" if in_sample[0] else "test")

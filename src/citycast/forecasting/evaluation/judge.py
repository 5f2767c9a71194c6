"""Scoring models beside the baselines, and the verdict on them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial

import numpy as np

from citycast.core.data import Array, Forecast, Predictor
from citycast.datasets.splitter import Scoring, Splitter
from citycast.forecasting.baselines import baselines
from citycast.forecasting.evaluation.breakdown import GroupedErrors, label_text, labels_by
from citycast.forecasting.evaluation.chances import Reliability, Threshold, crps_sums
from citycast.forecasting.evaluation.left_out import TELLING_SHARE, LeftOut, finite
from citycast.forecasting.evaluation.result import Evaluation, ScoredPart
from citycast.forecasting.evaluation.scorer import Scorer, Scores
from citycast.forecasting.spans import By
from citycast.forecasting.views import View

_PERIODS, _FEWEST_PERIODS = 12, 3
_SMALLEST_WIN, _WIDEST_TIE, _PLAIN_WIN = 0.01, 0.03, 0.1


class Judge:
    """Scores one target's models and baselines on the same values. A model that has several runs gets their mean."""

    def __init__(
        self,
        models: Mapping[str, Sequence[Predictor]],
        view: View,
        cutoffs: Array,
        mape_threshold: float | None = None,
        scoring: Scoring = Splitter.scoring,
        thresholds: Sequence[Threshold] = (),
        by: Sequence[By] = (),
        fold: int = 1,
        baseline_names: Collection[str] | None = None,
    ) -> None:
        """The models forecast the view's places. The one that gives chances of ``thresholds`` has those scored too.

        By default, the baselines are those that the readings allow at these cutoffs.
        """
        self.view, self.target, self.steps, self.step = view, view.target, view.steps, view.step
        self.times = view.windows.times[cutoffs]
        self.scoring = scoring
        self.models = tuple(models)
        self.fold = fold
        self.threshold = view.target.mape_threshold if mape_threshold is None else mape_threshold
        plain = baselines(view.windows, cutoffs, view.sensor_steps, baseline_names)
        self.methods: dict[str, Sequence[Predictor]] = dict(models) | {
            name: [partial(_in_view, view, method)] for name, method in plain.items()
        }
        self.runs = {
            name: [Scorer(self.threshold, scoring.averaged) for _ in one] for name, one in self.methods.items()
        }
        self.levels: tuple[float, ...] = ()
        self.left_out = self.count_left_out(cutoffs)
        telling = self.left_out.share > TELLING_SHARE and type(view) is View
        self.against = {name: Scorer() for name in models} if telling else {}
        self.chances, self.crps = [Reliability(one) for one in thresholds], np.zeros(2)
        self.grouped = {one: {name: GroupedErrors(self.threshold) for name in self.methods} for one in by}

    def count_left_out(self, cutoffs: Array) -> LeftOut:
        """How many of the values after these cutoffs are not scored."""
        windows, rows = self.view.windows, np.unique(cutoffs[:, None] + np.array(self.view.sensor_steps))
        own, others = windows.values_given(rows).tolist()
        return LeftOut(own + others, own - int(np.count_nonzero(windows.usable[rows])), others, {})

    def scored(self, cutoffs: Array, values: Array) -> Array:
        """Of (cutoff, step, place) values, those that there are forecasts of, and NaN for the others."""
        return values

    def add(self, batch: Array) -> None:
        """Score every method at some of the cutoffs."""
        view, actual = self.view, self.scored(batch, self.view.actual(batch))
        faults = self.scored(batch, finite(view.windows.left_out(batch, view.steps))) if self.against else None
        labels: dict[By, Array] = {}
        for name, methods in self.methods.items():
            for method, scorer in zip(methods, self.runs[name], strict=True):
                found = method(batch)
                scorer.add(found.point, actual, found.quantiles)
                self.levels = tuple(found.quantiles) or self.levels
                if faults is not None and name in self.models:
                    self.against[name].add(found.point, faults)
                labels = labels or {by: labels_by(by, view, batch, found.status, self.fold) for by in self.grouped}
                for by, grouped in self.grouped.items():
                    grouped[name].add(found, actual, labels[by])
                for chance in self.chances if found.more else ():
                    chance.add(found.more[chance.threshold.column], actual)
                self.crps += 0 if found.paths is None else crps_sums(found.paths, actual)

    def close(self) -> None:
        """Let go of the readings and the models. The scores stay."""
        del self.view, self.methods

    def include(self, later: Judge) -> None:
        """Count in what another judge has scored at later cutoffs. A baseline that either lacks is dropped."""
        self.runs = {name: runs for name, runs in self.runs.items() if name in later.runs}
        for name, runs in self.runs.items():
            for run, later_run in zip(runs, later.runs[name], strict=True):
                run.include(later_run)
            for by, grouped in self.grouped.items():
                grouped[name].include(later.grouped[by][name].sums)
        for chance, theirs in zip(self.chances, later.chances, strict=True):
            chance.sums += theirs.sums
        self.steps = max(self.steps, later.steps, key=len)  # where the clocks change, one more period may end
        self.times, self.crps = self.times.union(later.times), self.crps + later.crps
        self.against = self.against if later.against else {}
        for name, scorer in self.against.items():
            scorer.include(later.against[name])
        counts = zip(astuple(self.left_out)[:3], astuple(later.left_out), strict=False)
        self.left_out = LeftOut(*map(sum, counts), {})  # type: ignore[call-arg, arg-type]

    def result(self, part: ScoredPart) -> Evaluation:
        """The ranking and the verdict, once all cutoffs are in."""
        scorers = {name: Scorer.mean(each) for name, each in self.runs.items()}
        target = self.target
        overall, metric = {name: scorer.overall() for name, scorer in scorers.items()}, target.metric
        ranking = sorted(overall, key=lambda name: getattr(overall[name], metric))
        models = tuple(name for name in ranking if name in self.models)
        won, verdict = _verdict(scorers, models[0], [name for name in ranking if name not in models], metric)
        several = {name: each for name, each in self.runs.items() if each[1:]}
        return Evaluation(
            target=target,
            overall={name: overall[name] for name in ranking},
            by_step={name: scorers[name].by_step() for name in ranking},
            models=models,
            steps=self.steps,
            step=self.step,
            cutoffs=self.times,
            mape_threshold=self.threshold,
            part=part,
            beat_baselines=won,
            verdict=verdict,
            left_out=replace(
                self.left_out, errors={name: self.against[name].overall() for name in models if self.against}
            ),
            scoring=self.scoring,
            levels=self.levels,
            seeds={name: [getattr(one.overall(), metric) for one in each] for name, each in several.items()},
            by={by: self._scores_by(by, ranking) for by in self.grouped},
            chances=tuple(self.chances),
            crps=float(self.crps[1] / self.crps[0]) if self.crps[0] else None,
        )

    def _scores_by(self, by: By, ranking: Sequence[str]) -> dict[str, dict[str, Scores]]:
        grouped = self.grouped[by]
        labels = [label for label, sums in grouped[ranking[0]].sums.items() if sums[0]]
        labels = labels if by == "place" else sorted(labels)
        return {label_text(by, label): {name: grouped[name].of(label) for name in ranking} for label in labels}


def _in_view(view: View, method: Predictor, cutoffs: Array) -> Forecast:
    return view.of_points(cutoffs, method(cutoffs))


def judge_all(judges: Sequence[Judge], batches: Iterable[Array]) -> None:
    """Have each target's judge score a batch in turn, so that they can share its forecast."""
    for batch in batches:
        for judge in judges:
            judge.add(batch)


def pooled(each: Iterable[Sequence[Judge]]) -> Sequence[Judge]:
    """For each target, one judge with the scores of several that came one after another."""
    first: Sequence[Judge] = ()
    for judges in each:
        for judge in judges:
            judge.close()
        for earlier, judge in zip(first, judges, strict=False):
            earlier.include(judge)
        first = first or judges
    return first


def results(judges: Sequence[Judge], part: ScoredPart = "test") -> Evaluation:
    """What the judges of all targets have found."""
    first, *further = (judge.result(part) for judge in judges)
    return replace(first, further=tuple(further))


def _verdict(scorers: Mapping[str, Scorer], model: str, rivals: Sequence[str], metric: str) -> tuple[bool, str]:
    """A win is a lead over the best baseline of at least 1% that is steady from period to period, or of 10%.

    The larger lead may come from a few periods, if the usual period is at least a tie.
    """
    if not scorers[model].overall().count:
        return False, "Nothing was scored: these cutoffs have no usable readings after them."
    if not rivals:
        return False, "No baseline was scored: they need a day of readings, and 7 rows, up to the first cutoff."
    pair = scorers[model], scorers[rivals[0]]
    ours, theirs = (getattr(scorer.overall(), metric) for scorer in pair)
    figures = f"{metric.upper()} {ours:.3f} against {theirs:.3f}"
    not_won = f"{model} did not beat the {rivals[0]} baseline"
    if not ours <= theirs:
        return False, f"{not_won}: it lost, with {figures}."
    errors = np.array([[getattr(scores, metric) for scores in scorer.by_period(_PERIODS)] for scorer in pair])
    errors, gain = errors[:, errors.sum(axis=0) > 0], 1 - ours / theirs if theirs else 0.0
    # As shares, since one day of large errors, such as a holiday, would drown the lead of all the others.
    leads = (errors[1] - errors[0]) / errors.sum(axis=0)
    steady = len(leads) >= _FEWEST_PERIODS and leads.mean() >= 2 * leads.std(ddof=1) / math.sqrt(len(leads))
    plain = gain >= _PLAIN_WIN and len(leads) == _PERIODS and np.median(leads) > -_WIDEST_TIE / 2
    if plain or (gain >= _SMALLEST_WIN and steady):
        ahead = "" if steady else f" It was ahead in {np.count_nonzero(leads > 0)} of {_PERIODS} periods."
        return True, f"{model} beat the best baseline, {rivals[0]}, by {gain:.1%}: {figures}.{ahead}"
    if gain < _WIDEST_TIE:
        return False, f"{not_won}: {figures} is a tie, within chance."
    doubt = "unsteadily" if len(leads) == _PERIODS else "over too few cutoffs"
    return False, f"{not_won} for certain: it led by {gain:.1%}, with {figures}, but {doubt}."

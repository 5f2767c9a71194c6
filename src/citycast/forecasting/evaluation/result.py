"""An evaluation, as records, as a DataFrame and as text."""

import math
import statistics
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from citycast.core.clock import duration, show
from citycast.core.display import Rows, aligned, as_html
from citycast.core.errors import counted
from citycast.core.target import Target
from citycast.datasets.splitter import Scoring
from citycast.forecasting.evaluation.chances import Reliability
from citycast.forecasting.evaluation.left_out import LeftOut
from citycast.forecasting.evaluation.scorer import Scores
from citycast.forecasting.spans import By

type ScoredPart = Literal["test", "validation", "in-sample", "table"]

_PARTS = {
    "test": "unseen data",
    "validation": "the validation part, which chose the weights and set the bands",
    "in-sample": "IN-SAMPLE (the model learnt from some of these readings)",
    "table": "the forecasts that were given",
}
_METRICS = ("MAE", "RMSE", "MAPE", "WAPE")
_OF_BANDS = ("coverage", "width", "pinball")
_MOST_STEPS_SHOWN = 24
_LEEWAY = 0.25


@dataclass(frozen=True)
class Evaluation:
    """Scores on one set of cutoffs. Methods are ranked by RMSE for counts, and otherwise by MAE.

    Of several targets, the fields are the first one's, and ``by_target`` has each one's evaluation. The table, the
    JSON and the printed text cover all of them.
    """

    target: Target
    overall: dict[str, Scores]
    """Best first."""
    by_step: dict[str, list[Scores]]
    models: tuple[str, ...]
    """The trained methods, best first. The others are baselines."""
    steps: tuple[int, ...]
    step: pd.Timedelta
    cutoffs: pd.DatetimeIndex
    mape_threshold: float
    part: ScoredPart
    beat_baselines: bool
    verdict: str
    left_out: LeftOut
    scoring: Scoring
    levels: tuple[float, ...] = ()
    """The levels of the models' quantiles."""
    seeds: dict[str, list[float]] = field(default_factory=dict)
    """For each model that was trained several times, the ranking metric of each run."""
    further: tuple[Evaluation, ...] = ()
    """The evaluations of the targets after the first."""
    by: dict[By, dict[str, dict[str, Scores]]] = field(default_factory=dict)
    """For each breakdown that was asked for, each label's scores by method, as in ``by["month"]["2024-01"]``."""
    chances: tuple[Reliability, ...] = ()
    """How the chances of each threshold held."""
    crps: float | None = None
    """The continuous ranked probability score of the sample paths, if there are any."""

    @property
    def by_target(self) -> dict[str, Evaluation]:
        """Each target's own evaluation, by its name."""
        return {one.target.name: one for one in (replace(self, further=()), *self.further)}

    @property
    def metric(self) -> str:
        """The error that methods are ranked by: ``mae`` or ``rmse``."""
        return self.target.metric

    @property
    def in_sample(self) -> bool:
        """Whether the model learnt from some of the readings that were scored."""
        return self.part in ("validation", "in-sample")

    @property
    def best_baseline(self) -> str:
        """The name of the baseline with the lowest error."""
        return next(name for name in self.overall if name not in self.models)

    @property
    def band(self) -> float | None:
        """The percentage of values that the outermost quantiles should hold."""
        return round(100 * (self.levels[-1] - self.levels[0]), 4) if self.levels[1:] else None

    @property
    def judged_coverage(self) -> str:
        """The score that the band is judged by. Most cells of counts may be near empty, and any band holds those."""
        return "weighted_coverage" if self.metric == "rmse" else "coverage"

    @property
    def band_holds(self) -> bool:
        """Whether the best model's band misses no more than it should, give or take a quarter."""
        return self._misses() <= 1 + _LEEWAY

    @property
    def intervals_verdict(self) -> str | None:
        """Whether the best model's band holds, in words."""
        if self.band is None or math.isnan(misses := self._misses()):
            return None
        where = ", weighted by traffic" if self.judged_coverage != "coverage" else ""
        found = f"The {self.band:g}% band held {100 - misses * (100 - self.band):.1f}% of the actual values{where}"
        if not self.band_holds:
            return f"{found}: it is too narrow."
        return f"{found}: {'more than' if misses < 1 - _LEEWAY else 'about what'} it promises."

    @property
    def verdicts(self) -> str:
        """What was left out, and both verdicts, a line each."""
        if self.further:
            return "\n\n".join(f"{one.target}\n{one.verdicts}" for one in self.by_target.values())
        return "\n".join(filter(None, [str(self.left_out), self.verdict, self.intervals_verdict]))

    def _misses(self) -> float:
        """How many values fall outside the band for each one that should."""
        coverages = (getattr(self.overall[name], self.judged_coverage) for name in self.models)
        return next(((100 - one) / (100 - (self.band or 0)) for one in coverages if not math.isnan(one)), math.nan)

    def summary(self) -> dict[str, Any]:
        """What was scored, and the verdict, as JSON values. Of several targets, each has its own in ``targets``."""
        if self.further:
            each = {name: one.summary() for name, one in self.by_target.items()}
            first, verdict = each[self.target.name], " ".join(f"{name}: {one['verdict']}" for name, one in each.items())
            shared = {key: first[key] for key in ("cutoffs", "first_cutoff", "last_cutoff", "part", "in_sample")}
            won = all(one["beat_baselines"] for one in each.values())
            return shared | {"beat_baselines": won, "verdict": verdict, "targets": each}
        asked = {
            "seeds": self.seeds,
            "chances": {one.threshold.column: one.to_json() for one in self.chances},
            "crps": self.crps,
        }
        return {
            "cutoffs": len(self.cutoffs),
            "first_cutoff": self.cutoffs[0].isoformat(),
            "last_cutoff": self.cutoffs[-1].isoformat(),
            "part": self.part,
            "in_sample": self.in_sample,
            "protocol": self.scoring.protocol,
            "kind": self.target.kind,
            "unit": self.target.unit,
            "metric": self.metric,
            "mape_threshold": self.mape_threshold,
            "beat_baselines": self.beat_baselines,
            "verdict": self.verdict,
            "left_out": self.left_out.to_json(),
            "quantiles": list(self.levels),
            "intervals_verdict": self.intervals_verdict,
        } | {key: one for key, one in asked.items() if one}

    def to_json(self) -> dict[str, Any]:
        """The summary, with the records as ``scores``."""
        return self.summary() | {"scores": self.records()}

    def records(self) -> list[dict[str, Any]]:
        """For each method, the row with step 'all' and then a row for each step. None stands for NaN.

        Each breakdown adds a column, which has 'all' in those rows, and further rows for its labels.
        """
        if self.further:
            return [{"target": name} | row for name, one in self.by_target.items() for row in one.records()]
        pooled = dict.fromkeys(self.by, "all")
        rows = [
            ({"model": name, "step": step} | pooled, scores)
            for name, overall in self.overall.items()
            for step, scores in [("all", overall), *zip(self.steps, self.by_step[name], strict=False)]
        ]
        rows += [
            ({"model": name, "step": "all"} | pooled | {by: label}, scores)
            for by, labels in self.by.items()
            for label, methods in labels.items()
            for name, scores in methods.items()
        ]
        return [
            row | {key: None if math.isnan(one) else one for key, one in asdict(scores).items()} for row, scores in rows
        ]

    def to_frame(self) -> pd.DataFrame:
        """The records as a table, with the summary in its ``attrs``."""
        names = (*_METRICS, *_OF_BANDS, "weighted_coverage")
        frame = pd.DataFrame(self.records()).astype({name.lower(): float for name in names})
        frame.attrs.update(self.summary().items())
        return frame

    def __repr__(self) -> str:
        texts = (one if isinstance(one, str) else aligned(one) for one in self._blocks())
        return "".join(text + ("\n" if text.endswith(":") else "\n\n") for text in texts).rstrip()

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self) -> list[str | Rows]:
        """The scores at each step, the scores over all steps, and the verdict."""
        if self.further:
            return [block for one in self.by_target.values() for block in (f"== {one.target} ==", *one._blocks())]
        span = f"{counted(len(self.cutoffs), 'cutoff')} from {show(self.cutoffs[0])} to {show(self.cutoffs[-1])}"
        unit = f" in {self.target.unit}" if self.target.unit else ""
        single = len(self.steps) == 1
        title = f"{duration(self.steps[0] * self.step)} ahead" if single else f"all {len(self.steps)} steps"
        names = [*_METRICS, *_OF_BANDS] if self.levels else [*_METRICS]
        names += ["weighted coverage"] if self.band and self.judged_coverage != "coverage" else []
        rows = [[title, *names], *([name, *_cells(scores)[: len(names)]] for name, scores in self.overall.items())]
        if self.seeds:
            rows[0].append(f"{self.metric.upper()} over {max(map(len, self.seeds.values()))} seeds")
            for row in rows[1:]:
                row.append(f"+/- {statistics.stdev(self.seeds[row[0]]):.3f}" if row[0] in self.seeds else "-")
        rules = f"\nProtocol {self.scoring.protocol}: {self.scoring}." if self.scoring.protocol else ""
        heading = f"Scores{unit} on {_PARTS[self.part]}: {span}.{rules}"
        asked = [block for by in self.by for block in _by_label(self, by)]
        asked += [block for one in self.chances for block in one.blocks()]
        asked += [f"The sample paths have a CRPS of {self.crps:.3f}."] if self.crps else []
        return [heading, *([] if single else _by_step(self)), *asked, rows, self.verdicts]


def _cells(scores: Scores) -> list[str]:
    figures = (
        (scores.mae, "{:.3f}"),
        (scores.rmse, "{:.3f}"),
        (scores.mape, "{:.2f}%"),
        (scores.wape, "{:.2f}%"),
        (scores.coverage, "{:.1f}%"),
        (scores.width, "{:.3f}"),
        (scores.pinball, "{:.3f}"),
        (scores.weighted_coverage, "{:.1f}%"),
    )
    return ["-" if math.isnan(value) else form.format(value) for value, form in figures]


def _by_step(result: Evaluation) -> list[str | Rows]:
    stride = math.ceil(len(result.steps) / _MOST_STEPS_SHOWN)
    shown = sorted({0, *range(len(result.steps) - 1, -1, -stride)})
    rows = {
        duration(result.steps[at] * result.step): {name: own[at] for name, own in result.by_step.items()}
        for at in shown
    }
    return _beside_others(result, "at each step", "ahead", rows)


def _by_label(result: Evaluation, by: By) -> list[str | Rows]:
    """Of many places, only those with the largest errors are shown."""
    rows = result.by[by]
    if by != "place" or len(rows) <= _MOST_STEPS_SHOWN:
        return _beside_others(result, f"by {by}", by, rows)
    worst = sorted(rows, key=lambda label: -getattr(rows[label][result.models[0]], result.metric))[:_MOST_STEPS_SHOWN]
    return _beside_others(
        result, f"at the {len(worst)} worst of {len(rows):,} places", by, {one: rows[one] for one in worst}
    )


def _beside_others(
    result: Evaluation, title: str, corner: str, scores: dict[str, dict[str, Scores]]
) -> list[str | Rows]:
    """For each label, the best model's scores, and beside them the other methods' on the ranking metric."""
    model, metric = result.models[0], result.metric.upper()
    others = [name for name in result.overall if name != model]
    own = [*_METRICS, "coverage"] if result.band else [*_METRICS]
    rows = [[corner, *own, *(name.removeprefix("same time ").removesuffix(" average") for name in others)]]
    for label, methods in scores.items():
        rivals = (_cells(methods[name])[_METRICS.index(metric)] for name in others)
        rows.append([label, *_cells(methods[model])[: len(own)], *rivals])
    return [f"{model} {title}, beside the {metric} of the others:" if others else f"{model} {title}:", rows]

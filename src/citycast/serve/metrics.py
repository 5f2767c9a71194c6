"""What Prometheus reads."""

import math
import time
from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citycast.core.errors import CitycastError
from citycast.decisions.anomalies.episodes import KINDS
from citycast.serve import follow_up, outlook
from citycast.serve.chores import Chores
from citycast.serve.darkness import dark_sensors
from citycast.serve.retraining.retrainer import Outcome
from citycast.serve.service import Service

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_OF_SOURCES: list[tuple[Any, str, str, str]] = [
    (GaugeMetricFamily, "failing", "problem", "1 if the last poll failed."),
    (GaugeMetricFamily, "success_age_seconds", "success_age_seconds", "The time since a poll succeeded."),
    (GaugeMetricFamily, "new_data_age_seconds", "new_data_age_seconds", "The time since a poll brought anything new."),
    (CounterMetricFamily, "polls", "polls", "Polls that were made."),
    (CounterMetricFamily, "failed_polls", "failed_polls", "Polls that failed."),
]
"""Each metric's kind and name, its key in a source's status, and its meaning."""


class Metrics:
    """No label comes from a request, and only the names of targets and sources from the operator."""

    def __init__(self, chores: Chores) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_OfChores(chores))
        own: dict[str, Any] = {"namespace": "citycast", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        self.requests = Counter("requests", "Requests that were answered.", ["route", "status"], **own)
        self.seconds = Histogram("request_seconds", "The time to answer.", ["route"], buckets=_SECONDS, **own)
        self._taken = {
            "readings": Counter("readings", "Values that came in, by what became of them.", ["outcome"], **own),
            "trips": Counter("trips", "Trips that came in, by what became of them.", ["outcome"], **own),
        }
        self._age = Gauge("newest_reading_age_seconds", "The age of the newest reading held.", **own)
        self._cutoff_age = Gauge("cutoff_age_seconds", "The age of the cutoff, which no fast clock lowers.", **own)
        self._dark = Gauge("dark_sensors", "Sensors with no usable reading for two steps.", **own)
        self._loads = Gauge("model_loads", "How often a model has been taken up since the start.", **own)
        self._refused = Gauge("model_refused", "1 while the model file on disk is one that was refused.", **own)
        self._scores = Gauge("score", "Of the last day's forecasts.", ["method", "metric"], **own)
        self._by_target = Gauge("target_score", "Of each of several targets.", ["target", "method", "metric"], **own)
        self._anomalies = Gauge("open_anomalies", "Episodes that reach the cutoff.", ["kind"], **own)
        self._incidents = Gauge("open_incidents", "Incidents of traffic, brief or lasting, that reach it.", **own)

    def text(self, service: Service) -> bytes:
        """The metrics as they now stand, in Prometheus's format."""
        for gauge, age in ((self._age, service.freshness()["age_seconds"]), (self._cutoff_age, service.cutoff_age())):
            gauge.set(float("nan") if age is None else age)
        for (what, outcome), count in service.taken.items():
            self._taken[what].labels(outcome).inc(count)
        service.taken.clear()
        self._loads.set(service.loads)
        self._refused.set(service.refusal is not None)
        self._scores.clear()
        self._by_target.clear()
        _set_scores(self._scores, summary := follow_up.scores(service))
        for name, scores in summary.get("targets", {}).items():
            _set_scores(self._by_target, scores, name)
        self._count_anomalies(service)
        self._count_dark(service)
        return generate_latest(self._registry)

    def _count_dark(self, service: Service) -> None:
        try:
            windows = outlook.current(service)[0].windows[0]
            self._dark.set(dark_sensors(service, windows).sum())
        except CitycastError:
            self._dark.set(math.nan)

    def _count_anomalies(self, service: Service) -> None:
        """With nothing to judge they are NaN, which is no all-clear."""
        try:
            found = outlook.anomalies(service)
        except CitycastError:
            found = None
        for kind in KINDS:
            self._anomalies.labels(kind).set(math.nan if found is None else int((found["kind"] == kind).sum()))
        self._incidents.set(
            math.nan if found is None else found["incident"][~found["kind"].str.startswith("fault")].nunique()
        )


def _set_scores(gauge: Gauge, summary: dict[str, Any], *labels: str) -> None:
    for method, scores in (summary["last_day"] or {}).items():
        for metric in ("mae", "rmse", "coverage", "weighted_coverage"):
            if scores[metric] is not None:
                gauge.labels(*labels, method, metric).set(scores[metric])


class _OfChores(Collector):
    """How polling and retraining are doing."""

    def __init__(self, chores: Chores) -> None:
        self._chores = chores

    def collect(self) -> Iterator[Metric]:
        sources, retrainer = [one.status() for one in self._chores.pollers], self._chores.retrainer
        for kind, name, key, meaning in _OF_SOURCES:
            family = kind(f"citycast_source_{name}", meaning, labels=["source"])
            for one in sources:
                value = bool(one[key]) if key == "problem" else one[key]
                family.add_metric([one["source"]], math.nan if value is None else value)
            yield family
        if retrainer:
            yield GaugeMetricFamily("citycast_retraining_running", "1 while it runs.", retrainer.is_running)
            yield GaugeMetricFamily("citycast_retraining_failed", "1 if the last one did.", bool(retrainer.problem))
            family = CounterMetricFamily("citycast_retrainings", "By what came of them.", labels=["outcome"])
            for outcome in get_args(Outcome.__value__):
                family.add_metric([outcome], retrainer.outcomes[outcome])
            yield family


class Timed:
    """ASGI middleware that counts and times requests."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope["route"].name if "route" in scope else "other"
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, counted)

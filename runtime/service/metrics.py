"""What the station tells Prometheus. No label ever holds a file's or a part's name."""

from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ood_edge.runtime.results.row import Digest, Status, Verdict
from ood_edge.runtime.run.alarms import ALARMS
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.run.parts import Outcome


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="ood_edge", registry=self.registry)
        gauge = partial(Gauge, namespace="ood_edge", registry=self.registry)
        histogram = partial(Histogram, namespace="ood_edge", registry=self.registry)
        self.waiting = gauge("queue_depth", "Requests in hand.")
        self.refused = counter("refused_total", "Requests that got no result.", ["code"])
        self.request_seconds = histogram("request_seconds", "From request to result.")
        self._results = counter("results_total", "Results.", ["status"])
        self._verdicts = counter("verdicts_total", "Parts, by their verdict.", ["verdict"])
        self._part_seconds = histogram("part_seconds", "From a trigger or upload to its verdict.")
        self._last = gauge("last_result_timestamp_seconds", "When the last result was.")
        self._alarms = gauge("alarm", "1 while the alarm is on.", ["name"])
        self._not_kept = gauge("pictures_not_kept", "Pictures that --keep could not save.")
        # A series that starts at zero shows its first increase.
        for labelled, values in ((self._results, Status), (self._verdicts, Verdict)):
            for value in get_args(values):
                labelled.labels(value)

    def follow(self, run: Run) -> None:
        def is_on(name: str) -> bool:
            return name in run.alarms

        for name in ALARMS:
            self._alarms.labels(name).set_function(partial(is_on, name))
        if keeper := run.engine.keeper:
            self._not_kept.set_function(lambda: keeper.refused)

    def recall(self, row: Digest) -> None:
        """Prometheus expects counters to start at zero."""

    def hear(self, outcome: Outcome) -> None:
        for row in outcome.rows:
            self._results.labels(row.status).inc()
        if outcome.row.verdict:
            self._verdicts.labels(outcome.row.verdict).inc()
        if outcome.seconds is not None:
            self._part_seconds.observe(outcome.seconds)
        self._last.set_to_current_time()

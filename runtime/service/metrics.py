"""What the service tells Prometheus. No label ever holds a file's or a part's name."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ood_edge.runtime.results.row import Result, Status, Verdict


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.waiting = Gauge("ood_edge_queue_depth", "Requests in hand.", registry=registry)
        self.refused = Counter(
            "ood_edge_refused_total", "Requests that got no result.", ["code"], registry=registry
        )
        self._results = Counter("ood_edge_results_total", "Results.", ["status"], registry=registry)
        self._verdicts = Counter(
            "ood_edge_verdicts_total", "Verdicts.", ["verdict"], registry=registry
        )
        self._seconds = Histogram(
            "ood_edge_request_seconds", "From request to result.", registry=registry
        )
        self._last = Gauge(
            "ood_edge_last_result_timestamp_seconds", "When the last result was.", registry=registry
        )
        # A series that starts at zero shows its first increase.
        for counter, values in ((self._results, Status), (self._verdicts, Verdict)):
            for value in get_args(values):
                counter.labels(value)

    def record(self, result: Result, seconds: float) -> None:
        self._results.labels(result.status).inc()
        if result.verdict:
            self._verdicts.labels(result.verdict).inc()
        self._seconds.observe(seconds)
        self._last.set_to_current_time()

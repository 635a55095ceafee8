"""What /metrics reports. No label holds a client's text, so the series stay few."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 5, 10
_SIZES = 1, 2, 4, 8, 16, 32, 64


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Requests that have ended.", "route", "status")
        self.request_seconds = self._histogram(
            "request_seconds", "From a request's start to its answer.", _SECONDS, "route"
        )
        self.waiting = self._gauge("waiting_requests", "Pictures that are not answered yet.")
        self.batch_size = self._histogram("batch_size", "Pictures in a batch.", _SIZES, "model")
        self.batch_seconds = self._histogram(
            "batch_seconds", "From a batch's upload to its results.", _SECONDS, "model"
        )
        self.source_up = self._gauge("source_up", "Whether a source is sending frames.", "source")
        self.frames = self._counter("frames", "Frames that were searched.", "source")
        self.events = self._counter(
            "events", "Crossings (in, out) and visits (enter, leave).", "source", "name", "kind"
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"cldarknet_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"cldarknet_{name}", meaning, labels, registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        return Histogram(
            f"cldarknet_{name}", meaning, labels, registry=self.registry, buckets=buckets
        )

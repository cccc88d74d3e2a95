"""What `/metrics` reports. Labels come from fixed sets, or name an index that exists."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from geocluster_service.problems import STATUSES

SECONDS = [float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2, 3, 5, 7)]
BUILD_SECONDS = [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600]
SIZES = [2**power for power in range(21)]


class Histogram:
    """Cheaper than prometheus_client's, which takes locks: only the event loop may observe."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def add_to(self, family: HistogramMetricFamily, labels: Sequence[str]) -> None:
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        family.add_metric(labels, list(zip(bounds, accumulate(self._counts), strict=True)), self._sum)


def series[T](values: T | Mapping[str, T]) -> list[tuple[list[str], T]]:
    """Label values and samples. A mapping is copied first, because the event loop may be adding to it."""
    return [([key], value) for key, value in dict(values).items()] if isinstance(values, Mapping) else [([], values)]


def histogram(name: str, about: str, values: Histogram | Mapping[str, Histogram], *label: str) -> Metric:
    family = HistogramMetricFamily(f"geocluster_{name}", about, labels=label)
    for labels, value in series(values):
        value.add_to(family, labels)
    return family


def counter(name: str, about: str, values: float | Mapping[str, float], *label: str) -> Metric:
    family = CounterMetricFamily(f"geocluster_{name}", about, labels=label)
    for labels, value in series(values):
        family.add_metric(labels, value)
    return family


def gauge(name: str, about: str, values: float | Mapping[str, float], *label: str) -> Metric:
    family = GaugeMetricFamily(f"geocluster_{name}", about, labels=label)
    for labels, value in series(values):
        family.add_metric(labels, value)
    return family


class Metrics:
    """What is counted as it happens. Known labels start at zero, so that `rate` sees the first event."""

    def __init__(self) -> None:
        self.requests: dict[str, Histogram] = defaultdict(lambda: Histogram(SECONDS))
        self.errors = Counter(dict.fromkeys(STATUSES, 0))
        self.queue_wait = Histogram(SECONDS)
        self.engine = Histogram(SECONDS)
        self.batch_points = Histogram(SIZES)
        self.batch_requests = Histogram(SIZES)
        self.batches = Counter(cpu=0, cuda=0)
        self.builds = Histogram(BUILD_SECONDS)
        self.edits = Histogram(SECONDS)
        self.commit_edits = Histogram(SIZES)
        self.edited_shapes = Counter(put=0, delete=0, patch=0, expire=0)
        self.replica_lag = Histogram(SECONDS)
        self.checkpoints = Histogram(SECONDS)
        self.compactions = Counter(checkpoint=0, training=0)
        self.upkeep_failures = 0

    def collect(self) -> Iterator[Metric]:
        yield histogram("request_seconds", "Time to answer a request", self.requests, "route")
        yield counter("errors", "Requests refused or failed", self.errors, "code")
        yield histogram("queue_wait_seconds", "Time from validation to the engine", self.queue_wait)
        yield histogram("engine_seconds", "Time in the engine for a batch", self.engine)
        yield histogram("batch_points", "Points in a batch", self.batch_points)
        yield histogram("batch_requests", "Requests in a batch", self.batch_requests)
        yield counter("batches", "Batches answered", self.batches, "device")
        yield histogram("build_seconds", "Build time of the versions swapped in", self.builds)
        yield histogram("edit_seconds", "Time from an edit's arrival until it is on disk and served", self.edits)
        yield histogram("commit_edits", "Edits that share one sync", self.commit_edits)
        yield counter("edited_shapes", "Shapes that edits through this server named", self.edited_shapes, "action")
        yield histogram("replica_lag_seconds", "Time until another server's edit is served here", self.replica_lag)
        yield histogram("checkpoint_seconds", "Time to write a checkpoint", self.checkpoints)
        yield counter("compactions", "Checkpoints written and trainings queued", self.compactions, "kind")
        yield counter("upkeep_failures", "Expiries and compactions that failed here", self.upkeep_failures)

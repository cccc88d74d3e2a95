"""Which device answers a request."""

import math
import threading
import time
import warnings
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from geocluster_core.errors import DeviceError
from geocluster_core.options import QueryOptions
from geocluster_core.query.cpu import CpuWorker
from geocluster_core.query.engine import Columns
from geocluster_core.query.plan import Plan
from geocluster_core.query.request import Request
from geocluster_core.results import Array, on_host
from geocluster_core.runtime import devices
from geocluster_core.runtime.arrays import Floats
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.storage.contents import Contents

if TYPE_CHECKING:
    from geocluster_core.query.gpu.worker import GpuWorker

# The batch sizes at which the two devices race.
RACES = (128, 512, 2048, 8192, 32768)
# About what it takes to open a GPU and compile for it. "auto" spends that only once large batches have cost as much.
OPENING_SECONDS = 20.0


def open_worker(forest: Forest, device: str) -> GpuWorker:
    from geocluster_core.query.gpu.worker import GpuWorker
    from geocluster_core.search.gpu.runtime import open_gpu

    return GpuWorker(forest, open_gpu(devices.gpu_number(device)))


class Placement:
    """With "auto", the forest goes to the GPU on `warm`, for a tensor, or once the CPU has worked for long enough."""

    def __init__(self, contents: Contents, device: str, threads: int | None) -> None:
        self.asked, self.threads, self._contents = devices.checked_device(device), threads, contents
        self._gpu: GpuWorker | None = None
        self._undecided, self._lock, self._cpu_seconds = self.asked == "auto", threading.Lock(), 0.0
        # The least batch that goes to the GPU, for walks and for descents.
        self._gpu_from = [math.inf] * 2
        if self.asked.startswith("cuda"):
            self._adopt(open_worker(contents.forest, self.asked), [0, 0])

    @cached_property
    def _cpu(self) -> CpuWorker:
        return CpuWorker(self._contents.forest, self._contents.report, self._contents.places, self.threads)

    def following(self, contents: Contents) -> Self:
        """For the next revision. What was decided holds, and the trees that it inherits stay uploaded."""
        later = type(self)(contents, "cpu", self.threads)
        # The flag is read first, since `_decide` clears it last.
        later.asked, later._undecided, later._cpu_seconds = self.asked, self._undecided, self._cpu_seconds
        if self._gpu:
            later._gpu, later._gpu_from = self._gpu.following(contents.forest, contents.inherited_trees), self._gpu_from
        return later

    @property
    def device(self) -> str:
        if self.asked != "auto":
            return self.asked
        return "cuda" if self._gpu or (self._undecided and not devices.why_no_gpu()) else "cpu"

    def run(self, request: Request, max_results: int | None) -> tuple[Columns, str]:
        """The answer's columns, and the device that found them."""
        points = request.points
        hosted = type(points) is np.ndarray
        if self._undecided and (not hosted or self._cpu_seconds > OPENING_SECONDS):
            self._decide()
        if self._gpu and (not hosted or len(points) >= self._gpu_from[request.plan.descends]):
            return self._gpu.run(request, max_results), "cuda"
        if not hosted:
            columns = self._cpu.run(replace(request, points=on_host(points)), max_results)
            return {name: _beside(points, column) for name, column in columns.items()}, "cpu"
        if not (self._undecided and len(points) >= RACES[-1]):
            return self._cpu.run(request, max_results), "cpu"
        started = time.perf_counter()
        columns = self._cpu.run(request, max_results)
        self._cpu_seconds += time.perf_counter() - started
        return columns, "cpu"

    def warm(self) -> None:
        self._decide()
        self._cpu.load_kernels(self._sample(1, k=1))
        if self._gpu:
            self._gpu.load_kernels(self._sample(1, k=1))

    def _sample(self, count: int, k: int) -> Request:
        low, high = self._contents.places
        points = np.random.default_rng(0).uniform(low, high, (count, len(low)))
        return Request(points, Plan.of(QueryOptions(k=k), self._contents.report), PieceFilter())

    def _adopt(self, worker: GpuWorker, least_batches: list[float]) -> None:
        self._gpu, self._gpu_from = worker, least_batches
        devices.in_use.add(worker.gpu)

    def _decide(self) -> None:
        """Try the GPU and race it against the CPU. One that fails or disagrees is left unused."""
        with self._lock:
            if self._undecided and not devices.why_no_gpu():
                try:
                    worker = open_worker(self._contents.forest, "cuda")
                    worker.load_kernels(self._sample(1, k=1))
                    self._adopt(worker, [self._crossover(worker, k) for k in (2, 1)])
                except Exception as error:
                    warnings.warn(f"the GPU is not usable, so queries run on the CPU: {error}", stacklevel=2)
            self._undecided = False

    def _crossover(self, worker: GpuWorker, k: int) -> float:
        for count in RACES:
            request = self._sample(count, k)
            theirs, gpu_time = _timed(worker, request)
            ours, cpu_time = _timed(self._cpu, request)
            slack = 1e-9 * np.abs(request.points).max() + 1e-6 * self._contents.report.on_earth
            if not np.allclose(theirs, ours, rtol=1e-9, atol=slack):
                raise DeviceError("its answers differ from the CPU's")
            if gpu_time < cpu_time:
                return count
        return 4 * RACES[-1]


def _beside(tensor: Array, column: Array) -> Array:
    import torch

    return torch.from_numpy(column).to(tensor.device)


def _timed(worker: CpuWorker | GpuWorker, request: Request) -> tuple[Floats, float]:
    """Distances, and the least time that they took."""
    times = []
    for _ in range(4):
        started = time.perf_counter()
        distances = worker.run(request)["distances"]
        times.append(time.perf_counter() - started)
    return distances, min(times)

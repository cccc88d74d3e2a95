"""Which device answers a batch."""

import math
import threading
import time
import warnings
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from geocluster_core.arrays import Floats
from geocluster_core.devices import require_device, why_no_gpu
from geocluster_core.errors import DeviceError
from geocluster_core.options import Device, QueryOptions
from geocluster_core.results import Array, IndexInfo, on_host
from geocluster_core.search.batch import OPEN_SIEVE, Sieve
from geocluster_core.search.cpu import CpuEngine
from geocluster_core.search.engine import Columns, Engine, Plan
from geocluster_core.search.express import HANDFUL, Express
from geocluster_core.search.tree import Tree

if TYPE_CHECKING:
    from geocluster_core.search.gpu.worker import GpuWorker

# The batch sizes at which the two devices race.
RACES = (128, 512, 2048, 8192, 32768)
# Between them these need every search.
EXERCISES = (
    QueryOptions(),
    QueryOptions(k=2, fields=("part",)),
    QueryOptions(mode="learned"),
    QueryOptions(radius=0.0),
)


def open_gpu(tree: Tree) -> "GpuWorker":
    from geocluster_core.search.gpu.runtime import Runtime
    from geocluster_core.search.gpu.worker import GpuWorker

    return GpuWorker(tree, Runtime())


class Placement:
    """With "auto", the tree goes to the GPU when a large batch or a tensor first needs it."""

    def __init__(self, tree: Tree, info: IndexInfo, device: Device, threads: int | None) -> None:
        require_device(device)
        self._tree, self._info, self._cpu = tree, info, CpuEngine(tree, threads)
        self._gpu = open_gpu(tree) if device == "cuda" else None
        self._undecided, self._lock = device == "auto" and not why_no_gpu(), threading.Lock()
        # The least batch that goes to the GPU, for walks and for descents.
        self._gpu_from = [0 if self._gpu else RACES[-1] if self._undecided else math.inf] * 2
        self._express_under = [0, 0] if self._gpu else [RACES[0], HANDFUL]

    @property
    def device(self) -> str:
        return "cuda" if self._gpu or self._undecided else "cpu"

    @cached_property
    def _express(self) -> Express:
        return Express(self._tree)

    def at_once(self, points: Array, plan: Plan) -> tuple[Array, Array] | None:
        """A simple plan's rows and distances, if the points are few and in range."""
        few = len(points) < self._express_under[plan.descends] and type(points) is np.ndarray
        return self._express.answer(points, plan) if few else None

    def run(self, points: Array, sieve: Sieve, plan: Plan, max_results: int | None) -> tuple[Columns, str]:
        """The answer's columns, and the device that found them."""
        hosted = type(points) is np.ndarray
        if not hosted or len(points) >= self._gpu_from[plan.descends]:
            self._decide()
            if self._gpu and (not hosted or len(points) >= self._gpu_from[plan.descends]):
                return self._gpu.run(points, sieve, plan, max_results), "cuda"
        if hosted:
            return self._cpu.run(points, sieve, plan, max_results), "cpu"
        import torch

        columns = self._cpu.run(on_host(points), sieve, plan, max_results)
        return {name: torch.from_numpy(column).to(points.device) for name, column in columns.items()}, "cpu"

    def warm(self) -> None:
        self._decide()
        self.at_once(self._sample(1), self._plan(EXERCISES[0]))
        for options in EXERCISES:
            query = self._sample(1), OPEN_SIEVE, self._plan(options), None
            self._cpu.run(*query)
            if self._gpu:
                self._gpu.run(*query)

    def _plan(self, options: QueryOptions) -> Plan:
        return Plan.of(options, self._info, filtered=False)

    def _sample(self, count: int) -> Floats:
        low, high = self._info.bounds
        return np.random.default_rng(0).uniform(low, high, (count, len(low)))

    def _decide(self) -> None:
        """Try the GPU and race it against the CPU. One that fails or disagrees is left unused."""
        with self._lock:
            if not self._undecided:
                return
            try:
                gpu = open_gpu(self._tree)
                self._gpu_from = [self._crossover(gpu, self._plan(QueryOptions(k=k))) for k in (2, 1)]
                self._gpu = gpu
            except Exception as error:
                self._gpu_from = [math.inf] * 2
                warnings.warn(f"the GPU is not usable, so queries run on the CPU: {error}", stacklevel=2)
            self._undecided = False

    def _crossover(self, gpu: "GpuWorker", plan: Plan) -> float:
        for count in RACES:
            points = self._sample(count)
            (theirs, gpu_time), (ours, cpu_time) = (_timed(engine, points, plan) for engine in (gpu, self._cpu))
            if not np.allclose(
                theirs, ours, rtol=1e-9, atol=1e-9 * np.abs(points).max() + 1e-6 * self._info.geographic
            ):
                raise DeviceError("its answers differ from the CPU's")
            if gpu_time < cpu_time:
                return count
        return 4 * RACES[-1]


def _timed(engine: "Engine | GpuWorker", points: Floats, plan: Plan) -> tuple[Floats, float]:
    """Distances, and the least time that they took."""
    times = []
    for _ in range(4):
        started = time.perf_counter()
        distances = engine.run(points, OPEN_SIEVE, plan, None)["distances"]
        times.append(time.perf_counter() - started)
    return distances, min(times)

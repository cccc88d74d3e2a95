"""A tree on a GPU, and the three ways that points reach it: as tensors, through a graph, or in chunks."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from geocluster_core.arrays import Floats
from geocluster_core.results import Array, on_host
from geocluster_core.search.batch import OPEN_SIEVE, Sieve
from geocluster_core.search.engine import Columns, Plan, for_points
from geocluster_core.search.gpu.engine import GpuEngine
from geocluster_core.search.gpu.runtime import LANES, Runtime, memory_guard
from geocluster_core.search.tree import Tree
from geocluster_core.threads import shares

# Plain queries of up to this many points replay a graph, recorded for the next power of two.
SMALLEST_GRAPH, LARGEST_GRAPH = 256, 1 << 16
# Matches in flight on each lane.
CHUNK = 1 << 18


class Graph(NamedTuple):
    replay: Callable[[], None]
    # Pinned buffers that the graph reads and writes.
    points: Floats
    columns: Columns


class GpuWorker:
    def __init__(self, tree: Tree, runtime: Runtime) -> None:
        with memory_guard():
            self._engine = GpuEngine(tree, runtime)
        self._runtime, self._graphs, self._lock = runtime, dict[int, Graph](), threading.Lock()
        # A caller's stream may still be reading the tree when the index is dropped.
        weakref.finalize(self, lambda _: runtime.finish_everything(), self._engine).atexit = False

    def run(self, points: Array, sieve: Sieve, plan: Plan, max_results: int | None) -> Columns:
        """Tensors for a tensor, on the caller's stream; NumPy arrays for an array."""
        engine, options = self._engine, plan.options
        with memory_guard():
            if isinstance(points, Tensor):
                return engine.run(points.to(self._runtime.device), engine.upload_sieve(sieve), plan, max_results)
            if options.radius is not None:
                columns = self.run(torch.from_numpy(points), sieve, plan, max_results)
                return {name: on_host(column) for name, column in columns.items()}
            plain = plan.descends and options.max_distance is None and not options.signed and not options.fields
            with self._lock:
                if plain and 0 < len(points) <= LARGEST_GRAPH:
                    return self._by_graph(points, plan)
                return self._in_chunks(points, sieve, plan)

    def _by_graph(self, points: Floats, plan: Plan) -> Columns:
        count = len(points)
        capacity = max(SMALLEST_GRAPH, 1 << (count - 1).bit_length())
        with self._runtime.lane(0):
            if capacity not in self._graphs:
                self._graphs[capacity] = self._record(np.resize(points, (capacity, points.shape[1])), plan)
            graph = self._graphs[capacity]
            # The rest of the buffer keeps earlier points, whose answers are ignored.
            graph.points[:count] = points
            graph.replay()
        self._runtime.finish(0)
        return {name: column[:count].copy() for name, column in graph.columns.items()}

    def _record(self, points: Floats, plan: Plan) -> Graph:
        engine, staged, outputs = self._engine, self._staged(points), dict[str, Tensor]()
        sieve = engine.upload_sieve(OPEN_SIEVE)
        self._round_trip(staged, sieve, plan, outputs, len(points), slice(None))
        self._runtime.finish()
        replay = self._runtime.capture(lambda: self._round_trip(staged, sieve, plan, outputs, len(points), slice(None)))
        return Graph(replay, staged.numpy(), {name: column.numpy() for name, column in outputs.items()})

    def _in_chunks(self, points: Floats, sieve: Sieve, plan: Plan) -> Columns:
        """Chunks take turns on the lanes, so that one's copies overlap another's search."""
        runtime, outputs = self._runtime, dict[str, Tensor]()
        sieve = self._engine.upload_sieve(sieve)
        runtime.finish()
        try:
            for lane, share in enumerate(shares(len(points), max(1, CHUNK // plan.options.k))):
                staged = self._staged(points[share])
                runtime.finish(lane)
                with runtime.lane(lane):
                    self._round_trip(staged, for_points(sieve, share), plan, outputs, len(points), share)
        finally:
            for lane in range(LANES):
                runtime.finish(lane)
        return {name: column.numpy() for name, column in outputs.items()}

    def _staged(self, points: Floats) -> Tensor:
        return self._runtime.pinned(points.shape, torch.float64).copy_(torch.from_numpy(points))

    def _round_trip(
        self, staged: Tensor, sieve: Sieve, plan: Plan, outputs: dict[str, Any], count: int, share: slice
    ) -> None:
        """Queue a copy in, the search, and copies out to a share of pinned `outputs`, made on first use."""
        columns = self._engine.nearest(staged.to(self._runtime.device, non_blocking=True), sieve, plan)
        for name, column in columns.items():
            if name not in outputs:
                outputs[name] = self._runtime.pinned((count, *column.shape[1:]), column.dtype)
            outputs[name][share].copy_(column, non_blocking=True)

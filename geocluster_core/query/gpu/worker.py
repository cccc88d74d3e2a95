"""A forest on a GPU, and the three ways that points reach it: as tensors, through a graph, or in chunks."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from torch import Tensor

from geocluster_core.options import QueryOptions
from geocluster_core.query import engine
from geocluster_core.query.engine import Columns
from geocluster_core.query.gpu.graph import Graph
from geocluster_core.query.request import Request
from geocluster_core.results import on_host
from geocluster_core.runtime.threads import shares
from geocluster_core.search.forest import Forest
from geocluster_core.search.gpu.driver import SORTED_FROM, GpuDriver, Uploaded
from geocluster_core.search.gpu.runtime import Gpu

# Plain queries of up to this many points replay a graph, made for the next power of two. A graph cannot sort.
SMALLEST_GRAPH, LARGEST_GRAPH = 256, SORTED_FROM // 2
# Matches in flight on each stream.
CHUNK = 1 << 18


class GpuWorker:
    def __init__(self, forest: Forest, gpu: Gpu, uploaded: Sequence[Uploaded] = ()) -> None:
        with gpu.current():
            self._driver = GpuDriver(forest, gpu, uploaded)
        self.gpu, self._graphs, self._lock = gpu, dict[int, Graph](), threading.Lock()
        self._callers_streams: set[int] = set()

    def following(self, forest: Forest, shared: int) -> GpuWorker:
        """For a forest whose first `shared` trees are this one's."""
        return GpuWorker(forest, self.gpu, self._driver.uploaded[:shared])

    def load_kernels(self, example: Request) -> None:
        with self.gpu.current():
            engine.load_kernels(self._driver, self._uploaded(example))
            self.gpu.stream().sync()
        self.run(example)

    def run(self, request: Request, max_results: int | None = None) -> Columns:
        """Tensors for a tensor, on the caller's stream; NumPy arrays for an array."""
        options = request.plan.options
        with self.gpu.current():
            if isinstance(request.points, Tensor):
                columns = engine.answer(self._driver, self._uploaded(request), max_results)
                return {name: column.to(request.points.device) for name, column in columns.items()}
            if options.radius is not None:
                columns = engine.answer(self._driver, self._uploaded(request), max_results)
                return {name: on_host(column) for name, column in columns.items()}
            # Between a forest's trees the host decides what runs next, which a graph cannot.
            plain = (
                options == QueryOptions()
                and request.plan.one_step
                and request.is_uniform
                and len(self._driver.forest.trees) == 1
            )
            with self._lock:
                if plain and 0 < len(request) <= LARGEST_GRAPH:
                    return self._graph_for(request).run(request.points)
                return self._in_chunks(request)

    def _uploaded(self, request: Request) -> Request:
        """The request, ready to run on the caller's stream."""
        points, stream = request.points, self.gpu.torch.current_stream()
        if stream not in self._callers_streams:
            # That stream may still be reading the forest when the index is dropped.
            self.gpu.torch.keep_for_current_stream(self._driver.tensors)
            self._callers_streams.add(stream)
        points = (points if isinstance(points, Tensor) else self.gpu.staged(points)).to(self.gpu.torch.device)
        return replace(self._apart_from_points(request), points=points)

    def _apart_from_points(self, request: Request) -> Request:
        upload = self._driver.upload
        return replace(
            request, allowed=upload(request.allowed), limits=upload(request.limits), shapes=upload(request.shapes)
        )

    def _graph_for(self, request: Request) -> Graph:
        capacity = max(SMALLEST_GRAPH, 1 << (len(request) - 1).bit_length())
        if capacity not in self._graphs:
            with self.gpu.torch.on_stream(int(self.gpu.streams[0].handle)):
                self._graphs[capacity] = Graph(self._driver, request, capacity)
        return self._graphs[capacity]

    def _in_chunks(self, request: Request) -> Columns:
        """Chunks take turns on our streams, so that one's copies overlap another's search."""
        gpu, outputs = self.gpu, dict[str, Tensor]()
        request = self._apart_from_points(request)
        try:
            for share, stream in zip(shares(len(request), max(1, CHUNK // request.plan.options.k)), cycle(gpu.streams)):
                chunk = request[share]
                staged = gpu.staged(chunk.points)
                stream.sync()
                with gpu.torch.on_stream(int(stream.handle)):
                    chunk.points = staged.to(gpu.torch.device, non_blocking=True)
                    for name, column in engine.answer(self._driver, chunk).items():
                        if name not in outputs:
                            outputs[name] = gpu.torch.pinned((len(request), *column.shape[1:]), column.dtype)
                        outputs[name][share].copy_(column, non_blocking=True)
        finally:
            for stream in gpu.streams:
                stream.sync()
        return {name: column.numpy() for name, column in outputs.items()}

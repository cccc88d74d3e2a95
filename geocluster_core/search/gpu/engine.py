"""Searches over tensors that are on the GPU. Nothing here waits for it, but for radius queries."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from geocluster_core.search.batch import OPEN_SIEVE, Batch, Sieve
from geocluster_core.search.describe import Details
from geocluster_core.search.engine import Engine, Search
from geocluster_core.search.gpu import kernels
from geocluster_core.search.gpu.runtime import Runtime
from geocluster_core.search.order import BUCKET_BITS
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import walk_nearest

Nested = TypeVar("Nested")
# Smaller batches are searched in the order given.
SORTED_FROM = 1 << 15


def each_array(value: Nested, convert: Callable[[Any], Any]) -> Nested:
    """Nested named tuples, with every array or tensor in them converted."""
    converted: Any = value
    if isinstance(value, np.ndarray | Tensor):
        converted = convert(value)
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        converted = value._make(each_array(field, convert) for field in value)
    return converted  # type: ignore[no-any-return]


class GpuEngine(Engine):
    library = torch

    def __init__(self, tree: Tree, runtime: Runtime) -> None:
        self.runtime = runtime
        tensors: Any = self.upload(tree._replace(links=tree.links[:0]))
        self._open_sieve = self.upload(OPEN_SIEVE)
        self._open_view = each_array(self._open_sieve, runtime.view)
        super().__init__(each_array(tensors._replace(links=tensors.critics.view(torch.int32)), runtime.view))
        runtime.finish()

    def upload(self, arrays: Nested) -> Nested:
        return each_array(arrays, lambda array: torch.from_numpy(array).to(self.runtime.device))

    def upload_sieve(self, sieve: Sieve) -> Sieve:
        return self._open_sieve if sieve is OPEN_SIEVE else self.upload(sieve)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.runtime.device)

    def outputs(self, count: int, columns: int) -> tuple[Tensor, Tensor, Tensor]:
        shape = count, columns
        return self.empty(shape, torch.int64), self.empty(shape, torch.float64), self.empty(shape, torch.int32)

    def descend(self, batch: Batch, sieve: Sieve) -> None:
        viewed, order = self._viewed(batch)
        self._launch(kernels.drive_descent, viewed, order)
        self._launch(kernels.DRIVERS[walk_nearest], viewed, self._open_view, order)

    def launch(self, search: Search, batch: Batch, more: Sieve | Details) -> None:
        viewed, order = self._viewed(batch)
        more = self._open_view if more is self._open_sieve else each_array(more, self.runtime.view)
        self._launch(kernels.DRIVERS[search], viewed, more, order)

    def _launch(self, entry: Any, batch: Batch, *more: Any) -> None:
        kernels.launch(entry, batch.points.shape[0], self.runtime.stream(), self.tree, batch, *more)

    def _viewed(self, batch: Batch) -> tuple[Batch, Any]:
        """The batch as kernels take it, and its points in Morton order so that a warp takes one path."""
        view, count = self.runtime.view, len(batch.points)
        viewed = each_array(batch, view)
        if count < SORTED_FROM:
            return viewed, self._open_view.wanted
        counts = self.empty((1 << BUCKET_BITS,), torch.int32).zero_()
        seats, order = view(self.empty((count,), torch.int32)), view(self.empty((count,), torch.int32))
        self._launch(kernels.count_buckets, viewed, view(counts), seats)
        self._launch(kernels.fill_buckets, viewed, view(counts.cumsum(0, dtype=torch.int32)), seats, order)
        return viewed, order

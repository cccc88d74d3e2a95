"""The GPU driver: kernels over tensors, queued on the stream that torch is using. Nothing here waits for them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from geocluster_core.results import Array
from geocluster_core.runtime.deadline import NO_CLOCK
from geocluster_core.runtime.threads import shares
from geocluster_core.search.batch import Batch, has_shapes, without_shapes
from geocluster_core.search.collect import FEW, Kept
from geocluster_core.search.driver import Driver, Search, Sink
from geocluster_core.search.filter import NO_NUMBERS, PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.search.gpu import kernels
from geocluster_core.search.gpu.compiler import Entry
from geocluster_core.search.gpu.launch import Launch, Launcher, each_array
from geocluster_core.search.gpu.runtime import Gpu
from geocluster_core.search.lists import Lists
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.pile import Piles, walk_piled
from geocluster_core.search.proof import Proof
from geocluster_core.search.tree import Tree
from geocluster_core.shapes.pairs.between import in_general

# Smaller batches are searched in the order given.
SORTED_FROM = 1 << 15
# The piles of one launch have room for about this many entries.
MOST_ENTRIES = 1 << 24


class Uploaded(NamedTuple):
    """A tree on the GPU."""

    sort: Launcher
    search: Launcher
    descent: Launcher
    # For shapes that ask.
    general: Launcher
    tensors: list[Tensor]


class GpuDriver(Driver):
    library = torch

    def __init__(self, forest: Forest, gpu: Gpu, uploaded: Sequence[Uploaded] = ()) -> None:
        """The forest's first trees may be `uploaded` already."""
        self.gpu = gpu
        self.submit: Callable[[Launch], None] = gpu.launch
        super().__init__(forest)
        self._empties: dict[tuple[Any, ...], Tensor] = {}
        waiting = list(zip(forest.trees, forest.proofs, strict=True))[len(uploaded) :]
        self.uploaded = [*uploaded, *(self._upload_tree(*pair) for pair in waiting)]
        overview = self.upload(forest.overview)
        self._sweeper = Launcher(gpu.capability, overview)
        # Everything that stays on the GPU.
        self.tensors = [*_tensors_in(overview), *(tensor for tree in self.uploaded for tensor in tree.tensors)]

    def _upload_tree(self, tree: Tree, proof: Proof | None) -> Uploaded:
        there: Any = proof and self.upload(proof._replace(links=proof.links[:0]))
        fixed = tree.frame, self.upload(tree), there and there._replace(links=there.critics.view(torch.int32))
        sort, search, descent = (Launcher(self.gpu.capability, *first) for first in (fixed[:1], fixed[1:2], fixed[1:]))
        general = Launcher(
            self.gpu.capability, fixed[1]._replace(pieces=in_general(fixed[1].pieces, self.forest.geographic))
        )
        return Uploaded(sort, search, descent, general, [*_tensors_in(fixed[1]), *_tensors_in(there)])

    def upload[Nested](self, arrays: Nested) -> Nested:
        """The copies are complete on return, so any stream may read them."""
        return each_array(arrays, self._tensor_of)

    def _tensor_of(self, array: Array) -> Array:
        # Most of a filter's arrays are empty, and each call to torch costs as much as thousands of points.
        if (tensor := self._empties.get(sort := (array.dtype, array.shape))) is None:
            tensor = torch.as_tensor(array, device=self.gpu.torch.device)
        return tensor if 0 not in array.shape else self._empties.setdefault(sort, tensor)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return torch.empty(shape, dtype=dtype, device=self.gpu.torch.device)

    def outputs(self, shape: tuple[int, ...], hits: bool) -> tuple[Array, Array, Array]:
        rows = self.empty(shape, torch.int64)
        return rows, self.empty(shape, torch.float64), self.empty(shape, torch.int64) if hits else rows[:0]

    def descend(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array) -> None:
        launchers, missed = self.uploaded[tree], self.empty((_count(batch, points),), torch.int32)
        order = self._in_good_order(tree, batch, points)
        self._launch(launchers.descent, kernels.drive_descent, batch, order, allowed.rows, missed)
        self._launch(launchers.search, kernels.ENTRIES[walk_nearest], batch, missed, allowed)

    def launch(self, search: Search, tree: int, batch: Batch, more: Any, points: Array) -> None:
        order = self._in_good_order(tree, batch, points)
        self._launch(self._searcher(tree, batch), kernels.ENTRIES[search], batch, order, more)

    def sweep(self, step: Search, batch: Batch, more: Any, points: Array) -> None:
        self._launch(self._sweeper, kernels.ENTRIES[step], without_shapes(batch), points, more)

    def gather(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array, sink: Sink | None) -> None:
        """A kernel cannot allocate. So a crowded list only counts its entries, and is then given that much room."""
        k, order = batch.rows.shape[1], self._in_good_order(tree, batch, points)
        order = (self.numbers(len(batch.points)) if order is None else order).long()
        room = 2 * k or FEW
        waiting = [(order[share], None) for share in shares(len(order), max(1, MOST_ENTRIES // room))]
        while waiting:
            chosen, needs = waiting.pop()
            size = room * len(chosen) if needs is None else int(needs.sum())
            needs = self.full(chosen.shape, room, torch.int64) if needs is None else needs
            if size > MOST_ENTRIES and len(chosen) > 1:
                waiting += zip(chosen.chunk(2), needs.chunk(2), strict=True)
                continue
            stops, entries = needs.cumsum(0), Kept(*self.outputs((size + 1,), hits=True))
            lists = Lists(chosen, stops - needs, self.empty(chosen.shape, torch.int64), entries)
            piles = Piles(lists, stops, self.empty(chosen.shape, torch.float64), allowed)
            self._launch(
                self._searcher(tree, batch), kernels.ENTRIES[walk_piled], batch, self.numbers(len(chosen)), piles
            )
            if sink:
                crowded = lists.ends > stops
                if len(again := chosen[crowded]):
                    waiting.append((again, (lists.ends - lists.starts)[crowded]))
                sink.take(lists._replace(ends=lists.ends - crowded * (lists.ends - lists.starts)))

    def load_kernels(self, tree: int, batch: Batch, allowed: PieceFilter) -> None:
        self._in_order(tree, batch, None)

    def _searcher(self, tree: int, batch: Batch) -> Launcher:
        return self.uploaded[tree].general if has_shapes(batch) else self.uploaded[tree].search

    def _in_order(self, tree: int, batch: Batch, points: Array) -> Array:
        batch = without_shapes(batch)
        launcher, counts = self.uploaded[tree].sort, self.full((1 << kernels.BUCKET_BITS,), 0, torch.int32)
        places, order = (self.empty((_count(batch, points),), torch.int32) for _ in range(2))
        self._launch(launcher, kernels.count_buckets, batch, points, counts, places)
        self._launch(launcher, kernels.fill_buckets, batch, points, counts.cumsum(0, dtype=torch.int32), places, order)
        return order

    def _in_good_order(self, tree: int, batch: Batch, points: Array) -> Array:
        """Many points are sorted, so that a warp takes one path."""
        return points if _count(batch, points) < SORTED_FROM else self._in_order(tree, batch, points)

    def _launch(self, launcher: Launcher, entry: Entry, batch: Batch, points: Array, *more: Any) -> None:
        if threads := _count(batch, points):
            points = self._tensor_of(NO_NUMBERS) if points is None else points
            self.submit(launcher(entry, threads, batch._replace(deadline=NO_CLOCK), points, *more))


def _tensors_in(arrays: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    each_array(arrays, tensors.append)
    return tensors


def _count(batch: Batch, points: Array) -> int:
    return int((batch.points if points is None else points).shape[0])

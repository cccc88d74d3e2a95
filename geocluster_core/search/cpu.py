"""The CPU driver: serial kernels over shares of a batch, in a pool of threads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from geocluster_core.results import Array
from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.deadline import check_in_time, deadline_in, expire
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.prefetch import CACHE_BYTES
from geocluster_core.runtime.threads import each, shares, usable_cores
from geocluster_core.search.askers import Askers
from geocluster_core.search.batch import Batch, has_shapes, without_shapes
from geocluster_core.search.collect import FEW, Kept
from geocluster_core.search.describe import describe
from geocluster_core.search.driver import Driver, Search, Sink
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.search.lists import Lists
from geocluster_core.search.loops import LOOPS
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.order import along_curve
from geocluster_core.search.packets import SMALLEST, pile_packets, pile_shapes, walk_packets
from geocluster_core.search.tiles import descend_tiles
from geocluster_core.search.tree import Tree
from geocluster_core.shapes.pairs.between import in_general

# Fewer points than these do not repay a second thread.
THREADED_DESCENT, THREADED_SEARCH = 8192, 512
# A piece of a shape takes about as long as this many points.
PER_PIECE = 2
# Points' numbers are unsigned, so that no use of one is tested for being negative.
IN_ORDER: Ints = np.arange(THREADED_DESCENT, dtype=np.uint32)
LARGEST_SHARE = 1 << 19
# The digits of the keys that points are sorted by: to share the cache, and to walk together.
COARSE, FINE = 2, 3
# A radius' answers come in blocks, which start with this much room for each point, and have at most so much.
LIST_ROOM, LARGEST_BLOCK = 16, 1 << 22


def sort_of(tree: Tree) -> tuple[Any, ...]:
    """Trees of one sort have the same types in compiled code."""
    return type(tree.pieces), type(tree.frame), len(tree.frame.origin)


class CpuDriver(Driver):
    library = np

    def __init__(self, forest: Forest, threads: int | None = None) -> None:
        super().__init__(forest)
        self.threads = threads or usable_cores()
        self._sorts = list(map(sort_of, forest.trees))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.empty(shape, dtype)

    def outputs(self, shape: tuple[int, ...], hits: bool) -> tuple[Array, Array, Array]:
        # One large block gets huge pages and is reused by the allocator; several are faulted in anew each time.
        block = np.empty((2 + hits, *shape), np.int64)
        return block[0], block[1].view(np.float64), block[2] if hits else block[0, :0]

    def descend(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array) -> None:
        missed = self._share_out(partial(self._descend, tree, allowed), THREADED_DESCENT, batch, points)
        if any(map(len, missed)):
            self.launch(walk_nearest, tree, batch, allowed, np.concatenate(missed))

    def launch(self, search: Search, tree: int, batch: Batch, more: Any, points: Array) -> None:
        self._share_out(partial(self._search, search, tree, more), THREADED_SEARCH, batch, points)

    def gather(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array, sink: Sink | None) -> None:
        threaded = max(2, THREADED_SEARCH * FEW // max(batch.rows.shape[1], FEW))
        self._share_out(partial(self._gather, tree, allowed, sink), threaded, batch, points)

    def sweep(self, step: Search, batch: Batch, more: Any, points: Array) -> None:
        forest, batch = self.forest, without_shapes(batch)
        code = partial(direct_for(LOOPS[step], forest.dimensions, forest.geographic), forest.overview)
        self._share_out(lambda batch, points: code(batch, more, points), THREADED_SEARCH, batch, points)

    def load_kernels(self, tree: int, batch: Batch, allowed: PieceFilter) -> None:
        self._call(walk_packets, tree, batch, allowed, *self._sorted(tree, batch, IN_ORDER[:0]))

    def _call(self, function: Search, tree: int, batch: Batch, *more: Any) -> Any:
        searched, sort = self.forest.trees[tree], self._sorts[tree]
        if has_shapes(batch):
            searched = searched._replace(pieces=in_general(searched.pieces, self.forest.geographic))
            sort = Askers, *sort_of(searched)
        return direct_for(function, *sort)(searched, batch, *more)

    def _sorted(self, tree: int, batch: Batch, points: Ints, digits: int = FINE) -> tuple[Ints, Ints]:
        code = direct_for(along_curve, *self._sorts[tree])
        order, keys = code(self.forest.trees[tree].frame, batch.points, points, digits)
        return order, keys

    def _in_packets(self, tree: int, batch: Batch, allowed: PieceFilter, points: Ints) -> tuple[Ints, Ints]:
        """The order in which points walk, and their keys. Only those that want one group can walk together."""
        order, keys = self._sorted(tree, batch, points)
        if not len(allowed.wanted):
            return order, keys
        groups = allowed.wanted[order].astype(np.int64)
        by_group = groups.argsort(kind="stable")
        return order[by_group], (groups << 32 | keys)[by_group]

    def _near_in_memory(self, tree: int, batch: Batch, points: Ints) -> Ints:
        """Work that no neighbour can share is sorted only if the pieces outgrow the cache."""
        if len(batch.points) < THREADED_DESCENT or self.forest.trees[tree].pieces.geometry.nbytes < CACHE_BYTES:
            return points
        return self._sorted(tree, batch, points, COARSE)[0]

    def _descend(self, tree: int, allowed: PieceFilter, batch: Batch, points: Ints) -> Ints:
        """Returns the points that need the walk."""
        proven, order = (self.forest.trees[tree], self.forest.proofs[tree]), self._near_in_memory(tree, batch, points)
        missed: Ints = direct_for(descend_tiles, *self._sorts[tree])(*proven, batch, allowed.rows, order)
        return missed

    def _search(self, search: Search, tree: int, more: Any, batch: Batch, points: Ints) -> None:
        if search is describe or has_shapes(batch):
            points = self._near_in_memory(tree, batch, points)
        # An approximate answer would depend on its packet.
        elif search is walk_nearest and batch.epsilon == 0 and len(points) >= SMALLEST:
            points = self._call(walk_packets, tree, batch, more, *self._in_packets(tree, batch, more, points))
        elif len(points) >= SMALLEST:
            points = self._sorted(tree, batch, points)[0]
        self._call(LOOPS[search], tree, batch, more, points)

    def _gather(self, tree: int, allowed: PieceFilter, sink: Sink | None, batch: Batch, points: Ints) -> None:
        (order, keys), need = self._in_packets(tree, batch, allowed, points), 0
        pile = pile_shapes if has_shapes(batch) else pile_packets
        while len(order):
            room = max(min(max(LIST_ROOM, need) * len(order), LARGEST_BLOCK), need) if sink else 0
            starts, ends = np.empty((2, len(order)), np.int64)
            found = Lists(
                order.astype(np.int64), starts, ends, Kept(*self.outputs((room,), bool(sink and sink.wants_hits)))
            )
            done, need = self._call(pile, tree, batch, allowed, order, keys, found)
            check_in_time(batch.deadline)
            if sink and done:
                sink.take(Lists(found.points[:done], starts[:done], ends[:done], found.entries))
            order, keys = order[done:], keys[done:]

    def _share_out[Result](
        self, work: Callable[[Batch, Ints], Result], threaded: int, batch: Batch, points: Array
    ) -> list[Result]:
        count = len(batch.points if points is None else points)
        if has_shapes(batch):
            threaded = max(2, threaded * len(batch.shapes.spans) // (PER_PIECE * len(batch.shapes.members) + 1))
        if count < threaded:
            results = [work(batch, IN_ORDER[:count] if points is None else points.view(np.uint32))]
        else:
            # Ctrl-C stops the threads through a deadline, so they need one.
            batch = batch if len(batch.deadline) else batch._replace(deadline=deadline_in(math.inf))
            parts = shares(count, min(LARGEST_SHARE, max(threaded // 2, -(-count // self.threads))))
            stop = partial(expire, batch.deadline)
            results = each(lambda share: work(batch, _numbers(points, share)), parts, self.threads, stop)
        check_in_time(batch.deadline)
        return results


def _numbers(points: Ints | None, share: slice) -> Ints:
    return np.arange(share.start, share.stop, dtype=np.uint32) if points is None else points[share].view(np.uint32)

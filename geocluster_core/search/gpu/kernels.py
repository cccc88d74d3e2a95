"""CUDA entry points: one thread for each point, running the same searches as the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import kernel, named, signed
from geocluster_core.search.batch import Batch
from geocluster_core.search.collect import FEW, Kept, room_for
from geocluster_core.search.descend import descend
from geocluster_core.search.driver import SEARCHES, STEPS, Search
from geocluster_core.search.memory import RANGES, VALUES, Memory
from geocluster_core.search.order import KEY_BITS, code_at
from geocluster_core.search.pile import walk_piled
from geocluster_core.search.proof import Proof
from geocluster_core.search.tree import STACK, Frame, Tree

NO_POINT = -1
# Points are sorted by the first bits of their Morton codes.
BUCKET_BITS = 18


@kernel
def _point_of(batch: Batch, points: Ints, thread: int) -> int:
    """A thread's point, or `NO_POINT`. With no `points`, each of the batch's has the thread of its own number."""
    if len(points):
        return signed(points[thread]) if thread < len(points) else NO_POINT
    return signed(thread) if thread < len(batch.points) else NO_POINT


@kernel
def _bucket_of(frame: Frame, batch: Batch, point: int) -> int:
    return code_at(frame, batch.points[point]) >> (KEY_BITS - BUCKET_BITS)


def count_buckets(frame: Frame, batch: Batch, points: Ints, counts: Ints, places: Ints) -> None:
    """The first half of a counting sort: each point takes the next place in its bucket."""
    thread = cuda.grid(1)
    point = _point_of(batch, points, thread)
    if point != NO_POINT:
        places[thread] = cuda.atomic.add(counts, _bucket_of(frame, batch, point), 1)


def fill_buckets(frame: Frame, batch: Batch, points: Ints, ends: Ints, places: Ints, order: Ints) -> None:
    thread = cuda.grid(1)
    point = _point_of(batch, points, thread)
    if point != NO_POINT:
        order[ends[_bucket_of(frame, batch, point)] - 1 - places[thread]] = point


def drive_descent(tree: Tree, proof: Proof, batch: Batch, points: Ints, passing: Ints, missed: Ints) -> None:
    """Leaves in `missed` the point of each thread that needs the walk."""
    thread = cuda.grid(1)
    point = _point_of(batch, points, thread)
    if point != NO_POINT:
        kept = Kept(cuda.local.array(1, np.int64), cuda.local.array(1, np.float64), cuda.local.array(1, np.int64))
        missed[thread] = NO_POINT if descend(tree, proof, batch, passing, point, kept) else point


def _entry_of(search: Search) -> Callable[..., None]:
    is_piled = search is walk_piled

    @named(f"drive_{search.__name__}")
    def drive(where: Any, batch: Batch, points: Ints, more: Any) -> None:
        rows, ranks, hits = (
            cuda.local.array(FEW, np.int64),
            cuda.local.array(FEW, np.float64),
            cuda.local.array(FEW, np.int64),
        )
        room = FEW if is_piled else room_for(batch)
        memory = Memory(
            cuda.local.array(STACK, np.int32),
            cuda.local.array(STACK, np.float64),
            cuda.local.array(VALUES, np.float64),
            cuda.local.array(RANGES, np.int64),
            Kept(rows[:room], ranks[:room], hits[:room]),
            hits[:0],
            signed(0),
        )
        point = _point_of(batch, points, cuda.grid(1))
        if point != NO_POINT:
            search(where, batch, more, point, memory)

    return drive


ENTRIES = {search: _entry_of(search) for search in (*SEARCHES, *STEPS, walk_piled)}

"""The walk on a CPU, a packet of points at a time. Points come in order along the curve, with their keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geocluster_core.runtime.arrays import CACHE_LINE, Floats, Ints
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import allocating, compiled, kernel, named, signed, unsigned
from geocluster_core.runtime.lane_type import LANES
from geocluster_core.runtime.lanes import lane_numbers, most_of, select, width_of
from geocluster_core.runtime.prefetch import prefetch
from geocluster_core.search.batch import NO_MATCH, UNLIMITED, Batch, for_shapes
from geocluster_core.search.collect import FEW, Kept
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.lists import Lists, append
from geocluster_core.search.memory import RANGES, VALUES, Memory
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.order import KEY_BITS
from geocluster_core.search.pile import Piles, walk_piled
from geocluster_core.search.tree import STACK, Tree

# A packet spans a stretch of the curve that would hold this many pieces, if they were spread evenly.
STRETCH = 200
# Fewer points than this walk quicker alone.
SMALLEST = 4
# Loops look at the clock once for this many points.
TIMED_POINTS = 32
# The entries that a packet's piles share. A power of two would put every pile in one cache set.
PILE_ROOM = LANES * 2056


@allocating
def _table(entries: int) -> Floats:
    """Working memory with lanes, each entry on a cache line."""
    spare = np.empty((entries + 1) * LANES)
    first = -signed(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[first : first + entries * LANES].reshape(entries, LANES)


@allocating
def kept_in_lanes(room: int) -> Kept:
    return Kept(_table(room).view(np.int64), _table(room), _table(room).view(np.int64))


@allocating
def _packet_memory(batch: Batch, room: int) -> Memory:
    slots, ranges, seeds = np.empty(STACK, np.int32), np.empty(RANGES, np.int64), np.full(room, NO_MATCH)
    return Memory(slots, _table(STACK), np.empty(0), ranges, kept_in_lanes(room), seeds, lane_numbers())


@allocating
def lone_memory(batch: Batch, room: int) -> Memory:
    """An approximate walk has no seeds, so that its answer depends on no other point."""
    numbers, floats = np.empty(RANGES + 3 * room, np.int64), np.empty(STACK + VALUES + room)
    exact, slots = batch.epsilon == 0 and batch.probes == UNLIMITED, np.empty(STACK, np.int32)
    kept, seeds = Kept(numbers[:room], floats[:room], numbers[room : 2 * room]), numbers[2 * room : (2 + exact) * room]
    seeds[:] = NO_MATCH
    return Memory(slots, floats[room:-VALUES], floats[-VALUES:], numbers[3 * room :], kept, seeds, lane_numbers())


@kernel
def _packet_at(tree: Tree, keys: Ints, first: int, most: int) -> int:
    """How many points, from `first`, are near enough to walk together."""
    size, furthest = (
        min(most, len(keys) - first),
        keys[first] + (STRETCH << KEY_BITS) // max(len(tree.pieces.rows), STRETCH),
    )
    while keys[unsigned(first + size - 1)] > furthest:
        size -= 1
    return size


def _fetch_first_run(batch: Batch, shape: int) -> None:
    askers, run = batch.shapes, batch.shapes.spans[unsigned(shape), 0]
    first = askers.runs[unsigned(run)]
    prefetch(askers.run_hulls, run)
    prefetch(askers.roles, run)
    for member in range(first, min(first + 2 * LANES, len(askers.members)), 2):
        prefetch(askers.corners, askers.members[unsigned(member)])


@for_shapes(_fetch_first_run)
def fetch_members(batch: Batch, point: int) -> None:
    """Start to load a shape's pieces."""


@kernel
def fetch_point(batch: Batch, point: int) -> None:
    """Start to load a point, and the places of its answer."""
    prefetch(batch.points, point)
    for row in range(point, point + min(batch.rows.shape[1], 2)):
        prefetch(batch.rows, row)
        prefetch(batch.distances, row)
        prefetch(batch.hits, row if len(batch.hits) else 0)


@for_shapes(lambda batch: signed(0))
def _lines(batch: Batch) -> Any:
    """A number for each that walks in one packet. A shape needs the lanes for its own pieces."""
    return lane_numbers()


@kernel
def _members(batch: Batch, order: Ints, first: int, size: int) -> Any:
    """A packet's points. Spare lanes repeat the last."""
    for soon in range(first + 2 * LANES, min(first + 2 * LANES + size, len(order))):
        fetch_point(batch, signed(order[unsigned(soon)]))
        fetch_members(batch, signed(order[unsigned(soon)]))
    return order[first + min(_lines(batch), size - 1)]


@compiled
def walk_packets(tree: Tree, batch: Batch, allowed: PieceFilter, order: Ints, keys: Ints) -> Ints:
    """Find the k nearest for the points that have neighbours, and return the others."""
    memory, alone, left, first = _packet_memory(batch, batch.rows.shape[1]), np.empty_like(order), 0, 0
    while first < len(order):
        size = _packet_at(tree, keys, first, LANES)
        if (first + size) % TIMED_POINTS < size and is_overdue(batch.deadline):
            break
        if size < SMALLEST:
            alone[left], left, size = order[first], left + 1, 1
        else:
            walk_nearest(tree, batch, allowed, _members(batch, order, first, size), memory)
        first += size
    return alone[:left]


@allocating
def _piles(room: int, allowed: PieceFilter) -> Piles:
    numbers, entries = np.empty((4, LANES), np.int64), np.empty((3, room + 1), np.int64)
    lists = Lists(numbers[0], numbers[1], numbers[2], Kept(entries[0], entries[1].view(np.float64), entries[2]))
    return Piles(lists, numbers[3], np.empty(LANES), allowed)


def _piling(name: str, memory_for: Callable[[Batch, int], Memory]) -> Callable[..., tuple[int, int]]:
    """As many walk together as the memory has lanes for."""

    @compiled
    @named(name)
    def pile(tree: Tree, batch: Batch, allowed: PieceFilter, order: Ints, keys: Ints, found: Lists) -> tuple[int, int]:
        """Walk with piles, and copy a radius' answers to `found` for as long as it has room.

        Returns how many points are done, and how many entries the next would add.
        """
        k, memory, first, used = batch.rows.shape[1], memory_for(batch, FEW), 0, 0
        lanes, piles, need = _lines(batch), _piles(max(PILE_ROOM, 2 * k), allowed), 2 * k
        # An approximate answer would depend on its packet.
        width = 1 if batch.epsilon else width_of(lanes)
        while first < len(order) and not is_overdue(batch.deadline):
            lists, room = piles.lists, len(piles.lists.entries.rows) - 1
            size = _packet_at(tree, keys, first, max(1, min(width, room // (need + 1))))
            starts = min(lanes, size) * (2 * k if k else room // size)
            lists.points[lanes], lists.starts[lanes] = _members(batch, order, first, size), starts
            piles.stops[lanes] = starts + select(lanes < size, 2 * k if k else room // size, 0)
            walk_piled(tree, batch, piles, lanes, memory)
            if not k:
                need, total = most_of(lists.ends[lanes] - starts), 0
                for lane in range(size):
                    total += lists.ends[lane] - lists.starts[lane]
                if need > room // size:
                    piles = _piles(2 * need, allowed) if need > room else piles
                    continue
                if used + total > len(found.entries.rows):
                    return first, total
                for lane in range(size):
                    found.starts[first + lane] = used
                    used = append(lists.entries, lists.starts[lane], lists.ends[lane], found.entries, used)
                    found.ends[first + lane] = used
            first += size
        return first, 0

    return pile


pile_packets, pile_shapes = _piling("pile_packets", _packet_memory), _piling("pile_shapes", lone_memory)

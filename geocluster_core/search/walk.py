"""The walk: branch and bound over the clusters' boxes, nearest first. It answers any query."""

from collections.abc import Callable
from typing import NamedTuple

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import kernel, routine, unsigned
from geocluster_core.search.batch import OVERFLOW, UNANSWERED, UNLIMITED, Batch, Sieve, admits, admits_any, skips
from geocluster_core.search.collect import (
    LENIENCY,
    Kept,
    finish,
    holds_nearer,
    keep_all,
    keep_nearest,
    kept_for,
    merge_shapes,
    sort,
)
from geocluster_core.search.tree import LEAF, MIXED, NODE, ROW, START, STOP, WIDTH, Tree, probe_at
from geocluster_core.shapes.earth import far_chord
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.box import box_offset
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe, is_far, rank
from geocluster_core.shapes.metrics import rank_of, to_rank
from geocluster_core.shapes.vectors import Vector, add, length, scale, subtract

UNBOUNDED = 1e300
# In metres: under this, the Earth's curvature barely stretches a box's radius.
SMALL_BOX = 100_000.0

Collector = Callable[[Pieces, Kept, int, int, float], tuple[int, float]]


class Stack(NamedTuple):
    """Slots still to visit, and a bound or cost for each. The driver provides the memory."""

    slots: Ints
    bounds: Floats
    # Room for a critic's hidden layers.
    values: Floats
    # The point that this thread answered last, or -1.
    previous: int


@kernel
def push(stack: Stack, floor: int, top: int, slot: int, bound: float) -> int:
    """Add an entry, keeping those from `floor` up in order, with the least bound on top."""
    at = top
    while at > floor and stack.bounds[unsigned(at - 1)] < bound:
        here, below = unsigned(at), unsigned(at - 1)
        stack.slots[here], stack.bounds[here] = stack.slots[below], stack.bounds[below]
        at -= 1
    stack.slots[unsigned(at)], stack.bounds[unsigned(at)] = slot, bound
    return top + 1


@routine
def _far_bound(low: Vector, high: Vector, place: Vector, point: Vector) -> float:
    """Far across the Earth a chord says little, so bound the geodesic by the triangle inequality."""
    if len(place) == len(point):
        return 0.0
    radius = length(subtract(high, low)) / 2
    if radius > SMALL_BOX:
        return 0.0
    chord = far_chord(point, scale(add(low, high), 0.5)) * (1 - 5e-5) - 1.03 * radius
    return chord * chord


@kernel
def box_bound(tree: Tree, slot: int, probe: Probe) -> float:
    """No piece in the slot's cluster has a lower rank."""
    anchor = tree.frame.anchor
    low, high = ends(tree.boxes[unsigned(slot)], anchor)
    bound = rank_of(box_offset(low, high, subtract(probe.point, anchor)), probe.metric)
    if is_far(bound, probe):
        return max(bound, _far_bound(add(low, anchor), add(high, anchor), probe.place, probe.point))
    return bound


@kernel
def scan_cluster(
    tree: Tree, sieve: Sieve, point: int, probe: Probe, slot: int, kept: Kept, held: tuple[int, float], keep: Collector
) -> tuple[int, float]:
    """Offer a cluster's pieces to a collector. `held` is its count and reach, which come back updated."""
    count, reach = held
    for piece in range(tree.clusters[slot, START], tree.clusters[slot, STOP]):
        if admits(sieve, point, piece, tree.pieces.rows):
            found = rank(tree.pieces, piece, probe)
            if found <= reach:
                count, wanted = keep(tree.pieces, kept, count, piece, found)
                reach = min(reach, wanted)
    return count, reach


@kernel
def first_reach(batch: Batch) -> float:
    """Finite, so that empty clusters and fills that miss, whose ranks are infinite, are out of reach."""
    return min(to_rank(batch.max_distance, batch.metric) * LENIENCY, UNBOUNDED)


@kernel
def _reach_of_neighbour(tree: Tree, batch: Batch, sieve: Sieve, neighbour: int, probe: Probe) -> float:
    """The k shapes that answered a nearby point bound this one's answer, if it may match them too."""
    exact = batch.epsilon == 0 and batch.probes == UNLIMITED
    if neighbour < 0 or not exact or len(sieve.wanted) or len(sieve.skipped) or batch.rows[neighbour, -1] < 0:
        return UNBOUNDED
    reach = 0.0
    for piece in batch.hits[neighbour]:
        reach = max(reach, rank(tree.pieces, piece, probe))
    return reach * LENIENCY


@kernel
def _walk(
    tree: Tree, batch: Batch, sieve: Sieve, point: int, probe: Probe, limit: float, stack: Stack, keep: Collector
) -> int:
    """Offer the collector every piece up to the rank `limit` that may matter, and return its count."""
    kept, count = kept_for(batch, point), 0
    reach, cutoff, shrink = limit, limit, LENIENCY / to_rank(1 + batch.epsilon, batch.metric)
    node, top, allowance = 0, 0, batch.probes
    while True:
        if node != LEAF:
            floor = top
            for child in range(WIDTH):
                bound = box_bound(tree, node * WIDTH + child, probe)
                if bound <= cutoff:
                    top = push(stack, floor, top, node * WIDTH + child, bound)
        while top > 0 and not stack.bounds[unsigned(top - 1)] <= cutoff:
            top -= 1
        if top == 0 or allowance == 0:
            return count
        top -= 1
        slot = unsigned(stack.slots[unsigned(top)])
        node, row = tree.clusters[slot, NODE], tree.clusters[slot, ROW]
        spent = row != MIXED and (skips(sieve, point, row) or holds_nearer(kept, count, row, stack.bounds[top]))
        if spent or not admits_any(sieve, point, tree.clusters[slot, START], tree.clusters[slot, STOP]):
            node = LEAF
        elif node == LEAF:
            count, reach = scan_cluster(tree, sieve, point, probe, slot, kept, (count, reach), keep)
            cutoff, allowance = reach * shrink if reach < limit else limit, allowance - 1


@kernel
def walk_nearest(tree: Tree, batch: Batch, sieve: Sieve, point: int, stack: Stack) -> None:
    """The k nearest shapes, unless the descent has answered."""
    if batch.rows[point, 0] == UNANSWERED:
        probe = probe_at(tree.frame, batch.points[point], batch.metric)
        limit = min(first_reach(batch), _reach_of_neighbour(tree, batch, sieve, stack.previous, probe))
        count = _walk(tree, batch, sieve, point, probe, limit, stack, keep_nearest)
        finish(kept_for(batch, point), count, probe, batch.max_distance)


@kernel
def walk_within(tree: Tree, batch: Batch, sieve: Sieve, point: int, stack: Stack) -> None:
    """Every shape within the batch's `max_distance`, or `OVERFLOW`."""
    probe, kept = probe_at(tree.frame, batch.points[point], batch.metric), kept_for(batch, point)
    count = _walk(tree, batch, sieve, point, probe, first_reach(batch), stack, keep_all)
    shapes = merge_shapes(tree.pieces, kept, count)
    sort(kept, shapes, True)
    finish(kept, shapes, probe, batch.max_distance)
    if count == OVERFLOW:
        kept.rows[0] = OVERFLOW

"""The walk: branch and bound over the clusters' boxes, nearest first. It answers any query."""

import math
from collections.abc import Callable
from typing import NamedTuple

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import kernel, routine
from geocluster_core.search.batch import OVERFLOW, UNANSWERED, Batch, Sieve, admits, admits_any
from geocluster_core.search.collect import Kept, finish, keep_all, keep_nearest, kept_for, merge_shapes, sort
from geocluster_core.search.tree import LEAF, NODE, START, STOP, WIDTH, Tree, probe_at
from geocluster_core.shapes.earth import far_chord
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.box import box_offset
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe, is_far, rank
from geocluster_core.shapes.metrics import rank_of, to_rank
from geocluster_core.shapes.vectors import Vector, add, length, scale, subtract

# Rounding may never prune a piece that ties.
LENIENCY = 1 + 1e-12
# In metres: under this, the Earth's curvature barely stretches a box's radius.
SMALL_BOX = 100_000.0

Collector = Callable[[Pieces, Kept, int, int, float], tuple[int, float]]


class Stack(NamedTuple):
    """Slots still to visit, and a bound or cost for each. The driver provides the memory."""

    slots: Ints
    bounds: Floats
    # Room for a critic's hidden layers.
    values: Floats


@kernel
def push(stack: Stack, floor: int, top: int, slot: int, bound: float) -> int:
    """Add an entry, keeping those from `floor` up in order, with the least bound on top."""
    at = top
    while at > floor and stack.bounds[at - 1] < bound:
        stack.slots[at], stack.bounds[at] = stack.slots[at - 1], stack.bounds[at - 1]
        at -= 1
    stack.slots[at], stack.bounds[at] = slot, bound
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
    low, high = ends(tree.boxes[slot], anchor)
    bound = rank_of(box_offset(low, high, subtract(probe.point, anchor)), probe.metric)
    if is_far(bound, probe):
        return max(bound, _far_bound(add(low, anchor), add(high, anchor), probe.place, probe.point))
    return bound


@kernel
def scan_cluster(
    tree: Tree,
    sieve: Sieve,
    point: int,
    probe: Probe,
    slot: int,
    kept: Kept,
    held: tuple[int, float],
    keep: Collector,
) -> tuple[int, float]:
    """Offer a cluster's pieces to a collector. `held` is its count and reach, which come back updated."""
    count, reach = held
    for piece in range(tree.clusters[slot, START], tree.clusters[slot, STOP]):
        if admits(sieve, point, piece, tree.pieces.rows):
            found = rank(tree.pieces, piece, probe)
            if found <= reach and found < math.inf:
                count, wanted = keep(tree.pieces, kept, count, piece, found)
                reach = min(reach, wanted)
    return count, reach


@kernel
def first_reach(batch: Batch) -> float:
    return to_rank(batch.max_distance, batch.metric) * LENIENCY


@kernel
def _walk(
    tree: Tree, batch: Batch, sieve: Sieve, point: int, probe: Probe, stack: Stack, keep: Collector
) -> int:
    """Offer the collector every piece that may matter, and return its count."""
    kept, count, limit = kept_for(batch, point), 0, first_reach(batch)
    reach, cutoff, shrink = limit, limit, LENIENCY / to_rank(1 + batch.epsilon, batch.metric)
    node, top, allowance = 0, 0, batch.probes
    while True:
        floor = top
        for slot in range(node * WIDTH, (node + 1) * WIDTH):
            bound = box_bound(tree, slot, probe)
            start, stop = tree.clusters[slot, START], tree.clusters[slot, STOP]
            if bound <= cutoff and start < stop and admits_any(sieve, point, start, stop):
                top = push(stack, floor, top, slot, bound)
        node = LEAF
        while node == LEAF:
            if top == 0 or allowance == 0:
                return count
            top -= 1
            if stack.bounds[top] <= cutoff:
                node = tree.clusters[stack.slots[top], NODE]
                if node == LEAF:
                    count, reach = scan_cluster(
                        tree, sieve, point, probe, stack.slots[top], kept, (count, reach), keep
                    )
                    cutoff, allowance = reach * shrink if reach < limit else limit, allowance - 1


@kernel
def walk_nearest(tree: Tree, batch: Batch, sieve: Sieve, point: int, stack: Stack) -> None:
    """The k nearest shapes, unless the descent has answered."""
    if batch.rows[point, 0] == UNANSWERED:
        probe = probe_at(tree.frame, batch.points[point], batch.metric)
        count = _walk(tree, batch, sieve, point, probe, stack, keep_nearest)
        finish(kept_for(batch, point), count, probe, batch.max_distance)


@kernel
def walk_within(tree: Tree, batch: Batch, sieve: Sieve, point: int, stack: Stack) -> None:
    """Every shape within the batch's `max_distance`, or `OVERFLOW`."""
    probe, kept = probe_at(tree.frame, batch.points[point], batch.metric), kept_for(batch, point)
    count = _walk(tree, batch, sieve, point, probe, stack, keep_all)
    shapes = merge_shapes(tree.pieces, kept, count)
    sort(kept, shapes, True)
    finish(kept, shapes, probe, batch.max_distance)
    if count == OVERFLOW:
        kept.rows[0] = OVERFLOW

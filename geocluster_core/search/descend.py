"""The descent: follow the critics to a leaf and scan its proven shortlist. Exact, for k = 1."""

import math

from geocluster_core.jit import kernel
from geocluster_core.search.batch import NO_MATCH, UNANSWERED, Batch
from geocluster_core.search.critics import best_child
from geocluster_core.search.tree import INSIDE, LINKS, WALK, Tree, place_at, probe_at, to_local
from geocluster_core.shapes.measure import chord_rank, distance_at, is_far
from geocluster_core.shapes.vectors import Vector, scale


@kernel
def local_of(tree: Tree, batch: Batch, point: int) -> Vector:
    return to_local(tree.frame, place_at(tree.frame, batch.points[point]))


@kernel
def enter(tree: Tree, local: Vector) -> int:
    """The link where a point's descent starts. Outside the proven domain that is the walk."""
    position, cell = scale(local, tree.grid.resolution), 0
    for axis in range(len(local)):
        if not 0 <= position[axis] < tree.grid.cells[axis]:
            return WALK
        cell = cell * int(tree.grid.cells[axis]) + int(position[axis])
    return int(tree.grid.entries[cell])


@kernel
def step(tree: Tree, node: int, local: Vector) -> int:
    return int(tree.links[node, LINKS, best_child(tree.critics[node], local)])


@kernel
def scan(tree: Tree, batch: Batch, point: int, leaf: int) -> bool:
    """Answer a point from its leaf's shortlist, or mark it for the walk and return False."""
    probe = probe_at(tree.frame, batch.points[point], batch.metric)
    first, count = ~leaf + 1, tree.shortlists[~leaf]
    best, hit = math.inf, NO_MATCH
    for entry in range(first, first + count):
        piece = tree.shortlists[entry]
        rank = chord_rank(tree.pieces, piece, probe)
        hit = piece if rank < best else hit
        best = min(best, rank)
    if count == INSIDE:
        best, hit = 0.0, tree.shortlists[first]
    if hit == NO_MATCH or is_far(best, probe):
        batch.rows[point, 0] = UNANSWERED
        return False
    distance = distance_at(best, probe)
    near = distance <= batch.max_distance
    batch.rows[point, 0] = tree.pieces.rows[hit] if near else NO_MATCH
    batch.distances[point, 0] = distance if near else math.inf
    batch.hits[point, 0] = hit
    return True

"""The descent: follow the critics to a leaf and scan its proven shortlist. Exact, for k = 1."""

import math

from geocluster_core.jit import kernel, unsigned
from geocluster_core.search.batch import NO_MATCH, UNANSWERED, Batch
from geocluster_core.search.critics import best_child
from geocluster_core.search.tree import INSIDE, LINKS, LONGEST_LIST, WALK, Tree, place_at, probe_at, to_local
from geocluster_core.shapes.measure import Probe, chord_rank, distance_at, is_far
from geocluster_core.shapes.vectors import Vector, scale


@kernel
def local_of(tree: Tree, batch: Batch, point: int) -> Vector:
    return to_local(tree.frame, place_at(tree.frame, batch.points[unsigned(point)]))


@kernel
def enter(tree: Tree, local: Vector) -> int:
    """The link where a point's descent starts. Outside the proven domain that is the walk."""
    position, cell = scale(local, tree.grid.resolution), 0
    for axis in range(len(local)):
        if not 0 <= position[axis] < tree.grid.cells[axis]:
            return WALK
        cell = cell * int(tree.grid.cells[axis]) + int(position[axis])
    return int(tree.grid.entries[unsigned(cell)])


@kernel
def step(tree: Tree, node: int, local: Vector) -> int:
    return int(tree.links[unsigned(node), LINKS, unsigned(best_child(tree.critics[unsigned(node)], local))])


@kernel
def list_at(tree: Tree, leaf: int) -> tuple[int, int]:
    """Where a leaf's pieces start in `shortlists`, and how many of them need measuring."""
    return ~leaf + 1, min(max(tree.shortlists[unsigned(~leaf)], 0), LONGEST_LIST)


@kernel
def settle(tree: Tree, batch: Batch, point: int, leaf: int, probe: Probe, best: float, hit: int) -> bool:
    """Answer a point with the best of its shortlist, or mark it for the walk and return False."""
    if tree.shortlists[unsigned(~leaf)] == INSIDE:
        best, hit = 0.0, tree.shortlists[~leaf + 1]
    if not best < math.inf or is_far(best, probe):
        batch.rows[point, 0] = UNANSWERED
        return False
    distance = distance_at(best, probe)
    near = distance <= batch.max_distance
    row, at = tree.pieces.rows[unsigned(hit)], unsigned(point)
    batch.rows[at, 0], batch.distances[at, 0] = row if near else NO_MATCH, distance if near else math.inf
    batch.hits[at, 0] = hit
    return True


@kernel
def descend(tree: Tree, batch: Batch, point: int) -> bool:
    """The whole descent for one point. The CPU takes the same steps a tile at a time."""
    probe = probe_at(tree.frame, batch.points[point], batch.metric)
    local = to_local(tree.frame, probe.place)
    link = enter(tree, local)
    while link >= 0:
        link = step(tree, link, local)
    (first, count), best, hit = list_at(tree, link), math.inf, NO_MATCH
    for piece in tree.shortlists[first : first + count]:
        rank = chord_rank(tree.pieces, piece, probe)
        if rank < best:
            best, hit = rank, piece
    return settle(tree, batch, point, link, probe, best, hit)

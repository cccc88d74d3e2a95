"""The descent: follow a proof's critics to a leaf and scan its shortlist. Exact, for k = 1."""

import math

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.runtime.lanes import most_of, select
from geocluster_core.search.batch import Batch, limit_for, probe_for
from geocluster_core.search.collect import Kept, conclude, finished, offer, resume, write_entry
from geocluster_core.search.critics import best_child
from geocluster_core.search.living import is_set
from geocluster_core.search.proof import INSIDE, LONGEST_LIST, WALK, Grid, Proof
from geocluster_core.search.ties import hit_of
from geocluster_core.search.tree import LINKS, Tree, to_local
from geocluster_core.shapes.measure import Probe, chord_rank, is_far
from geocluster_core.shapes.vectors import Vector, scale, subtract, uniform

OUTSIDE = -1


@kernel
def _cell_of(grid: Grid, local: Vector) -> int:
    position, cell = scale(subtract(local, uniform(grid.start, local)), grid.resolution), 0
    for axis in range(len(local)):
        if not 0 <= position[axis] < grid.cells[axis]:
            return OUTSIDE
        cell = cell * int(grid.cells[axis]) + int(position[axis])
    return cell


@kernel
def enter(proof: Proof, local: Vector) -> int:
    """The link where a point's descent starts. Outside both grids that is the walk."""
    cell = _cell_of(proof.grid, local)
    if cell != OUTSIDE:
        return int(proof.grid.entries[unsigned(cell)])
    cell = _cell_of(proof.far, local)
    return WALK if cell == OUTSIDE else int(proof.far.entries[unsigned(cell)])


@kernel
def step(proof: Proof, node: int, local: Vector) -> int:
    return int(proof.links[unsigned(node), LINKS, unsigned(best_child(proof.critics[unsigned(node)], local))])


@kernel
def list_at(proof: Proof, leaf: int) -> tuple[int, int]:
    """Where a leaf's pieces start in `shortlists`, and how many there are."""
    count = signed(proof.shortlists[unsigned(~leaf)])
    return ~leaf + 1, select(count == INSIDE, 1, min(count, LONGEST_LIST))


@kernel
def _scan(tree: Tree, proof: Proof, probe: Probe, leaf: int) -> tuple[float, int]:
    """The rank and the piece that win in a leaf. Lanes whose lists have run out repeat their last piece."""
    (first, count), best, nearest = list_at(proof, leaf), math.inf, 0
    inside, last = proof.shortlists[unsigned(~leaf)] == INSIDE, first + count - 1
    for turn in range(most_of(count)):
        piece = signed(proof.shortlists[unsigned(min(first + turn, last))])
        rank = chord_rank(tree.pieces, piece, probe, select(inside, False, turn < count))
        best, nearest = min(best, rank), select((rank < best) | inside, piece, nearest)
    return select(inside, 0.0, select(count > 0, best, math.inf)), nearest


@kernel
def settle(
    tree: Tree, proof: Proof, batch: Batch, passing: Ints, point: int, probe: Probe, leaf: int, kept: Kept
) -> bool:
    """Answer a point with its leaf's winner, or return False if it needs the walk.

    The nearest of all pieces is also the nearest of those that pass a filter, if it is one of them.
    """
    rank, piece = _scan(tree, proof, probe, leaf)
    row = signed(tree.pieces.rows[unsigned(piece)])
    settled = select(is_far(rank, probe), False, (rank < math.inf) & is_set(passing, row))
    if len(batch.reaches):
        held, hit = resume(batch, point, kept), hit_of(tree.pieces, piece, tree.first_piece)
        entry = row, select(settled & (rank <= held[1]), rank, math.inf), hit
        conclude(batch, point, kept, offer(kept, held, entry, tree.pieces.one_each), probe)
    else:
        # With no other tree there is no tie left to break, so the hit is spared its part.
        write_entry(batch, point, 0, finished((row, rank, piece), probe, limit_for(batch, point)))
    return settled


@kernel
def descend(tree: Tree, proof: Proof, batch: Batch, passing: Ints, point: int, kept: Kept) -> bool:
    """The whole descent for one point. The CPU takes the same steps a tile at a time."""
    probe = probe_for(proof.frame, batch, point)
    local = to_local(proof.frame, probe.place)
    link = enter(proof, local)
    while link >= 0:
        link = step(proof, link, local)
    return settle(tree, proof, batch, passing, point, probe, link, kept)

"""The shapes that hold a point, and how deep it lies in each.

They need not be near: a point may be far from the outline of the shape that holds it. So they are found apart from the
nearest shapes, in four steps, and then take their places among those.
"""

import math
from typing import NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, signed
from geocluster_core.search.batch import NO_MATCH, UNBOUNDED, Batch, limit_among, probe_for
from geocluster_core.search.bounds import box_bound
from geocluster_core.search.collect import Kept, entries_of, keep, kept_for
from geocluster_core.search.filter import PieceFilter, admits, skips
from geocluster_core.search.forest import BUNDLE, OpenMeshes, Overview
from geocluster_core.search.living import is_set
from geocluster_core.search.memory import Memory
from geocluster_core.search.ties import INTERIOR
from geocluster_core.search.tree import LEAF, NODE, START, STOP, WIDTH, Tree
from geocluster_core.search.walk import Asker, walk
from geocluster_core.shapes.fills import fill_holds, is_fill
from geocluster_core.shapes.forms import Pieces, crossing, holds
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe, distance_at, outline_rank
from geocluster_core.shapes.rims import encloses
from geocluster_core.shapes.vectors import Vector, larger, subtract

# In place of a winding number, once that is decided: the shape does not hold the point; it does, and its depth is a
# rank that is still being measured; it does, and its depth is a distance.
OUTSIDE, UNMEASURED, MEASURED = 0, 1, 2
# In place of a count: more shapes hold the point than there is room for.
OVERFLOW = -3


class Containers(NamedTuple):
    """For each point: the number of its entries or `OVERFLOW`, and then a line of entries, one for each shape."""

    counts: Ints
    rows: Ints
    windings: Ints
    depths: Floats
    hits: Ints
    allowed: PieceFilter
    # Depths are wanted, not just zeros.
    signed: bool
    # As a batch's `max_distance` and `limits`.
    limit: float
    limits: Floats


@kernel
def _meets(box: Floats, point: Vector, or_ray: bool) -> bool:
    """Whether a box holds a point or, if `or_ray`, meets the ray from it along x."""
    low, high = ends(box, point)
    gap = larger(subtract(low, point), subtract(point, high))
    return max(point[0] - high[0] if or_ray else gap[0], gap[1], gap[-1]) <= 0


@kernel
def _may_match(found: Containers, point: int, row: int, piece: int) -> bool:
    return admits(found.allowed, point, row, piece) and not skips(found.allowed, point, row)


@kernel
def _entry_for(found: Containers, point: int, row: int) -> int:
    """A row's entry, which may be new. With no room it is `NO_MATCH`, and the point has overflowed."""
    count, spare = signed(found.counts[point]), NO_MATCH
    for at in range(count):
        if found.rows[point, at] == row:
            return at
        spare = at if found.windings[point, at] & 255 == 0 else spare
    if spare == NO_MATCH:
        has_room = 0 <= count < found.rows.shape[1]
        spare, found.counts[point] = (count, count + 1) if has_room else (NO_MATCH, OVERFLOW)
    if spare != NO_MATCH:
        found.rows[point, spare], found.windings[point, spare] = row, 0
    return spare


@kernel
def wind(tree: Tree, batch: Batch, found: Containers, point: int, memory: Memory) -> None:
    """Step 1, in each tree: add up each shape's winding number, modulo 256. A piece that holds the point makes it 1."""
    pieces, probe, top = tree.pieces, probe_for(tree.frame, batch, point), 1
    local, memory.slots[0] = subtract(probe.point, tree.frame.anchor), 0
    while top > 0 and found.counts[point] != OVERFLOW:
        top -= 1
        node = memory.slots[top]
        for slot in range(node * WIDTH, (node + 1) * WIDTH):
            if not _meets(tree.boxes[slot], local, pieces.has_shells):
                continue
            if tree.branches[slot, NODE] != LEAF:
                memory.slots[top] = tree.branches[slot, NODE]
                top += 1
                continue
            for piece in range(tree.branches[slot, START], tree.branches[slot, STOP]):
                if is_fill(pieces, piece):
                    held, turns = fill_holds(pieces, piece, probe.place), 0
                else:
                    held = holds(pieces, piece, probe.point)
                    turns = pieces.turns[piece] * crossing(pieces, piece, probe.point) if pieces.has_shells else 0
                if (held or turns != 0) and _may_match(found, point, pieces.rows[piece], tree.first_piece + piece):
                    at = _entry_for(found, point, pieces.rows[piece])
                    if at != NO_MATCH:
                        found.windings[point, at] = 1 if held else found.windings[point, at] + turns


@kernel
def _close_holes(meshes: OpenMeshes, found: Containers, point: int, place: Vector) -> None:
    """Replace the crossings of each open mesh with whether it holds the point. None holds what is outside its box."""
    for bundle in range(len(meshes.bundles)):
        if not _meets(meshes.bundles[bundle], place, False):
            continue
        for mesh in range(bundle * BUNDLE, min((bundle + 1) * BUNDLE, len(meshes.rows))):
            row = meshes.rows[mesh]
            if _meets(meshes.boxes[mesh], place, False) and _may_match(found, point, row, meshes.pieces[mesh]):
                at = _entry_for(found, point, row)
                if at != NO_MATCH:
                    edges = meshes.edges[meshes.spans[mesh, 0] : meshes.spans[mesh, 1]]
                    found.windings[point, at] = encloses(edges, signed(found.windings[point, at]), place)
                    found.hits[point, at] = INTERIOR
    for at in range(found.counts[point]):
        if found.hits[point, at] != INTERIOR and is_set(meshes.row_bits, found.rows[point, at]):
            found.windings[point, at] = 0


@kernel
def decide(forest: Overview, batch: Batch, found: Containers, point: int, memory: Memory) -> None:
    """Step 2: say which shapes hold the point. One that is among the nearest, but not at 0, has its depth already."""
    if len(forest.open_meshes.rows):
        for at in range(found.hits.shape[1]):
            found.hits[point, at] = NO_MATCH
        _close_holes(forest.open_meshes, found, point, probe_for(forest.frame, batch, point).point)
    for at in range(found.counts[point]):
        state, depth, hit = UNMEASURED if found.signed else MEASURED, UNBOUNDED if found.signed else 0.0, INTERIOR
        for near in range(entries_of(batch, point) if found.signed else 0):
            if batch.rows[point, near] == found.rows[point, at] and batch.distances[point, near] > 0:
                state, depth, hit = MEASURED, batch.distances[point, near], batch.hits[point, near]
        found.windings[point, at] = state if found.windings[point, at] & 255 else OUTSIDE
        found.depths[point, at], found.hits[point, at] = depth, hit


@kernel
def _to_outline(pieces: Pieces, piece: int, probe: Probe, wanted: bool, reach: float) -> float:
    return outline_rank(pieces, piece, probe, wanted)


@kernel
def measure_depths(tree: Tree, batch: Batch, found: Containers, point: int, memory: Memory) -> None:
    """Step 3, in each tree: walk to the outline of each shape whose depth is not known. The batch has no limits."""
    for at in range(found.counts[point]):
        if found.windings[point, at] == UNMEASURED:
            probe, row = probe_for(tree.frame, batch, point), signed(found.rows[point, at])
            kept = Kept(
                found.rows[point, at : at + 1], found.depths[point, at : at + 1], found.hits[point, at : at + 1]
            )
            asker = Asker(point, probe, found.allowed, row)
            walk(tree, batch, asker, kept, (signed(1), kept.ranks[0]), memory, box_bound, _to_outline)


@kernel
def rank_inside(forest: Overview, batch: Batch, found: Containers, point: int, memory: Memory) -> None:
    """Step 4: put the shapes that hold the point among its nearest, at zero or below."""
    if found.counts[point] == OVERFLOW:
        return
    kept, count = kept_for(batch, point), entries_of(batch, point)
    for at in range(found.counts[point]):
        depth = found.depths[point, at]
        if found.windings[point, at] == UNMEASURED:
            probe = probe_for(forest.frame, batch, point)
            depth = distance_at(depth, probe) if depth < UNBOUNDED else 0.0
        if found.windings[point, at] != OUTSIDE:
            count = keep(kept, count, (found.rows[point, at], 0.0 - depth, found.hits[point, at]), False)
    for at in range(count):
        if kept.ranks[at] > limit_among(found.limits, point, found.limit):
            kept.rows[at], kept.ranks[at] = NO_MATCH, math.inf

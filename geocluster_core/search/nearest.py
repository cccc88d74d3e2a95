"""The walk as a whole search, for a point or a shape."""

import math
from typing import Any

from geocluster_core.runtime.jit import kernel
from geocluster_core.runtime.lane_type import LANES
from geocluster_core.runtime.lanes import in_lane, load, select
from geocluster_core.search.batch import NO_MATCH, Batch, for_shapes, probe_for
from geocluster_core.search.bounds import box_bound
from geocluster_core.search.collect import Held, conclude, resume
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.memory import Memory
from geocluster_core.search.shape_walk import walk_shape
from geocluster_core.search.ties import piece_in
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import ANY_ROW, Asker, offer_piece, point_rank, rank_if_admitted, walk


@for_shapes(lambda batch, tree, *rest: walk_shape(tree, batch, *rest))
def walk_tree(batch: Batch, tree: Tree, asker: Asker, collector: Any, held: Held, memory: Memory) -> Held:
    return walk(tree, batch, asker, collector, held, memory, box_bound, point_rank)


@for_shapes(lambda batch, tree, asker, memory, held: held)
def _start_from_seeds(batch: Batch, tree: Tree, asker: Asker, memory: Memory, held: Held) -> Held:
    """The k shapes that answered a nearby point bound this one's answer, if it may match them too.

    Where shapes have several pieces, each seed also bounds its own shape, so it is kept.
    """
    furthest = 0.0
    for hit in memory.seeds:
        piece = piece_in(tree, hit)
        if piece == NO_MATCH:
            return held
        found = rank_if_admitted(tree, asker, piece, held[1] >= 0, held[1], point_rank)
        furthest = max(furthest, found)
        if not tree.pieces.one_each:
            held = offer_piece(tree, piece, select(found <= held[1], found, math.inf), memory.kept, held)
    return held[0], min(held[1], furthest)


@kernel
def walk_nearest(tree: Tree, batch: Batch, allowed: PieceFilter, point: int, memory: Memory) -> None:
    """The k nearest shapes, for a small k."""
    asker, kept = Asker(point, probe_for(tree.frame, batch, point), allowed, ANY_ROW), memory.kept
    held = resume(batch, point, kept)
    if len(memory.seeds):
        held = _start_from_seeds(batch, tree, asker, memory, held)
    held = walk_tree(batch, tree, asker, kept, held, memory)
    for at in range(len(memory.seeds)):
        memory.seeds[at] = in_lane(load(kept.hits, at), LANES - 1) if at < held[0] else NO_MATCH
    conclude(batch, point, kept, held, asker.probe)

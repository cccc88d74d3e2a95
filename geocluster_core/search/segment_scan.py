"""A run against a tree's segments in the plane. They lie in lanes, and each segment or cell of the run measures all.

Branches that a CPU guesses wrongly cost more than measuring does, so the loops over members have few.
"""

import math
from typing import Any

from geocluster_core.runtime.jit import kernel, unsigned
from geocluster_core.runtime.lanes import any_of, least_of, most_of, select
from geocluster_core.search.askers import extent_between, grown
from geocluster_core.search.batch import LENIENCY
from geocluster_core.search.bounds import Extent, gap_rank
from geocluster_core.search.collect import NO_LIMIT, Entry, Held, would_take
from geocluster_core.search.living import ones_in
from geocluster_core.search.runs import Run, but_first, first_piece, members_near, own_corners
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import offer_piece
from geocluster_core.shapes.kinds import cell
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.pairs.segments import are_apart, between_segments
from geocluster_core.shapes.vectors import Vector

# If more members than this are in reach, the nearest go first, and most of the others then no longer are.
MANY = 6


@kernel
def _hull_of(corners: Extent, wanted: bool) -> Extent:
    low, high = extent_between(corners)
    return (
        (least_of(select(wanted, low[0], math.inf)), least_of(select(wanted, low[1], math.inf))),
        (most_of(select(wanted, high[0], -math.inf)), most_of(select(wanted, high[1], -math.inf))),
    )


@kernel
def _from_cells(run: Run, members: int, place: Vector, ranks: float) -> float:
    pieces = run.askers.pieces
    while members:
        own, members = unsigned(first_piece(run, members)), but_first(members)
        ranks = select(cell.holds(pieces.geometry[own], pieces.rings, int(pieces.along[own]), place), 0.0, ranks)
    return ranks


@kernel
def _from_segments(run: Run, members: int, corners: Extent, wanted: bool, reach: float, ranks: float) -> float:
    """Members that are near are mostly in reach too, unless that is 0."""
    (c, d), metric = corners, run.like.metric
    while members:
        (a, b), members = own_corners(run, first_piece(run, members)), but_first(members)
        if reach > 0 or any_of(select(are_apart(a, b, c, d, metric, 0.0), False, wanted)):
            ranks = min(ranks, between_segments(a, b, c, d, metric)[0])
    return ranks


@kernel
def _offer_each(tree: Tree, pieces: int, entry: Entry, waiting: bool, collector: Any, held: Held) -> Held:
    """Nearest first, so that most of the others need not be."""
    ranks = entry[1]
    while any_of(waiting):
        rank = least_of(select(waiting, ranks, math.inf))
        piece = least_of(select(waiting & (ranks == rank), pieces, NO_LIMIT))
        held = offer_piece(tree, piece, rank, collector, held)
        waiting &= (pieces != piece) & (ranks <= held[1]) & would_take(collector, held[0], entry)
    return held


@kernel
def scan_segments(
    tree: Tree, run: Run, pieces: int, at_best: Entry, wanted: bool, ceiling: float, collector: Any, held: Held
) -> Held:
    """`at_best` is each piece's entry if it touches. Cells go first, since one point in a cell settles a shape."""
    corners, cells, waiting, is_first = (
        ends(tree.pieces.geometry[unsigned(pieces)], run.like.point),
        run.cells,
        run.segments,
        True,
    )
    wanted &= gap_rank(run.hull, extent_between(corners), run.like.metric) <= min(held[1], ceiling) * LENIENCY
    while (cells or waiting) and any_of(wanted):
        reach, ranks = min(held[1], ceiling), select(wanted, math.inf, math.inf)
        if cells:
            ranks, cells = _from_cells(run, cells, corners[0], ranks), 0
        else:
            near, nearest = members_near(run, waiting, grown(_hull_of(corners, wanted), run.slack), reach)
            chosen, is_first = nearest if is_first and ones_in(near) > MANY else near, False
            ranks, waiting = _from_segments(run, chosen, corners, wanted, reach, ranks), near & ~chosen
        if any_of(wanted & (ranks <= reach)):
            held = _offer_each(
                tree, pieces, (at_best[0], ranks, at_best[2]), wanted & (ranks <= reach), collector, held
            )
            wanted &= would_take(collector, held[0], at_best)
    return held

"""The walk: branch and bound over the branches' boxes, nearest first. It answers any query.

Its point may be a *packet*: neighbours in lanes. They enter a box if any of them needs to, and each keeps its own
reach and entries, so no answer depends on the packet.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.runtime.lanes import all_of, any_of, least_of, load, select, store, width_of
from geocluster_core.search.batch import LENIENCY, Batch, cutoff_at, first_reach, for_shapes, narrowing
from geocluster_core.search.collect import NO_LIMIT, Held, offer, rank_held, would_take
from geocluster_core.search.course import keeps_course
from geocluster_core.search.filter import PieceFilter, admits, admits_any, skips
from geocluster_core.search.memory import Memory
from geocluster_core.search.ties import hit_of
from geocluster_core.search.tree import LEAF, MIXED, NODE, ROW, START, STOP, WIDTH, Tree
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.measure import Probe, rank
from geocluster_core.shapes.pairs.between import SEGMENTS
from geocluster_core.shapes.vectors import Vector

ANY_ROW = -1
# A walk looks at the clock after this many leaves, which few reach.
TIMED_LEAVES = 64

# `(box, anchor, probe)`: no piece in the box has a lower rank.
type Bound = Callable[[Floats, Vector, Any], float]
# `(pieces, piece, probe, wanted, reach)`: a piece's rank. Above the reach, infinity will do.
type Measure = Callable[[Pieces, int, Any, bool, float], float]
# `(tree, batch, asker, slot, ceiling, collector, held)`: a shape's own `_scan`, which it gives in place of a measure.
type Scan = Callable[[Tree, Batch, Any, int, float, Any, Held], Held]


class Asker(NamedTuple):
    """A point, a packet or a shape, and what it may match."""

    point: int
    # What the walk's bound and measure take.
    probe: Any
    allowed: PieceFilter
    # The one row that it asks about, or `ANY_ROW`.
    only: int


@kernel
def point_rank(pieces: Pieces, piece: int, probe: Probe, wanted: bool, reach: float) -> float:
    return rank(pieces, piece, probe, wanted)


@kernel
def _child(tree: Tree, slot: int, probe: Any, cutoff: float, bound_of: Bound) -> tuple[float, float]:
    """A child's bound, and its key: the least bound of the lanes that need it."""
    bound = bound_of(tree.boxes[unsigned(slot)], tree.frame.anchor, probe)
    return bound, least_of(select(bound <= cutoff, bound, math.inf))


@kernel
def _place(memory: Memory, top: int, place: int, slot: int, bound: float) -> None:
    at = top + (place & (WIDTH - 1))
    memory.slots[unsigned(at)] = slot
    store(memory.bounds, at, bound)


@kernel
def _push_children(tree: Tree, node: int, probe: Any, cutoff: float, memory: Memory, top: int, bound: Bound) -> int:
    """Stack the children that are worth entering, with the nearest on top. The others land above the new top.

    Each child's place is counted, since a CPU could not guess the branches of a sort.
    """
    slot = node * WIDTH
    (first, a), (second, b) = _child(tree, slot, probe, cutoff, bound), _child(tree, slot + 1, probe, cutoff, bound)
    (third, c), (fourth, d) = _child(tree, slot + 2, probe, cutoff, bound), _child(tree, slot + 3, probe, cutoff, bound)
    last = (a < math.inf) + (b < math.inf) + (c < math.inf) + (d < math.inf) - 1
    ba, ca, da, cb, db, dc = int(b < a), int(c < a), int(d < a), int(c < b), int(d < b), int(d < c)
    _place(memory, top, last - (ba + ca + da), slot, first)
    _place(memory, top, last - (1 - ba + cb + db), slot + 1, second)
    _place(memory, top, last - (2 - ca - cb + dc), slot + 2, third)
    _place(memory, top, last - (3 - da - db - dc), slot + 3, fourth)
    return top + last + 1


@kernel
def _concerns(asker: Asker, row: int) -> bool:
    return (asker.only == ANY_ROW) | (asker.only == row)


@kernel
def rank_if_admitted(tree: Tree, asker: Asker, piece: int, wanted: bool, reach: float, measure: Measure) -> float:
    row = signed(tree.pieces.rows[unsigned(piece)])
    if not (admits(asker.allowed, asker.point, row, tree.first_piece + piece) and _concerns(asker, row)):
        return math.inf
    if len(asker.allowed.skipped):
        wanted = select(skips(asker.allowed, asker.point, row), False, wanted)
    if len(asker.allowed.course.headings):
        wanted &= keeps_course(asker.allowed.course, asker.point, tree.frame, tree.pieces, piece)
    return select(wanted, measure(tree.pieces, piece, asker.probe, wanted, reach), math.inf)


@kernel
def offer_piece(tree: Tree, piece: int, found: float, collector: Any, held: Held) -> Held:
    pieces = tree.pieces
    entry = signed(pieces.rows[unsigned(piece)]), found, hit_of(pieces, piece, tree.first_piece)
    return offer(collector, held, entry, pieces.one_each)


@for_shapes(lambda batch, collector, count, row: _could_win(batch, collector, count, row))
def _may_matter(batch: Batch, collector: Any, count: int, row: int) -> bool:
    """Of a shape that could at best tie at zero. Shapes touch so many others that most are not worth measuring."""
    return True


@kernel
def _could_win(batch: Batch, collector: Any, count: int, row: int) -> bool:
    """Unless hits are wanted, no piece of a shape is better than another."""
    return would_take(collector, count, (row, 0.0, 0 if len(batch.hits) else NO_LIMIT))


@for_shapes(lambda batch, tree, slot, lanes: _fits_lanes(batch, tree, slot, lanes))
def _is_scanned_whole(batch: Batch, tree: Tree, slot: int, lanes: int) -> bool:
    """Of a branch that is no leaf."""
    return False


@kernel
def _fits_lanes(batch: Batch, tree: Tree, slot: int, lanes: int) -> bool:
    """A shape measures segments in the plane together. An approximate answer would depend on how many."""
    start, stop = tree.branches[unsigned(slot), START], tree.branches[unsigned(slot), STOP]
    is_small = len(tree.frame.anchor) == 2 and stop - start <= 2 * width_of(lanes) and batch.epsilon == 0
    return bool(is_small and tree.pieces.kinds[unsigned(start)] == SEGMENTS)


@for_shapes(
    lambda batch, tree, asker, slot, wanted, ceiling, collector, held, scan: scan(
        tree, batch, asker, slot, ceiling, collector, held
    )
)
def _scan(
    batch: Batch,
    tree: Tree,
    asker: Asker,
    slot: int,
    wanted: bool,
    ceiling: float,
    collector: Any,
    held: Held,
    measure: Any,
) -> Held:
    """Offer a collector the pieces of a leaf that are in reach, and not above `ceiling`."""
    for piece in range(signed(tree.branches[unsigned(slot), START]), tree.branches[unsigned(slot), STOP]):
        reach = min(held[1], ceiling)
        found = rank_if_admitted(tree, asker, piece, wanted, reach, measure)
        near = found <= reach
        if any_of(near):
            held = offer_piece(tree, piece, select(near, found, math.inf), collector, held)
    return held


@kernel
def walk(
    tree: Tree,
    batch: Batch,
    asker: Asker,
    collector: Any,
    held: Held,
    memory: Memory,
    bound_of: Bound,
    measure: Measure | Scan,
) -> Held:
    """Offer the collector every piece in reach that may matter."""
    first, share, (point, probe, allowed, _) = first_reach(batch, asker.point), narrowing(batch), asker
    node, top, allowance, cutoff = 0, 0, batch.probes, cutoff_at(held[1], first, share)
    while True:
        if node != LEAF:
            top = _push_children(tree, node, probe, cutoff, memory, top, bound_of)
        while top > 0 and not any_of(load(memory.bounds, top - 1) <= cutoff):
            top -= 1
        if top == 0 or allowance == 0:
            return held
        top -= 1
        slot, bound = signed(memory.slots[unsigned(top)]), load(memory.bounds, top)
        node, row = signed(tree.branches[unsigned(slot), NODE]), signed(tree.branches[unsigned(slot), ROW])
        wanted, ceiling = bound <= cutoff, math.inf
        if row != MIXED:
            # All its pieces are of one shape, which may be known to be nearer already.
            ceiling = select(skips(allowed, point, row), -1.0, rank_held(collector, held[0], row, wanted))
            wanted &= (bound <= ceiling * LENIENCY) & _concerns(asker, row)
            if all_of(min(held[1], ceiling) == 0):
                wanted &= _may_matter(batch, collector, held[0], row)
        if not (any_of(wanted) and admits_any(tree, allowed, point, slot)):
            node = LEAF
        elif node == LEAF or _is_scanned_whole(batch, tree, slot, memory.lanes):
            node, held = LEAF, _scan(batch, tree, asker, slot, wanted, ceiling, collector, held, measure)
            cutoff, allowance = cutoff_at(held[1], first, share), allowance - 1
            if allowance & (TIMED_LEAVES - 1) == 0 and is_overdue(batch.deadline):
                return held

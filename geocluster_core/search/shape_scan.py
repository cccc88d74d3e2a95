"""The scan for a shape: one run against the pieces of a branch."""

import math
from typing import Any

from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.runtime.lanes import any_of, each_lane, select, width_of
from geocluster_core.search.askers import corners_of, extent_between, grown, slack_of
from geocluster_core.search.batch import LENIENCY, Batch
from geocluster_core.search.bounds import Extent
from geocluster_core.search.collect import NO_LIMIT, Entry, Held, would_take
from geocluster_core.search.filter import PieceFilter, admits, skips
from geocluster_core.search.runs import Run, but_first, first_piece, gap_from, meeting_of, members_near
from geocluster_core.search.segment_scan import scan_segments
from geocluster_core.search.ties import hit_of
from geocluster_core.search.tree import START, STOP, Tree
from geocluster_core.search.walk import Asker, offer_piece
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.pairs.between import SEGMENTS
from geocluster_core.shapes.vectors import Vector, add

NOT_KNOWN = -1


@kernel
def _at_best(tree: Tree, batch: Batch, piece: int) -> Entry:
    """A piece's entry if it touches. Unless hits are wanted, no piece of a shape is better than another."""
    hit = hit_of(tree.pieces, piece, tree.first_piece) if len(batch.hits) else NO_LIMIT
    return signed(tree.pieces.rows[unsigned(piece)]), 0.0, hit


@kernel
def _is_admitted(allowed: PieceFilter, point: int, row: int, piece: int) -> bool:
    return admits(allowed, point, row, piece) and not skips(allowed, point, row)


@kernel
def _is_wanted(tree: Tree, asker: Asker, piece: int, at_best: Entry, collector: Any, count: int) -> bool:
    """Shapes touch so many others that most could at best lose a tie at zero."""
    allowed, wanted = asker.allowed, would_take(collector, count, at_best)
    if len(allowed.rows) or len(allowed.wanted) or len(allowed.skipped):
        return each_lane(_is_admitted, wanted, (allowed, asker.point, at_best[0], tree.first_piece + piece), False)
    return wanted


@kernel
def _box_at(tree: Tree, slot: int) -> Extent:
    low, high = ends(tree.boxes[unsigned(slot)], tree.frame.anchor)
    box = add(low, tree.frame.anchor), add(high, tree.frame.anchor)
    return grown(box, slack_of(box))


@kernel
def _rank_from(run: Run, members: int, pieces: Pieces, piece: int, reach: float) -> float:
    extent, least = grown(extent_between(corners_of(pieces, piece, run.like)), run.slack), math.inf
    while members and least > 0:
        own, members = first_piece(run, members), but_first(members)
        if gap_from(run, own, extent) <= min(reach, least) * LENIENCY:
            least = min(least, meeting_of(run, own, pieces, piece, min(reach, least))[0])
    return least


@kernel
def _scan_in_lanes(
    tree: Tree, batch: Batch, asker: Asker, slot: int, ceiling: float, collector: Any, held: Held, like: Vector
) -> tuple[Held, bool]:
    """Also says whether the branch has pieces that may matter, but cannot lie in lanes."""
    if len(like) == 3:
        return held, True
    run, branch, has_others = asker.probe, tree.branches[unsigned(slot)], False
    for first in range(signed(branch[START]), branch[STOP], width_of(run.lanes)):
        pieces = min(first + run.lanes, branch[STOP] - 1)
        at_best = _at_best(tree, batch, pieces)
        wanted = _is_wanted(tree, asker, pieces, at_best, collector, held[0])
        together = wanted & (tree.pieces.kinds[unsigned(pieces)] == SEGMENTS)
        if any_of(together):
            held = scan_segments(tree, run, pieces, at_best, together, ceiling, collector, held)
        has_others |= any_of(select(together, False, wanted))
    return held, has_others


@kernel
def scan_for_run(tree: Tree, batch: Batch, asker: Asker, slot: int, ceiling: float, collector: Any, held: Held) -> Held:
    """Offer a collector the pieces of a branch that are in reach, and not above `ceiling`."""
    run, pieces, near = asker.probe, tree.pieces, NOT_KNOWN
    held, has_others = _scan_in_lanes(tree, batch, asker, slot, ceiling, collector, held, run.like.point)
    others = run.members & ~(run.segments | run.cells)
    if not (has_others or others):
        return held
    for piece in range(signed(tree.branches[unsigned(slot), START]), tree.branches[unsigned(slot), STOP]):
        members = others if len(run.like.point) == 2 and pieces.kinds[unsigned(piece)] == SEGMENTS else run.members
        if not (members and _is_wanted(tree, asker, piece, _at_best(tree, batch, piece), collector, held[0])):
            continue
        reach = min(held[1], ceiling)
        if is_fill(pieces, piece):
            members, reach = run.leading, min(reach, 0.0)
        else:
            near = members_near(run, run.members, _box_at(tree, slot), reach)[0] if near == NOT_KNOWN else near
            members &= near
        rank = _rank_from(run, members, pieces, piece, reach) if members else math.inf
        if rank <= reach:
            held = offer_piece(tree, piece, rank, collector, held)
    return held

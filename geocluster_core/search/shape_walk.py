"""The walk for a shape: its runs go through the tree one after another, and share one collector and one reach."""

import math
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.search.askers import (
    corners_of,
    extent_between,
    grown,
)
from geocluster_core.search.batch import NO_MATCH, Batch, probe_for
from geocluster_core.search.bounds import extent_bound, gap_rank
from geocluster_core.search.collect import Held
from geocluster_core.search.memory import Memory
from geocluster_core.search.runs import Run, but_first, first_piece, meeting_of, own_corners, run_of
from geocluster_core.search.shape_scan import scan_for_run
from geocluster_core.search.ties import piece_in
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import TIMED_LEAVES, Asker, walk
from geocluster_core.shapes.earth import place_of
from geocluster_core.shapes.pairs.segments import nearer
from geocluster_core.shapes.vectors import Vector, write

# A prime above any number of runs. Stepping by it scatters them, so that the reach shrinks early.
SCATTER = 2_654_435_761


class Origins(NamedTuple):
    """For each match: the shape that asked, and as output the place on it that is nearest."""

    owners: Ints
    places: Floats


@kernel
def _bound(box: Floats, anchor: Vector, run: Run) -> float:
    return extent_bound(box, anchor, run.like, run.hull)


@kernel
def walk_shape(tree: Tree, batch: Batch, asker: Asker, collector: Any, held: Held, memory: Memory) -> Held:
    askers = batch.shapes
    start, stop = signed(askers.spans[unsigned(asker.point), 0]), signed(askers.spans[unsigned(asker.point), 1])
    for turn in range(stop - start):
        run = run_of(askers, start + (turn * SCATTER % (stop - start) if turn else 0), asker.probe, memory.lanes)
        held = walk(
            tree,
            batch,
            Asker(asker.point, run, asker.allowed, asker.only),
            collector,
            held,
            memory,
            _bound,
            scan_for_run,
        )
        if (turn + 1) % TIMED_LEAVES == 0 and is_overdue(batch.deadline):
            break
    return held


@kernel
def find_origin(tree: Tree, batch: Batch, origins: Origins, match: int, memory: Memory) -> None:
    """The batch has a row for each match. One that is no piece of this tree is left as it is."""
    askers, like, piece = batch.shapes, probe_for(tree.frame, batch, match), piece_in(tree, batch.hits[match, 0])
    if batch.rows[match, 0] < 0 or piece == NO_MATCH:
        return
    (start, stop), best = askers.spans[origins.owners[match]], (math.inf, like.point)
    extent = extent_between(corners_of(tree.pieces, piece, like))
    for number in range(start, stop):
        run = run_of(askers, number, like, 0)
        members = run.members if gap_rank(run.hull, extent, like.metric) < best[0] else 0
        while members:
            own, members = first_piece(run, members), but_first(members)
            if gap_rank(grown(extent_between(own_corners(run, own)), run.slack), extent, like.metric) < best[0]:
                best = nearer(best, meeting_of(run, own, tree.pieces, piece, best[0]))
    write(origins.places[match], place_of(like, best[1]))

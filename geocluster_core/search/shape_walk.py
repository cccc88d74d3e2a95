"""The walk for a shape: its runs go through the tree one after another, and share one collector and one reach."""

import math
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.runtime.lanes import any_of, each_lane, least_of, read_from, select, width_of
from geocluster_core.search.askers import (
    IS_SEGMENT,
    LEADS,
    Askers,
    corners_at,
    corners_of,
    extent_between,
    grown,
    slack_of,
)
from geocluster_core.search.batch import LENIENCY, NO_MATCH, Batch, probe_for
from geocluster_core.search.bounds import Extent, extent_bound, gap_rank
from geocluster_core.search.collect import Held
from geocluster_core.search.memory import Memory
from geocluster_core.search.ties import piece_in
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import TIMED_LEAVES, Asker, walk
from geocluster_core.shapes.earth import place_of
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.pairs.between import SEGMENTS, between
from geocluster_core.shapes.pairs.segments import Meeting, are_apart, between_segments, nearer
from geocluster_core.shapes.vectors import Vector, write

# A prime above any number of runs. Stepping by it scatters them, so that the reach shrinks early.
SCATTER = 2_654_435_761


class Run(NamedTuple):
    """`like` gives the space and the metric. Members are measured as many at a time as `lanes` has."""

    like: Probe
    askers: Askers
    start: int
    stop: int
    hull: Extent
    slack: float
    lanes: int


class Origins(NamedTuple):
    """For each match: the shape that asked, and as output the place on it that is nearest."""

    owners: Ints
    places: Floats


@kernel
def _run_of(askers: Askers, number: int, like: Probe, lanes: int) -> Run:
    at, hull = unsigned(number), ends(askers.run_hulls[unsigned(number)], like.point)
    return Run(
        like, askers, signed(askers.runs[at]), signed(askers.runs[unsigned(number + 1)]), hull, slack_of(hull), lanes
    )


@kernel
def _bound(box: Floats, anchor: Vector, run: Run) -> float:
    return extent_bound(box, anchor, run.like, run.hull)


@kernel
def _meeting(like: Probe, askers: Askers, member: int, pieces: Pieces, piece: int, reach: float) -> Meeting:
    return between(like, askers.pieces, signed(askers.members[unsigned(member)]), pieces, piece, reach)


@kernel
def _rank_alone(like: Probe, askers: Askers, member: int, pieces: Pieces, piece: int, reach: float) -> float:
    return _meeting(like, askers, member, pieces, piece, reach)[0]


@kernel
def _between_in_lanes(own: Extent, other: Extent, wanted: bool, metric: int, reach: float) -> float:
    (a, b), (c, d) = own, other
    if not any_of(select(are_apart(a, b, c, d, metric, reach * LENIENCY), False, wanted)):
        return math.inf
    return least_of(select(wanted, between_segments(a, b, c, d, metric)[0], math.inf))


@kernel
def _measure(pieces: Pieces, piece: int, run: Run, wanted: bool, reach: float) -> float:
    like, askers, least = run.like, run.askers, math.inf
    corners, is_segment = (
        corners_of(pieces, piece, like),
        len(like.point) == 2 and pieces.kinds[unsigned(piece)] == SEGMENTS,
    )
    extent = grown(extent_between(corners), run.slack)
    if not (wanted and gap_rank(run.hull, extent, like.metric) <= reach * LENIENCY):
        return least
    for first in range(run.start, run.stop, width_of(run.lanes)):
        own, members = corners_at(askers.corners, first, run.lanes, like.point), first + run.lanes
        near = (gap_rank(extent_between(own), extent, like.metric) <= reach * LENIENCY) & (members < run.stop)
        if not any_of(near):
            continue
        roles = read_from(askers.roles, first, run.lanes)
        together = near & (roles & IS_SEGMENT != 0) & is_segment
        if any_of(together):
            least = min(least, _between_in_lanes(own, corners, together, like.metric, reach))
        alone = near & (roles & LEADS != 0) if is_fill(pieces, piece) else select(together, False, near)
        if any_of(alone):
            arguments = like, askers, members, pieces, piece, min(reach, least)
            least = min(least, least_of(each_lane(_rank_alone, alone, arguments, math.inf)))
        reach = min(reach, least)
    return least


@kernel
def walk_shape(tree: Tree, batch: Batch, asker: Asker, collector: Any, held: Held, memory: Memory) -> Held:
    askers = batch.shapes
    start, stop = signed(askers.spans[unsigned(asker.point), 0]), signed(askers.spans[unsigned(asker.point), 1])
    for turn in range(stop - start):
        run = _run_of(askers, start + (turn * SCATTER % (stop - start) if turn else 0), asker.probe, memory.lanes)
        held = walk(
            tree, batch, Asker(asker.point, run, asker.allowed, asker.only), collector, held, memory, _bound, _measure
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
        run = _run_of(askers, number, like, 0)
        for member in range(run.start, run.stop if gap_rank(run.hull, extent, like.metric) < best[0] else 0):
            own = grown(extent_between(corners_at(askers.corners, member, 0, like.point)), run.slack)
            if gap_rank(own, extent, like.metric) < best[0]:
                best = nearer(best, _meeting(like, askers, member, tree.pieces, piece, best[0]))
    write(origins.places[match], place_of(like, best[1]))
